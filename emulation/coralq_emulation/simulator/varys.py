"""How CoflowSim shares the fabric under `sebf` and `fifo`, after the Varys scheduler."""

from coralq_emulation.simulator.compiling import kernel
from coralq_emulation.simulator.flows import active_coflows, ports_of, row_of, tally_remaining
from coralq_emulation.simulator.sharing import share_equally
from coralq_emulation.simulator.state import DUST_SHARE, UNBOUNDED, Side, State


@kernel
def share_like_varys(state: State) -> None:
    """Pace each coflow in turn, let those that were skipped share the rest, and hand out what is left."""
    active = active_coflows(state)
    for coflow in active:
        _pace(state, coflow)
    skipped = 0
    for position in range(active.size):
        if state.coflows.rate[active[position]] == 0:
            active[skipped], active[position] = active[position], active[skipped]
            skipped += 1
    share_equally(state, active[:skipped])
    previous = -1
    for _ in range(active.size):
        earliest = state.coflows.arrival_s.size
        for coflow in active:
            if previous < coflow < earliest:
                earliest = coflow
        _top_up(state, earliest)
        previous = earliest


@kernel
def _seconds_needed(side: Side, coflow: int, dust: float) -> float:
    seconds = 0.0
    for port in ports_of(side, coflow):
        if side.load[port] > 0:
            if side.free[port] <= dust:
                return UNBOUNDED
            seconds = max(seconds, side.load[port] / side.free[port])
    return seconds


@kernel
def _pace(state: State, coflow: int) -> None:
    """Give the least rates that end all flows together. Skip the coflow if a port that it needs is full."""
    send, receive, flows = state.send, state.receive, state.flows
    tally_remaining(state, coflow)
    dust = DUST_SHARE * state.capacity
    seconds = max(_seconds_needed(send, coflow, dust), _seconds_needed(receive, coflow, dust))
    if seconds == UNBOUNDED:
        return
    senders = ports_of(send, coflow)
    for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
        remaining, rate = row_of(flows.remaining, flows.row, reducer), row_of(flows.rate, flows.row, reducer)
        total = 0.0
        for mapper in range(senders.size):
            rate[mapper] = remaining[mapper] / seconds
            send.free[senders[mapper]] -= rate[mapper]
            total += rate[mapper]
        receive.free[receive.port[reducer]] -= total
        flows.moving[reducer] = total > 0
        state.coflows.rate[coflow] += total


@kernel
def _top_up(state: State, coflow: int) -> None:
    """Give each flow in turn all that its two ports have left."""
    send, receive, flows = state.send, state.receive, state.flows
    senders, dust = ports_of(send, coflow), DUST_SHARE * state.capacity
    for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
        port = receive.port[reducer]
        if flows.live[reducer] == 0 or receive.free[port] <= dust:
            continue
        remaining, rate = row_of(flows.remaining, flows.row, reducer), row_of(flows.rate, flows.row, reducer)
        if not flows.moving[reducer]:
            rate[:] = 0.0
            flows.moving[reducer] = True
        for mapper in range(senders.size):
            extra = min(send.free[senders[mapper]], receive.free[port])
            if remaining[mapper] > 0 and extra > dust:
                rate[mapper] += extra
                send.free[senders[mapper]] -= extra
                receive.free[port] -= extra
                state.coflows.rate[coflow] += extra
