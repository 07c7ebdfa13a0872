"""One run: start each coflow on time, sum its delivered bytes across hosts, and steer its sockets."""

import time
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from coralq_common.errors import option
from coralq_emulation.testbed.channel import Channel, Message, RunError, exchange
from coralq_emulation.testbed.inside.fifo import queues_for_order, rate_limits
from coralq_emulation.testbed.settings import Settings
from coralq_emulation.thresholds import progress_key

_SHORTEST_HOLD_S = 0.01  # Two of the agents' reports of delivered bytes.


@dataclass(eq=False)
class _Coflow:
    id: int
    arrival_s: float
    queue: int
    flows: list[tuple[int, int, int]]  # Sender, receiver, bytes.
    live: dict[int, "_Flow"] = field(default_factory=dict)
    finished_sizes: list[int] = field(default_factory=list)
    rank: int = 0  # Its place in the last order, from 1. A newcomer goes first until it has one.
    sent_bytes: int = 0
    finish_s: float = 0.0

    def routes(self) -> dict[int, tuple[int, int]]:
        return {number: (flow.sender, flow.receiver) for number, flow in self.live.items()}


@dataclass(eq=False)
class _Flow:
    coflow: _Coflow
    sender: int
    receiver: int
    size: int
    delivered: int = 0
    steering: tuple[int, float | None] | None = None  # The queue and the limit that its agent was last given.

    def deliver(self, total: int) -> None:
        self.coflow.sent_bytes += total - self.delivered
        self.delivered = total


def agent_messages(agents: Sequence[Channel]) -> Iterator[Message]:
    """What the agents have said. A dead agent is named before the errors that its death causes elsewhere."""
    for host, agent in enumerate(agents):
        if agent.ended:
            raise RunError(f"the sender and receiver on host h{host} died.")
    for host, agent in enumerate(agents):
        while agent.inbox:
            message = agent.inbox.popleft()
            if "error" in message:
                time.sleep(0.1)
                exchange(agents, 0)
                if not any(other.ended for other in agents):
                    raise RunError(f"on host h{host}: {message['error']}.")
            else:
                yield message


class Coordinator:
    """`job` is what `Session.replay` sends. `numbers` gives each flow one that no earlier run has used."""

    def __init__(
        self,
        job: Message,
        settings: Settings,
        outside: Channel,
        agents: list[Channel],
        numbers: Iterator[int],
    ) -> None:
        self._job, self._settings, self._outside, self._agents = job, settings, outside, agents
        self._numbers = numbers
        self._coflows = [_Coflow(**coflow) for coflow in job["coflows"]]
        self._waiting = deque(self._coflows)
        self._active: list[_Coflow] = []  # In order of arrival.
        self._flows: dict[int, _Flow] = {}
        self._thresholds: list[float] = []
        self._threshold_changes: list[tuple[float, list[float]]] = []
        self._queue_changes: list[tuple[float, int, int, int]] = []
        self._received_bytes = 0
        self._ended: list[Message] = []  # Since the last snapshot.
        self._has_source = bool(job["thresholds"]) or job["discipline"] == "order"
        self._next_ask_s = 0.0
        self._asking = False
        self._replan = False
        self._set_thresholds(job["thresholds"], 0.0)
        self._start = time.monotonic()

    def run(self) -> Message:
        while self._waiting or self._active:
            exchange([self._outside, *self._agents], self._next_event_s() - self._now_s())
            self._hear_agents()
            self._hear_outside()
            self._check_deadline()
            self._admit()
            self._requeue()
            if self._replan:
                self._steer()
            self._ask()
        return {
            "cct_s": [coflow.finish_s - coflow.arrival_s for coflow in self._coflows],
            "received_bytes": self._received_bytes,
            "threshold_changes": self._threshold_changes,
            "queue_changes": self._queue_changes,
        }

    def _now_s(self) -> float:
        return time.monotonic() - self._start

    def _next_event_s(self) -> float:
        times = [self._job["deadline_s"]]
        if self._waiting:
            times.append(self._waiting[0].arrival_s)
        if self._may_ask():
            times.append(self._next_ask_s)
        return float(min(times))

    def _check_deadline(self) -> None:
        unfinished = len(self._waiting) + len(self._active)
        if unfinished and self._now_s() >= self._job["deadline_s"]:
            raise RunError(
                f"{unfinished} of {len(self._coflows)} coflows were unfinished at the deadline of "
                f"{self._job['deadline_s']:.3g} s. If the machine is only slow, raise {option('deadline_s')}."
            )

    def _hear_agents(self) -> None:
        for message in agent_messages(self._agents):
            for number, total in message.get("delivered", ()):
                if flow := self._flows.get(number):  # The receiver's report may have come first.
                    flow.deliver(total)
            for number, received, at in message.get("finished", ()):
                self._finish(number, received, at - self._start)

    def _finish(self, number: int, received: int, at_s: float) -> None:
        flow = self._flows.pop(number)
        coflow = flow.coflow
        if received != flow.size:
            raise RunError(f"a flow of coflow {coflow.id} brought {received:,} bytes, not {flow.size:,}.")
        flow.deliver(received)
        self._received_bytes += received
        coflow.finish_s = max(coflow.finish_s, at_s)
        del coflow.live[number]
        coflow.finished_sizes.append(received)
        if not coflow.live:
            self._active.remove(coflow)
            self._note_end(coflow)
        self._replan = True

    def _note_end(self, coflow: _Coflow) -> None:
        cct_s = coflow.finish_s - coflow.arrival_s
        self._ended.append(
            {"id": coflow.id, "width": len(coflow.flows), "total_bytes": coflow.sent_bytes, "cct_s": cct_s}
        )
        self._ask_for_event()

    def _ask_for_event(self) -> None:
        if self._job["at_arrivals"]:
            self._next_ask_s = 0.0

    def _hear_outside(self) -> None:
        if self._outside.ended:
            raise RunError("the command has gone.")
        while self._outside.inbox:
            answer = self._outside.inbox.popleft()
            if answer["kind"] == "order":
                self._set_order(answer["ids"], answer["hold_s"])
            else:
                self._set_thresholds(answer["thresholds"], self._now_s())
            self._asking = False

    def _set_order(self, ids: list[int], hold_s: float) -> None:
        self._next_ask_s = min(self._next_ask_s, self._now_s() + max(hold_s, _SHORTEST_HOLD_S))
        active = {coflow.id: coflow for coflow in self._active}
        ordered = [active[each] for each in ids if each in active]
        queues = queues_for_order((coflow.queue, coflow.routes().values()) for coflow in ordered)
        for rank, (coflow, queue) in enumerate(zip(ordered, queues, strict=True), start=1):
            self._replan |= rank != coflow.rank
            coflow.rank = rank
            self._demote(coflow, queue)

    def _set_thresholds(self, thresholds: list[float], now_s: float) -> None:
        if thresholds != self._thresholds:
            self._thresholds = thresholds
            self._threshold_changes.append((now_s, thresholds))

    def _may_ask(self) -> bool:
        """As in the simulator, nobody is asked for an order of no coflows."""
        has_nothing_to_order = self._job["discipline"] == "order" and not self._active
        return self._has_source and not self._asking and not has_nothing_to_order

    def _ask(self) -> None:
        """Ask for new thresholds, or a new order. The run never waits for the answer."""
        now_s, step_s = self._now_s(), self._job["step_s"]
        if self._may_ask() and now_s >= self._next_ask_s:
            active = [
                {
                    "id": coflow.id,
                    "sent_bytes": coflow.sent_bytes,
                    "duration_s": now_s - coflow.arrival_s,
                    "unfinished": list(coflow.routes().values()),
                    "finished": coflow.finished_sizes,
                }
                for coflow in self._active
            ]
            self._outside.send({"kind": "snapshot", "coflows": active, "ended": self._ended})
            self._asking, self._ended = True, []
            self._next_ask_s = (now_s // step_s + 1) * step_s

    def _admit(self) -> None:
        while self._waiting and self._waiting[0].arrival_s <= self._now_s():
            coflow = self._waiting.popleft()
            coflow.live = {next(self._numbers): _Flow(coflow, *flow) for flow in coflow.flows}
            self._flows.update(coflow.live)
            self._active.append(coflow)
            self._ask_for_event()
            self._replan = True

    def _requeue(self) -> None:
        for coflow in self._active:
            key: float = coflow.sent_bytes
            if self._job["discipline"] == "progress":
                key = progress_key(key, len(coflow.flows), len(coflow.live), self._job["credit_bytes"])
            self._demote(coflow, bisect_right(self._thresholds, key))

    def _demote(self, coflow: _Coflow, queue: int) -> None:
        """Only ever demote. A promoted socket would still wait for its packets in the starved band."""
        if queue > coflow.queue:
            coflow.queue = queue
            self._queue_changes.append((self._now_s(), coflow.id, queue, coflow.sent_bytes))
            self._replan = True

    def _steer(self) -> None:
        """Start the new flows, and tell the agents of every changed queue or limit."""
        self._replan = False
        limits = {} if self._job["discipline"] == "fair" else self._fifo_limits()
        orders: dict[int, Message] = defaultdict(lambda: {"start": [], "steer": []})
        for number, flow in self._flows.items():
            if flow.steering is None:
                orders[flow.sender]["start"].append((number, flow.receiver, flow.size))
            steering = (flow.coflow.queue, limits.get(number))
            if steering != flow.steering:
                flow.steering = steering
                orders[flow.sender]["steer"].append((number, *steering))
        for host, order in orders.items():
            self._agents[host].send(order)

    def _fifo_limits(self) -> dict[int, float]:
        ordered = sorted(self._active, key=lambda coflow: (coflow.queue, coflow.rank))
        in_order = ((coflow.queue, coflow.routes()) for coflow in ordered)
        return rate_limits(in_order, self._settings.hosts, self._settings.payload_bytes_per_s)
