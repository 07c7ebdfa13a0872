"""What `coralq coflow emulate` measured, as tables."""

from statistics import median

import numpy as np

from coralq_cli.coflow.tables import Table, format_size, print_tables
from coralq_cli.flag_names import with_flags
from coralq_cli.output import say
from coralq_emulation.thresholds import QUEUES, THRESHOLDS
from coralq_emulation.units import MB
from coralq_studies.coflow.emulation_results import EmulationResults


def overall_table(results: EmulationResults) -> Table:
    rows = []
    for series in results.measured:
        means_s, predicted_s = [run.mean_cct_s for run in series.runs], series.predicted.mean_cct_s
        rows.append(
            [
                series.name,
                str(len(means_s)),
                f"{series.mean_cct_s:.3f}",
                f"{min(means_s):.3f}–{max(means_s):.3f}",
                f"{series.p95_cct_s:.3f}",
                f"{results.measured[0].mean_cct_s / series.mean_cct_s:.2f}×",
                f"{predicted_s:.3f}",
                f"{series.simulator_error:+.0%}",
            ]
        )
    speedup = f"Speed-up over {results.measured[0].name}"
    return Table(
        ["Policy", "Runs", "Mean CCT (s)", "Range", "p95 (s)", speedup, "Simulated", "Its error"], rows
    )


def bands_table(results: EmulationResults, *, at_switch: bool = False) -> Table:
    rows = []
    for series in results.measured:
        run = series.middle_run
        sent = run.switch_bytes if at_switch else run.host_bytes
        rows.append([run.policy, *(f"{size / MB:,.2f}" if size else "-" for size in sent)])
    title = "MB from the switch" if at_switch else "MB from the hosts"
    return Table([title, "ACKs", *(f"Q{queue}" for queue in range(QUEUES))], rows)


def thresholds_table(results: EmulationResults) -> Table:
    rows = []
    for run in (series.middle_run for series in results.measured):
        if changes := run.threshold_changes:
            columns = zip(*(change.thresholds_bytes for change in changes), strict=False)
            cells = [format_size(median(column)) for column in columns]
            rows.append([run.policy, str(len(changes) - 1), *cells, *["-"] * (THRESHOLDS - len(cells))])
    return Table(["Median threshold", "Changes", *(f"to Q{queue}" for queue in range(1, QUEUES))], rows)


def coflows_table(results: EmulationResults) -> Table:
    """Each coflow's median CCT over the runs, and the simulator's beside it."""
    medians_s = [np.median([run.cct_s for run in series.runs], axis=0) for series in results.measured]
    rows = [
        [
            str(coflow.id),
            f"{coflow.arrival_s:.3f}",
            str(coflow.width),
            format_size(coflow.total_bytes),
            *(
                f"{cct_s[index]:.3f} ({series.predicted.cct_s[index]:.3f})"
                for series, cct_s in zip(results.measured, medians_s, strict=True)
            ),
        ]
        for index, coflow in enumerate(results.scaling.trace.coflows)
    ]
    return Table(["Coflow", "Arrival (s)", "Flows", "Size", *(s.name for s in results.measured)], rows)


def cct_csv(results: EmulationResults) -> str:
    lines = ["policy,repeat,coflow_id,arrival_s,width,total_bytes,cct_s,simulated_cct_s"]
    facts = [f"{c.id},{c.arrival_s:.9g},{c.width},{c.total_bytes}" for c in results.scaling.trace.coflows]
    for series in results.measured:
        for repeat, run in enumerate(series.runs, start=1):
            rows = zip(facts, run.cct_s, series.predicted.cct_s, strict=True)
            lines += [f"{run.policy},{repeat},{fact},{real:.6f},{ideal:.6f}" for fact, real, ideal in rows]
    return "\n".join(lines) + "\n"


def print_results(results: EmulationResults) -> None:
    if not results.measured:
        return
    say("")
    print_tables([overall_table(results), bands_table(results), thresholds_table(results)])
    say("Times are medians over the runs. In each run listed, every byte arrived.")
    for caveat in results.caveats():
        say(with_flags(caveat))
