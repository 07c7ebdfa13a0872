"""The reader for `sacct --json` and slurmrestd's `slurmdb/jobs`, from Slurm 21.08 on.

A year of it is gigabytes, so it is decoded one job at a time. What `jq` makes of it reads too: the bare
list of jobs, or one job a line.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from coralq_common.errors import CoralQError
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import SACCT_COMMAND, NotALogError, ParsedLog
from coralq_workloads.readers.rows import batched, read_rows
from coralq_workloads.readers.schema import find_schema
from coralq_workloads.readers.text import Text

MAX_VALUE_CHARACTERS = 256 << 20  # One job, with all its steps.
_START = re.compile(r"""\s*(?:\{\s*(?:"|$)|\[\s*(?:[{\[]|$))""")
_NOT_SPACE = re.compile(r"\S")
_NO_VALUE = 0xFFFFFFFE  # Slurm's marks for unset and infinite are this and above.
_PATHS = {
    "JobID": "job_id",
    "User": "user",
    "JobName": "name",
    "Account": "account",
    "Partition": "partition",
    "Cluster": "cluster",
    "Submit": "time.submission",
    "Eligible": "time.eligible",
    "Start": "time.start",
    "End": "time.end",
    "ElapsedRaw": "time.elapsed",
    "TimelimitRaw": "time.limit",
    "ReqCPUS": "required.CPUs",
    "NNodes": "allocation_nodes",
    "Suspended": "time.suspended",
    "Reservation": "reservation.name",
    "Comment": "comment.job",
    "NodeList": "nodes",
    **{name: name.lower() for name in ("Constraints", "QOS", "Priority")},
}
_HEADERS = (*_PATHS, "State", "AllocTRES", "ReqTRES", "ReqMem")


def is_json_line(line: str) -> bool:
    return bool(_START.match(line))


def read_sacct_json(text: Text, first_line: int, options: Options) -> ParsedLog:
    log, schema = ParsedLog(text.name, "sacct-json"), find_schema(_HEADERS, options, slurm=True)
    read_rows(batched(_rows(_Scanner(text, first_line), log), schema), schema, log, options)
    return log


def _rows(scanner: "_Scanner", log: ParsedLog) -> Iterator[tuple[int, list[str]]]:
    for line, (_, job) in enumerate(scanner.jobs(), 1):
        if not isinstance(job, dict):
            log.reject([line], "a job is not an object")
        elif isinstance(job.get("time"), dict):
            yield line, _row(job)
        elif "job_state" in job:
            raise CoralQError(
                f"{log.name}: this is the JSON of squeue or scontrol, a view of the queue and no history. "
                f"Export the history with:\n  {SACCT_COMMAND}"
            )
        else:
            log.reject([line], "a job has no `time`")
    if not scanner.saw_jobs:
        raise NotALogError(f"{log.name}: this JSON holds no `jobs`. Export them with:\n  {SACCT_COMMAND}")
    if scanner.peek():
        log.warn(f"ignored the text after the JSON, from line {scanner.line}.")


def _row(job: dict[str, Any]) -> list[str]:
    cells = {header: _cell(job, path) for header, path in _PATHS.items()}
    cells |= {
        header: "" for header in ("Submit", "Eligible", "Start", "End", "Reservation") if cells[header] == "0"
    }
    cells["User"] = cells["User"] or _cell(job, "association.user")
    for mark, group, member in (
        ("_", "array.job_id", "array.task_id"),
        ("+", "het.job_id", "het.job_offset"),
    ):
        if _cell(job, group) not in ("", "0") and _cell(job, member):
            cells["JobID"] = f"{_cell(job, group)}{mark}{_cell(job, member)}"
    state = _find(job, "state.current")  # From 23.11 a list: the state, then flags such as REQUEUED.
    words = [word for word in (state if isinstance(state, list) else [state]) if isinstance(word, str)]
    cells["State"] = _text(
        next((word for word in words if word in ("REQUEUED", "RESIZING")), " ".join(words))
    )
    cells["AllocTRES"] = _resources(job, "tres.allocated")
    cells["ReqTRES"] = _resources(job, "tres.requested")
    per_cpu, per_node = (_cell(job, f"required.memory_per_{each}") for each in ("cpu", "node"))
    cells["ReqMem"] = f"{per_cpu}Mc" if per_cpu not in ("", "0") else f"{per_node}Mn"
    return [cells[header] for header in _HEADERS]


def _find(job: dict[str, Any], path: str) -> Any:
    """The value at `outer.inner`."""
    outer, _, inner = path.partition(".")
    value = job.get(outer)
    return value.get(inner) if isinstance(value, dict) else None


def _cell(job: dict[str, Any], path: str) -> str:
    value = _find(job, path) if "." in path else job.get(path)
    if isinstance(value, dict):  # From 23.02, a number that may be unset or infinite.
        value = value.get("number") if value.get("set", True) and not value.get("infinite") else None
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, (int, float)):
        return "" if _NO_VALUE <= value <= _NO_VALUE + 1 else str(value).removesuffix(".0")
    return "" if value is None else "?"


def _text(value: str) -> str:
    """JSON can spell half of a surrogate pair, which is no character."""
    return value.strip() if value.isascii() else value.encode(errors="replace").decode().strip()


def _resources(job: dict[str, Any], path: str) -> str:
    entries = _find(job, path)
    return ",".join(
        f"{_cell(entry, 'name') or _cell(entry, 'type')}={_cell(entry, 'count')}"
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and entry.get("type") in ("cpu", "node", "mem", "gres")
    )


class _Scanner:
    """Walks the outer levels of JSON by hand, and leaves each job to the standard decoder."""

    def __init__(self, text: Text, first_line: int) -> None:
        self._name = text.name
        self._chunks = codecs.iterdecode(text.chunks(first_line), "utf-8", errors="replace")
        self._decoder = json.JSONDecoder(strict=False)
        self._buffer, self._at = "", 0
        self.line, self.saw_jobs = first_line, False

    def jobs(self) -> Iterator[tuple[int, Any]]:
        while (opening := self.peek()) and opening in "[{":
            if opening == "[" and self.saw_jobs and not _START.match(self._buffer, self._at):
                return  # A shell's prompt, such as `[ann@login ~]$`.
            yield from self._list() if opening == "[" else self._document()

    def peek(self) -> str:
        """Move to the next character that is not a space, and return it. It is empty at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._move_to(len(self._buffer))
            if not self._fill():
                return ""
        self._move_to(found.start())
        return found[0]

    def _document(self) -> Iterator[tuple[int, Any]]:
        line, members = self.line, {}
        for _ in self._items("}"):
            key = self._value()
            self._expect(":")
            if key == "jobs" and self.peek() == "[":
                yield from self._list()
            else:
                members[str(key)] = self._value()
        if "job_id" in members:
            self.saw_jobs = True
            yield line, members

    def _list(self) -> Iterator[tuple[int, Any]]:
        self.saw_jobs = True
        for _ in self._items("]"):
            yield self.line, self._value()

    def _items(self, closing: str) -> Iterator[None]:
        """Stop before each item of the list or object that opens here."""
        self._at += 1
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._at += 1

    def _expect(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise self._error(f"expected {mark!r}" if found else None)
        self._at += 1

    def _value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._at)
                if end < len(self._buffer) - 2 or not self._fill():  # A number may go on in the next chunk.
                    self._move_to(end)
                    return value
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 10
                if not (ran_out and self._fill()):
                    self._move_to(error.pos)
                    raise self._error(None if ran_out else error.msg.lower()) from error
            except RecursionError as error:
                raise self._error("it is nested hundreds of levels deep") from error
            except ValueError as error:
                raise self._error("a number has thousands of digits") from error

    def _fill(self) -> bool:
        """Double what is left to decode, so that a large value is not decoded again and again."""
        left = len(self._buffer) - self._at
        if left > MAX_VALUE_CHARACTERS:
            raise self._error(f"one value is larger than {MAX_VALUE_CHARACTERS >> 20} MiB")
        more, size = [], 0
        while size <= left and left + size <= MAX_VALUE_CHARACTERS and (chunk := next(self._chunks, "")):
            more.append(chunk)
            size += len(chunk)
        if more:
            self._buffer, self._at = "".join([self._buffer[self._at :], *more]), 0
        return bool(more)

    def _move_to(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._at, position)
        self._at = position

    def _error(self, cause: str | None) -> CoralQError:
        verdict = f"the JSON cannot be read: {cause}" if cause else "the JSON stops early, so it is truncated"
        return CoralQError(f"{self._name}, line {self.line}: {verdict}. Export it again.")
