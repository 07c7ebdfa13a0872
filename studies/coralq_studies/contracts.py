"""Checks that tell a researcher whether their estimator or scheduler keeps its seam's contract."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from coralq_backfill_sim import Engine, Scheduler, replay
from coralq_common.errors import CoralQError
from coralq_studies.names import fresh, name_of
from coralq_workloads import Estimate, Estimator, Event, Job, Workload, synthetic_log
from coralq_workloads.timeline import recorded_answers, recorded_events

_CLASSES = 6


def check_estimator(estimator: str | Callable[[], Estimator], workload: Workload | None = None) -> None:
    """Raise `CoralQError` with the first breach of the `Estimator` contract, and return if there is none.

    Give a class, `module:Class` or a function that makes a fresh one. It is tried on `workload`, by default
    300 synthetic jobs.
    """
    workload = synthetic_log(300, processors=64, users=8) if workload is None else workload
    workload.require_jobs()
    events = [event for batch in recorded_events(workload) for event in batch]

    def new() -> Any:
        return fresh(estimator, Estimator)

    new()
    with _rule(estimator, "Each answer is an Estimate between zero and the request"):
        expected = _one_by_one(new(), events)
    with _rule(estimator, "Two fresh estimators answer alike: seed what is random, and share no state"):
        _require_same(_one_by_one(new(), events), expected)
    with _rule(estimator, "`revise` gives a whole runtime, between the time run so far and the request"):
        asked_twice = _one_by_one(new(), events, ask_more=True)
    with _rule(estimator, "Asking changes nothing: learn only in `submitted`, `started` and `finished`"):
        _require_same(asked_twice, expected)
    with _rule(estimator, "`process` answers as the single calls do, however the events are cut into calls"):
        for size in (len(events), 7):
            told, cuts = new(), range(0, len(events), size)
            _require_same(
                [_times(each) for at in cuts for each in told.process(events[at : at + size])], expected
            )
    with _rule(estimator, "`follow_timeline` answers as `process` does"):
        _require_same(recorded_answers(new(), workload)[:, :3], expected)
    with _rule(estimator, "No estimate uses `job.priority`, which a log records only later"):
        ranked = [each._replace(job=each.job._replace(priority=each.job.priority + 1e6)) for each in events]
        _require_same(_one_by_one(new(), ranked), expected)
    with _rule(estimator, "It takes jobs that never ran, started twice, ended unannounced or have no user"):
        _one_by_one(new(), _unusual_events())


def check_scheduler(scheduler: str | Callable[[], Scheduler], workload: Workload | None = None) -> None:
    """Raise `CoralQError` with the first breach of the `Scheduler` contract, and return if there is none.

    Give a class, `module:Class` or a function that makes a fresh one. It is tried on a few hard cases, and on
    `workload`, by default 300 synthetic jobs that congest their machine.
    """
    workload = synthetic_log(300, processors=64, users=8, load=0.95) if workload is None else workload

    def new() -> Any:
        return fresh(scheduler, Scheduler)

    new(), replay(workload)  # A fault in either is no breach.
    for case, log, estimates in _hard_cases(workload):
        with _rule(scheduler, f"It starts each job once, on free processors, and edits none ({case})"):
            _step_through(Engine(log, new(), estimates))
    with _rule(scheduler, "Two fresh schedulers decide alike: seed what is random, and share no state"):
        first, second = (replay(workload, new()).start_s for _ in range(2))
        if (differs := first != second).any():
            raise CoralQError(f"Job {workload.jobs['job_id'].iloc[differs.argmax()]} started at two times.")


@contextmanager
def _rule(maker: str | Callable[[], Any], rule: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The user's code may raise anything.
        what = str(error) if isinstance(error, CoralQError) else f"It raised {error!r}."
        raise CoralQError(f"{name_of(maker)} breaks a rule. {rule}. {what}") from error


def _one_by_one(
    estimator: Estimator, events: Iterable[Event], ask_more: bool = False
) -> list[Sequence[float]]:
    answers = []
    for kind, time_s, job, runtime_s, state in events:
        if kind == "submitted":
            if ask_more:
                estimator.estimate(job._replace(job_id="never submitted", request_s=2 * job.request_s))
            answers.append(_checked(estimator.estimate(job), job))
            estimator.submitted(job)
        elif kind == "started":
            if ask_more:
                _checked(estimator.revise(job, time_s), job)
            estimator.started(job, time_s)
        else:
            if ask_more:
                _checked(estimator.revise(job, time_s, time_s - runtime_s / 2), job, ran_s=runtime_s / 2)
            estimator.finished(job, time_s, runtime_s, state)
    return answers


def _times(estimate: Estimate) -> Sequence[float]:
    return estimate.estimate_s, estimate.upper_s, estimate.rank_s


def _checked(estimate: object, job: Job, ran_s: float = 0.0) -> Sequence[float]:
    said = f"For job {job.job_id}, with a request of {job.request_s:g} s, it answered {estimate!r}"
    if not isinstance(estimate, Estimate):
        raise CoralQError(f"{said}. Return Estimate.point(seconds), or a whole Estimate.")
    if not all(ran_s * (1 - 1e-6) <= each <= job.request_s for each in _times(estimate)):
        raise CoralQError(f"{said}{f' after {ran_s:g} s of running' * (ran_s > 0)}.")
    if estimate.upper_s < estimate.estimate_s:
        raise CoralQError(f"{said}, whose upper bound is below its best guess.")
    chances = estimate.class_probabilities
    if len(chances) and not (len(chances) == _CLASSES and math.isclose(sum(chances), 1, abs_tol=1e-3)):
        raise CoralQError(f"{said}. Give no class probabilities, or {_CLASSES} that sum to 1.")
    return _times(estimate)


def _require_same(answers: Any, expected: list[Sequence[float]]) -> None:
    if len(answers) != len(expected):
        raise CoralQError(f"{len(expected)} jobs were submitted, but {len(answers)} answers came.")
    if (differs := ~np.isclose(answers, expected, rtol=1e-4).all(axis=1)).any():
        at = int(differs.argmax())
        one, other = (", ".join(f"{each:g}" for each in times[at]) for times in (expected, answers))
        raise CoralQError(f"Submission {at + 1} got {one} s once, and then {other} s.")


def _unusual_events() -> list[Event]:
    cancelled, requeued, imported = (Job(name, "user", 0, 3600, 1) for name in ("1", "2", "3"))
    return [
        Event("submitted", 0, cancelled),
        Event("submitted", 0, requeued),
        Event("finished", 5, cancelled, 0, "cancelled"),
        Event("started", 10, requeued),
        Event("started", 50, requeued),
        Event("finished", 80, requeued, 30, "completed"),
        Event("finished", 90, imported, 60),
        Event("submitted", 100, Job("4", "user", 100, 3600, 1)),
        Event("submitted", 100, Job("5", "", 100, 1, 100_000)),
    ]


def _hard_cases(workload: Workload) -> Iterator[tuple[str, Workload, Any]]:
    def table(sizes: list[int]) -> Workload:
        return Workload.from_table({"submit_s": 0, "runtime_s": 60, "request_s": 60, "processors": sizes}, 4)

    yield "one job", table([1]), None
    yield "jobs that come and end together, up to the machine's size", table([4, 2, 2, 1, 4, 3, 1]), None
    yield "planning with requests", workload, None
    yield "estimates that every job outlives", workload, workload.clipped_runtime_s / 10
    yield "a log with no users", replace(workload, jobs=workload.jobs.assign(user="")), None


def _step_through(engine: Engine) -> None:
    shown: dict[int, tuple[Job, float | None]] = {}
    while engine.step():
        for each in engine.queue:
            if each.start_s is not None:
                raise CoralQError(f"It set `start_s` of job {each.job.job_id}. Return a job to start it.")
        for each in engine.ended:
            shown.pop(each.row, None)
        for each in engine.running:
            if shown.setdefault(each.row, (each.job, engine.now_s)) != (each.job, each.start_s):
                raise CoralQError(f"It changed the running job {each.job.job_id}.")
    engine.run()  # It refuses a scheduler that left a job waiting.
