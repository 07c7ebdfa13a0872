"""`LearnedPriority.order` as a kernel on the simulator's arrays, since training scores millions of times.

It shares the score itself, and a test holds the two orders equal.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coralq_common.compiling import entry_kernel
from coralq_emulation import history
from coralq_emulation.history import FADING, PRIOR_SPREAD, PRIOR_WEIGHT, similarity
from coralq_emulation.orders import SHORTEST_HOLD_S
from coralq_emulation.priority.score import UNTRAINED, Sight, Weights, log_ratio, rule_score, score
from coralq_emulation.simulator import flows as flow_kernels
from coralq_emulation.simulator.compiling import OPTIONS, kernel
from coralq_emulation.simulator.flows import active_coflows, row_of
from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.simulator.state import UNBOUNDED, Floats, Integers, Side, State

for _shared in (similarity, log_ratio, score, rule_score):
    kernel(_shared)


class _Tallies(NamedTuple):
    """By coflow, unless a comment says otherwise."""

    flow_bytes: Floats  # By flow. Only those of finished flows are read.
    at_mapper: Floats  # By endpoint: the coflow's unfinished flows at that port, or 0 if it is a repeat.
    at_reducer: Floats
    live: Integers  # Its unfinished flows when it was last counted.
    busiest: Floats
    finished_bytes: Floats
    log_width: Floats
    log_flow: Floats  # Once it has ended.
    ended: Integers  # How many coflows had ended when `typical_bytes` and `spread` were worked out.
    typical_bytes: Floats
    spread: Floats
    fading: Floats  # By place in the history.


def run_by_score(simulation: Simulation, weights: Weights | None) -> None:
    """Run a new simulation, whose discipline is `order`, to its end. Without weights, the rule orders it."""
    state = simulation.state
    count = state.active.size
    tallies = _Tallies(
        flow_bytes=state.flows.remaining.copy(),
        at_mapper=np.zeros(state.send.port.size),
        at_reducer=np.zeros(state.receive.port.size),
        live=np.zeros(count, dtype=np.int64),
        busiest=np.zeros(count),
        finished_bytes=np.zeros(count),
        log_width=np.log(state.coflows.width),
        log_flow=np.full(count, UNBOUNDED),
        ended=np.zeros(count, dtype=np.int64),
        typical_bytes=np.zeros(count),
        spread=np.zeros(count),
        fading=FADING,
    )
    while not simulation.done:
        hold_s = _rank(state, tallies, weights or UNTRAINED, weights is None)
        simulation.advance(max(hold_s, SHORTEST_HOLD_S))


@kernel
def _merge_repeats(side: Side, unfinished: Floats, coflow: int) -> float:
    """Move the counts of a port that the coflow lists twice to its first endpoint, and return the highest."""
    first, last, most = side.first[coflow], side.first[coflow + 1], 0.0
    for endpoint in range(first, last):
        side.load[side.port[endpoint]] = 0.0
    for endpoint in range(first, last):
        side.load[side.port[endpoint]] += unfinished[endpoint]
    for endpoint in range(first, last):
        unfinished[endpoint] = side.load[side.port[endpoint]]
        side.load[side.port[endpoint]] = 0.0
        most = max(most, unfinished[endpoint])
    return most


@kernel
def _count_flows(state: State, tallies: _Tallies, coflow: int) -> None:
    flows, finished_bytes = state.flows, 0.0
    at_mapper = row_of(tallies.at_mapper, state.send.first, coflow)
    for mapper in range(at_mapper.size):
        at_mapper[mapper] = 0.0
    for reducer in range(state.receive.first[coflow], state.receive.first[coflow + 1]):
        tallies.at_reducer[reducer] = flows.live[reducer]
        remaining = row_of(flows.remaining, flows.row, reducer)
        sizes = row_of(tallies.flow_bytes, flows.row, reducer)
        for mapper in range(remaining.size):
            at_mapper[mapper] += 1.0 if remaining[mapper] > 0 else 0.0
            finished_bytes += 0.0 if remaining[mapper] > 0 else sizes[mapper]
    tallies.live[coflow], tallies.finished_bytes[coflow] = state.coflows.live[coflow], finished_bytes
    tallies.busiest[coflow] = max(
        _merge_repeats(state.send, tallies.at_mapper, coflow),
        _merge_repeats(state.receive, tallies.at_reducer, coflow),
    )


@kernel
def _recall_sizes(state: State, tallies: _Tallies, coflow: int) -> None:
    """As `History.flow_sizes`."""
    ended, total, first_moment, second_moment = state.clock[0].ended, 0.0, 0.0, 0.0
    for age in range(1, min(ended, tallies.fading.size) + 1):
        other = state.ended[ended - age]
        if tallies.log_flow[other] == UNBOUNDED:
            tallies.log_flow[other] = math.log(np.rint(state.coflows.sent[other])) - tallies.log_width[other]
        weight = tallies.fading[-age] * similarity(tallies.log_width[coflow] - tallies.log_width[other])
        total += weight
        first_moment += weight * tallies.log_flow[other]
        second_moment += weight * tallies.log_flow[other] ** 2
    mean = first_moment / total
    squares = second_moment - total * mean * mean + PRIOR_WEIGHT * PRIOR_SPREAD**2
    tallies.ended[coflow], tallies.typical_bytes[coflow] = ended, math.exp(mean)
    tallies.spread[coflow] = math.sqrt(squares / (total + PRIOR_WEIGHT))


@kernel
def _count_coflows(side: Side, unfinished: Floats, active: Integers) -> None:
    """Leave in `load` the number of coflows that have unfinished flows at each port."""
    for coflow in active:
        for endpoint in range(side.first[coflow], side.first[coflow + 1]):
            side.load[side.port[endpoint]] = 0.0
    for coflow in active:
        for endpoint in range(side.first[coflow], side.first[coflow + 1]):
            side.load[side.port[endpoint]] += unfinished[endpoint] > 0


@kernel
def _rivals(side: Side, unfinished: Floats, coflow: int) -> tuple[float, float]:
    most = total = 0.0
    for endpoint in range(side.first[coflow], side.first[coflow + 1]):
        if unfinished[endpoint] > 0:
            most = max(most, side.load[side.port[endpoint]] - 1)
            total += side.load[side.port[endpoint]] - 1
    return most, total


def _rank_active(state: State, tallies: _Tallies, weights: Weights, by_rule: bool) -> float:
    """Give each active coflow its score as its rank, and return the seconds for which they hold."""
    coflows, clock, active = state.coflows, state.clock[0], active_coflows(state)
    sent_bytes = flows = 0.0
    for coflow in active:
        sent_bytes += coflows.sent[coflow]
        flows += coflows.width[coflow]
    for coflow in active:
        if tallies.live[coflow] != coflows.live[coflow]:
            _count_flows(state, tallies, coflow)
        if clock.ended == 0:
            tallies.typical_bytes[coflow], tallies.spread[coflow] = max(sent_bytes / flows, 1.0), PRIOR_SPREAD
        elif tallies.ended[coflow] != clock.ended:
            _recall_sizes(state, tallies, coflow)
    _count_coflows(state.send, tallies.at_mapper, active)
    _count_coflows(state.receive, tallies.at_reducer, active)

    hold_s = UNBOUNDED
    for coflow in active:
        most_sending, all_sending = _rivals(state.send, tallies.at_mapper, coflow)
        most_receiving, all_receiving = _rivals(state.receive, tallies.at_reducer, coflow)
        sight = Sight(
            float(coflows.width[coflow]),
            float(coflows.live[coflow]),
            tallies.busiest[coflow],
            coflows.sent[coflow],
            tallies.finished_bytes[coflow],
            tallies.typical_bytes[coflow],
            tallies.spread[coflow],
            max(most_sending, most_receiving),
            all_sending + all_receiving,
            (clock.now_s - coflows.arrival_s[coflow]) * state.capacity,
        )
        coflows.rank[coflow], hold_bytes = rule_score(sight) if by_rule else score(weights, sight)
        if sight.all_rivals > 0:
            hold_s = min(hold_s, hold_bytes / state.capacity)
    return hold_s


_SOURCES = (Path(history.__file__), *sorted(Path(flow_kernels.__file__).parent.glob("*.py")))
_rank = entry_kernel(_rank_active, also=_SOURCES, **OPTIONS)
