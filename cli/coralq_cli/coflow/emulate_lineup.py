"""From the flags of `coralq coflow emulate` to policies at the testbed's scale."""

from collections.abc import Sequence
from contextlib import ExitStack

from coralq_cli.coflow.lineup import PolicyFlags, fixed_thresholds
from coralq_cli.output import warn
from coralq_cli.private_daemon import private_daemon
from coralq_common.errors import CoralQError
from coralq_emulation.mdrl.actor import load_actor
from coralq_emulation.policies import Policy, named_policy
from coralq_emulation.testbed.experiment import SteadySource
from coralq_emulation.testbed.scaling import ScaledSource, Scaling, aalo_thresholds
from coralq_emulation.testbed.settings import SHIPPED
from coralq_emulation.thresholds import FixedThresholds, ThresholdSource
from coralq_proto import CoflowClient, DaemonError

_DEFAULT_NAMES = ("fair", "aalo", "static", "mdrl", "progress")
_NAMES = (*_DEFAULT_NAMES, "fifo")
_DAEMON_TIMEOUT_S = 2.0


class Lineup:
    """A scaled trace keeps the general shipped policies. One that runs as it is gets the testbed's own.

    `trained` collects those that learned from this very trace, as it was given or as it runs.
    """

    def __init__(self, scaling: Scaling, names: Sequence[str], flags: PolicyFlags) -> None:
        self._scaling, self._flags = scaling, flags
        self._names = flags.with_configured(names or _DEFAULT_NAMES)
        for name in self._names:
            if name not in _NAMES:
                raise CoralQError(
                    f"{name!r} is not a policy of the testbed. Choose from {', '.join(_NAMES)}."
                )
        if flags.model:
            load_actor(flags.model)  # Here a damaged folder gets a plainer error than from the daemon's log.
        self._fingerprints = {scaling.original.fingerprint(), scaling.trace.fingerprint()}
        self.trained: list[str] = []

    def policies(self, connections: ExitStack) -> list[Policy]:
        # The daemon comes last, so that a mistake in the other flags does not wait for its start.
        made = {name: self._policy(name, connections) for name in sorted(self._names, key="mdrl".__eq__)}
        return [made[name] for name in self._names]

    def _policy(self, name: str, connections: ExitStack) -> Policy:
        scaling = self._scaling
        if name in ("fair", "fifo"):
            return named_policy(name)
        if name == "aalo":
            aalo = FixedThresholds(aalo_thresholds(scaling.source_fabric))
            return Policy(name, ScaledSource(aalo, scaling))
        source: ThresholdSource
        if name == "mdrl":
            client = self._connect(connections)
            trained_on = client.trained_on()
            source = SteadySource(ScaledSource(client, scaling), (DaemonError,), warn)
        else:
            vector = self._flags.vector(name)
            if vector is None and not scaling.scaled:
                vector = str(SHIPPED / f"{name}.json")
            fixed, trained_on = fixed_thresholds(name, vector, scaling.source_fabric)
            source = ScaledSource(fixed, scaling)
        if self._fingerprints.intersection(trained_on):
            self.trained.append(name)
        return Policy(name, source, "progress" if name == "progress" else "sent")

    def _connect(self, connections: ExitStack) -> CoflowClient:
        address = self._flags.server
        if not address:
            folder = self._flags.model or (None if self._scaling.scaled else SHIPPED / "mdrl")
            flags = (f"--coflow-policy={folder}",) if folder else ()
            address = connections.enter_context(private_daemon(*flags))
        return connections.enter_context(CoflowClient(address, timeout_s=_DAEMON_TIMEOUT_S))
