"""The `physical` fabric: true arrival times, prompt demotion, and no capacity left idle by a plan."""

from coralq_emulation.simulator.compiling import entry_point, kernel
from coralq_emulation.simulator.flows import (
    active_coflows,
    admit,
    drain,
    forecast,
    next_arrival_s,
    seconds_to_flow_end,
)
from coralq_emulation.simulator.ordering import rank_by_bottleneck, requeue, seconds_to_demotion, sort_active
from coralq_emulation.simulator.pilots import add_pilot_rates, count_events, reserve_for_pilots
from coralq_emulation.simulator.sharing import release_ports, share_max_min
from coralq_emulation.simulator.state import (
    BYTES_SENT,
    FAIR,
    PROGRESS,
    SEBF,
    UNBOUNDED,
    State,
)


@kernel
def plan(state: State) -> float:
    """Give every flow a rate, and return the seconds until an active coflow calls for a new plan."""
    coflows, active = state.coflows, active_coflows(state)
    has_queues = state.discipline == BYTES_SENT or state.discipline == PROGRESS
    for coflow in active:
        if has_queues:
            requeue(state, coflow)
        elif state.discipline == SEBF and (coflows.rate[coflow] > 0 or coflows.sent[coflow] == 0):
            rank_by_bottleneck(state, coflow)
    sort_active(state)

    release_ports(state)
    if state.discipline == FAIR:
        share_max_min(state, active)
    else:
        for position in range(active.size):
            reserve_for_pilots(state, position)
            share_max_min(state, active[position : position + 1])

    seconds = add_pilot_rates(state)
    for coflow in active:
        if coflows.rate[coflow] > 0:
            forecast(state, coflow)
            seconds = min(seconds, seconds_to_flow_end(state, coflow))
            if has_queues:
                seconds = min(seconds, seconds_to_demotion(state, coflow))
    return seconds


@entry_point
def advance(state: State, until_s: float) -> bool:
    """Run until the clock reads `until_s`, or the last coflow ends. Return whether it paused at an event."""
    clock = state.clock[0]
    admit(state)
    events = count_events(state)
    while clock.now_s < until_s and (clock.active > 0 or next_arrival_s(state) < UNBOUNDED):
        seconds = plan(state)
        stop_s = min(until_s, next_arrival_s(state))
        if seconds < stop_s - clock.now_s:
            drain(state, seconds, clock.now_s + seconds)
        else:
            drain(state, stop_s - clock.now_s, stop_s)
        admit(state)
        if clock.pauses and count_events(state) > events:
            return True
    return False
