"""A log as the events that an estimator is told of.

A timeline is an array of `EVENT`, each naming a row of the log: the one recorded, or one that a replay makes
as it goes. A replay's may hold more than a submission, a start and an end for each job:

- `REVISED` asks again about a waiting job, and replaces that row's answers. The estimator learns nothing.
- `WITHDRAWN` ends a job whose runtime stays unknown, such as one that left the queue without running.
- `STARTED` comes again for a job that was preempted and requeued.
"""

import math
import warnings
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_workloads.estimator import Estimator, Event, Job, overrides

if TYPE_CHECKING:  # It would bring pandas into the daemon.
    from coralq_workloads.table import Workload

FINISHED, SUBMITTED, STARTED = range(3)  # In the order of events that share an instant.
REVISED, WITHDRAWN = 3, 4
EVENT = np.dtype([("kind", "i8"), ("time", "f8"), ("row", "i8")])
ESTIMATE, UPPER, RANK, LIKELIEST_CLASS = range(4)  # The columns of the answers. An unknown class is -1.

Timeline: TypeAlias = NDArray[Any]
Answers: TypeAlias = NDArray[np.float64]
Tell: TypeAlias = Callable[[int, int], None]  # Tells of `timeline[first:stop]`, and fills in the answers.

_EVENTS_PER_CALL = 4096
_KIND_NAMES: dict[int, str] = {SUBMITTED: "submitted", STARTED: "started", WITHDRAWN: "finished"}
_READERS: dict[int, Callable[[Any], float]] = {
    ESTIMATE: attrgetter("estimate_s"),
    UPPER: attrgetter("upper_s"),
    RANK: attrgetter("rank_s"),
    LIKELIEST_CLASS: lambda each: _likeliest(list(each.class_probabilities)),
}
# These skip a NamedTuple's constructor, which is Python, and half the cost of making one.
_new_job, _new_event = partial(tuple.__new__, Job), partial(tuple.__new__, Event)
_followed_until_s: dict[int, float] = {}  # By a living listener's id, since it need not be hashable.


@runtime_checkable
class Listener(Protocol):
    """The part of `Estimator` that a log is told through. The gRPC client has it too."""

    def process(self, events: Iterable[Event]) -> Sequence[Any]: ...


class BatchEstimator(Estimator):
    """An estimator that can also take a whole timeline as arrays, with no object for each event."""

    @abstractmethod
    def follow_timeline(self, workload: "Workload", timeline: Timeline, answers: Answers) -> Tell | None:
        """Return a function that does for `timeline[first:stop]` what `process` and `revise` would do.

        It writes each answer to the job's row of `answers`. The caller may refill `timeline` between calls.
        Return None to be told through `process` after all, as when a subclass has replaced `estimate`.
        """


def follow(
    listener: Listener, workload: "Workload", timeline: Timeline, columns: Iterable[int]
) -> tuple[Tell, Answers]:
    """A function that tells the listener of part of a timeline, and the answers, of which it fills `columns`.

    A listener with no `revise` keeps its first answers.
    """
    _warn_if_it_knows_the_future(listener, workload)
    answers = new_answers(len(workload))
    if isinstance(listener, BatchEstimator) and (
        quick := listener.follow_timeline(workload, timeline, answers)
    ):
        return quick, answers
    jobs, revise = job_records(workload), getattr(listener, "revise", None)
    events_of, readers = _event_maker(workload, jobs, timeline), [(each, _READERS[each]) for each in columns]
    kinds, times, rows = (timeline[field].data for field in ("kind", "time", "row"))

    def keep(row: int, estimate: Any) -> None:
        for column, read in readers:
            try:
                value = float(read(estimate))
            except (AttributeError, TypeError, ValueError):
                value = math.nan
            if math.isnan(value):
                raise CoralQError(
                    f"{workload.name}: the estimate for job {workload.jobs['job_id'].iloc[row]} is not a "
                    f"number, but {estimate!r}. Return Estimate.point(seconds), or a whole Estimate."
                )
            answers[row, column] = value

    def process(first: int, stop: int) -> None:
        estimates = list(listener.process(events_of(first, stop)))
        submitted = [rows[at] for at in range(first, stop) if kinds[at] == SUBMITTED]
        if len(estimates) != len(submitted):
            raise CoralQError("The estimator's `process` must return one estimate for each submitted job.")
        for row, estimate in zip(submitted, estimates, strict=True):
            keep(row, estimate)

    def tell(first: int, stop: int) -> None:
        for at in range(first, stop) if REVISED in kinds[first:stop] else ():
            if kinds[at] == REVISED:
                if first < at:
                    process(first, at)
                if revise:
                    keep(rows[at], revise(jobs[rows[at]], times[at]))
                first = at + 1
        if first < stop:
            process(first, stop)

    return tell, answers


def _warn_if_it_knows_the_future(listener: Listener, workload: "Workload") -> None:
    """An estimator that learns remembers its last log, so a second pass over it flatters the estimator."""
    submit_s, key = workload.jobs["submit_s"] + workload.epoch_s, id(listener)
    learns = overrides(listener, Estimator, ("finished", "process"))
    if learns and _followed_until_s.get(key, -math.inf) > submit_s.min():
        warnings.warn(
            f"This estimator has already seen later jobs than the first of {workload.name}, so it may know "
            "their runtimes. Give each replay or evaluation a fresh one.",
            stacklevel=4,
        )
    with suppress(TypeError):  # Nothing tells when an object with slots has gone.
        if key not in _followed_until_s:
            weakref.finalize(listener, _followed_until_s.pop, key)
        _followed_until_s[key] = submit_s.max()


def new_answers(jobs: int) -> Answers:
    return np.full((jobs, LIKELIEST_CLASS + 1), np.nan)


def recorded_timeline(workload: "Workload") -> Timeline:
    """The log's own timeline. A job with no recorded wait starts at once."""
    table = workload.jobs
    submit = table["submit_s"].to_numpy(float)
    start = submit + table["wait_s"].fillna(0).to_numpy(float)
    # An end must sort after its own start even when the runtime is below the clock's resolution.
    end = np.maximum(start + table["runtime_s"].to_numpy(float), np.nextafter(start, np.inf))
    times = np.concatenate([end, submit, start])
    order, timeline = np.argsort(times, kind="stable"), np.empty(len(times), EVENT)
    timeline["kind"], timeline["row"] = np.divmod(order, len(table))
    timeline["time"] = times[order]
    return timeline


def recorded_events(workload: "Workload", batch: int = _EVENTS_PER_CALL) -> Iterator[list[Event]]:
    """Yield the log's own timeline in batches."""
    timeline = recorded_timeline(workload)
    events_of = _event_maker(workload, job_records(workload), timeline)
    for first in range(0, len(timeline), batch):
        yield events_of(first, first + batch)


def recorded_answers(listener: Listener, workload: "Workload", columns: Iterable[int] = _READERS) -> Answers:
    """Tell the listener of the log's own timeline."""
    timeline = recorded_timeline(workload)
    tell, answers = follow(listener, workload, timeline, columns)
    for first in range(0, len(timeline), _EVENTS_PER_CALL):
        tell(first, min(first + _EVENTS_PER_CALL, len(timeline)))
    return answers


def job_ids(workload: "Workload") -> list[str]:
    """An id that the log repeats gets a suffix, because estimators track jobs by id."""
    ids = workload.jobs["job_id"]
    return (ids if ids.is_unique else ids + "#" + workload.jobs.index.astype("str")).tolist()


def job_records(workload: "Workload") -> list[Job]:
    """One `Job` a row. The jobs share one copy of each name."""
    columns = (_shared_values(workload.jobs[name]) for name in Job._fields[1:])
    return list(map(_new_job, zip(job_ids(workload), *columns, strict=False)))


def _shared_values(column: Any) -> Iterable[Any]:
    if len(column) and (column.array == column.iloc[0]).all():  # As is a column that the log lacks.
        return repeat(column.iloc[:1].tolist()[0])
    if column.dtype.kind in "if":
        return list(column.tolist())
    codes, distinct = column.factorize()
    return list(np.asarray(distinct, object)[codes].tolist())


def _likeliest(probabilities: list[float]) -> int:
    return probabilities.index(max(probabilities)) if probabilities else -1


def _event_maker(
    workload: "Workload", jobs: list[Job], timeline: Timeline
) -> Callable[[int, int], list[Event]]:
    states = workload.jobs["state"].tolist()
    runtimes = workload.clipped_runtime_s.tolist()
    # A memoryview yields plain numbers several times faster than a record does.
    kinds, times, rows = (timeline[field].data for field in ("kind", "time", "row"))

    def events_of(first: int, stop: int) -> list[Event]:
        return [
            _new_event(("finished", time, jobs[row], runtimes[row], states[row]))
            if kind == FINISHED
            else _new_event((_KIND_NAMES[kind], time, jobs[row], 0.0, ""))
            for kind, time, row in zip(kinds[first:stop], times[first:stop], rows[first:stop], strict=True)
        ]

    return events_of
