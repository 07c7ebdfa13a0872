"""Running a trace on a fabric, a step or an event at a time."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.orders import check_order
from coralq_emulation.simulator import coflowsim, physical
from coralq_emulation.simulator.backlog import Backlog, measure_backlog
from coralq_emulation.simulator.observer import Observer
from coralq_emulation.simulator.state import (
    CLOCK,
    DISCIPLINES,
    GIVEN_ORDER,
    PILOT,
    UNBOUNDED,
    Floats,
    State,
    make_coflows,
    make_flows,
    make_side,
)
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.thresholds import QUEUES, check_thresholds, flow_credit_bytes
from coralq_emulation.traces.model import Trace

_MOST_STEPS = 10_000_000


class Simulation:
    """A run that its caller steps. `discipline` is as in `Policy`; until it is told more, it is FIFO."""

    def __init__(self, trace: Trace, fabric: Fabric | None = None, discipline: str = "sent") -> None:
        if discipline not in DISCIPLINES:
            raise CoralQError(f"{discipline!r} is not a discipline. Choose from {', '.join(DISCIPLINES)}.")
        self._trace = trace
        self._fabric = fabric = fabric or Fabric()
        arrival_s = np.array([coflow.arrival_s for coflow in trace.coflows])
        if fabric.model == "coflowsim":
            arrival_s = coflowsim.batched_arrivals(arrival_s)
        self._advance = coflowsim.advance if fabric.model == "coflowsim" else physical.advance
        flows, receive = make_flows(trace), make_side([coflow.reducers for coflow in trace.coflows])
        if flows.remaining.max() > _MOST_STEPS * fabric.step_bytes:
            raise CoralQError(
                f"At this link rate, the trace's largest flow alone takes over {_MOST_STEPS:,} steps. "
                "Check the sizes and the rate, or choose a longer step."
            )
        send = make_side([coflow.mappers for coflow in trace.coflows])
        self._state = State(
            send=send,
            receive=receive,
            flows=flows,
            coflows=make_coflows(arrival_s, np.add.reduceat(flows.live, receive.first[:-1])),
            active=np.zeros(arrival_s.size, dtype=np.int64),
            ended=np.zeros(arrival_s.size, dtype=np.int64),
            pilots=np.zeros(send.port.size * (discipline == "order"), dtype=PILOT),
            thresholds=np.full(QUEUES, UNBOUNDED),
            clock=np.zeros(1, dtype=CLOCK),
            discipline=DISCIPLINES[discipline],
            capacity=float(fabric.link_bytes_per_s),
            credit_bytes=flow_credit_bytes(fabric.step_bytes),
            slack=float(fabric.slack),
        )
        self._clock = self._state.clock[0]
        self._observer = Observer(trace, fabric, self._state)
        self._steps = 0
        self._advance(self._state, 0.0)

    @property
    def state(self) -> State:
        """The kernels' arrays, for the policies that are part of the simulator."""
        return self._state

    @property
    def now_s(self) -> float:
        return float(self._clock["now_s"])

    @property
    def done(self) -> bool:
        return bool(self._clock["active"] == 0 and self._clock["arrived"] == len(self._trace.coflows))

    def set_thresholds(self, thresholds_bytes: Iterable[float]) -> None:
        """Use these thresholds from now on. Raising one brings no demoted coflow back."""
        values = check_thresholds(thresholds_bytes)
        self._state.thresholds[:] = UNBOUNDED
        self._state.thresholds[: len(values)] = np.minimum(values, UNBOUNDED)

    def set_order(self, ids: Iterable[int]) -> None:
        """Under the discipline `order`, serve the active coflows in this order. Later arrivals go first."""
        if self._state.discipline != GIVEN_ORDER:
            raise CoralQError("To set an order, make the simulation with the discipline `order`.")
        active = sorted(self._state.active[: self._clock["active"]].tolist())
        places = {self._trace.coflows[index].id: index for index in active}
        ordered = [places[each] for each in check_order(ids, list(places)).ids]
        self._state.coflows.rank[ordered] = np.arange(1, len(ordered) + 1)

    def step(self) -> None:
        """Run for one step of the fabric, and on through any steps in which it would stay empty."""
        self._clock["pauses"] = False
        self._steps += 1
        self._advance(self._state, self._steps * self._fabric.step_s)
        if self._clock["active"] == 0 and not self.done:
            next_arrival_s = self._state.coflows.arrival_s[self._clock["arrived"]]
            self._steps = max(self._steps, math.floor(next_arrival_s / self._fabric.step_s))
            self._advance(self._state, self._steps * self._fabric.step_s)

    def advance(self, hold_s: float = math.inf) -> None:
        """Run until a coflow arrives or ends, the step ends, or `hold_s` has passed, whichever is first.

        If no coflow is then active, it goes on to the next arrival. `coflowsim` ignores `hold_s`, since its
        rates cannot change in between.
        """
        clock, step_s = self._clock, self._fabric.step_s
        clock["pauses"] = True
        now_s, step_end_s = self.now_s, (self._steps + 1) * step_s
        until_s = step_end_s
        if self._fabric.model == "physical":
            until_s = min(until_s, max(now_s + hold_s, math.nextafter(now_s, math.inf)))
        paused = self._advance(self._state, until_s)
        if clock["active"] == 0:
            self._advance(self._state, UNBOUNDED)
        step_ended = until_s == step_end_s and not paused
        self._steps = max(self._steps + step_ended, math.floor(self.now_s / step_s))

    def run_until(self, time_s: float) -> None:
        """Run without a stop until the clock reads `time_s`, or the last coflow ends."""
        self._clock["pauses"] = False
        self._advance(self._state, float(min(time_s, UNBOUNDED)))
        self._steps = max(self._steps, math.floor(self.now_s / self._fabric.step_s))

    def snapshot(self, *, flows: bool = True) -> Snapshot:
        """What a policy may know now. Without `flows`, it lacks the ports and the finished flows' sizes."""
        return self._observer.snapshot(flows=flows)

    def elapsed_s(self) -> Floats:
        """For each coflow that has arrived, in the trace's order: its CCT, or its age if it is active."""
        coflows, arrived = self._state.coflows, self._clock["arrived"]
        return np.minimum(coflows.finish_s[:arrived], self.now_s) - coflows.arrival_s[:arrived]

    def backlog(self) -> Backlog:
        """The work that is left. It reveals sizes, so it is for judging a policy, not for making one."""
        return measure_backlog(self._state)

    def finished(self) -> NDArray[np.bool_]:
        """For each coflow that has arrived: whether it has finished."""
        return self._state.coflows.finish_s[: self._clock["arrived"]] < UNBOUNDED
