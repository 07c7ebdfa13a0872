"""The `coflowsim` fabric: the model of CoflowSim, which the Varys, Aalo and M-DRL papers measured with.

Time passes in ticks of 8 ms, and coflows arrive in batches. Rates change only when a coflow arrives or ends
(under `fair`, when a flow does), so a crossed threshold waits, and a finished flow's bandwidth idles.
"""

import numpy as np

from coralq_emulation.simulator.compiling import entry_point, kernel
from coralq_emulation.simulator.flows import (
    active_coflows,
    admit,
    drain,
    forecast,
    next_arrival_s,
    seconds_to_flow_end,
)
from coralq_emulation.simulator.ordering import rank_by_bottleneck, requeue, sort_active, sweep_queues
from coralq_emulation.simulator.pilots import add_pilot_rates, count_events, reserve_for_pilots
from coralq_emulation.simulator.sharing import release_ports, share_equally
from coralq_emulation.simulator.state import (
    BYTES_SENT,
    FAIR,
    FIFO,
    PROGRESS,
    SEBF,
    UNBOUNDED,
    Floats,
    State,
)
from coralq_emulation.simulator.varys import share_like_varys

TICK_S = 0.008
BATCH_TICKS = 1280
BATCH_MS = 10_240


def batched_arrivals(arrival_s: Floats) -> Floats:
    """Move each arrival back to the start of its batch."""
    batch: Floats = np.maximum(0, np.ceil(np.round(arrival_s * 1000, 3) / BATCH_MS) - 1)
    return batch * BATCH_TICKS * TICK_S


@kernel
def _ticks(seconds: float) -> float:
    return float(np.rint(seconds / TICK_S))


@kernel
def plan(state: State) -> float:
    """Give every flow a rate, and return the seconds until an active coflow calls for a new plan."""
    coflows, active = state.coflows, active_coflows(state)
    if state.discipline == BYTES_SENT:
        sweep_queues(state)
    for coflow in active:
        if state.discipline == PROGRESS:
            requeue(state, coflow)
        elif state.discipline == SEBF and coflows.sent[coflow] == 0:
            rank_by_bottleneck(state, coflow)
    sort_active(state)

    release_ports(state)
    if state.discipline == FAIR:
        share_equally(state, active)
    elif state.discipline == SEBF or state.discipline == FIFO:
        share_like_varys(state)
    else:
        for position in range(active.size):
            reserve_for_pilots(state, position)
            share_equally(state, active[position : position + 1])

    seconds = add_pilot_rates(state)
    for coflow in active:
        forecast(state, coflow)
        seconds = min(seconds, coflows.last_end_s[coflow])
        if state.discipline == FAIR:
            seconds = min(seconds, seconds_to_flow_end(state, coflow))
    return seconds


@entry_point
def advance(state: State, until_s: float) -> bool:
    """Run until the tick nearest to `until_s`, or the last coflow's end. Return whether it paused earlier."""
    clock = state.clock[0]
    admit(state)
    events = count_events(state)
    now, until = _ticks(clock.now_s), _ticks(until_s)
    while now < until and (clock.active > 0 or next_arrival_s(state) < UNBOUNDED):
        if now >= _ticks(clock.next_plan_s):
            ticks_to_end = max(1.0, np.ceil(plan(state) / TICK_S - 1e-7))
            clock.next_plan_s = min((now + ticks_to_end) * TICK_S, next_arrival_s(state))
        stop = min(until, _ticks(clock.next_plan_s))
        drain(state, (stop - now) * TICK_S, stop * TICK_S)
        now = stop
        admit(state)
        if clock.pauses and count_events(state) > events:
            return True
    return False
