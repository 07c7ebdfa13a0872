"""From rows of cells to jobs. Every format but SWF ends up here, so all of them follow the same rules."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_common.errors import CoralQError, option
from coralq_workloads.readers.clock import DAY_S, SERIAL_DAYS, Clock, Times
from coralq_workloads.readers.options import Options, find_zone
from coralq_workloads.readers.parsed import ParsedLog, records
from coralq_workloads.readers.resources import Resources
from coralq_workloads.readers.schema import Schema, normal
from coralq_workloads.readers.states import apply_states, states
from coralq_workloads.readers.values import (
    UNREADABLE,
    AmbiguousError,
    Floats,
    Numbers,
    flags,
    labels,
    raw_bytes,
)
from coralq_workloads.table import DETAILS

_TIME_ROLES = ("submit_s", "eligible_s", "start_s", "end_s")
_DURATION_ROLES = ("wait_s", "runtime_s", "request_s", "suspended_s")
_LABEL_ROLES = ["job_id", "user", "name", "account", "queue", "cluster"]
_LABEL_ROLES += [role for role, unknown in DETAILS.items() if unknown == ""]
_FRIDAY = 4
BATCH_ROWS = 20_000
Row = tuple[int, Sequence[str]]  # Its line's number, and its cells.


class Cells(NamedTuple):
    """Some rows: their line numbers, and the columns that the schema uses, by position."""

    lines: NDArray[np.int64]
    columns: dict[int, pa.StringArray]

    def where(self, chosen: NDArray[np.bool_]) -> "Cells":
        if chosen.all():
            return self
        return Cells(self.lines[chosen], {at: cells.filter(chosen) for at, cells in self.columns.items()})

    def trimmed(self) -> "Cells":
        spaced = (each for each in self.columns.items() if raw_bytes(each[1]).min(initial=255) <= ord(" "))
        return Cells(self.lines, self.columns | {at: pc.ascii_trim_whitespace(cells) for at, cells in spaced})

    def merged(self, other: "Cells") -> "Cells":
        if not len(other.lines):
            return self
        order = np.argsort(lines := np.concatenate([self.lines, other.lines]))
        both = ((at, pa.concat_arrays([cells, other.columns[at]])) for at, cells in self.columns.items())
        return Cells(lines[order], {at: cells.take(order) for at, cells in both})


def cells_of(rows: Sequence[Row], schema: Schema) -> Cells:
    # Arrow takes whole rows, and parts them into columns much faster than Python would.
    cells = pa.array([row for _, row in rows], pa.list_(pa.string()))
    columns = {at: pc.list_element(cells, at) for at in schema.positions}
    return Cells(np.array([line for line, _ in rows], np.int64), columns).trimmed()


def batched(rows: Iterator[Row], schema: Schema) -> Iterator[Cells]:
    """For readers that make one row at a time."""
    while batch := list(islice(rows, BATCH_ROWS)):
        yield cells_of(batch, schema)


def read_rows(
    batches: Iterable[Cells], schema: Schema, log: ParsedLog, options: Options, decimal: str | None = "point"
) -> None:
    """Add the rows' jobs to `log`. `decimal` is the mark that the format implies, if it implies one."""
    schema.require_complete(log.name)
    log.size = schema.size
    reader = _RowReader(schema, log, options, options.decimal or ("whole" if schema.slurm else decimal))
    waiting: list[Cells] = []  # For a later row to settle how they are to be read.
    for cells in batches:
        if not len((cells := reader.without_steps(cells)).lines):
            continue
        reader.learn(cells)
        waiting.append(cells)
        try:
            while waiting:
                reader.read(waiting[0])
                del waiting[0]
        except AmbiguousError as error:
            ambiguity = error
    if waiting:
        rows = (pc.index(column, ambiguity.value).as_py() for column in waiting[0].columns.values())
        line = waiting[0].lines[min((row for row in rows if row >= 0), default=0)]
        raise CoralQError(f"{log.name}, line {line}: {ambiguity.value!r} {ambiguity.cure}.")
    reader.warn_of_doubts()


class _RowReader:
    def __init__(self, schema: Schema, log: ParsedLog, options: Options, decimal: str | None) -> None:
        self._schema, self._roles, self._log, self._options = schema, schema.roles, log, options
        self._numbers, self._lenient_numbers = Numbers(decimal), Numbers(decimal or "whole")
        dated = schema.slurm and log.format != "sacct-json"
        self._clock = Clock(find_zone(options.timezone), options.dates, self._numbers, dated=dated)
        self._rows = self._an_hour_off = self._like_serial_dates = 0
        self._processor_s = np.zeros(2)  # As requested, and as allocated.

    def without_steps(self, cells: Cells) -> Cells:
        if not self._schema.slurm or not len(cells.lines):
            return cells
        # A step has neither a limit nor a user.
        signs = [
            cells.columns[self._roles[role][0].at] for role in ("request_s", "user") if role in self._roles
        ]
        steps = no_limit = np.full(len(cells.lines), bool(signs))
        for column in signs:
            no_limit &= flags(pc.equal(column, ""))
        if "job_id" in self._roles:
            ids = cells.columns[self._roles["job_id"][0].at]
            # A narrow column cuts `12345678_100.batch` before its dot.
            steps = no_limit & flags(pc.ends_with(ids, "+")) if no_limit.any() else no_limit
            if (raw_bytes(ids) == ord(".")).any():
                if signs and not no_limit.any() and _respelled(ids) is not None:
                    return cells  # No row is bare like a step, so the dots are a spreadsheet's.
                steps |= flags(pc.match_substring_regex(ids, r"^\d[\d_+]*\."))
        self._log.skipped["step"] += int(steps.sum())
        return cells.where(~steps)

    def learn(self, cells: Cells) -> None:
        for role in (*_TIME_ROLES, *_DURATION_ROLES, "processors"):
            for column in self._roles.get(role, ()):
                self._numbers.learn(cells.columns[column.at])
                if role in _TIME_ROLES:
                    self._clock.learn(cells.columns[column.at])

    def read(self, cells: Cells) -> None:
        """Add the jobs. An `AmbiguousError` leaves the log as it was."""
        count = len(cells.lines)
        resources = Resources(cells.columns, count, self._schema)
        times = {role: self._times(cells, role) for role in _TIME_ROLES}
        jobs: dict[str, Any] = {role: self._durations(cells, role) for role in _DURATION_ROLES}
        jobs["processors"] = resources.amounts("processors", self._numbers, {})
        state, remark = self._states(cells, times["end_s"].early)
        needed = {
            "submit_s": times["submit_s"].early,
            "start_s": np.where(np.isnan(jobs["wait_s"]), times["start_s"].early, 0),
            "end_s": np.where(np.isnan(jobs["runtime_s"]), times["end_s"].early, 0),
            **{role: values for role, values in jobs.items() if role != "suspended_s"},
        }
        if self._schema.slurm and "state" in self._roles:
            needed["state"] = np.where(flags(pc.equal(state, "")), UNREADABLE, 0)
        readable = self._reject_junk(cells, needed)
        jobs |= resources.details(self._lenient_numbers)
        jobs |= {role: self._label(cells, role) for role in _LABEL_ROLES if role in self._roles}
        with np.errstate(invalid="ignore"):
            jobs |= self._timeline(times, jobs)
            apply_states(jobs, state, remark, knows_holds="eligible_s" in self._roles)
        if (
            self._log.from_scheduler
            and "job_id" in jobs
            and np.isin(raw_bytes(jobs["job_id"]), list(b"_[")).any()
        ):
            jobs["array_id"] = pc.extract_regex(jobs["job_id"], r"^(?P<id>\d+)[_\[]").flatten()[0]
        if "allocated_cpus" in jobs:
            sizes = np.fmax([jobs["processors"], jobs["allocated_cpus"]], 0)
            self._processor_s += sizes @ np.fmax(jobs["runtime_s"], 0)
        batch = records(jobs, count)
        self._log.add(batch if readable.all() else batch.filter(readable))
        self._rows += count

    def warn_of_doubts(self) -> None:
        warn = self._log.warn
        if self._schema.slurm and not {"state", "end_s"} & self._roles.keys():
            warn("without State or End, a job that was still running passes for a finished one.")
        if self._clock.saw_wall_clock and not self._clock.saw_seconds and self._rows >= 50:
            warn("its times have no seconds. If a spreadsheet dropped them, short waits and runs are off.")
        if self._an_hour_off:
            warn(
                f"for {self._an_hour_off:,} job(s), start and end are an hour off the runtime, so the clock "
                f"changes on other days than assumed. Give the cluster's zone with {option('timezone')}."
            )
        requested_s, allocated_s = self._processor_s
        if self._schema.slurm and self._schema.size == "cpus" and allocated_s > 1.1 * requested_s > 0:
            warn(
                f"jobs held {allocated_s / requested_s - 1:.0%} more processor time than they asked for, as "
                f"with whole nodes or hardware threads. To replay that, add {option('size', 'allocated')}."
            )
        if self._like_serial_dates == self._rows > 0:
            warn(f"its times are read as seconds. For a spreadsheet's days, add {option('dates', 'serial')}.")

    def _times(self, cells: Cells, role: str) -> Times:
        if role not in self._roles:
            unknown = np.full(len(cells.lines), np.nan)
            return Times(unknown, unknown)
        column = self._roles[role][0]
        times = self._clock.read(cells.columns[column.at])
        return times if column.unit == 1 else Times(*(each * column.unit for each in times))

    def _durations(self, cells: Cells, role: str) -> Floats:
        """Junk in a column that only stands in for the first does not cost the row."""
        values = np.full(len(cells.lines), np.nan)
        for rank, column in enumerate(self._roles.get(role, ())):
            if not (wanted := np.isnan(values)).any():
                break
            texts = cells.columns[column.at] if wanted.all() else cells.columns[column.at].filter(wanted)
            guessed = normal(column.header) == "timelimit" and "request_s" not in self._options.columns
            if guessed and pc.any(pc.ascii_is_decimal(texts)).as_py():
                self._log.warn(
                    "bare numbers in Timelimit are read as minutes, as sbatch reads them. "
                    f"If they are seconds, add {option('columns', {role: f'{column.header}:s'})}."
                )
            found = self._numbers.durations(texts, column.unit)
            values[wanted] = np.where(found == UNREADABLE, np.nan, found) if rank else found
        return values

    def _label(self, cells: Cells, role: str) -> pa.StringArray:
        first, *others = (cells.columns[column.at] for column in self._roles[role])
        for other in others:
            if pc.any(lost := pc.or_(pc.equal(first, ""), pc.ends_with(first, "+"))).as_py():
                first = pc.if_else(lost, other, first)
        if role in ("job_id", "user", "account") and (respelled := _respelled(first)) is not None:
            return pc.if_else(respelled, pc.replace_substring_regex(first, r"\.0$|[., ]", ""), first)
        return labels(first)

    def _states(self, cells: Cells, end_s: Floats) -> tuple[pa.StringArray, pa.StringArray]:
        if "state" in self._roles:
            return states(cells.columns[self._roles["state"][0].at], slurm=self._schema.slurm)
        return states(pc.if_else(np.isnan(end_s) & ("end_s" in self._roles), "running", ""), slurm=True)

    def _reject_junk(self, cells: Cells, needed: dict[str, Floats]) -> NDArray[np.bool_]:
        readable = np.ones(len(cells.lines), bool)
        for role, values in needed.items():
            if len(rows := np.flatnonzero(readable & (values == UNREADABLE))):
                column = self._roles[role][0]
                value = cells.columns[column.at][int(rows[0])].as_py()
                cause = f"{column.header} is {value[:40]!r}"
                if role in _TIME_ROLES and self._log.format == "sacct":
                    cause += ", which is no time that CoralQ reads. Unset SLURM_TIME_FORMAT before you export"
                self._log.reject(cells.lines[rows].tolist(), cause)
                readable[rows] = False
        return readable

    def _timeline(self, times: dict[str, Times], jobs: dict[str, Floats]) -> dict[str, Floats]:
        """Of a repeated hour's two readings, take those that keep a job's events in order and closest."""
        wait_s, runtime_s, suspended_s = jobs["wait_s"], jobs["runtime_s"], np.fmax(jobs["suspended_s"], 0)
        submit, eligible, start, end = (times[role] for role in _TIME_ROLES)
        submit_s, eligible_s, start_s, end_s = submit.early, eligible.early, start.early, end.early
        if any(at.early is not at.late for at in times.values()):
            late_start = (start.early < submit.early) | (start.late + runtime_s + suspended_s == end.early)
            start_s = np.where(late_start, start.late, start.early)
            submit_s, eligible_s = (
                np.where(at.late <= start_s, at.late, at.early) for at in (submit, eligible)
            )
            late_end = (end.early < start_s) | (start_s + runtime_s + suspended_s == end.late)
            end_s = np.where(late_end, end.late, end.early)
        ran_s = end_s - start_s - suspended_s
        if self._clock.saw_wall_clock:
            # Clocks change from Friday to Sunday. On other days, the job was suspended for an hour.
            first, last = (time_s[np.abs(ran_s - runtime_s) == 3600] // DAY_S for time_s in (start_s, end_s))
            self._an_hour_off += int(((first + 3) % 7 + last - first >= _FRIDAY).sum())
        elif np.nanmax(submit_s % 1, initial=0) > 0:
            self._like_serial_dates += int(((submit_s > SERIAL_DAYS[0]) & (submit_s < SERIAL_DAYS[1])).sum())
        return {
            "submit_s": submit_s,
            "eligible_s": eligible_s,
            "end_s": end_s,
            "wait_s": np.where(np.isnan(wait_s), start_s - submit_s, wait_s),
            "runtime_s": np.where(np.isnan(runtime_s), ran_s, runtime_s),
        }


def _respelled(cells: pa.StringArray) -> pa.BooleanArray | None:
    """In a column of ids that are all numbers, those that a spreadsheet wrote as `1234.0` or `1,234`."""
    characters = raw_bytes(cells)
    if characters.max(initial=0) > ord("9") or characters.min(initial=255) >= ord("0"):
        return None
    return pc.match_substring_regex(cells, r"^(\d+\.0|\d{1,3}([., ]\d{3})+)$")
