"""The rewards, in seconds. Each is made for one simulation, and called after every step of it."""

from collections.abc import Callable

import numpy as np

from coralq_emulation.fabric import Fabric
from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.simulator.state import Floats
from coralq_emulation.traces.model import Trace


class PaperReward:
    """Equation 6: the mean CCT before the step, less the mean of CCTs and ages after it."""

    def __init__(self, simulation: Simulation, trace: Trace, fabric: Fabric) -> None:
        self._simulation = simulation
        self._mean_cct_s = 0.0

    def __call__(self) -> float:
        elapsed_s, finished = self._simulation.elapsed_s(), self._simulation.finished()
        reward = self._mean_cct_s - _mean(elapsed_s)
        self._mean_cct_s = _mean(elapsed_s[finished])
        return reward


class ExactReward:
    """Minus the time that coflows spent active in the step. An episode's sum is minus its total CCT."""

    def __init__(self, simulation: Simulation, trace: Trace, fabric: Fabric) -> None:
        self._simulation = simulation
        self._total_s = 0.0

    def __call__(self) -> float:
        before_s, self._total_s = self._total_s, float(self._simulation.elapsed_s().sum())
        return before_s - self._total_s


class RegretReward:
    """The exact reward, plus how much nearer the step brought the coflows to their ends.

    Most of the exact reward is the luck of which sizes arrive, and the cost of a wrong order shows only
    minutes later. Here a step that serves the smallest coflow first gets about 0, and a wrong one pays at
    once. It reads the true sizes, which a trainer has and the policy never sees.
    """

    def __init__(self, simulation: Simulation, trace: Trace, fabric: Fabric) -> None:
        self._simulation = simulation
        self._exact = ExactReward(simulation, trace, fabric)
        self._alone_s = np.array([c.bottleneck_bytes for c in trace.coflows]) / fabric.link_bytes_per_s
        self._arrived = simulation.elapsed_s().size
        self._ahead_s = _least_time_ahead_s(simulation.backlog().seconds)

    def __call__(self) -> float:
        active, backlog_s = self._simulation.backlog()
        arrived, ahead_s = self._simulation.elapsed_s().size, _least_time_ahead_s(backlog_s)
        known_ahead_s, newcomers_s = ahead_s, 0.0
        if arrived > self._arrived:
            # A newcomer is credited with its own progress. The queue that it finds is no fault of this step.
            newcomers_s = float(self._alone_s[self._arrived : arrived].sum())
            known = int(active.searchsorted(self._arrived))
            if known < active.size:
                newcomers_s -= float(backlog_s[known:].max(axis=1).sum())
                known_ahead_s = _least_time_ahead_s(backlog_s[:known])
        nearer_s = self._ahead_s - known_ahead_s
        self._arrived, self._ahead_s = arrived, ahead_s
        return self._exact() + nearer_s + newcomers_s


def _mean(values: Floats) -> float:
    return float(values.mean()) if values.size else 0.0


def _least_time_ahead_s(backlog_s: Floats) -> float:
    """The sum of the times until the coflows end, if every port serves them smallest bottleneck first."""
    ordered = backlog_s[backlog_s.max(axis=1).argsort()]
    return float((ordered.cumsum(axis=0) * (ordered > 0)).max(axis=1).sum())


REWARDS: dict[str, Callable[[Simulation, Trace, Fabric], Callable[[], float]]] = {
    "paper": PaperReward,
    "exact": ExactReward,
    "regret": RegretReward,
}
