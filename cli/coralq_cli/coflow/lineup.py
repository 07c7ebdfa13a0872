"""From a command's flags to the policies that it runs."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from coralq_cli.coflow.options import parse_thresholds
from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.policies import POLICY_NAMES, SHIPPED, Policy, named_policy
from coralq_emulation.thresholds import FixedThresholds
from coralq_emulation.traces.model import Trace
from coralq_emulation.tuned import load_tuned


class _Fixed(NamedTuple):
    discipline: str
    flag: str


_FIXED = {"static": _Fixed("sent", "--thresholds"), "progress": _Fixed("progress", "--progress-thresholds")}


@dataclass(frozen=True)
class PolicyFlags:
    """The flags that configure a policy. Thresholds are a list of sizes, or the name of a file."""

    thresholds: str | None
    progress_thresholds: str | None
    model: Path | None
    server: str | None

    def __post_init__(self) -> None:
        if self.model and self.server:
            raise CoralQError("Give --model or --server, not both: the daemon chooses its own policy.")

    def vector(self, name: str) -> str | None:
        return self.thresholds if name == "static" else self.progress_thresholds

    def files(self) -> list[Path]:
        vectors = (self.thresholds, self.progress_thresholds)
        return [Path(vector) for vector in vectors if vector and vector.endswith(".json")]

    def with_configured(self, names: Sequence[str]) -> list[str]:
        """A policy that a flag configures runs even if it is not named."""
        configured = [name for name in _FIXED if self.vector(name) is not None]
        if self.model or self.server:
            configured.append("mdrl")
        return list(dict.fromkeys([*names, *configured]))


class Lineup:
    """Makes the simulator's policies by name."""

    def __init__(self, fabric: Fabric, flags: PolicyFlags) -> None:
        self._fabric, self._flags = fabric, flags
        self._trained_on: dict[str, Sequence[str]] = {}

    def policies(self, names: Sequence[str], connections: ExitStack) -> list[Policy]:
        """The named policies, or all."""
        return [
            self._policy(name, connections) for name in self._flags.with_configured(names or POLICY_NAMES)
        ]

    def trained_on(self, trace: Trace) -> list[str]:
        """Which of the policies made so far learned from this trace."""
        fingerprint = trace.fingerprint()
        return [name for name, fingerprints in self._trained_on.items() if fingerprint in fingerprints]

    def _policy(self, name: str, connections: ExitStack) -> Policy:
        if name in _FIXED:
            source, self._trained_on[name] = fixed_thresholds(name, self._flags.vector(name), self._fabric)
            return Policy(name, source, _FIXED[name].discipline)
        if name != "mdrl":
            return named_policy(name)
        if self._flags.server:
            from coralq_proto.coflow_client import CoflowClient

            client = connections.enter_context(CoflowClient(self._flags.server))
            self._trained_on[name] = client.trained_on()
            return Policy(name, client)
        from coralq_emulation.mdrl.actor import load_actor

        actor = load_actor(self._flags.model)
        self._trained_on[name] = actor.card.trained_on
        return Policy(name, actor)


def fixed_thresholds(name: str, vector: str | None, fabric: Fabric) -> tuple[FixedThresholds, Sequence[str]]:
    """The thresholds of `static` or `progress`, and the fingerprints of the traces they were tuned on."""
    if vector is not None and not vector.endswith(".json"):
        return FixedThresholds(parse_thresholds(vector, _FIXED[name].flag)), ()
    tuned = load_tuned(SHIPPED / f"{name}.json" if vector is None else Path(vector))
    if tuned.discipline != _FIXED[name].discipline:
        raise CoralQError(f"{vector}: it was not tuned for `{name}`. Search again with --policy {name}.")
    return tuned.source(fabric.step_bytes), tuned.trained_on
