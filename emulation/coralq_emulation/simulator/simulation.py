"""Running a trace on a fabric, in one go or a step at a time."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.policies import Policy
from coralq_emulation.results import Run, ThresholdChange
from coralq_emulation.simulator import coflowsim, physical
from coralq_emulation.simulator.backlog import Backlog, measure_backlog
from coralq_emulation.simulator.state import (
    CLOCK,
    DISCIPLINES,
    UNBOUNDED,
    Floats,
    State,
    make_coflows,
    make_flows,
    make_side,
)
from coralq_emulation.thresholds import (
    QUEUES,
    ActiveCoflow,
    FixedThresholds,
    Snapshot,
    check_thresholds,
    flow_credit_bytes,
)
from coralq_emulation.traces.model import Trace
from coralq_emulation.tuned import TunedThresholds

_MOST_STEPS = 10_000_000


class Simulation:
    """A run that its caller steps. `discipline` is as in `Policy`; until thresholds are set, it is FIFO."""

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
        self._state = State(
            send=make_side([coflow.mappers for coflow in trace.coflows]),
            receive=receive,
            flows=flows,
            coflows=make_coflows(arrival_s, np.add.reduceat(flows.live, receive.first[:-1])),
            active=np.zeros(arrival_s.size, dtype=np.int64),
            thresholds=np.full(QUEUES, UNBOUNDED),
            clock=np.zeros(1, dtype=CLOCK),
            discipline=DISCIPLINES[discipline],
            capacity=float(fabric.link_bytes_per_s),
            credit_bytes=flow_credit_bytes(fabric.step_bytes),
            slack=float(fabric.slack),
        )
        self._clock = self._state.clock[0]
        self._steps = 0
        self._advance(self._state, 0.0)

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

    def step(self) -> None:
        """Run for one step of the fabric, and on through any steps in which it would stay empty."""
        self._steps += 1
        self._advance(self._state, self._steps * self._fabric.step_s)
        if self._clock["active"] == 0 and not self.done:
            next_arrival_s = self._state.coflows.arrival_s[self._clock["arrived"]]
            self._steps = max(self._steps, math.floor(next_arrival_s / self._fabric.step_s))
            self._advance(self._state, self._steps * self._fabric.step_s)

    def snapshot(self) -> Snapshot:
        """What a threshold source may know now."""
        coflows, now_s = self._state.coflows, self.now_s
        active = tuple(
            ActiveCoflow(
                id=self._trace.coflows[index].id,
                width=int(coflows.width[index]),
                sent_bytes=float(coflows.sent[index]),
                duration_s=now_s - float(coflows.arrival_s[index]),
            )
            for index in sorted(self._state.active[: self._clock["active"]].tolist())
        )
        return Snapshot(active, self._trace.ports, self._fabric.link_bytes_per_s, self._fabric.step_s)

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


def simulate(trace: Trace, policy: Policy, fabric: Fabric | None = None) -> Run:
    """Run the whole trace. The policy's threshold source, if it has one, is asked before every step."""
    simulation = Simulation(trace, fabric, policy.discipline)
    changes: list[ThresholdChange] = []
    # Asking such a source again would cost more than the step.
    is_fixed = type(policy.source) in (FixedThresholds, TunedThresholds)
    while not simulation.done:
        if policy.source is not None and not (is_fixed and changes):
            thresholds = tuple(policy.source.thresholds(simulation.snapshot()))
            if not changes or thresholds != changes[-1].thresholds_bytes:
                simulation.set_thresholds(thresholds)
                changes.append(ThresholdChange(simulation.now_s, tuple(map(float, thresholds))))
        simulation.step()
    return Run(policy.name, simulation.elapsed_s(), tuple(changes))
