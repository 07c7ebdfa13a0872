"""The M-DRL paper's comparison of policies on one trace."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.results import Run, split_by_bin
from coralq_emulation.traces.model import Trace
from coralq_studies.coflow.facts import TraceFacts, caveats
from coralq_studies.coflow.lineup import Entrant


class Figures(NamedTuple):
    """A normalised CCT is divided by the baseline's."""

    mean_cct_s: float
    p95_cct_s: float
    normalised_mean_cct: float
    normalised_p95_cct: float


@dataclass(frozen=True)
class TraceComparison:
    """`trained` names the policies that learned from this very trace, or from perturbed copies of it."""

    name: str
    trace: Trace
    fabric: Fabric
    runs: Sequence[Run]
    baseline: Run
    trained: Sequence[str] = ()

    @cached_property
    def facts(self) -> TraceFacts:
        return TraceFacts.of(self.name, self.trace)

    @cached_property
    def overall(self) -> dict[str, Figures]:
        return {run.policy: _figures(run, self.baseline) for run in self.runs}

    @cached_property
    def by_bin(self) -> dict[str, dict[str, Figures]]:
        """By policy, then by bin."""
        parts = {run.policy: split_by_bin(self.trace, run) for run in self.runs}
        baseline = parts[self.baseline.policy]
        return {
            policy: {label: _figures(part, baseline[label]) for label, part in bins.items()}
            for policy, bins in parts.items()
        }

    def caveats(self) -> list[str]:
        return caveats(self.trace.synthetic, self.trained, list(self.overall))

    def summary(self) -> dict[str, Any]:
        return {
            **self.facts.summary(),
            "fabric": asdict(self.fabric),
            "normalised_to": self.baseline.policy,
            "runs": [
                {
                    "policy": run.policy,
                    **self.overall[run.policy]._asdict(),
                    "trained_on_trace": run.policy in self.trained,
                    "bins": {label: part._asdict() for label, part in self.by_bin[run.policy].items()},
                    "threshold_changes": [change._asdict() for change in run.threshold_changes],
                }
                for run in self.runs
            ],
        }


def compare_on_trace(
    name: str,
    trace: Trace,
    entrants: Sequence[Entrant],
    fabric: Fabric,
    *,
    baseline: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> TraceComparison:
    """The baseline is by default `mdrl`, as in the paper, or else `aalo`, or else the first policy."""
    from coralq_emulation.running import simulate  # numba takes a while to load.

    names = [entrant.name for entrant in entrants]
    baseline = choose_baseline(names, baseline, preferred=("mdrl", "aalo"))
    runs = []
    for entrant in entrants:
        runs.append(simulate(trace, entrant.make(), fabric))
        progress(len(runs), len(entrants))
    return TraceComparison(
        name, trace, fabric, runs, runs[names.index(baseline)], trained_on(trace, entrants)
    )


def trained_on(trace: Trace, entrants: Sequence[Entrant]) -> list[str]:
    learners = [entrant for entrant in entrants if entrant.trained_on]
    fingerprint = trace.fingerprint() if learners else None
    return [entrant.name for entrant in learners if fingerprint in entrant.trained_on]


def choose_baseline(names: Sequence[str], given: str | None, preferred: Sequence[str]) -> str:
    if not names or len(set(names)) < len(names):
        raise CoralQError("Give one or more policies, each with a name of its own.")
    if given is not None and given not in names:
        raise CoralQError(f"The baseline {given!r} is not among the policies: {', '.join(names)}. Add it.")
    return given or next((name for name in preferred if name in names), names[0])


def ratio(seconds: float, baseline_s: float) -> float:
    # A few bytes on a fast link, late in a trace, take less time than the clock can tell.
    return seconds / baseline_s if baseline_s > 0 else 1.0


def _figures(run: Run, baseline: Run) -> Figures:
    mean_s, p95_s = run.mean_cct_s, run.p95_cct_s
    return Figures(mean_s, p95_s, ratio(mean_s, baseline.mean_cct_s), ratio(p95_s, baseline.p95_cct_s))
