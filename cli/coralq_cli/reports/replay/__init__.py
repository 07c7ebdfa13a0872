"""The page that `coralq replay --report` writes."""

from pathlib import Path

from coralq_cli.comparison import Comparison
from coralq_cli.output import duration
from coralq_cli.reports.page import write_page
from coralq_cli.reports.replay import charts, findings
from coralq_cli.reports.replay.study import make_study
from coralq_workloads.table import DROP_REASONS, SKIP_REASONS


def write_report(comparison: Comparison, path: Path, repeats: int | None = None) -> str:
    """Write the page, and return the two sentences that it opens with."""
    study = make_study(comparison, repeats)
    workload, answer = study.workload, findings.answer(study)
    first, last = (workload.local_time(time_s) for time_s in workload.jobs["submit_s"].iloc[[0, -1]])
    left_out = {**workload.dropped, **workload.skipped}
    write_page(
        path,
        "replay.html",
        title=Path(workload.name).name or workload.name,
        workload=workload,
        dates=f"{first:%Y-%m-%d} to {last:%Y-%m-%d}" if first and last else "",
        study=study,
        summary=comparison.summary(),
        answer=answer,
        requests=findings.requests(workload),
        policies=findings.policy_rows(study),
        groups=(groups := findings.waits_by_group(study)),
        changes=findings.changes(study),
        trust=findings.trust(study),
        charts=charts.draw_all(study, groups),
        left_out=[(count, (DROP_REASONS | SKIP_REASONS).get(why, why)) for why, count in left_out.items()],
        duration=duration,
    )
    return answer
