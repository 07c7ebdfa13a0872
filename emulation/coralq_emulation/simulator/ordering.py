"""Kernels that decide which coflow is served first. Only SEBF's reads a size that is not yet sent."""

from coralq_emulation.simulator.compiling import kernel
from coralq_emulation.simulator.flows import active_coflows, ports_of, tally_remaining
from coralq_emulation.simulator.state import DUST_BYTES, PROGRESS, UNBOUNDED, State
from coralq_emulation.thresholds import progress_key

kernel(progress_key)


@kernel
def sort_active(state: State) -> None:
    """Sort by rank and ticket. The order changes little between plans, which suits an insertion sort."""
    active, rank, ticket = active_coflows(state), state.coflows.rank, state.coflows.ticket
    for position in range(1, active.size):
        coflow = active[position]
        while position > 0:
            ahead = active[position - 1]
            if rank[ahead] < rank[coflow] or (rank[ahead] == rank[coflow] and ticket[ahead] < ticket[coflow]):
                break
            active[position] = ahead
            position -= 1
        active[position] = coflow


@kernel
def rank_by_bottleneck(state: State, coflow: int) -> None:
    tally_remaining(state, coflow)
    most = 0.0
    for port in ports_of(state.send, coflow):
        most = max(most, state.send.load[port])
    for port in ports_of(state.receive, coflow):
        most = max(most, state.receive.load[port])
    state.coflows.rank[coflow] = most


@kernel
def _key(state: State, coflow: int) -> float:
    coflows = state.coflows
    if state.discipline == PROGRESS:
        width, live = coflows.width[coflow], coflows.live[coflow]
        return progress_key(coflows.sent[coflow], width, live, state.credit_bytes)
    return float(coflows.sent[coflow])


@kernel
def requeue(state: State, coflow: int) -> None:
    """Move the coflow to the queue that its key has reached. Only `progress` moves it up again."""
    key = _key(state, coflow) * (1 + 1e-12) + DUST_BYTES
    queue = 0 if state.discipline == PROGRESS else state.coflows.queue[coflow]
    while key >= state.thresholds[queue]:
        queue += 1
    state.coflows.queue[coflow] = queue
    state.coflows.rank[coflow] = queue


@kernel
def seconds_to_demotion(state: State, coflow: int) -> float:
    """When the key reaches the next threshold. It comes later if one of the coflow's flows ends first."""
    coflows = state.coflows
    threshold, growth = state.thresholds[coflows.queue[coflow]], coflows.rate[coflow]
    if growth == 0 or threshold == UNBOUNDED:
        return UNBOUNDED
    if state.discipline == PROGRESS:
        growth = progress_key(growth, coflows.width[coflow], coflows.live[coflow], 0.0)
    return float((threshold - _key(state, coflow)) / growth)


@kernel
def sweep_queues(state: State) -> None:
    """CoflowSim's demotion: from the top queue down, whoever is over the threshold joins the next's tail."""
    coflows, clock = state.coflows, state.clock[0]
    for queue in range(state.thresholds.size - 1):
        sort_active(state)
        for coflow in active_coflows(state):
            if coflows.queue[coflow] == queue and coflows.sent[coflow] > state.thresholds[queue]:
                coflows.queue[coflow] = queue + 1
                coflows.rank[coflow] = queue + 1
                coflows.ticket[coflow] = clock.tickets
                clock.tickets += 1
