"""The shape of the testbed's network."""

from dataclasses import dataclass
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_emulation.units import BYTES_PER_MBIT

MAX_HOSTS = 64
QDISCS = ("auto", "prio", "htb")
STEP_S = 0.05

# The fixed thresholds that `benchmarks/testbed_policies.py` found for the default network and step.
SHIPPED = Path(__file__).parent / "shipped"

# tc counts a full Ethernet frame, and TCP with timestamps fills this much of it.
FRAME_BYTES = 1514
PAYLOAD_BYTES = 1448


@dataclass(frozen=True)
class Settings:
    """`hosts` on one switch. Each link carries `link_mbit` of frames in each direction."""

    hosts: int = 6
    link_mbit: float = 50.0
    qdisc: str = "auto"

    def __post_init__(self) -> None:
        if not 2 <= self.hosts <= MAX_HOSTS:
            raise CoralQError(f"The number of hosts is {self.hosts}. Give 2 to {MAX_HOSTS}.")
        if not 1 <= self.link_mbit <= 10_000:
            raise CoralQError(f"The link rate is {self.link_mbit:g} Mbit/s. Give 1 to 10000.")
        if self.qdisc not in QDISCS:
            raise CoralQError(f"{self.qdisc!r} is not a qdisc of the testbed. Choose auto, prio or htb.")

    @property
    def link_bytes_per_s(self) -> float:
        return self.link_mbit * BYTES_PER_MBIT

    @property
    def payload_bytes_per_s(self) -> float:
        """The most that TCP can deliver over a link."""
        return self.link_bytes_per_s * PAYLOAD_BYTES / FRAME_BYTES

    @property
    def burst_bytes(self) -> int:
        """What an idle link passes at once: enough to make up for a late timer, and little on a slow link."""
        rate = self.link_bytes_per_s
        return round(max(2 * FRAME_BYTES, min(0.012 * rate, 15_000), 0.002 * rate))
