"""The main pass and backfill. An entry that is not put back in the heap is done with for the pass."""

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.state import Record
from coralq_backfill_sim.slurm.kernel import limits, nodes, planning, pool
from coralq_backfill_sim.slurm.kernel.bookings import backfill_duration_s, outside_its_reservation
from coralq_backfill_sim.slurm.kernel.preemption import has_victims, lift, list_candidates, preempt_for
from coralq_backfill_sim.slurm.kernel.queue import begin_pass, enter, next_in_order, tally
from coralq_backfill_sim.slurm.kernel.runs import fits, try_start
from coralq_backfill_sim.slurm.kernel.state import Queue, Resources, State
from coralq_backfill_sim.slurm.records import NONE
from coralq_common.compiling import inner_kernel

_BY_PARTITION, _BY_USER, _BY_ASSOCIATION, _BY_USER_IN_PARTITION, _RESERVED, _CLOSED = range(6)  # Tallies.


@large_kernel
def main_pass(machine: Record, state: State, whole: bool) -> None:
    queue, resources, tree = state.queue, state.resources, state.accounting.tree
    partitions, tried, started = len(resources.partition_nodes), 0, 0
    begin_pass(machine, queue, tree)
    open_places = partitions + len(resources.bookings) * (not machine.pooled)
    while (
        open_places
        and (whole or tried <= machine.default_queue_depth)
        and started < machine.sched_max_job_start
    ):
        row, number, priority = next_in_order(machine, queue, tree)
        if row == NONE:
            break
        entry = queue.entries[number]
        option = queue.options[entry.option]
        in_partition = tally(machine, queue, _BY_PARTITION, option.partition)
        if in_partition.count >= machine.partition_job_depth:
            continue
        in_partition.count += 1
        tried += 1
        place = option.partition if option.reservation == NONE else partitions + option.reservation
        closed = tally(machine, queue, _CLOSED, place)
        if closed.count or outside_its_reservation(machine, resources, option):
            continue
        blocks = machine.assoc_limit_stop
        if limits.hold_back(machine, state.accounting, option, False):
            pass
        elif not fits(machine, state, option, option.limit_s, True):
            blocks = _fits_if_idle(machine, resources, option)
            if blocks and has_victims(machine, state.accounting, option):
                preempt_for(machine, state, option)
        elif try_start(machine, state, row, entry):
            enter(machine, queue, tree, entry, queue.jobs[row].next_sibling)
            started += 1
            continue
        if blocks and _may_reserve(machine, queue.jobs[row], priority):
            closed.count, open_places = 1, open_places - 1
            for node in range(len(resources.nodes) if option.reservation == NONE and open_places else 0):
                resources.nodes[node].closed |= resources.partition_nodes[option.partition, node]
                machine.closing = True
    _end_pass(machine, resources)


@large_kernel
def backfill_pass(machine: Record, state: State) -> None:
    queue, resources, tree = state.queue, state.resources, state.accounting.tree
    hopeful, tested, started = 0, 0, 0  # No entry before the hopeful one can start a job in this pass.
    begin_pass(machine, queue, tree)
    while tested < machine.bf_max_job_test and started < machine.bf_max_job_start:
        while hopeful < machine.entered and not _may_start(machine, state, queue.entries[hopeful]):
            queue.entries[hopeful].late = True
            hopeful += 1
        if hopeful == machine.entered:
            break
        row, number, priority = next_in_order(machine, queue, tree)
        if row == NONE:
            break
        entry = queue.entries[number]
        option, job = queue.options[entry.option], queue.jobs[row]
        passed_over = limits.too_many_jobs(state.accounting, option) or outside_its_reservation(
            machine, resources, option
        )
        if passed_over or not _count_test(machine, queue, option, len(resources.partition_nodes)):
            entry.late = True
            continue
        tested += 1
        duration_s, planned = (
            backfill_duration_s(machine, resources, option, queue.groups[entry.group]),
            False,
        )
        if limits.hold_back(machine, state.accounting, option, False):
            entry.late = True
        elif entry.late or not fits(machine, state, option, duration_s, True):
            if _preempts_in_backfill(machine, state, option):
                preempt_for(machine, state, option)
            entry.late, reserved = True, tally(machine, queue, _RESERVED, option.partition)
            may_reserve = option.reserves and not entry.beyond and _may_reserve(machine, job, priority)
            if may_reserve and reserved.count < machine.bf_job_part_count_reserve:
                planned = _reserve(machine, state, option, duration_s)
                entry.beyond = not planned
                entry.reserved += planned
                reserved.count += planned
        elif try_start(machine, state, row, entry):
            started, planned = started + 1, True
        else:
            entry.late = True
            continue
        if not option.array or (planned and entry.reserved < machine.bf_max_job_array_resv):
            enter(machine, queue, tree, entry, job.next_sibling)
    _end_pass(machine, resources)


@large_kernel
def could_start(machine: Record, state: State, group: Record, option: Record, lasting: bool) -> bool:
    """Whether a job of the group fits now, within its limits.

    With `lasting`, False means that it will not until a job ends or a booking changes, by preemption neither.
    """
    resources = state.resources
    if limits.hold_back(machine, state.accounting, option, lasting) or outside_its_reservation(
        machine, resources, option
    ):
        return False
    if lasting and has_victims(machine, state.accounting, option):
        return True
    return fits(machine, state, option, backfill_duration_s(machine, resources, option, group), False)


@inner_kernel
def too_large_now(machine: Record, option: Record) -> bool:
    """The commonest reason, which is worth finding without a call."""
    return bool(machine.pooled and option.processors > machine.free)


@inner_kernel
def _may_start(machine: Record, state: State, entry: Record) -> bool:
    group, option = state.queue.groups[entry.group], state.queue.options[entry.option]
    if _preempts_in_backfill(machine, state, option):
        return True
    if entry.late or group.first == NONE or too_large_now(machine, option):
        return False
    return could_start(machine, state, group, option, False)


@inner_kernel
def _preempts_in_backfill(machine: Record, state: State, option: Record) -> bool:
    return not machine.pooled and has_victims(machine, state.accounting, option)


@inner_kernel
def _count_test(machine: Record, queue: Queue, option: Record, partitions: int) -> bool:
    """Count a job that backfill tests, unless it would be one too many."""
    user, partition = (
        tally(machine, queue, _BY_USER, option.user),
        tally(machine, queue, _BY_PARTITION, option.partition),
    )
    association = tally(machine, queue, _BY_ASSOCIATION, option.association)
    both = tally(machine, queue, _BY_USER_IN_PARTITION, option.user * partitions + option.partition)
    if user.count >= machine.bf_max_job_user or partition.count >= machine.bf_max_job_part:
        return False
    if association.count >= machine.bf_max_job_assoc or both.count >= machine.bf_max_job_user_part:
        return False
    for counted in (user, partition, association, both):
        counted.count += 1
    return True


@inner_kernel
def _may_reserve(machine: Record, job: Record, priority: float) -> bool:
    return bool(
        priority >= machine.bf_min_prio_reserve and machine.now - job.since_s >= machine.bf_min_age_reserve_s
    )


@inner_kernel
def _fits_if_idle(machine: Record, resources: Resources, option: Record) -> bool:
    if machine.pooled:
        return pool.fits_if_idle(machine, resources, option)
    return nodes.fits_if_idle(machine, resources, option)


@inner_kernel
def _reserve(machine: Record, state: State, option: Record, duration_s: float) -> bool:
    if machine.pooled:
        return pool.reserve(machine, state.resources, state.queue.jobs, option, duration_s)
    victims = list_candidates(machine, state, option) if has_victims(machine, state.accounting, option) else 0
    lift(machine, state.queue, state.resources, 0, victims, -1)
    planned = planning.reserve(machine, state.resources, option, duration_s)
    lift(machine, state.queue, state.resources, 0, victims, 1)
    return planned


@inner_kernel
def _end_pass(machine: Record, resources: Resources) -> None:
    if machine.closing or machine.planned:
        for node in range(len(resources.nodes)):
            resources.nodes[node].closed, resources.nodes[node].first_plan = False, NONE
    if machine.planned:
        machine.points = 0
    machine.closing, machine.planned = False, 0
