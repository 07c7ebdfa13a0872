"""Following PBS's accounting folder, which has one file a day. A stored cursor names a file and an offset."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from coralq_daemon.core import Core
from coralq_daemon.scheduler.modes import Cluster
from coralq_daemon.scheduler.pbs_hooks import hooks_folder, submission_hooks, why_out_of_order
from coralq_daemon.tasks import repeating
from coralq_daemon.wire import InvalidField, read_event
from coralq_proto.messages import STATES
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads.pbs_records import PbsRecord, parse_record

_CURSOR = "pbs_cursor"
_BYTES_PER_PASS = 1_000_000
_NO_PRIORITY = "PBS has no site factor. Use soft-limit mode."


@contextmanager
def following_pbs(core: Core) -> Iterator[None]:
    _adopt_mode(core)
    with repeating(
        "accounting follower", PbsFollower(core).one_pass, core.settings.follow.interval, core.problems
    ):
        yield


def _adopt_mode(core: Core) -> None:
    why_unsafe = _NO_PRIORITY if core.settings.mode == "priority" else None
    if core.settings.mode == "soft-limit":
        with suppress(OSError):  # The accounting folder may be a copy. Then `coralq doctor` asks for a look.
            why_unsafe = why_out_of_order(submission_hooks(hooks_folder(core.settings.follow.pbs_accounting)))
    core.control.adopt(Cluster(), why_unsafe)


def _day(ago_s: float = 0) -> str:
    return time.strftime("%Y%m%d", time.localtime(time.time() - ago_s))


def day_files(folder: Path) -> list[Path]:
    """The files up to today's. A clock that was ahead for a moment leaves later ones."""
    today = _day()
    return sorted(
        path for path in folder.iterdir() if re.fullmatch(r"\d{8}", path.name) and path.name <= today
    )


class PbsFollower:
    def __init__(self, core: Core) -> None:
        self._core = core
        cursor: tuple[str, int] = core.site.note(_CURSOR) or (_day(core.settings.follow.catch_up), 0)
        self._day, self._offset = cursor
        self._suspended: set[str] = set()

    def one_pass(self) -> bool:
        """Read some lines, and return whether there may be more."""
        _adopt_mode(self._core)
        if self._day > _day():  # The clock has come back. An end that is read twice counts once.
            self._day, self._offset = _day(self._core.settings.follow.catch_up), 0
        files = [
            path for path in day_files(self._core.settings.follow.pbs_accounting) if path.name >= self._day
        ]
        self._core.control.followed_at = time.monotonic()
        if not files:
            return False
        file, *later = files
        offset = self._offset if file.name == self._day and self._offset <= file.stat().st_size else 0
        with file.open("rb") as stream:
            stream.seek(offset)
            lines = stream.readlines(_BYTES_PER_PASS)
        if lines and not later and not lines[-1].endswith(b"\n"):
            lines.pop()  # PBS is still writing it.
        self._report(lines)
        cursor = (later[0].name, 0) if later and not lines else (file.name, offset + sum(map(len, lines)))
        if cursor != (self._day, self._offset):
            self._core.site.save_note(_CURSOR, cursor)
            self._day, self._offset = cursor
        return bool(lines or later)

    def _report(self, lines: list[bytes]) -> None:
        records = [parse_record(line.decode(errors="replace")) for line in lines]
        jobs = [self._with_suspension(record) for record in records if record and record.is_job]
        # A job deleted in the queue has no end record. One deleted as it runs has, and that still counts.
        deleted = [record.job_id for record in jobs if record.kind in ("A", "D")]
        self._core.site.report(filter(None, map(_event, jobs)), forget=deleted)

    def _with_suspension(self, record: PbsRecord) -> PbsRecord:
        """An end does not say whether the job was suspended, which is no part of its runtime."""
        if record.kind in ("z", "r"):
            self._suspended.add(record.job_id)
        elif record.kind == "E" and record.job_id in self._suspended:
            self._suspended.remove(record.job_id)
            return replace(record, suspended=True)
        return record


def _event(record: PbsRecord) -> pb.Event | None:
    """Return None for a record that says nothing usable, so that one odd line cannot stop the follower."""
    kind, time_s = {
        "Q": (pb.Event.SUBMITTED, record.submit_s),
        "S": (pb.Event.STARTED, record.start_s),
        "E": (pb.Event.FINISHED, record.end_s),
    }.get(record.kind, (pb.Event.KIND_UNSPECIFIED, None))
    array_id, is_task, _ = record.job_id.partition("[")
    with suppress(InvalidField, ValueError):
        job = pb.Job(
            job_id=record.job_id,
            user=record.user,
            request_s=record.request_s or 0,
            processors=record.processors or 0,
            submit_s=record.submit_s,
            name=record.name,
            account=record.account,
            queue=record.queue,
            nodes=record.nodes or 0,
            cpus=record.processors or 0,
            memory_mib=record.memory_mib or 0,
            gpus=record.gpus or 0,
            gpu_type=record.gpu_type,
            reservation=record.reservation,
            array_id=array_id if is_task else "",
        )
        event = pb.Event(kind=kind, job=job, time_s=time_s)
        if record.kind == "E":
            event.runtime_s = max(record.runtime_s or 0, 1) if record.start_s else 0
            event.state = STATES[record.state.lower()]
        read_event(event)
        return event if time_s else None
    return None
