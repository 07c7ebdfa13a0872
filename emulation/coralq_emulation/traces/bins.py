"""The paper's four kinds of coflow: short or long, by narrow or wide."""

from dataclasses import dataclass

from coralq_emulation.traces.model import Coflow, Trace
from coralq_emulation.units import MB

BINS = ("SN", "LN", "SW", "LW")

# The paper's text says "less than", but its Table 1 needs "at most".
LONGEST_SHORT_FLOW_BYTES = 5 * MB
WIDEST_NARROW_COFLOW = 50


@dataclass(frozen=True)
class BinShare:
    coflows: int
    coflow_share: float
    byte_share: float


def bin_of(coflow: Coflow) -> str:
    length = "S" if coflow.flow_bytes.max() <= LONGEST_SHORT_FLOW_BYTES else "L"
    return length + ("N" if coflow.width <= WIDEST_NARROW_COFLOW else "W")


def bin_table(trace: Trace) -> dict[str, BinShare]:
    """The paper's Table 1, for any trace."""
    sizes: dict[str, list[int]] = {name: [] for name in BINS}
    for coflow in trace.coflows:
        sizes[bin_of(coflow)].append(coflow.total_bytes)
    total_bytes = trace.total_bytes
    return {
        name: BinShare(len(members), len(members) / len(trace.coflows), sum(members) / total_bytes)
        for name, members in sizes.items()
    }
