"""What a trace holds, and what to bear in mind about results on it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from coralq_emulation.policies import NAMED
from coralq_emulation.traces.bins import BinShare, bin_table
from coralq_emulation.traces.model import Trace
from coralq_emulation.traces.reshape import offered_load
from coralq_emulation.units import MB


@dataclass(frozen=True)
class TraceFacts:
    """`load` is on the paper's links, and None if all coflows arrive at once."""

    trace: str
    synthetic: bool
    ports: int
    coflows: int
    flows: int
    total_bytes: int
    last_arrival_s: float
    load: float | None
    bins: dict[str, BinShare]

    @classmethod
    def of(cls, name: str, trace: Trace) -> Self:
        return cls(
            trace=name,
            synthetic=trace.synthetic,
            ports=trace.ports,
            coflows=len(trace.coflows),
            flows=sum(coflow.width for coflow in trace.coflows),
            total_bytes=trace.total_bytes,
            last_arrival_s=trace.coflows[-1].arrival_s,
            load=offered_load(trace),
            bins=bin_table(trace),
        )

    def describe(self) -> str:
        total_mb = self.total_bytes / MB
        size = f"{total_mb:,.0f}" if total_mb >= 100 else f"{total_mb:.3g}"
        counts = f"{self.coflows:,} coflows, {self.flows:,} flows"
        return f"{self.trace}: {counts} and {size} MB on {self.ports:,} ports"

    def summary(self) -> dict[str, Any]:
        return asdict(self)


def caveats(synthetic: bool, trained: Sequence[str] = (), policies: Sequence[str] = ()) -> list[str]:
    """`trained` names the policies that learned from a trace that they ran on."""
    notes = ["This trace is synthetic, so the figures say nothing about a real site."] * synthetic
    if trained:
        notes.append(f"This is a training trace of {', '.join(trained)}: expect less on other traffic.")
    if informed := [name for name in policies if name in NAMED and NAMED[name].knows_sizes]:
        who = f"{' and '.join(informed)} know{'s' * (len(informed) == 1)}"
        notes.append(f"{who} every flow's size in advance. The other policies do not.")
    return notes
