"""Philae (Jajoo, Hu and Lin, USENIX ATC 2019), which learns a coflow's size from a few pilot flows.

Thin coflows go first, the least contended first. Then come the pilot flows, one for every 20 senders, on the
least crowded ports. Once its pilots have ended, a coflow joins one of Aalo's queues by its impact: the sum
over its ports of the other coflows there × the pilots' mean size. What is still being sampled
gets the rest. The queues have strict priority, as under every policy here; Philae's own have weights.
"""

from bisect import bisect_right
from collections import Counter

import numpy as np

from coralq_emulation.simulator.observer import remaining_matrix
from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.snapshot import ActiveCoflow
from coralq_emulation.thresholds import AALO_THRESHOLDS_BYTES
from coralq_emulation.traces.model import Trace

THIN_FLOWS = 7
PILOTS_PER_SENDER = 0.05

_THIN, _ESTIMATED, _SAMPLING = range(3)

Pilot = tuple[int, int]  # A row and a column of its coflow's `flow_bytes`.


class Philae:
    def __init__(self, simulation: Simulation, trace: Trace) -> None:
        """`simulation` is a new one of `trace`, whose discipline is `order`."""
        self._simulation, self._trace = simulation, trace
        self._places = {coflow.id: place for place, coflow in enumerate(trace.coflows)}
        self._pilots: dict[int, list[Pilot]] = {}
        self._sending: Counter[int] = Counter()  # The coflows at each port.
        self._receiving: Counter[int] = Counter()

    def run(self) -> None:
        while not self._simulation.done:
            coflows = self._simulation.snapshot().coflows
            self._sending = Counter(port for coflow in coflows for port in coflow.senders)
            self._receiving = Counter(port for coflow in coflows for port in coflow.receivers)
            keys = {coflow.id: self._key(coflow) for coflow in coflows}
            self._simulation.set_order(sorted(keys, key=keys.__getitem__))
            self._serve_pilots(
                [self._places[each] for each, (stage, _) in keys.items() if stage == _SAMPLING],
                behind=sum(stage == _THIN for stage, _ in keys.values()),
            )
            self._simulation.advance()

    def _key(self, coflow: ActiveCoflow) -> tuple[int, int]:
        rivals = sum(self._sending[port] - 1 for port in coflow.senders)
        rivals += sum(self._receiving[port] - 1 for port in coflow.receivers)
        if coflow.width <= THIN_FLOWS:
            return _THIN, rivals
        place = self._places[coflow.id]
        if place not in self._pilots:
            self._pilots[place] = self._choose_pilots(place)
        if self._unfinished_pilots(place):
            return _SAMPLING, 0
        estimate = np.mean([self._trace.coflows[place].flow_bytes[pilot] for pilot in self._pilots[place]])
        return _ESTIMATED, bisect_right(AALO_THRESHOLDS_BYTES, float(estimate) * rivals)

    def _choose_pilots(self, place: int) -> list[Pilot]:
        coflow = self._trace.coflows[place]
        is_flow = coflow.flow_bytes > 0
        senders, columns = coflow.mappers.tolist(), np.flatnonzero(is_flow.any(axis=0)).tolist()
        columns.sort(key=lambda column: self._sending[senders[column]])
        crowds = np.array([self._receiving[port] for port in coflow.reducers.tolist()], dtype=np.float64)
        pilots = []
        for column in columns[: max(1, int(PILOTS_PER_SENDER * len(columns)))]:
            row = int(np.where(is_flow[:, column], crowds, np.inf).argmin())
            crowds[row] += 1
            pilots.append((row, column))
        return pilots

    def _unfinished_pilots(self, place: int) -> list[Pilot]:
        remaining = remaining_matrix(self._simulation.state, place)
        return [pilot for pilot in self._pilots[place] if remaining[pilot] > 0]

    def _serve_pilots(self, places: list[int], behind: int) -> None:
        state, count = self._simulation.state, 0
        for place in places:
            for row, column in self._unfinished_pilots(place):
                mapper, reducer = state.send.first[place] + column, state.receive.first[place] + row
                state.pilots[count] = (place, mapper, reducer, state.flows.row[reducer] + column, 0.0)
                count += 1
        state.clock["pilots"], state.clock["ahead_of_pilots"] = count, behind
