"""What a coflow policy is shown: only what a coordinator could know, and so never a size in advance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from coralq_emulation.units import PAPER_LINK_BYTES_PER_S, PAPER_STEP_S

HISTORY_COFLOWS = 256
MOST_BYTES = 1e30  # Up to this size, no arithmetic of a shipped policy overflows.


@dataclass(frozen=True)
class ActiveCoflow:
    """A coflow that has arrived and not finished. `width` counts all its flows.

    `senders` and `receivers` give its unfinished flows at each port that has any. `finished_bytes` is the sum
    of `finished_flow_bytes`. Only the first four fields take part in `==`.
    """

    id: int
    width: int
    sent_bytes: float
    duration_s: float
    finished_flows: int = field(default=0, compare=False)
    finished_bytes: float = field(default=0.0, compare=False)
    senders: Mapping[int, int] = field(default_factory=dict, compare=False, repr=False)
    receivers: Mapping[int, int] = field(default_factory=dict, compare=False, repr=False)
    finished_flow_bytes: Sequence[float] = field(default=(), compare=False, repr=False)

    @property
    def unfinished_flows(self) -> int:
        return self.width - self.finished_flows


@dataclass(frozen=True)
class FinishedCoflow:
    id: int
    width: int
    total_bytes: float
    cct_s: float


@dataclass(frozen=True)
class Snapshot:
    """The active coflows in order of arrival, and the scale of the fabric that carries them.

    `just_finished` has every coflow that ended since the last snapshot, and `history` the last 256 to end,
    both oldest first. Neither takes part in `==`.
    """

    coflows: Sequence[ActiveCoflow]
    ports: int
    link_bytes_per_s: float = PAPER_LINK_BYTES_PER_S
    step_s: float = PAPER_STEP_S
    history: Sequence[FinishedCoflow] = field(default=(), compare=False, repr=False)
    just_finished: Sequence[FinishedCoflow] = field(default=(), compare=False)

    @property
    def step_bytes(self) -> float:
        """What one link carries in one step."""
        return self.link_bytes_per_s * self.step_s
