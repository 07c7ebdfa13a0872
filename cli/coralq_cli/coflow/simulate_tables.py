"""What `coralq coflow simulate` found, as tables."""

import csv
import io

import numpy as np

from coralq_cli.coflow.tables import Table, format_size, print_tables
from coralq_cli.output import say
from coralq_common.files import spreadsheet_text
from coralq_emulation.fabric import Fabric
from coralq_emulation.thresholds import THRESHOLDS
from coralq_emulation.traces.bins import bin_of
from coralq_emulation.units import BYTES_PER_MBIT
from coralq_studies.coflow.comparison import Figures, TraceComparison
from coralq_studies.coflow.paired import PairedComparison

CCT_COLUMNS = "policy,coflow_id,bin,arrival_s,width,total_bytes,cct_s"


def setting(fabric: Fabric) -> str:
    mbit = fabric.link_bytes_per_s / BYTES_PER_MBIT
    return f"Fabric: {fabric.model}, {mbit:,.6g} Mbit/s a port, a step of {fabric.step_s:g} s."


def legend(comparison: TraceComparison) -> str:
    name = comparison.baseline.policy
    return f"A normalised CCT is the policy's divided by {name}'s, so above 1 means that {name} is faster."


def overall_table(comparison: TraceComparison) -> Table:
    rows = [
        [policy, _seconds(figures.mean_cct_s), _seconds(figures.p95_cct_s), *_ratios(figures)]
        for policy, figures in comparison.overall.items()
    ]
    return Table(["Policy", "Mean CCT (s)", "p95 CCT (s)", "Normalised mean", "Normalised p95"], rows)


def by_bin_table(comparison: TraceComparison) -> Table:
    rows = [
        [policy, *(ratio for figures in bins.values() for ratio in _ratios(figures))]
        for policy, bins in comparison.by_bin.items()
    ]
    labels = comparison.by_bin[comparison.baseline.policy]
    return Table(["Normalised", *(f"{label} {kind}" for label in labels for kind in ("mean", "p95"))], rows)


def distribution_table(comparison: TraceComparison) -> Table:
    percentiles = (10, 25, 50, 75, 90, 99, 100)
    rows = [[run.policy, *map(_seconds, np.percentile(run.cct_s, percentiles))] for run in comparison.runs]
    return Table(["CCT (s)", *(f"p{percentile}" for percentile in percentiles[:-1]), "Longest"], rows)


def thresholds_table(comparison: TraceComparison) -> Table:
    """Each policy's thresholds, or their range over the run if they moved."""
    rows = []
    for run in comparison.runs:
        history = [change.thresholds_bytes for change in run.threshold_changes]
        if len(history) == 1:
            rows.append([run.policy, *map(format_size, history[0])])
        elif history:
            for label, pick in (("lowest", min), ("highest", max)):
                sizes = (format_size(pick(series)) for series in zip(*history, strict=False))
                rows.append([f"{run.policy}, {label}", *sizes])
    return Table(["Threshold", *map(str, range(1, THRESHOLDS + 1))], rows)


def cct_rows(comparison: TraceComparison, *, with_trace: bool = False) -> str:
    """The lines under `CCT_COLUMNS`. `with_trace` adds a last column with the trace's name."""
    text, name = io.StringIO(), [spreadsheet_text(comparison.name)] * with_trace
    facts = [(c.id, bin_of(c), c.arrival_s, c.width, c.total_bytes) for c in comparison.trace.coflows]
    csv.writer(text, lineterminator="\n").writerows(
        (run.policy, *fact, f"{cct_s:.9g}", *name)
        for run in comparison.runs
        for fact, cct_s in zip(facts, run.cct_s, strict=True)
    )
    return text.getvalue()


def print_comparison(comparison: TraceComparison) -> None:
    say(f"{comparison.facts.describe()}\n{setting(comparison.fabric)}\n")
    by_bin = [by_bin_table(comparison)] if len(comparison.runs) > 1 else []
    print_tables(
        [overall_table(comparison), *by_bin, distribution_table(comparison), thresholds_table(comparison)]
    )
    say("\n".join([legend(comparison), *comparison.caveats()]))


def paired_legend(paired: PairedComparison) -> str:
    return (
        f"A speed-up is {paired.baseline}'s CCT divided by the policy's on the same trace: the geometric "
        f"mean over {len(paired.traces):,} traces, and its standard error."
    )


def paired_table(paired: PairedComparison) -> Table:
    rows = []
    for policy, means_s in paired.mean_cct_s.items():
        gain, tail = paired.speedup(policy), paired.speedup(policy, p95=True)
        cells = [str(gain), f"{gain.lowest:.2f}–{gain.highest:.2f}", str(gain.wins), str(tail)]
        rows.append([policy, _seconds(means_s.mean()), *(["-"] * 4 if policy == paired.baseline else cells)])
    return Table(["Policy", "Mean CCT (s)", "Speed-up", "Range", "Traces won", "Speed-up of p95"], rows)


def by_trace_table(paired: PairedComparison) -> Table:
    rows = zip(paired.traces, *paired.mean_cct_s.values(), strict=True)
    return Table(["Mean CCT (s)", *paired.mean_cct_s], [[name, *map(_seconds, row)] for name, *row in rows])


def print_paired(paired: PairedComparison) -> None:
    say(f"{setting(paired.fabric)}\n")
    print_tables([paired_table(paired)])
    say("\n".join([paired_legend(paired), *paired.caveats()]))


def _seconds(value: float) -> str:
    return f"{value:,.2f}" if value >= 1 else f"{value:.3g}"


def _ratios(figures: Figures) -> list[str]:
    return [f"{figures.normalised_mean_cct:.2f}", f"{figures.normalised_p95_cct:.2f}"]
