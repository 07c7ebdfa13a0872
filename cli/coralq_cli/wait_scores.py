"""`coralq evaluate --waits`."""

from collections.abc import Sequence
from pathlib import Path

from coralq_cli.log_options import LogReader
from coralq_cli.output import print_json, print_table, progress_bar, say
from coralq_cli.site_options import read_for_site
from coralq_common.files import check_outputs, write_csv

_LABELS = {
    "forecast": "CoralQ's forecast",
    "trees-alone": "Its trees, without any plan",
    "site-plan": "Its replay of the site, uncorrected",
    "plan-from-estimates": "A plan by arrival, from estimates",
    "plan-from-requests": "A plan by arrival, from requests",
    "last-wait": "The user's last wait",
    "no-wait": "No wait at all",
}


def evaluate_waits(
    log: Sequence[Path],
    reader: LogReader,
    site_path: Path | None,
    model: Path | None,
    out: Path | None,
    as_json: bool,
) -> None:
    from coralq_backfill_sim.site import read_site
    from coralq_studies import Estimators, score_waits

    site = read_site(site_path, timezone=reader.timezone) if site_path else None
    check_outputs([out], [*log, site_path, *(site.files if site else ())])
    estimators, workload = Estimators(model), read_for_site(reader, log, site)
    with progress_bar("Forecasting") as progress:
        result = score_waits(workload, site, estimators, progress)
    if out:
        write_csv(result.forecasts, out)
    if as_json:
        print_json(result.summary())
        return
    say(
        f"{workload.name}: the waits of {len(result.forecasts):,} jobs of its second half, as of submission\n"
    )
    rows = [
        [
            _LABELS[name],
            f"{score.log_error:.2f}",
            f"{score.within_twice:.0%}",
            "-" if score.upper_coverage is None else f"{score.upper_coverage:.1%}",
        ]
        for name, score in result.waits.items()
    ]
    print_table(["", "Log error", "Within a\nfactor of 2", "The 90% bound\ncovers"], rows)
    say("\nLog error is the mean of |ln(forecast ÷ wait)|. A wait under ten minutes counts as ten.")
    for note in result.provenance.notes:
        say(note)
