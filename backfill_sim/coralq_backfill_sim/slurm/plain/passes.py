"""Slurm's main pass and its backfill. Each goes down the queue, and yields the jobs that it starts."""

from collections import Counter
from collections.abc import Hashable, Iterator

from coralq_backfill_sim.seam import ActiveJob, SchedulerState
from coralq_backfill_sim.slurm.plain.controller import Controller
from coralq_backfill_sim.slurm.plain.queue import Entry, Siblings
from coralq_backfill_sim.slurm.plain.runs import Run
from coralq_backfill_sim.slurm.records import NEVER, NONE, REQUEUE, REQUEUE_DELAY_S, Option
from coralq_backfill_sim.slurm.setup import Rules


def main_pass(controller: Controller, state: SchedulerState, whole: bool) -> Iterator[ActiveJob]:
    """Start jobs in order, and skip those that a limit or a reservation holds.

    The first job that lacks only free resources preempts if it may. It closes its partition, and keeps that
    partition's nodes from the others. In a reservation, it closes that instead.
    """
    rules, now_s = controller.rules, state.now_s
    placement, tried, started = controller.placement(now_s), Counter[int](), 0
    passed_over, closed = set[tuple[Siblings, int]](), set[tuple[str, int]]()
    for entry in controller.queue.in_order(now_s):
        option = entry.option
        if entry.job in controller.runs or (entry.siblings, option.partition) in passed_over:
            continue
        passed_over.add((entry.siblings, option.partition))
        if not whole and tried.total() > rules.default_queue_depth:
            return
        if tried[option.partition] >= rules.partition_job_depth:
            continue
        tried[option.partition] += 1
        place = (
            ("partition", option.partition)
            if option.reservation == NONE
            else ("reservation", option.reservation)
        )
        if place in closed or controller.outside_its_reservation(option, now_s):
            continue
        if controller.counters.hold_back(option, now_s):
            blocks = rules.assoc_limit_stop
        elif (shares := placement.find(option, option.limit_s)) is None:
            if blocks := placement.fits_if_idle(option):
                _preempt(placement.victims(option, _preemptable(option, controller, now_s)), state)
        elif controller.try_start(entry, shares, now_s):
            yield entry.job
            passed_over.remove((entry.siblings, option.partition))
            if (started := started + 1) == rules.sched_max_job_start:
                return
            continue
        else:
            blocks = rules.assoc_limit_stop
        if blocks and _may_reserve(entry, rules):
            closed.add(place)
            if option.reservation == NONE:
                placement.close(option.partition)


def backfill_pass(controller: Controller, state: SchedulerState) -> Iterator[ActiveJob]:
    """Plan every job in order, and start those that can start now without delaying a plan.

    On nodes, a job preempts here too, and is planned as if the jobs that it may preempt were gone.
    """
    rules, now_s = controller.rules, state.now_s
    placement = controller.placement(now_s)
    tested, reserved, counts, started = 0, Counter[Hashable](), Counter[Hashable](), 0
    refused = set[tuple[Siblings, int]]()
    for entry in controller.queue.in_order(now_s):
        option, siblings = entry.option, (entry.siblings, entry.option.partition)
        if entry.job in controller.runs or siblings in refused:
            continue
        caps = {
            ("user", option.user): rules.bf_max_job_user,
            ("partition", option.partition): rules.bf_max_job_part,
            ("association", option.association): rules.bf_max_job_assoc,
            ("user in partition", option.user, option.partition): rules.bf_max_job_user_part,
        }
        if controller.counters.too_many_jobs(option) or any(
            counts[key] >= most for key, most in caps.items()
        ):
            continue
        if controller.outside_its_reservation(option, now_s):
            continue
        counts.update(caps.keys())
        duration_s, planned = controller.duration_s(entry, now_s), False
        if controller.counters.hold_back(option, now_s):
            pass
        elif (shares := placement.find(option, duration_s)) is None:
            preemptable = [] if rules.pooled else _preemptable(option, controller, now_s)
            _preempt(placement.victims(option, preemptable), state)
            if (
                _may_reserve(entry, rules)
                and option.reserves
                and reserved[option.partition] < rules.bf_job_part_count_reserve
            ):
                planned = placement.reserve(option, duration_s, preemptable)
                reserved.update([option.partition, siblings] * planned)
        elif controller.try_start(entry, shares, now_s):
            yield entry.job
            started, planned = started + 1, True
        else:
            refused.add(siblings)
        if option.array and (not planned or reserved[siblings] >= rules.bf_max_job_array_resv):
            refused.add(siblings)
        if (tested := tested + 1) == rules.bf_max_job_test or started == rules.bf_max_job_start:
            return


def _may_reserve(entry: Entry, rules: Rules) -> bool:
    return entry.priority >= rules.bf_min_prio_reserve and entry.waited_s >= rules.bf_min_age_reserve_s


def _preemptable(option: Option, controller: Controller, now_s: float) -> list[Run]:
    """Jobs that are already leaving come first, then the lowest level, then the smallest or the youngest."""
    setup, youngest_first = controller.setup, controller.rules.preempt_youngest_first
    candidates = [
        run
        for run in controller.runs.values()
        if setup.preempts[option.preempt_class, run.option.preempt_class]
        and run.option.preempt_mode != NEVER
        and run.start_s + run.option.exempt_s <= now_s
        and (not run.shares or any(setup.layout.node_sets[option.node_set][each.node] for each in run.shares))
    ]

    def order(run: Run) -> tuple[bool, int, float, int]:
        size = len(run.shares) or run.option.processors
        return (
            not run.preempted,
            run.option.preempt_level,
            -run.start_s if youngest_first else size,
            run.job.row,
        )

    return sorted(candidates, key=order)


def _preempt(victims: list[Run], state: SchedulerState) -> None:
    for run in victims:
        if not run.preempted:
            run.preempted = True
            delay_s = REQUEUE_DELAY_S if run.option.preempt_mode == REQUEUE else None
            state.preempt(run.job, run.option.grace_s, delay_s)
