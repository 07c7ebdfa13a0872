"""From the simulator's arrays to the snapshots that a policy is shown."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coralq_emulation.fabric import Fabric
from coralq_emulation.simulator.state import Floats, Integers, State
from coralq_emulation.snapshot import HISTORY_COFLOWS, ActiveCoflow, FinishedCoflow, Snapshot
from coralq_emulation.traces.model import Trace


class _Flows(NamedTuple):
    """What changes only when one of a coflow's flows ends."""

    unfinished: int
    finished_bytes: float = 0.0
    senders: Mapping[int, int] = {}
    receivers: Mapping[int, int] = {}
    finished_flow_bytes: Sequence[float] = ()


_UNSEEN = _Flows(unfinished=0)


def remaining_matrix(state: State, coflow: int) -> Floats:
    """A view of the coflow's unsent bytes, shaped like its `flow_bytes`."""
    first, last = state.receive.first[coflow : coflow + 2]
    return state.flows.remaining[state.flows.row[first] : state.flows.row[last]].reshape(last - first, -1)


class Observer:
    def __init__(self, trace: Trace, fabric: Fabric, state: State) -> None:
        self._trace, self._fabric, self._state = trace, fabric, state
        self._flows: dict[int, _Flows] = {}
        self._history: tuple[FinishedCoflow, ...] = ()
        self._reported = 0

    def snapshot(self, *, flows: bool) -> Snapshot:
        """Without `flows`, it leaves out the ports and the finished flows' sizes, which cost most."""
        coflows, clock, fabric = self._state.coflows, self._state.clock[0], self._fabric
        now_s, active = float(clock["now_s"]), []
        for index in sorted(self._state.active[: clock["active"]].tolist()):
            width, unfinished = coflows.width.item(index), coflows.live.item(index)
            seen = self._see_flows(index, unfinished) if flows else _UNSEEN
            active.append(
                ActiveCoflow(
                    self._trace.coflows[index].id,
                    width,
                    coflows.sent.item(index),
                    now_s - coflows.arrival_s.item(index),
                    width - unfinished,
                    seen.finished_bytes,
                    seen.senders,
                    seen.receivers,
                    seen.finished_flow_bytes,
                )
            )
        ended = tuple(map(self._retire, self._state.ended[self._reported : clock["ended"]].tolist()))
        if ended:
            self._reported += len(ended)
            self._history = (self._history + ended)[-HISTORY_COFLOWS:]
        return Snapshot(
            tuple(active), self._trace.ports, fabric.link_bytes_per_s, fabric.step_s, self._history, ended
        )

    def _retire(self, index: int) -> FinishedCoflow:
        self._flows.pop(index, None)
        coflows = self._state.coflows
        cct_s = coflows.finish_s.item(index) - coflows.arrival_s.item(index)
        total_bytes = float(round(coflows.sent.item(index)))
        return FinishedCoflow(self._trace.coflows[index].id, coflows.width.item(index), total_bytes, cct_s)

    def _see_flows(self, index: int, unfinished: int) -> _Flows:
        if self._flows.get(index, _UNSEEN).unfinished != unfinished:
            coflow, live = self._trace.coflows[index], remaining_matrix(self._state, index) > 0
            sizes = coflow.flow_bytes[~live & (coflow.flow_bytes > 0)]
            self._flows[index] = _Flows(
                unfinished,
                float(sizes.sum(dtype=np.float64)),
                _by_port(coflow.mappers, live.sum(axis=0)),
                _by_port(coflow.reducers, live.sum(axis=1)),
                tuple(sizes.tolist()),
            )
        return self._flows[index]


def _by_port(ports: Integers, counts: Integers) -> dict[int, int]:
    totals: dict[int, int] = {}
    for port, count in zip(ports.tolist(), counts.tolist(), strict=True):
        if count:
            totals[port] = totals.get(port, 0) + count
    return totals
