"""Advice on limits as text, CSV and a page. It comes as `coralq limits --json` prints it."""

import csv
import io
import math
from pathlib import Path
from typing import Any, NamedTuple

from coralq_cli.output import duration, print_table, say
from coralq_common.files import spreadsheet_text, write_text

Record = dict[str, Any]
_MOST_ROWS = 25  # On a terminal.
_LONGEST_NAME = 40
_NO_SUGGESTION = {
    "too_few_runs": "too few runs",
    "uncertain": "uncertain",
    "fits": "as it is",
    "reaches_limit": "times out",
}
_JOB_LEGEND = (
    "Suggested is a limit to give to --time, for work like the runs so far. Tight lies just above those, and "
    "later runs often outlast it. A job is killed at its limit, so keep yours if the work may grow."
)


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int


def print_advice(advice: Record) -> None:
    say(_answer(advice))
    table = _users_table(advice) if advice["user"] is None else _jobs_table(advice["jobs"], advice["unit"])
    if table.rows:
        say("")
        print_table(table.headers, table.rows[:_MOST_ROWS], table.text_columns)
        if len(table.rows) > _MOST_ROWS:
            say(f"And {len(table.rows) - _MOST_ROWS:,} more, which --csv and --report include.")
        say(
            f"\n{_users_legend(advice)} --user shows one's jobs."
            if advice["user"] is None
            else f"\n{_JOB_LEGEND}"
        )
    for note in _notes(advice, waits=advice["user"] is not None):
        say(note)


def write_csv(advice: Record, path: Path) -> None:
    from coralq_proto.v1.limits_pb2 import RecurringJob, UserTotals

    key, message = ("users", UserTotals) if advice["user"] is None else ("jobs", RecurringJob)
    names, text = [field.name for field in message.DESCRIPTOR.fields], io.StringIO()
    rows = ([_cell(record[name]) for name in names] for record in advice[key])
    csv.writer(text).writerows([names, *rows])
    write_text(path, text.getvalue())


def write_report(advice: Record, path: Path) -> None:
    from coralq_cli.reports.page import write_page

    jobs_of: dict[str, list[Record]] = {each["user"]: [] for each in advice["users"]}
    for job in advice["jobs"]:
        if job["tight_s"] or advice["user"] is not None:
            jobs_of[job["user"]].append(job)
    write_page(
        path,
        "limits.html",
        answer=_answer(advice),
        ranking=_users_table(advice) if advice["user"] is None else None,
        ranking_legend=_users_legend(advice),
        users=[(_name(user), _jobs_table(jobs, advice["unit"])) for user, jobs in jobs_of.items() if jobs],
        job_legend=_JOB_LEGEND,
        notes=_notes(advice, waits=True),
    )


def _answer(advice: Record) -> str:
    users, jobs = advice["users"], advice["jobs"]
    period = f"the last {_count(advice['days'], 'day')} on record"
    who = _count(len(users), "user") if advice["user"] is None else _name(advice["user"])
    if not users:
        return f"No job {'' if advice['user'] is None else f'of {who} '}ended in {period}."
    runs, requested, used, needless, freed, suggestions = (
        sum(each[key] for each in users)
        for key in (
            "runs",
            *(f"{part}_processor_s" for part in ("requested", "used", "needless", "freed")),
            "suggestions",
        )
    )
    share = f"{used / requested:.0%} of the time asked for"
    first = f"In {period}, {who} ran {_count(runs, 'job')}, and used {share}."
    if not jobs:
        return f"{first} No job ran five times with the same name, partition, size and limit."
    if not needless:
        return f"{first} No recurring job asks for much more than it needs."
    second = f"Recurring jobs asked for {needless / requested:.1%} of it needlessly"
    if not suggestions:
        return f"{first} {second}, but no lower limit can be suggested yet."
    return f"{first} {second}. {_count(suggestions, 'lower limit')} would free {freed / requested:.1%}."


def _jobs_table(jobs: list[Record], unit: str) -> Table:
    headers = ["Job", "Partition", unit[0].upper() + unit[1:], "Runs", "Median", "Longest", "Limit"]
    rows = [
        [
            _name(job["step"]),
            job["queue"],
            f"{job['processors']:,}",
            f"{job['runs']:,}",
            duration(job["median_s"]),
            duration(job["longest_s"]),
            _slurm_time(job["request_s"]),
            _slurm_time(job["suggested_s"])
            if job["suggested_s"]
            else _NO_SUGGESTION.get(job["verdict"], "-"),
            f"{job['cut_short']:,}" if job["suggested_s"] else "-",
            "none" if job["saved_wait_s"] == 0 else duration(job["saved_wait_s"]),
            _slurm_time(job["tight_s"]) if job["tight_s"] else "-",
        ]
        for job in jobs
    ]
    return Table([*headers, "Suggested", "Runs cut\nshort", "Wait\nsaved", "Tight"], rows, 2)


def _users_table(advice: Record) -> Table:
    rows = [
        [
            _name(each["user"]),
            f"{each['runs']:,}",
            _hours(each["requested_processor_s"]),
            f"{each['used_processor_s'] / each['requested_processor_s']:.0%}",
            _hours(each["needless_processor_s"]),
            _hours(each["freed_processor_s"]),
            f"{each['suggestions']:,}",
        ]
        for each in advice["users"]
    ]
    return Table(["User", "Runs", "Asked for", "Used", "Needless", "Would free", "Suggestions"], rows, 1)


def _users_legend(advice: Record) -> str:
    return (
        f"Times are hours × {advice['unit']}. Needless is what recurring jobs asked for beyond a limit just "
        "above their longest run."
    )


def _notes(advice: Record, *, waits: bool) -> list[str]:
    notes = [note for note in advice["notes"] if waits or "wait saved" not in note]
    for name, key in (("Suggested", "suggested"), ("Tight", "tight")) if "check" in advice else ():
        check, outcome = advice["check"], advice["check"][key]
        notes.append(
            f"{name} limits, renewed daily, would have applied to {outcome['runs']:,} of the "
            f"{check['runs']:,} jobs in the log's second half, cut short {outcome['cut_short']:,} of them "
            f"({outcome['cut_short'] / max(outcome['runs'], 1):.1%}), and freed "
            f"{outcome['freed_processor_s'] / check['requested_processor_s']:.1%} of the time asked for."
        )
    return notes


def _slurm_time(seconds: float) -> str:
    days, minutes = divmod(math.ceil(seconds / 60), 1440)
    clock = f"{minutes // 60}:{minutes % 60:02}:00"
    return f"{days}-{clock:0>8}" if days else clock


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:,.0f}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _name(text: str) -> str:
    text = " ".join(text.split()) or "(no name)"
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.15g}"
    return spreadsheet_text(value) if isinstance(value, str) else value
