"""The event loop. An instant has three stages, between which the kernel can pause for estimates."""

from functools import partial
from pathlib import Path

import numpy as np

from coralq_backfill_sim.compiling import entry_kernel, large_kernel, share_with_kernels
from coralq_backfill_sim.kernel import heap, profile
from coralq_backfill_sim.kernel.state import Record
from coralq_backfill_sim.slurm import records
from coralq_backfill_sim.slurm.kernel.bookings import list_current
from coralq_backfill_sim.slurm.kernel.fair_share import advance_usage, update_factors
from coralq_backfill_sim.slurm.kernel.passes import backfill_pass, could_start, main_pass, too_large_now
from coralq_backfill_sim.slurm.kernel.queue import adopt_revision, join, leave
from coralq_backfill_sim.slurm.kernel.runs import begin_run, coarse_s, count_run, extend_soft_ends, log
from coralq_backfill_sim.slurm.kernel.state import AT_EVENTS, AT_PASSES, AT_QUEUE, State
from coralq_backfill_sim.slurm.records import REQUEUE_DELAY_S, next_on_grid, on_grid
from coralq_common.compiling import inner_kernel
from coralq_workloads.timeline import FINISHED, REVISED, SUBMITTED, WITHDRAWN

# Returning now and then lets Ctrl-C and progress bars work.
_STAGES_PER_CALL, _WORK_PER_CALL = 6000, 20_000_000

share_with_kernels(records)
_WATCHED = tuple(Path(str(module.__file__)) for module in (heap, profile, records))
_entry_kernel = partial(entry_kernel, also=_WATCHED, _nrt=False)


@_entry_kernel
def advance(state: State) -> tuple[int, bool]:
    """Run until estimates are needed, or for a while. Return the events logged, and whether all is over.

    It calls the passes itself, because each level of calls above them is compiled with all of their code.
    """
    machine = state.machines[0]
    machine.logged = machine.work = 0
    for _ in range(_STAGES_PER_CALL):
        if machine.stage == AT_EVENTS:
            now = _next_instant(machine, state)
            if now == np.inf or now > machine.until_s:
                return machine.logged, True
            machine.now, machine.stage = now, AT_QUEUE
            pause = _take_events(machine, state)
        elif machine.stage == AT_QUEUE:
            pause, machine.stage = _update_queue(machine, state), AT_PASSES
        else:
            waiting = machine.waiting
            main, backfill = _passes_due(machine, state)
            if main:
                main_pass(machine, state, machine.whole_s <= machine.now)
            if backfill and machine.waiting:
                backfill_pass(machine, state)
            if machine.waiting < waiting:
                machine.stuck = not _any_could_start(machine, state, 0, machine.grouped)
            _set_timers(machine, machine.waiting < waiting)
            machine.stage = AT_EVENTS
            pause = machine.work > _WORK_PER_CALL or 2 * machine.logged > len(state.events.log)
        if pause:
            break
    return machine.logged, False


@inner_kernel
def _next_instant(machine: Record, state: State) -> float:
    events, jobs, now = state.events, state.queue.jobs, min(machine.short_s, machine.revision_s)
    if machine.ending:
        now = min(now, events.ends[0].key)
    if machine.arrived < len(jobs):
        now = min(now, jobs[machine.arrived].arrival_s)
    if machine.returning:
        now = min(now, events.returns[0].key)
    if machine.waiting:
        now = min(now, events.edges_s[machine.edges_passed])
    if machine.withdrawn < len(events.withdrawals):
        now = min(now, jobs[events.withdrawals[machine.withdrawn]].withdraw_s)
    if not machine.stuck:
        now = min(now, machine.whole_s, machine.backfill_s, machine.priorities_s)
    return float(now)


@inner_kernel
def _take_events(machine: Record, state: State) -> bool:
    """End jobs, and list those that arrive. Return whether they need estimates."""
    events, jobs, now = state.events, state.queue.jobs, machine.now
    advance_usage(machine, state.accounting)
    machine.points, running, arrived = 0, machine.running, machine.arrived
    while machine.ending and events.ends[0].key <= now:
        row = heap.pop(events.ends, machine.ending)
        machine.ending -= 1
        _end(machine, state, row)
    while machine.arrived < len(jobs) and jobs[machine.arrived].arrival_s <= now:
        if jobs[machine.arrived].placed:
            begin_run(machine, state, machine.arrived)
        else:
            events.joining[machine.joining] = machine.arrived
            machine.joining += 1
        log(machine, events.log, SUBMITTED, machine.arrived)
        machine.arrived += 1
    while machine.returning and events.returns[0].key <= now:
        row = events.joining[machine.joining] = heap.pop(events.returns, machine.returning)
        jobs[row].since_s = now
        machine.joining += 1
        machine.returning -= 1
    machine.unsure = machine.running < running
    if machine.unsure or machine.joining:
        machine.short_s = min(machine.short_s, max(now, machine.last_short_s + machine.batch_sched_delay_s))
    passed = machine.edges_passed
    while events.edges_s[machine.edges_passed] <= now:
        machine.edges_passed += 1
    if machine.edges_passed > passed or not arrived:
        list_current(machine, state.resources)
        machine.unsure = True
    machine.changed = machine.unsure or machine.joining > 0 or machine.priorities_s <= now
    return bool(machine.live and machine.arrived > arrived)


@inner_kernel
def _end(machine: Record, state: State, row: int) -> None:
    job, events = state.queue.jobs[row], state.events
    count_run(machine, state, job, -1)
    if job.requeued:
        heap.push(events.returns, machine.returning, machine.now + REQUEUE_DELAY_S, row)
        machine.returning += 1
    else:
        log(machine, events.log, FINISHED if job.start_s + job.runtime_s == machine.now else WITHDRAWN, row)
    if machine.live and not machine.soft_limits:
        events.unrevised[state.queue.options[job.option].user] = True
        machine.revision_s = next_on_grid(machine.origin_s, machine.revision_interval_s, machine.now)


@inner_kernel
def _update_queue(machine: Record, state: State) -> bool:
    """Let jobs join and leave, and ask for revisions if they are due. Return whether it has asked."""
    events, queue, asked = state.events, state.queue, False
    if machine.soft_ends:
        extend_soft_ends(machine, state)
    for position in range(machine.joining):
        group = queue.groups[join(machine, queue, events.joining[position])]
        if machine.stuck and not machine.unsure:
            machine.stuck = not _any_could_start(machine, state, group.position, group.position + 1)
    machine.joining = 0
    while machine.withdrawn < len(events.withdrawals):
        row = events.withdrawals[machine.withdrawn]
        if queue.jobs[row].withdraw_s > machine.now:
            break
        machine.withdrawn += 1
        if queue.jobs[row].waiting:
            leave(machine, queue, row)
            log(machine, events.log, WITHDRAWN, row)
            machine.changed = machine.unsure = True
    for position in range(machine.grouped if machine.revision_s <= machine.now else 0):
        group = queue.groups[queue.group_order[position]]
        if _is_unrevised(state, group):
            log(machine, events.log, REVISED, group.first)
            asked = machine.changed = True
    return asked


@inner_kernel
def _passes_due(machine: Record, state: State) -> tuple[bool, bool]:
    """Whether to run the main pass, and backfill. If so, the priorities are made ready."""
    now = machine.now
    if machine.revision_s <= now:
        _adopt_revisions(machine, state)
    if machine.changed:
        machine.whole_s = next_on_grid(machine.origin_s, machine.sched_interval_s, now)
        machine.backfill_s = next_on_grid(machine.origin_s, machine.bf_interval_s, now)
    main, backfill = (
        min(machine.short_s, machine.whole_s) <= now,
        machine.backfill and machine.backfill_s <= now,
    )
    if machine.unsure:
        machine.stuck = not _any_could_start(machine, state, 0, machine.grouped)
    if machine.stuck or not (main or backfill):
        return False, False
    if (
        machine.factors_old
        and machine.weight_fair_share
        and (machine.waiting > 1 or machine.bf_min_prio_reserve)
    ):
        update_factors(machine, state.accounting)
    return main, backfill


@inner_kernel
def _set_timers(machine: Record, started: bool) -> None:
    now = machine.now
    if machine.short_s <= now:
        machine.short_s, machine.last_short_s = np.inf, now
    if started or machine.whole_s <= now:
        machine.whole_s = _following(machine, machine.sched_interval_s) if started else np.inf
    if started or machine.backfill_s <= now:
        machine.backfill_s = _following(machine, machine.bf_interval_s) if started else np.inf
    machine.priorities_s = (
        _following(machine, machine.calc_period_s) if machine.waiting and machine.running else np.inf
    )
    if machine.coarseness:
        machine.priorities_s = max(machine.priorities_s, coarse_s(machine, now)[1])


@inner_kernel
def _adopt_revisions(machine: Record, state: State) -> None:
    for position in range(machine.grouped):
        group = state.queue.groups[state.queue.group_order[position]]
        if _is_unrevised(state, group):
            adopt_revision(machine, state.queue, group)
    for user in range(len(state.events.unrevised)):
        state.events.unrevised[user] = False
    machine.revision_s = np.inf


@large_kernel
def _any_could_start(machine: Record, state: State, first: int, end: int) -> bool:
    queue = state.queue
    machine.work += end - first
    for position in range(first, end):
        group = queue.groups[queue.group_order[position]]
        for number in range(queue.first_option[group.kind], queue.first_option[group.kind + 1]):
            option = queue.options[number]
            if (machine.preemptable or not too_large_now(machine, option)) and could_start(
                machine, state, group, option, True
            ):
                return True
    return False


@inner_kernel
def _is_unrevised(state: State, group: Record) -> bool:
    return bool(state.events.unrevised[state.queue.options[state.queue.first_option[group.kind]].user])


@inner_kernel
def _following(machine: Record, step_s: float) -> float:
    return float(on_grid(machine.origin_s, step_s, machine.now) + step_s)
