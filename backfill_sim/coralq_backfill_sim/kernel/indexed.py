"""EASY, SJBF and boost for very long queues. The starts are those of `easy`, which scans the queue.

Here a job stays at its row in the queue, and a binary tree over the rows holds what is least in each range.
A search then skips the ranges in which no job can start.
"""

import numpy as np

from coralq_backfill_sim.kernel.easy import may_pass, reservation, start_ahead
from coralq_backfill_sim.kernel.heap import pop, push
from coralq_backfill_sim.kernel.machine import start
from coralq_backfill_sim.kernel.planning import boosted_key, estimate_of, refresh_running
from coralq_backfill_sim.kernel.state import GONE, NO_SIZE, Record, Records, State
from coralq_common.compiling import inner_kernel


@inner_kernel
def schedule_indexed(machine: Record, state: State) -> None:
    queue, tree = state.queue, state.tree
    _adopt_estimates(machine, state)
    first = _first_waiting(machine, state)
    while first != GONE and queue[first].size <= machine.free:
        start(machine, state, queue[first])
        _set_leaf(tree, first, NO_SIZE, np.inf, np.inf)
        first = _first_waiting(machine, state)
    if tree[1].size > machine.free:
        return
    refresh_running(machine, state)
    shadow_time, spare = reservation(machine, state, queue[first].size)
    row = _first_to_pass(machine, state, shadow_time, spare)
    while row != GONE:
        spare -= start_ahead(machine, state, queue[row], shadow_time)
        _set_leaf(tree, row, NO_SIZE, np.inf, np.inf)
        row = _first_to_pass(machine, state, shadow_time, spare)


@inner_kernel
def _adopt_estimates(machine: Record, state: State) -> None:
    """A leaf's key gives the order in which jobs are tried for backfilling."""
    for row in range(max(machine.adopted, machine.front), machine.arrived):
        waiting, estimate = state.queue[row], estimate_of(machine, state, row)
        waiting.planned, key = estimate, estimate if machine.shortest_first else 0.0
        if machine.boosted:
            waiting.planned, key = state.jobs[row].request, boosted_key(machine, state.jobs[row], estimate)
        _set_leaf(state.tree, row, waiting.size, waiting.planned, key)
    machine.adopted = machine.arrived


@inner_kernel
def _first_waiting(machine: Record, state: State) -> int:
    while machine.front < machine.back and state.queue[machine.front].row == GONE:
        machine.front += 1
    if machine.front == machine.back:
        return GONE
    return int(state.tree[1].row if machine.boosted else machine.front)


@inner_kernel
def _first_to_pass(machine: Record, state: State, shadow_time: float, spare: int) -> int:
    """Visit the ranges that might hold such a job, in the order of their first jobs."""
    tree, ranges, count = state.tree, state.shortest, 0
    first, end = 1, 2
    while True:
        for node in range(first, end):
            if may_pass(machine, tree[node], shadow_time, spare):
                push(ranges, count, tree[node].key, tree[node].row * len(tree) + node)
                count += 1
        if not count:
            return GONE
        row, node = divmod(pop(ranges, count), len(tree))
        count -= 1
        if may_pass(machine, state.queue[row], shadow_time, spare):
            return int(row)
        first, end = 2 * node, 2 * node + 2


@inner_kernel
def _set_leaf(tree: Records, row: int, size: int, planned: float, key: float) -> None:
    node = len(tree) // 2 + row
    tree[node].row, tree[node].size, tree[node].planned, tree[node].key = row, size, planned, key
    while node > 1:
        node //= 2
        left, right, parent = tree[2 * node], tree[2 * node + 1], tree[node]
        parent.size, parent.planned = min(left.size, right.size), min(left.planned, right.planned)
        parent.row, parent.key = (right.row, right.key) if right.key < left.key else (left.row, left.key)
