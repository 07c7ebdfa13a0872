"""The page that `coralq replay --report` writes."""

from pathlib import Path

from coralq_cli import fidelity_table
from coralq_cli.comparison_table import change_made
from coralq_cli.flag_names import with_flags
from coralq_cli.output import change, duration
from coralq_cli.reports.page import write_page
from coralq_cli.reports.replay import charts, wording
from coralq_studies import Comparison
from coralq_studies.effects import request_use
from coralq_studies.sites import left_out_of
from coralq_workloads.table import DROP_REASONS, SKIP_REASONS

__all__ = ["write_report"]

_MOST_ROWS = 12


def write_report(comparison: Comparison, path: str | Path) -> str:
    """Write a comparison as one HTML page, and return the two sentences that give its gain and its cost."""
    workload, fidelity, answer = comparison.workload, comparison.fidelity, wording.answer(comparison)
    first, last = (workload.local_time(time_s) for time_s in workload.jobs["submit_s"].iloc[[0, -1]])
    left_out = {**workload.dropped, **workload.skipped}
    log = Path(workload.name).name or workload.name
    write_page(
        Path(path),
        "replay.html",
        title=f"{comparison.sites.as_it_is.name} ({log})" if comparison.sites else log,
        workload=workload,
        machine=comparison.schedules[comparison.baseline].workload,
        dates=f"{first:%Y-%m-%d} to {last:%Y-%m-%d}" if first and last else "",
        comparison=comparison,
        answer=answer,
        requests=request_use(workload),
        figures=wording.table_figures(comparison).values(),
        policies=wording.policy_rows(comparison),
        effects=comparison.effects,
        fidelity=fidelity,
        fits=[fidelity_table.HEADERS, *fidelity_table.partition_rows(fidelity, _MOST_ROWS)]
        if fidelity.jobs
        else [],
        checks=fidelity_table.checks(fidelity),
        charts=charts.draw_all(comparison),
        cannot_run=left_out_of(comparison.schedules[comparison.baseline]),
        left_out=[(count, (DROP_REASONS | SKIP_REASONS).get(why, why)) for why, count in left_out.items()],
        change_made=change_made(comparison),
        most_rows=_MOST_ROWS,
        duration=duration,
        share=wording.share,
        change=change,
        with_flags=with_flags,
    )
    return answer
