"""Policies on many traces. Every policy runs every trace, so a speed-up is a ratio on the same traffic."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.traces.generate import perturbed_trace
from coralq_emulation.traces.model import Trace
from coralq_studies.coflow.comparison import TraceComparison, choose_baseline, compare_on_trace, trained_on
from coralq_studies.coflow.facts import caveats
from coralq_studies.coflow.lineup import Entrant, PolicyLike, entrant_of

_SHORTEST_S = 1e-12  # The clock may not tell a tiny coflow's end from its start.


class Sample(NamedTuple):
    """A trace with its name, and the trace that it is a perturbed copy of."""

    name: str
    trace: Trace
    original: Trace | None = None


class Speedup(NamedTuple):
    """Over the traces: the geometric mean of the ratios, its standard error, their range, and those over 1.

    One trace gives no standard error.
    """

    mean: float
    error: float | None
    lowest: float
    highest: float
    wins: int

    def __str__(self) -> str:
        return f"{self.mean:.3f}" + ("" if self.error is None else f" ± {self.error:.3f}")


@dataclass(frozen=True)
class PairedComparison:
    """`mean_cct_s` and `p95_cct_s` have, for each policy, a value for each of `traces`."""

    traces: Sequence[str]
    fabric: Fabric
    baseline: str
    mean_cct_s: dict[str, NDArray[np.float64]]
    p95_cct_s: dict[str, NDArray[np.float64]]
    synthetic: bool
    trained: Sequence[str]

    def speedup(self, policy: str, over: str | None = None, *, p95: bool = False) -> Speedup:
        """Of the mean CCT, or of its 95th percentile, over another policy or the baseline."""
        times_s = self.p95_cct_s if p95 else self.mean_cct_s
        theirs_s, own_s = (
            np.maximum(times_s[choose_baseline(list(times_s), name, ())], _SHORTEST_S)
            for name in (over or self.baseline, policy)
        )
        ratios = theirs_s / own_s
        mean = math.exp(np.log(ratios).mean())
        error = mean * float(np.log(ratios).std(ddof=1)) / math.sqrt(ratios.size) if ratios.size > 1 else None
        return Speedup(mean, error, float(ratios.min()), float(ratios.max()), int((ratios > 1 + 1e-9).sum()))

    def caveats(self) -> list[str]:
        notes = ["Synthetic traces say nothing about a real site."] * self.synthetic
        if self.trained:
            notes.append(f"{', '.join(self.trained)} learned from one of these traces, or from its original.")
        return notes + caveats(False, policies=list(self.mean_cct_s))

    def summary(self) -> dict[str, Any]:
        return {
            "traces": list(self.traces),
            "synthetic": self.synthetic,
            "fabric": asdict(self.fabric),
            "baseline": self.baseline,
            "runs": list(map(self._policy_summary, self.mean_cct_s)),
        }

    def _policy_summary(self, policy: str) -> dict[str, Any]:
        of_mean, of_p95 = self.speedup(policy), self.speedup(policy, p95=True)
        return {
            "policy": policy,
            "mean_cct_s": float(self.mean_cct_s[policy].mean()),
            "p95_cct_s": float(self.p95_cct_s[policy].mean()),
            "speedup": of_mean.mean,
            "speedup_error": of_mean.error,
            "lowest_speedup": of_mean.lowest,
            "highest_speedup": of_mean.highest,
            "wins": of_mean.wins,
            "p95_speedup": of_p95.mean,
            "p95_speedup_error": of_p95.error,
            "trained_on_trace": policy in self.trained,
            "mean_cct_by_trace_s": self.mean_cct_s[policy].tolist(),
        }


def compare_coflow_policies(
    traces: Iterable[Trace | Sample],
    policies: Sequence[PolicyLike | Entrant],
    fabric: Fabric | None = None,
    *,
    baseline: str | None = None,
    on_trace: Callable[[TraceComparison], None] = lambda comparison: None,
) -> PairedComparison:
    """Run each policy on each trace. Only one trace is held at a time, so `traces` may be a generator.

    A policy is a built-in name, `module:Class`, a `Policy`, or a source's class, which is made anew for each
    trace. The baseline is by default `aalo`, or else the first policy.
    """
    entrants, fabric = list(map(entrant_of, policies)), fabric or Fabric()
    baseline = choose_baseline([entrant.name for entrant in entrants], baseline, preferred=("aalo",))
    names, rows, synthetic = [], [], False
    trained: set[str] = set()
    for number, each in enumerate([traces] if isinstance(traces, Trace) else traces, start=1):
        name, trace, original = Sample(str(number), each) if isinstance(each, Trace) else each
        comparison = compare_on_trace(name, trace, entrants, fabric, baseline=baseline)
        names.append(name)
        rows.append(comparison.overall)
        trained.update(trained_on(original, entrants) if original else comparison.trained)
        synthetic |= trace.synthetic
        on_trace(comparison)
    if not rows:
        raise CoralQError("There is no trace to compare the policies on. Give one or more.")
    return PairedComparison(
        traces=names,
        fabric=fabric,
        baseline=baseline,
        mean_cct_s={name: np.array([row[name].mean_cct_s for row in rows]) for name in rows[0]},
        p95_cct_s={name: np.array([row[name].p95_cct_s for row in rows]) for name in rows[0]},
        synthetic=synthetic,
        trained=[name for name in rows[0] if name in trained],
    )


def perturbed_samples(name: str, trace: Trace, seeds: Iterable[int]) -> Iterator[Sample]:
    return (Sample(f"{name}, seed {seed}", perturbed_trace(trace, seed), trace) for seed in seeds)
