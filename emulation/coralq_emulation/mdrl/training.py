"""Training M-DRL: learn for a round, score the actor on validation traces, save, and repeat."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from coralq_common.errors import CoralQError
from coralq_emulation.curriculum import Curriculum
from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.adaptive_environment import Episode
from coralq_emulation.mdrl.agent import Agent, make_agent
from coralq_emulation.mdrl.checkpoint import (
    CHECKPOINT_FILE,
    Record,
    Score,
    Weights,
    read_record,
    restore,
    save_checkpoint,
)
from coralq_emulation.mdrl.encoding import ActionScale, encode_state
from coralq_emulation.mdrl.export import export_actor
from coralq_emulation.mdrl.settings import Settings
from coralq_emulation.policies import Policy, named_policy
from coralq_emulation.running import simulate
from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.thresholds import FixedThresholds
from coralq_emulation.traces.model import Trace


def train(
    curriculum: Curriculum,
    fabric: Fabric,
    settings: Settings,
    static_bytes: Sequence[float],
    folder: Path,
    progress: Callable[[int, int], None] = lambda done, total: None,
    on_checkpoint: Callable[[Record], None] = lambda record: None,
) -> Record:
    """Train into `folder`, from its checkpoint if it has one, and write the best actor there.

    `static_bytes` is the tuned fixed vector: the control, and where a residual actor starts.
    """
    torch.set_num_threads(1)  # The networks are too small for more, and the result stays repeatable.
    centre_bytes = tuple(static_bytes) if settings.residual and not settings.adaptive else None
    scale = None
    if not settings.adaptive:
        scale = ActionScale.around(centre_bytes, fabric.step_bytes, settings.reach_decades)
    record = Record(
        format_version=Record.NEWEST_VERSION,
        settings=settings,
        fabric=fabric,
        trained_on=curriculum.fingerprints(),
        perturb=curriculum.perturb,
        static_bytes=tuple(static_bytes),
    )
    agent = make_agent(settings, curriculum, fabric, centre_bytes)
    checkpoint = folder / CHECKPOINT_FILE
    best_actor: Weights = {}
    if checkpoint.exists():
        record = _continued(read_record(checkpoint), record, checkpoint)
        best_actor = restore(checkpoint, record, agent)

    validation = _Validation(curriculum.validation_traces(settings.validation_traces), fabric)
    record.static_speedup_over_aalo = validation.of_policy(Policy("static", FixedThresholds(static_bytes)))

    def report(*_: object) -> bool:
        progress(min(agent.num_timesteps, settings.steps), settings.steps)
        return True

    while agent.num_timesteps < settings.steps:
        agent.begin_round()
        steps = min(settings.checkpoint_steps, settings.steps - agent.num_timesteps)
        agent.learn(steps, callback=report, reset_num_timesteps=False)
        score = Score(steps=agent.num_timesteps, speedup_over_aalo=validation.of_agent(agent, scale))
        record.curve.append(score)
        if record.best is score:
            best_actor = copy.deepcopy(agent.actor.state_dict())
        save_checkpoint(checkpoint, record, agent, best_actor)
        on_checkpoint(record)

    agent.actor.load_state_dict(best_actor)
    export_actor(agent.actor.mu, scale, record, curriculum.is_synthetic, folder)
    return record


def _continued(saved: Record, asked: Record, checkpoint: Path) -> Record:
    """The saved run, with the number of steps that is asked for now. Nothing else may change."""
    saved.settings = saved.settings.model_copy(update={"steps": asked.settings.steps})
    differences = [name for name, value in asked.settings if getattr(saved.settings, name) != value]
    parts = {"fabric": "fabric", "trained_on": "traces", "perturb": "perturb", "static_bytes": "thresholds"}
    differences += [label for name, label in parts.items() if getattr(saved, name) != getattr(asked, name)]
    if differences:
        raise CoralQError(
            f"{checkpoint}: that run differs in {', '.join(differences)}. "
            "Repeat its command to resume it, or train into a new folder."
        )
    return saved


class _Validation:
    """Speed-ups of mean CCT over Aalo, as a geometric mean over the traces."""

    def __init__(self, traces: Sequence[Trace], fabric: Fabric) -> None:
        self._traces, self._fabric = traces, fabric
        self._aalo_s = self._mean_ccts_s(named_policy("aalo"))

    def of_policy(self, policy: Policy) -> float:
        return self._speedup(self._mean_ccts_s(policy))

    def of_agent(self, agent: Agent, scale: ActionScale | None) -> float:
        if scale is None:
            return self._of_adaptive_agent(agent)
        # The traces advance side by side, so that the network sees them as one batch.
        simulations = [Simulation(trace, self._fabric) for trace in self._traces]
        while running := [simulation for simulation in simulations if not simulation.done]:
            states = np.stack([encode_state(simulation.snapshot(flows=False)) for simulation in running])
            for simulation, action in zip(running, agent.predict(states)[0], strict=True):
                simulation.set_thresholds(scale.thresholds(action, self._fabric.step_bytes))
                simulation.step()
        return self._speedup([float(simulation.elapsed_s().mean()) for simulation in simulations])

    def _of_adaptive_agent(self, agent: Agent) -> float:
        episodes = [Episode(trace, self._fabric) for trace in self._traces]
        while running := [episode for episode in episodes if not episode.simulation.done]:
            actions, _ = agent.predict(np.stack([each.state() for each in running]), deterministic=True)
            for episode, action in zip(running, actions, strict=True):
                episode.step(action)
        return self._speedup([float(episode.simulation.elapsed_s().mean()) for episode in episodes])

    def _mean_ccts_s(self, policy: Policy) -> list[float]:
        return [simulate(trace, policy, self._fabric).mean_cct_s for trace in self._traces]

    def _speedup(self, mean_ccts_s: Sequence[float]) -> float:
        return float(np.exp(np.log(np.divide(self._aalo_s, mean_ccts_s)).mean()))
