"""The paper's Markov decision process, as a Gymnasium environment."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError, require_extra
from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.encoding import FULL_RANGE, STATE_SIZE, ActionScale, encode_state
from coralq_emulation.mdrl.rewards import REWARDS
from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.thresholds import THRESHOLDS
from coralq_emulation.traces.model import Trace

require_extra("train", "gymnasium")
import gymnasium  # noqa: E402

Vector = NDArray[np.float32]


class CoflowEnv(gymnasium.Env[Vector, Vector]):
    """An episode is one trace, and a step is one step of the fabric.

    `traces` is a trace, or a function from a random number to one. The observation is 10 coflows × (order of
    arrival, width, bytes sent, duration). The action is 9 values in [-1, 1], which become sorted thresholds:
    each is its entry in `centre_bytes` times 10 ** (action × `reach_decades`). The default centre and reach
    span 0.001 to 10,000 times what a link carries in a step.

    `reward` is `paper`, `exact` or `regret`, and is counted in steps. `info` holds `thresholds_bytes`, and at
    the end `mean_cct_s`.
    """

    def __init__(
        self,
        traces: Trace | Callable[[int], Trace],
        fabric: Fabric | None = None,
        *,
        reward: str = "exact",
        centre_bytes: Sequence[float] | None = None,
        reach_decades: float = FULL_RANGE.reach_decades,
    ) -> None:
        if reward not in REWARDS:
            raise CoralQError(f"{reward!r} is not a reward. Choose from {', '.join(REWARDS)}.")
        self.observation_space = gymnasium.spaces.Box(0, 1, (STATE_SIZE,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (THRESHOLDS,), np.float32)
        self._traces = traces
        self._fabric = fabric or Fabric()
        self._make_reward = REWARDS[reward]
        self._scale = ActionScale.around(centre_bytes, self._fabric.step_bytes, reach_decades)
        self._episode: tuple[Simulation, Callable[[], float]] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        number = int(self.np_random.integers(1 << 24))
        trace = self._traces if isinstance(self._traces, Trace) else self._traces(number)
        simulation = Simulation(trace, self._fabric)
        self._episode = simulation, self._make_reward(simulation, trace, self._fabric)
        return encode_state(simulation.snapshot(flows=False)), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        simulation, reward = self._episode
        if np.shape(action) != (THRESHOLDS,):
            raise CoralQError(f"The action has the shape {np.shape(action)}. Give {THRESHOLDS} values.")
        thresholds = self._scale.thresholds(np.asarray(action), self._fabric.step_bytes)
        simulation.set_thresholds(thresholds)
        simulation.step()
        info: dict[str, Any] = {"thresholds_bytes": thresholds}
        if done := simulation.done:
            info["mean_cct_s"] = float(simulation.elapsed_s().mean())
        state = encode_state(simulation.snapshot(flows=False))
        return state, reward() / self._fabric.step_s, done, False, info
