"""Kernels that move bytes, and that let coflows in and out."""

import numpy as np

from coralq_emulation.simulator.compiling import kernel, view
from coralq_emulation.simulator.state import (
    DUST_BYTES,
    UNBOUNDED,
    Floats,
    Integers,
    Ports,
    Side,
    State,
)


@view
def active_coflows(state: State) -> Integers:
    return state.active[: state.clock[0].active]


@view
def ports_of(side: Side, coflow: int) -> Ports:
    return side.port[side.first[coflow] : side.first[coflow + 1]]


@view
def row_of(values: Floats, row: Integers, reducer: int) -> Floats:
    return values[row[reducer] : row[reducer + 1]]


@kernel
def next_arrival_s(state: State) -> float:
    arrived = state.clock[0].arrived
    return state.coflows.arrival_s[arrived] if arrived < state.coflows.arrival_s.size else UNBOUNDED


@kernel
def admit(state: State) -> None:
    """Put the coflows whose time has come at the tail of the first queue."""
    clock = state.clock[0]
    while next_arrival_s(state) <= clock.now_s:
        state.active[clock.active] = clock.arrived
        state.coflows.ticket[clock.arrived] = clock.tickets
        clock.tickets += 1
        clock.active += 1
        clock.arrived += 1


@kernel
def _drain_row(remaining: Floats, rate: Floats, seconds: float) -> tuple[float, int]:
    """Return the bytes moved, and the flows still unfinished."""
    moved, live = 0.0, 0
    for flow in range(remaining.size):
        before = remaining[flow]
        step = rate[flow] * seconds
        goes_on = before - step > DUST_BYTES
        remaining[flow] = before - step if goes_on else 0.0
        moved += step if goes_on else before
        live += goes_on
    return moved, live


@kernel
def drain(state: State, seconds: float, end_s: float) -> None:
    """Send at the planned rates for `seconds`, set the clock to `end_s`, and retire what has finished."""
    flows, coflows, clock = state.flows, state.coflows, state.clock[0]
    kept = 0
    for coflow in active_coflows(state):
        for reducer in range(state.receive.first[coflow], state.receive.first[coflow + 1]):
            if flows.moving[reducer]:
                remaining = row_of(flows.remaining, flows.row, reducer)
                moved, live = _drain_row(remaining, row_of(flows.rate, flows.row, reducer), seconds)
                coflows.sent[coflow] += moved
                coflows.live[coflow] -= flows.live[reducer] - live
                flows.live[reducer] = live
        if coflows.live[coflow] == 0:
            coflows.finish_s[coflow] = end_s
            state.ended[clock.ended] = coflow
            clock.ended += 1
        else:
            state.active[kept] = coflow
            kept += 1
    clock.active = kept
    clock.now_s = end_s


@kernel
def _bits(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@kernel
def _from_bits(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@kernel
def _row_paces(remaining: Floats, rate: Floats) -> tuple[float, float]:
    """Return the highest and the lowest of rate / remaining, over the unfinished flows."""
    # Floats of one sign sort like their bits, and the compiler vectorises min and max only for integers.
    fastest, slowest = _bits(0.0), _bits(UNBOUNDED)
    for flow in range(remaining.size):
        live = remaining[flow] > 0
        pace = rate[flow] / (remaining[flow] if live else 1.0)
        fastest = max(fastest, _bits(pace))
        slowest = min(slowest, _bits(pace if live else UNBOUNDED))
    return _from_bits(fastest), _from_bits(slowest)


@kernel
def forecast(state: State, coflow: int) -> None:
    """Work out when the coflow's first and last flows will end at the planned rates."""
    flows = state.flows
    fastest, slowest = 0.0, UNBOUNDED
    for reducer in range(state.receive.first[coflow], state.receive.first[coflow + 1]):
        if flows.moving[reducer]:
            remaining = row_of(flows.remaining, flows.row, reducer)
            row_fastest, row_slowest = _row_paces(remaining, row_of(flows.rate, flows.row, reducer))
            fastest, slowest = max(fastest, row_fastest), min(slowest, row_slowest)
        elif flows.live[reducer] > 0:
            slowest = 0.0
    state.coflows.first_end_s[coflow] = 1 / fastest if fastest > 0 else UNBOUNDED
    state.coflows.last_end_s[coflow] = 1 / slowest if slowest > 0 else UNBOUNDED


@kernel
def seconds_to_flow_end(state: State, coflow: int) -> float:
    """When the end of one of the coflow's flows, or of all, calls for a new plan.

    A plan for each of a million flows would be slow. So an end may go unnoticed for a small share of the
    coflow's age, which keeps the error relative, at any scale.
    """
    coflows = state.coflows
    patience_s = state.slack * (state.clock[0].now_s - coflows.arrival_s[coflow])
    return float(min(max(coflows.first_end_s[coflow], patience_s), coflows.last_end_s[coflow]))


@kernel
def tally_remaining(state: State, coflow: int) -> None:
    """Leave in each side's `load` the bytes that the coflow has yet to move through each of its ports."""
    send, receive, flows = state.send, state.receive, state.flows
    senders = ports_of(send, coflow)
    for port in senders:
        send.load[port] = 0.0
    for port in ports_of(receive, coflow):
        receive.load[port] = 0.0
    by_mapper = flows.mapper_total
    for mapper in range(senders.size):
        by_mapper[mapper] = 0.0
    for reducer in range(receive.first[coflow], receive.first[coflow + 1]):
        if flows.live[reducer] > 0:
            remaining = row_of(flows.remaining, flows.row, reducer)
            total = 0.0
            for mapper in range(remaining.size):
                by_mapper[mapper] += remaining[mapper]
                total += remaining[mapper]
            receive.load[receive.port[reducer]] += total
    for mapper in range(senders.size):
        send.load[senders[mapper]] += by_mapper[mapper]
