"""The waiting jobs, as groups of siblings, and the heap through which a pass meets them in order."""

from coralq_backfill_sim import modes
from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.heap import pop, push
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.overrun import usable_s
from coralq_backfill_sim.slurm.kernel.state import Queue
from coralq_backfill_sim.slurm.records import HIGHEST_PRIORITY, NONE, applied_points, stay_in_order
from coralq_common.compiling import inner_kernel

_PRIORITIES = float(HIGHEST_PRIORITY + 1)


@inner_kernel
def join(machine: Record, queue: Queue, row: int) -> int:
    """Put a job in the queue, and return its group."""
    job = queue.jobs[row]
    option, number = queue.options[queue.first_option[job.kind]], queue.newest_group[job.kind]
    rank_s, soft_s = _estimates(machine, queue, row, option)
    if number != NONE and _follows(machine, queue, row, queue.groups[number], option, rank_s, soft_s):
        queue.jobs[queue.groups[number].last].next_sibling = row
    else:
        number = queue.newest_group[job.kind] = queue.group_order[machine.grouped]
        queue.groups[number].kind, queue.groups[number].first = job.kind, row
        queue.groups[number].position = machine.grouped
        machine.grouped += 1
    group = queue.groups[number]
    group.last, group.soft_s = row, soft_s
    _set_rank(machine, group, option, rank_s)
    job.group, job.next_sibling, job.waiting = number, NONE, True
    machine.waiting += 1
    return int(number)


@inner_kernel
def leave(machine: Record, queue: Queue, row: int) -> None:
    """Siblings leave in order, so the job is the first of its group."""
    job = queue.jobs[row]
    group = queue.groups[job.group]
    group.first, job.waiting = job.next_sibling, False
    machine.waiting -= 1
    if group.first == NONE:
        machine.grouped -= 1
        last = queue.group_order[machine.grouped]
        queue.group_order[group.position], queue.group_order[machine.grouped] = last, job.group
        queue.groups[last].position = group.position
        if queue.newest_group[job.kind] == job.group:
            queue.newest_group[job.kind] = NONE


@inner_kernel
def adopt_revision(machine: Record, queue: Queue, group: Record) -> None:
    option = queue.options[queue.first_option[group.kind]]
    _set_rank(machine, group, option, _estimates(machine, queue, group.first, option)[0])


@large_kernel
def begin_pass(machine: Record, queue: Queue, tree: Records) -> None:
    """Give each group an entry for each of its options, and put their first jobs in the heap."""
    machine.stamp += 1
    machine.entered = machine.heaped = 0
    for position in range(machine.grouped):
        number = queue.group_order[position]
        group = queue.groups[number]
        group.first_entry = machine.entered
        for option in range(queue.first_option[group.kind], queue.first_option[group.kind + 1]):
            entry = queue.entries[machine.entered]
            entry.group, entry.option, entry.reserved = number, option, 0
            entry.late = entry.beyond = False
            machine.entered += 1
            enter(machine, queue, tree, entry, group.first)
    machine.work += machine.entered


@inner_kernel
def enter(machine: Record, queue: Queue, tree: Records, entry: Record, row: int) -> None:
    """Put this job of the entry in the heap, unless there is none."""
    if row != NONE:
        group, option = queue.groups[entry.group], queue.options[entry.option]
        priority = _priority(machine, queue, tree, row, option, group)
        index = row * machine.most_options + entry.option - queue.first_option[group.kind]
        push(queue.order, machine.heaped, -(option.precedence * _PRIORITIES + priority), index)
        machine.heaped += 1


@large_kernel
def next_in_order(machine: Record, queue: Queue, tree: Records) -> tuple[int, int, float]:
    """Take the next waiting job from the heap. Return its row, or NONE, its entry and its priority."""
    while machine.heaped:
        priority = -queue.order[0].key % _PRIORITIES
        row, which = divmod(pop(queue.order, machine.heaped), machine.most_options)
        machine.heaped -= 1
        group = queue.groups[queue.jobs[row].group]
        if queue.jobs[row].waiting:
            return row, group.first_entry + which, priority
        # It has started in another partition, so the next of its group takes its place.
        enter(machine, queue, tree, queue.entries[group.first_entry + which], group.first)
    return NONE, NONE, 0.0


@inner_kernel
def tally(machine: Record, queue: Queue, counted: int, index: int) -> Record:
    found = queue.tallies[counted, index]
    if found.stamp != machine.stamp:
        found.stamp, found.count = machine.stamp, 0
    return found


@inner_kernel
def _priority(machine: Record, queue: Queue, tree: Records, row: int, option: Record, group: Record) -> int:
    waited_s = max(machine.calculated_s - queue.jobs[row].since_s, 0.0)
    points = option.points + machine.weight_age * min(waited_s / machine.max_age_s, 1.0)
    points += machine.weight_fair_share * tree[option.association].factor
    if machine.by_window:
        points += group.merit
    if machine.by_merit:
        points += modes.merit_points(machine, machine.factor_scale, group.merit, waited_s)
    if len(queue.applied):
        points += applied_points(queue.applied[row], waited_s)
    return int(min(max(points, 1), HIGHEST_PRIORITY))


@inner_kernel
def _set_rank(machine: Record, group: Record, option: Record, rank_s: float) -> None:
    """`merit` holds what the site factor takes from the estimate, because logarithms are slow."""
    group.rank_s = rank_s
    if machine.by_window:
        group.merit = modes.window_points(machine.points_per_second, machine.window_s, rank_s)
    if machine.by_merit:
        group.merit = modes.merit(machine, rank_s, option.processors, machine.processors)


@inner_kernel
def _estimates(machine: Record, queue: Queue, row: int, option: Record) -> tuple[float, float]:
    rank_s = soft_s = option.limit_s
    if machine.by_window or machine.by_merit:
        rank_s = usable_s(queue.answers[row, machine.column], option.limit_s)
    if machine.soft_limits and not option.array and option.reservation == NONE:
        soft_s = modes.soft_limit_s(
            usable_s(queue.answers[row, machine.column], option.limit_s), option.limit_s
        )
    return rank_s, soft_s


@inner_kernel
def _follows(
    machine: Record, queue: Queue, row: int, group: Record, option: Record, rank_s: float, soft_s: float
) -> bool:
    job, last = queue.jobs[row], queue.jobs[group.last]
    alike = machine.live or option.array or (rank_s == group.rank_s and soft_s == group.soft_s)
    if len(queue.applied):
        alike &= stay_in_order(queue.applied[group.last], queue.applied[row])
    return bool(
        alike and group.last < row and last.since_s <= job.since_s and last.withdraw_s == job.withdraw_s
    )
