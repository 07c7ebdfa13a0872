"""The decision process in which the adaptive actor learns.

Traffic comes at any scale, so a step is a number of arrivals, not a time. Which coflows arrive matters far
more than any action, so the reward is the time saved against a run of the same trace with the action 0.
"""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.environment import Vector
from coralq_emulation.mdrl.summary import LEAST_HISTORY, SHAPE_SIZE, SUMMARY_SIZE, Summary, first_thresholds
from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.simulator.state import UNBOUNDED
from coralq_emulation.traces.model import Trace

ARRIVALS_PER_STEP = 8
EPISODES_PER_TRACE = 4  # They share one run with the action 0.

_REWARD_SCALE = 20.0  # Saving all of a trace's time would earn this.
_MOST_REWARD = 4.0


class Episode:
    """One trace, a step at a time."""

    def __init__(self, trace: Trace, fabric: Fabric) -> None:
        self.simulation = Simulation(trace, fabric)
        self._ends_s = (coflow.arrival_s for coflow in trace.coflows[ARRIVALS_PER_STEP::ARRIVALS_PER_STEP])
        self._total_s = 0.0
        self._look()

    def step(self, action: Vector) -> float:
        """Return the time that coflows spent active in the step."""
        thresholds = self._summary.thresholds(action) if self._summary else first_thresholds(self._snapshot)
        self.simulation.set_thresholds(thresholds)
        self.simulation.run_until(next(self._ends_s, UNBOUNDED))
        self._look()
        before_s, self._total_s = self._total_s, float(self.simulation.elapsed_s().sum())
        return self._total_s - before_s

    def state(self) -> Vector:
        return self._summary.state() if self._summary else np.zeros(SUMMARY_SIZE, dtype=np.float32)

    def _look(self) -> None:
        self._snapshot = self.simulation.snapshot(flows=False)
        self._summary = Summary(self._snapshot) if len(self._snapshot.history) >= LEAST_HISTORY else None


class AdaptiveEnv(gymnasium.Env[Vector, Vector]):
    def __init__(self, traces: Callable[[int], Trace], fabric: Fabric) -> None:
        self.observation_space = gymnasium.spaces.Box(-4, 4, (SUMMARY_SIZE,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (SHAPE_SIZE,), np.float32)
        self._traces, self._fabric = traces, fabric
        self._repeats_left = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._repeats_left:
            self._trace = self._traces(int(self.np_random.integers(1 << 24)))
            self._repeats_left, self._plain_s = EPISODES_PER_TRACE, []
            plain = Episode(self._trace, self._fabric)
            while not plain.simulation.done:
                self._plain_s.append(plain.step(np.zeros(SHAPE_SIZE, dtype=np.float32)))
        self._repeats_left -= 1
        self._episode, self._plain_steps_s = Episode(self._trace, self._fabric), iter(self._plain_s)
        return self._episode.state(), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        saved_s = next(self._plain_steps_s, 0.0) - self._episode.step(action)
        share = saved_s / max(sum(self._plain_s), 1e-12)
        reward = np.clip(_REWARD_SCALE * share, -_MOST_REWARD, _MOST_REWARD)
        return self._episode.state(), float(reward), self._episode.simulation.done, False, {}
