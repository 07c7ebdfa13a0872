"""Backfilling that reserves for the first waiting job alone: EASY, SJBF and boost."""

from coralq_backfill_sim.kernel.heap import pop, push
from coralq_backfill_sim.kernel.machine import close_gaps, start
from coralq_backfill_sim.kernel.planning import refresh_running
from coralq_backfill_sim.kernel.state import Record, State
from coralq_common.compiling import inner_kernel


@inner_kernel
def first_fitting(machine: Record, state: State, first: int) -> int:
    """The first position in the queue, from `first` on, whose job fits now; or the queue's back."""
    if machine.smallest <= machine.free:
        for position in range(first, machine.back):
            if state.queue[position].size <= machine.free:
                return position
        if first == machine.front:
            machine.smallest = machine.free + 1
    return int(machine.back)


@inner_kernel
def backfill(machine: Record, state: State, first: int) -> None:
    """No job before the position `first` fits, and the queue's front is one of those."""
    refresh_running(machine, state)
    queue, first_gap, candidates = state.queue, machine.back, 0
    shadow_time, spare = reservation(machine, state, queue[machine.front].size)
    for position in range(first, machine.back):
        if may_pass(machine, queue[position], shadow_time, spare):
            first_gap = min(first_gap, position)
            if machine.shortest_first:
                push(state.shortest, candidates, queue[position].planned, position)
                candidates += 1
            else:
                spare -= start_ahead(machine, state, queue[position], shadow_time)
                if machine.free == 0:
                    break
    while candidates and machine.free:
        waiting = queue[pop(state.shortest, candidates)]
        candidates -= 1
        if may_pass(machine, waiting, shadow_time, spare):
            spare -= start_ahead(machine, state, waiting, shadow_time)
    close_gaps(machine, state, first_gap)


@inner_kernel
def reservation(machine: Record, state: State, size: int) -> tuple[float, int]:
    """When `size` processors are planned to be free, and how many more are free then."""
    time, free = machine.now, machine.free
    for position in range(machine.listed):
        running = state.running[position]
        if free >= size and running.planned_end > time:
            break
        time = running.planned_end
        free += running.size
    return time, free - size


@inner_kernel
def may_pass(machine: Record, waiting: Record, shadow_time: float, spare: int) -> bool:
    """`&` and `|` leave one branch, which is rarely taken, where `and` and `or` would leave three."""
    ends_in_time = machine.now + waiting.planned <= shadow_time
    return bool((waiting.size <= machine.free) & (ends_in_time | (waiting.size <= spare)))


@inner_kernel
def start_ahead(machine: Record, state: State, waiting: Record, shadow_time: float) -> int:
    """Start a job ahead of the first, and return how many spare processors it takes."""
    start(machine, state, waiting)
    return int(waiting.size) if machine.now + waiting.planned > shadow_time else 0
