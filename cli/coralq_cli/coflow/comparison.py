"""The paper's comparison of policies on one trace, as JSON and as tables."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coralq_cli.coflow.tables import Table, format_size, print_tables
from coralq_cli.coflow.trace_facts import describe_trace, synthetic_caveats, trace_summary
from coralq_cli.output import say
from coralq_emulation.fabric import Fabric
from coralq_emulation.results import Run, split_by_bin
from coralq_emulation.thresholds import THRESHOLDS
from coralq_emulation.traces.bins import bin_of
from coralq_emulation.traces.model import Trace
from coralq_emulation.units import BYTES_PER_MBIT


def _seconds(value: float) -> str:
    return f"{value:,.2f}" if value >= 1 else f"{value:.3g}"


def training_caveats(trained: Sequence[str]) -> list[str]:
    """`trained` names the policies that learned from the trace that they ran on."""
    note = f"This is a training trace of {', '.join(trained)}: expect less on other traffic."
    return [note] if trained else []


@dataclass(frozen=True)
class Comparison:
    """`trained` names the policies that learned from this very trace, or from perturbed copies of it."""

    name: str
    trace: Trace
    fabric: Fabric
    runs: Sequence[Run]
    trained: Sequence[str] = ()

    @cached_property
    def baseline(self) -> Run:
        """The run that the others are divided by: M-DRL's, as in the paper, if there is one."""
        by_name = {run.policy: run for run in self.runs}
        return by_name.get("mdrl") or by_name.get("aalo") or self.runs[0]

    @cached_property
    def bins(self) -> dict[str, dict[str, Run]]:
        """By policy, then by bin."""
        return {run.policy: split_by_bin(self.trace, run) for run in self.runs}

    def setting(self) -> str:
        mbit = self.fabric.link_bytes_per_s / BYTES_PER_MBIT
        return f"Fabric: {self.fabric.model}, {mbit:,.6g} Mbit/s a port, a step of {self.fabric.step_s:g} s."

    def legend(self) -> str:
        name = self.baseline.policy
        return (
            f"A normalised CCT is the policy's divided by {name}'s, so above 1 means that {name} is faster."
        )

    def caveats(self) -> list[str]:
        notes = synthetic_caveats(self.trace) + training_caveats(self.trained)
        if "sebf" in self.bins:
            notes.append("sebf knows every flow's size in advance. The other policies do not.")
        return notes

    def summary(self) -> dict[str, Any]:
        baseline_bins = self.bins[self.baseline.policy]
        return {
            **trace_summary(self.name, self.trace),
            "fabric": asdict(self.fabric),
            "normalised_to": self.baseline.policy,
            "runs": [
                {
                    "policy": run.policy,
                    **_figures(run, self.baseline),
                    "trained_on_trace": run.policy in self.trained,
                    "bins": {
                        label: _figures(part, baseline_bins[label])
                        for label, part in self.bins[run.policy].items()
                    },
                    "threshold_changes": [change._asdict() for change in run.threshold_changes],
                }
                for run in self.runs
            ],
        }

    def overall_table(self) -> Table:
        rows = [
            [run.policy, _seconds(run.mean_cct_s), _seconds(run.p95_cct_s), *_ratios(run, self.baseline)]
            for run in self.runs
        ]
        return Table(["Policy", "Mean CCT (s)", "p95 CCT (s)", "Normalised mean", "Normalised p95"], rows)

    def by_bin_table(self) -> Table:
        baseline_bins = self.bins[self.baseline.policy]
        rows = [
            [
                policy,
                *(ratio for label, part in parts.items() for ratio in _ratios(part, baseline_bins[label])),
            ]
            for policy, parts in self.bins.items()
        ]
        return Table(
            ["Normalised", *(f"{b} {kind}" for b in baseline_bins for kind in ("mean", "p95"))], rows
        )

    def distribution_table(self) -> Table:
        percentiles = (10, 25, 50, 75, 90, 99, 100)
        rows = [[run.policy, *map(_seconds, np.percentile(run.cct_s, percentiles))] for run in self.runs]
        return Table(["CCT (s)", *(f"p{percentile}" for percentile in percentiles[:-1]), "Longest"], rows)

    def thresholds_table(self) -> Table:
        """Each policy's thresholds, or their range over the run if they moved."""
        rows = []
        for run in self.runs:
            history = [change.thresholds_bytes for change in run.threshold_changes]
            if len(history) == 1:
                rows.append([run.policy, *map(format_size, history[0])])
            elif history:
                for label, pick in (("lowest", min), ("highest", max)):
                    sizes = (format_size(pick(series)) for series in zip(*history, strict=False))
                    rows.append([f"{run.policy}, {label}", *sizes])
        return Table(["Threshold", *map(str, range(1, THRESHOLDS + 1))], rows)

    def cct_csv(self) -> str:
        lines = ["policy,coflow_id,bin,arrival_s,width,total_bytes,cct_s"]
        facts = [f"{c.id},{bin_of(c)},{c.arrival_s},{c.width},{c.total_bytes}" for c in self.trace.coflows]
        for run in self.runs:
            lines += [
                f"{run.policy},{fact},{cct_s:.9g}" for fact, cct_s in zip(facts, run.cct_s, strict=True)
            ]
        return "\n".join(lines) + "\n"

    def print(self) -> None:
        say(f"{describe_trace(self.name, self.trace)}\n{self.setting()}\n")
        by_bin = [self.by_bin_table()] if len(self.runs) > 1 else []
        print_tables([self.overall_table(), *by_bin, self.distribution_table(), self.thresholds_table()])
        say("\n".join([self.legend(), *self.caveats()]))


def _figures(run: Run, baseline: Run) -> dict[str, float]:
    return {
        "mean_cct_s": run.mean_cct_s,
        "p95_cct_s": run.p95_cct_s,
        "normalised_mean_cct": _ratio(run.mean_cct_s, baseline.mean_cct_s),
        "normalised_p95_cct": _ratio(run.p95_cct_s, baseline.p95_cct_s),
    }


def _ratio(seconds: float, baseline_s: float) -> float:
    # A few bytes on a fast link, late in a trace, take less time than the clock can tell.
    return seconds / baseline_s if baseline_s > 0 else 1.0


def _ratios(run: Run, baseline: Run) -> list[str]:
    means, tails = _ratio(run.mean_cct_s, baseline.mean_cct_s), _ratio(run.p95_cct_s, baseline.p95_cct_s)
    return [f"{means:.2f}", f"{tails:.2f}"]
