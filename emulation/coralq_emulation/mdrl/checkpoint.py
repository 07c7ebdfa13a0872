"""All that a training run needs to go on, in one file of plain arrays: the library's own format is pickle."""

import io
import zipfile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import BaseModel, Field

from coralq_common.cards import Document, parse_document
from coralq_common.errors import CoralQError
from coralq_common.files import write_bytes
from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.agent import Agent
from coralq_emulation.mdrl.settings import Settings

CHECKPOINT_FILE = "checkpoint.npz"

_BUFFER_FIELDS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_DAMAGE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)
_CURE = "Train again, into a new folder."

Weights = dict[str, torch.Tensor]


class Score(BaseModel):
    """A checkpoint's geometric-mean speed-up of mean CCT over Aalo, on the validation traces."""

    steps: int
    speedup_over_aalo: float


class Record(Document):
    """What a run was asked to do, and how far it has come. Version 2 adds the setting `adaptive`."""

    NEWEST_VERSION: ClassVar[int] = 2

    settings: Settings
    fabric: Fabric
    trained_on: tuple[str, ...]
    perturb: bool
    static_bytes: tuple[float, ...]
    static_speedup_over_aalo: float = 1.0
    curve: list[Score] = Field(default_factory=list)
    updates: int = 0

    @property
    def best(self) -> Score:
        """The best checkpoint, but none from before the actor began to learn, unless there is no other."""
        warm_up = self.settings.critic_only_steps
        return max(self.curve, key=lambda score: (score.steps > warm_up, score.speedup_over_aalo))


def save_checkpoint(path: Path, record: Record, agent: Agent, best_actor: Weights) -> None:
    record = record.model_copy(update={"updates": agent._n_updates})
    arrays: dict[str, Any] = {"record": np.frombuffer(record.model_dump_json().encode(), dtype=np.uint8)}
    groups = {"best": best_actor, "policy": agent.policy.state_dict()}
    for name, optimiser in _optimisers(agent).items():
        for index, moments in optimiser.state_dict()["state"].items():
            groups[f"{name}.{index}"] = moments
    for group, tensors in groups.items():
        arrays |= {f"{group}/{name}": tensor.numpy() for name, tensor in tensors.items()}
    buffer = agent.replay_buffer
    assert buffer is not None
    arrays |= {field: getattr(buffer, field)[: buffer.size()] for field in _BUFFER_FIELDS}
    content = io.BytesIO()
    np.savez(content, position=buffer.pos, **arrays)
    write_bytes(path, content.getvalue())


def read_record(path: Path) -> Record:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return parse_document(arrays["record"].tobytes(), path, Record, _CURE)
    except _DAMAGE as error:
        raise CoralQError(f"{path}: the checkpoint is damaged. {_CURE}") from error


def restore(path: Path, record: Record, agent: Agent) -> Weights:
    """Put the checkpoint into a new agent, and return the best actor so far."""
    buffer = agent.replay_buffer
    assert buffer is not None
    try:
        with np.load(path, allow_pickle=False) as arrays:
            groups: dict[str, Weights] = {}
            for key in arrays:
                group, _, name = key.partition("/")
                if name:
                    groups.setdefault(group, {})[name] = torch.from_numpy(arrays[key])
            for field in _BUFFER_FIELDS:
                values = arrays[field]
                getattr(buffer, field)[: len(values)] = values
            buffer.pos, buffer.full = int(arrays["position"]), len(values) == buffer.buffer_size
        agent.policy.load_state_dict(groups["policy"])
        for name, optimiser in _optimisers(agent).items():
            moments = {int(key.split(".")[1]): groups[key] for key in groups if key.startswith(f"{name}.")}
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
        agent.num_timesteps, agent._n_updates = record.curve[-1].steps, record.updates
        return groups["best"]
    except _DAMAGE as error:
        raise CoralQError(f"{path}: the checkpoint is damaged. {_CURE}") from error


def _optimisers(agent: Agent) -> dict[str, torch.optim.Optimizer]:
    return {"actor_moments": agent.actor.optimizer, "critic_moments": agent.critic.optimizer}
