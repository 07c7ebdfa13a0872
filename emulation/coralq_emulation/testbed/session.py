"""The command's end of a running testbed."""

import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np

from coralq_emulation.fabric import Fabric
from coralq_emulation.orders import OrderSource, check_order
from coralq_emulation.policies import QUEUE_DISCIPLINES, Policy
from coralq_emulation.results import Run, ThresholdChange
from coralq_emulation.snapshot import HISTORY_COFLOWS, ActiveCoflow, FinishedCoflow, Snapshot
from coralq_emulation.testbed.channel import Channel, Message, RunError, exchange
from coralq_emulation.testbed.sandbox import DIE_WITH_PARENT, Launch, environment
from coralq_emulation.testbed.settings import Settings
from coralq_emulation.thresholds import (
    ThresholdSource,
    check_thresholds,
    flow_credit_bytes,
    is_asked_at_arrivals,
)
from coralq_emulation.traces.model import Coflow, Trace

_START_S = 60
_GRACE_S = 5  # After a run's deadline, for the coordinator to report it.
_STOP_S = 3


class QueueChange(NamedTuple):
    time_s: float
    coflow_id: int
    queue: int
    sent_bytes: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurement(Run):
    """A real run. The byte counters are tc's, with headers: the ACK band first, then the ten queues."""

    received_bytes: int
    host_bytes: tuple[int, ...]
    switch_bytes: tuple[int, ...]
    dropped_packets: int
    queue_changes: tuple[QueueChange, ...]


def fabric_of(settings: Settings, step_s: float) -> Fabric:
    """The testbed as the simulator and the threshold sources see it."""
    return Fabric(link_bytes_per_s=settings.payload_bytes_per_s, step_s=step_s, slack=0)


class _Adviser:
    """Puts the coordinator's questions to a policy's source, and keeps one run's history."""

    def __init__(self, policy: Policy, ports: int, fabric: Fabric) -> None:
        self._policy, self._ports, self._fabric = policy, ports, fabric
        self._history: tuple[FinishedCoflow, ...] = ()

    def answer(self, active: Sequence[Message] = (), ended: Sequence[Message] = ()) -> Message:
        just_finished = tuple(FinishedCoflow(**coflow) for coflow in ended)
        self._history = (self._history + just_finished)[-HISTORY_COFLOWS:]
        coflows, fabric = tuple(map(_active_coflow, active)), self._fabric
        snapshot = Snapshot(
            coflows, self._ports, fabric.link_bytes_per_s, fabric.step_s, self._history, just_finished
        )
        if self._policy.discipline == "order":
            answer = cast(OrderSource, self._policy.source).order(snapshot)
            ids, hold_s = check_order(answer, [coflow.id for coflow in coflows])
            return {"kind": "order", "ids": ids, "hold_s": min(hold_s, fabric.step_s)}
        thresholds = cast(ThresholdSource, self._policy.source).thresholds(snapshot)
        return {"kind": "thresholds", "thresholds": check_thresholds(thresholds)}


def _active_coflow(coflow: Message) -> ActiveCoflow:
    routes, sizes = coflow["unfinished"], coflow["finished"]
    return ActiveCoflow(
        coflow["id"],
        len(routes) + len(sizes),
        coflow["sent_bytes"],
        coflow["duration_s"],
        finished_flows=len(sizes),
        finished_bytes=sum(sizes),
        senders=dict(Counter(sender for sender, _ in routes)),
        receivers=dict(Counter(receiver for _, receiver in routes)),
        finished_flow_bytes=tuple(sizes),
    )


class Session:
    """A network that stays up for any number of runs. After a `RunError` it is of no more use."""

    def __init__(self, settings: Settings, launch: Launch) -> None:
        self.settings, self.patience = settings, launch.patience
        with ExitStack() as cleanup:
            self._log = cleanup.enter_context(tempfile.TemporaryFile("a+b"))
            self._process = subprocess.Popen(
                (*DIE_WITH_PARENT, *launch.command),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                pass_fds=launch.files,
                cwd="/",
                env=environment(),
                start_new_session=True,  # Ctrl-C goes to the command alone, which then ends this.
            )
            cleanup.callback(self._stop, _STOP_S if launch.ends_by_itself else 0)
            assert self._process.stdin and self._process.stdout
            self._channel = Channel(self._process.stdout.fileno(), self._process.stdin.fileno())
            ready = self._receive(time.monotonic() + _START_S * self.patience, "did not start in time")
            self._cleanup = cleanup.pop_all()
        self.qdisc: str = ready["qdisc"]
        self.kernel: str = ready["kernel"]

    def replay(
        self,
        trace: Trace,
        policy: Policy,
        *,
        step_s: float,
        deadline_s: float,
        first_queues: Mapping[int, int] | None = None,
    ) -> Measurement:
        """Run a trace whose ports are hosts. `first_queues` starts coflows, by id, below the top queue."""
        fabric = fabric_of(self.settings, step_s)
        adviser = _Adviser(policy, trace.ports, fabric)
        self._channel.send(
            {
                "kind": "run",
                "coflows": [_describe(c, (first_queues or {}).get(c.id, 0)) for c in trace.coflows],
                "discipline": policy.discipline,
                "thresholds": adviser.answer()["thresholds"]
                if policy.discipline in QUEUE_DISCIPLINES
                else (),
                "at_arrivals": policy.discipline == "order" or is_asked_at_arrivals(policy.source),
                "credit_bytes": flow_credit_bytes(fabric.step_bytes),
                "step_s": step_s,
                "deadline_s": deadline_s,
            }
        )
        limit = time.monotonic() + deadline_s + _GRACE_S * self.patience
        while (message := self._receive(limit, "hung past the run's deadline"))["kind"] == "snapshot":
            self._channel.send(adviser.answer(message["coflows"], message["ended"]))
        return Measurement(
            policy.name,
            np.array(message["cct_s"]),
            tuple(ThresholdChange(time_s, tuple(sizes)) for time_s, sizes in message["threshold_changes"]),
            received_bytes=message["received_bytes"],
            host_bytes=tuple(message["host_bytes"]),
            switch_bytes=tuple(message["switch_bytes"]),
            dropped_packets=sum(message["dropped_packets"]),
            queue_changes=tuple(QueueChange(*change) for change in message["queue_changes"]),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _receive(self, limit: float, lateness: str) -> Message:
        while not self._channel.inbox:
            late = time.monotonic() > limit
            exchange([self._channel], limit - time.monotonic())
            if self._channel.ended:
                raise RunError(f"the testbed ended unexpectedly.{self._last_words()}")
            if late and not self._channel.inbox:
                raise RunError(f"the testbed {lateness}.{self._last_words()}")
        message = self._channel.inbox.popleft()
        if message["kind"] == "failed":
            raise RunError(message["reason"])
        if message["kind"] == "exit":
            raise RunError(
                f"the testbed ended with exit code {message['code']} in the VM.{self._last_words()}"
            )
        return message

    def _last_words(self) -> str:
        self._log.seek(0)
        lines = [
            line.strip() for line in self._log.read().decode(errors="replace").splitlines() if line.strip()
        ]
        return f" Its last words: {' | '.join(lines[-3:])}" if lines else ""

    def _stop(self, wait_s: float) -> None:
        """Closing the pipe ends the coordinator, and `unshare` returns when all its processes are gone."""
        with self._process as process:
            assert process.stdin
            try:
                process.stdin.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(wait_s)
            finally:
                process.kill()


def _describe(coflow: Coflow, queue: int) -> Message:
    rows, columns = np.nonzero(coflow.flow_bytes)
    flows = np.column_stack(
        [coflow.mappers[columns], coflow.reducers[rows], coflow.flow_bytes[rows, columns]]
    )
    return {"id": coflow.id, "arrival_s": coflow.arrival_s, "queue": queue, "flows": flows.tolist()}
