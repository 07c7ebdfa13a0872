"""Kernels for pilot flows: single flows that are served ahead of their coflows, to sample their size."""

from coralq_emulation.simulator.compiling import kernel
from coralq_emulation.simulator.flows import row_of
from coralq_emulation.simulator.state import DUST_SHARE, UNBOUNDED, State


@kernel
def reserve_for_pilots(state: State, position: int) -> None:
    """If this is their place in the order, give each pilot flow in turn all that its two ports have left."""
    send, receive, clock = state.send, state.receive, state.clock[0]
    if position != clock.ahead_of_pilots:
        return
    for number in range(clock.pilots):
        pilot = state.pilots[number]
        sender, receiver = send.port[pilot.mapper], receive.port[pilot.reducer]
        rate = min(send.free[sender], receive.free[receiver])
        pilot.rate = rate if rate > DUST_SHARE * state.capacity else 0.0
        send.free[sender] -= pilot.rate
        receive.free[receiver] -= pilot.rate


@kernel
def add_pilot_rates(state: State) -> float:
    """End a plan: add the reserved rates to the flows'. Return the seconds until a pilot flow ends."""
    flows, seconds = state.flows, UNBOUNDED
    for number in range(state.clock[0].pilots):
        pilot = state.pilots[number]
        if pilot.rate > 0:
            if not flows.moving[pilot.reducer]:
                rate = row_of(flows.rate, flows.row, pilot.reducer)
                for mapper in range(rate.size):
                    rate[mapper] = 0.0
                flows.moving[pilot.reducer] = True
            flows.rate[pilot.flow] += pilot.rate
            state.coflows.rate[pilot.coflow] += pilot.rate
            seconds = min(seconds, flows.remaining[pilot.flow] / flows.rate[pilot.flow])
    return seconds


@kernel
def count_events(state: State) -> int:
    """A number that rises whenever a coflow arrives or ends, or a pilot flow ends."""
    clock = state.clock[0]
    events: int = clock.arrived + clock.ended
    for number in range(clock.pilots):
        events += state.flows.remaining[state.pilots[number].flow] == 0
    return events
