"""What a run gave, and the paper's way of comparing runs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralq_emulation.traces.bins import BINS, bin_of
from coralq_emulation.traces.model import Trace


class ThresholdChange(NamedTuple):
    time_s: float
    thresholds_bytes: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Run:
    """One policy on one trace. `cct_s` holds the coflows' completion times, in the trace's order."""

    policy: str
    cct_s: NDArray[np.float64]
    threshold_changes: tuple[ThresholdChange, ...] = ()

    @property
    def mean_cct_s(self) -> float:
        return float(self.cct_s.mean())

    @property
    def p95_cct_s(self) -> float:
        return float(np.percentile(self.cct_s, 95))


def split_by_bin(trace: Trace, run: Run) -> dict[str, Run]:
    """The run's results for each of SN, LN, SW and LW that has coflows."""
    bins = np.array([bin_of(coflow) for coflow in trace.coflows])
    return {name: Run(run.policy, run.cct_s[bins == name]) for name in BINS if name in bins}
