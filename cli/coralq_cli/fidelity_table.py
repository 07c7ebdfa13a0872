"""What opens the output of `replay`, `tune` and `benefit`: how far to trust it."""

import textwrap
from typing import TYPE_CHECKING, Any

from coralq_cli.flag_names import with_flags
from coralq_cli.output import duration, print_json, print_table, say, warn

if TYPE_CHECKING:
    from coralq_studies import Fidelity, Provenance
    from coralq_studies.sites import Sites
    from coralq_workloads import Workload

HEADERS = ["Mean wait", "Jobs", "Recorded", "Replayed", "Log error", "Fit"]
_WIDTH, _PARTITIONS, _MOMENTS = 100, 8, 6


def paragraph(text: str) -> str:
    return textwrap.fill(with_flags(text), _WIDTH, break_long_words=False, break_on_hyphens=False)


def print_verdict(fidelity: "Fidelity", provenance: "Provenance") -> None:
    say("\n".join(map(paragraph, [fidelity.message, *provenance.notes])) + "\n")


def print_judged_json(result: dict[str, Any]) -> None:
    """Print a result with a `fidelity` and `notes`, whose warnings also go where a person will see them."""
    result["fidelity"]["message"] = with_flags(result["fidelity"]["message"])
    result["notes"] = list(map(with_flags, result["notes"]))
    for warning in [result["fidelity"]["message"]] * (not result["fidelity"]["forecast"]) + result["notes"]:
        warn(warning)
    print_json(result)


def print_fidelity(fidelity: "Fidelity", workload: "Workload", replay: str = "The baseline") -> None:
    """The recorded waits beside a replay's: overall, by partition and over time."""
    if not (moving := fidelity.moving_mean):
        return
    rows = partition_rows(fidelity, _PARTITIONS)
    last, window = len(moving.until_s) - 1, window_words(moving.window_s)
    for at in sorted({round(last * step / (_MOMENTS - 1)) for step in range(_MOMENTS)}):
        until = _moment(workload, moving.until_s[at], moving.window_s)
        rows.append(
            [
                f"{window} to {until}",
                "",
                duration(moving.recorded_s[at]),
                duration(moving.replayed_s[at]),
                "",
                "",
            ]
        )
    say(f"\n{replay} against the log:\n")
    print_table(HEADERS, rows)
    say("\n" + paragraph(" ".join(checks(fidelity))))


def partition_rows(fidelity: "Fidelity", most: int) -> list[list[str]]:
    """All jobs, and then the largest partitions if there are several."""
    shown = fidelity.partitions[:most] if len(fidelity.partitions) > 1 else ()
    fits: list[tuple[str, Any]] = [(f"partition {each.partition or '(none)'}"[:42], each) for each in shown]
    rows = [
        [
            name,
            f"{fit.jobs:,}",
            duration(fit.recorded_mean_wait_s),
            duration(fit.replayed_mean_wait_s),
            f"{fit.log_error:.2f}",
            "-" if fit.verdict == "unknown" else fit.verdict,
        ]
        for name, fit in [("all jobs", fidelity), *fits]
    ]
    if rest := fidelity.partitions[most:]:
        rows.append(
            [f"{len(rest):,} more partitions", f"{sum(each.jobs for each in rest):,}", "", "", "", ""]
        )
    return rows


def checks(fidelity: "Fidelity") -> list[str]:
    lines = []
    if moving := fidelity.moving_mean:
        lines.append(f"The moving mean over {window_words(moving.window_s)} is off by {moving.error:,.0%}.")
    if fidelity.order_agreement is not None:
        lines.append(
            f"Of the pairs of jobs that waited together, {fidelity.order_agreement:.0%} start in the "
            "recorded order."
        )
    return lines


def site_remarks(sites: "Sites", fidelity: "Fidelity") -> list[str]:
    """What was inferred of a site, and what the replay ignores."""
    from coralq_studies.sites import not_modelled_of

    lines = sites.inference.describe() if sites.inference else []
    if not sites.inference and fidelity.verdict in ("rough", "poor"):
        lines.append("--infer takes outages, caps and holds from the log, which may improve the fit.")
    return [*lines, f"Not modelled: {'; '.join(not_modelled_of(sites))}."]


def window_words(window_s: float) -> str:
    return duration(window_s) if window_s % 86400 else f"{window_s / 86400:.0f} d"


def _moment(workload: "Workload", time_s: float, window_s: float) -> str:
    if when := workload.local_time(time_s):
        return f"{when:%Y-%m-%d}" if window_s >= 7 * 86400 else f"{when:%Y-%m-%d %H:%M}"
    return f"day {(time_s - workload.jobs['submit_s'].iloc[0]) / 86400:,.1f}"
