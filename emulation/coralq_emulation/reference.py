"""The `physical` fabric in plain Python, for clarity. Tests and the speed benchmark compare with it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from coralq_emulation.traces.model import Trace

Link = tuple[str, int]


@dataclass(eq=False)
class Flow:
    links: tuple[Link, Link]
    left: float
    rate: float = 0.0


@dataclass(eq=False)
class Shuffle:
    arrival_s: float
    flows: list[Flow]
    width: int = field(init=False)
    sent: float = 0.0
    queue: int = 0
    cct_s: float = math.nan

    def __post_init__(self) -> None:
        self.width = len(self.flows)

    def bottleneck(self) -> float:
        loads: dict[Link, float] = {}
        for flow in self.flows:
            for link in flow.links:
                loads[link] = loads.get(link, 0) + flow.left
        return max(loads.values())


def share_max_min(flows: list[Flow], free: dict[Link, float], capacity: float) -> None:
    """Raise all rates together. A flow stops rising when one of its links is full."""
    for flow in flows:
        flow.rate = 0.0
    while flows := [flow for flow in flows if all(free[link] > capacity * 1e-10 for link in flow.links)]:
        users = Counter(link for flow in flows for link in flow.links)
        rise = min(free[link] / count for link, count in users.items())
        for link, count in users.items():
            free[link] -= rise * count
        for flow in flows:
            flow.rate += rise


def reference_ccts(
    trace: Trace, discipline: str, capacity: float, thresholds: Sequence[float] = (), credit: float = 0.0
) -> list[float]:
    """Each coflow's completion time, with a new plan at every arrival, demotion and end of a flow."""
    shuffles = [
        Shuffle(
            coflow.arrival_s,
            [
                Flow((("send", mapper), ("receive", reducer)), size)
                for reducer, row in zip(coflow.reducers.tolist(), coflow.flow_bytes.tolist(), strict=True)
                for mapper, size in zip(coflow.mappers.tolist(), row, strict=True)
                if size
            ],
        )
        for coflow in trace.coflows
    ]

    def demotion_bytes(shuffle: Shuffle) -> float:
        """The bytes sent at which it leaves its queue."""
        threshold = (*thresholds, math.inf)[shuffle.queue]
        if discipline == "progress":
            return threshold * shuffle.width / len(shuffle.flows) - credit * shuffle.width
        return threshold

    now_s = 0.0
    while any(shuffle.flows for shuffle in shuffles):
        active = [shuffle for shuffle in shuffles if shuffle.flows and shuffle.arrival_s <= now_s]
        for shuffle in active:
            shuffle.queue = 0
            while shuffle.sent + 1e-3 >= demotion_bytes(shuffle):
                shuffle.queue += 1
        active.sort(key=Shuffle.bottleneck if discipline == "sebf" else lambda shuffle: shuffle.queue)
        free = {(side, port): capacity for side in ("send", "receive") for port in range(trace.ports)}
        for group in [active] if discipline == "fair" else [[shuffle] for shuffle in active]:
            share_max_min([flow for shuffle in group for flow in shuffle.flows], free, capacity)

        waits_s = [shuffle.arrival_s - now_s for shuffle in shuffles if shuffle.arrival_s > now_s]
        for shuffle in active:
            waits_s += [flow.left / flow.rate for flow in shuffle.flows if flow.rate]
            if rate := sum(flow.rate for flow in shuffle.flows):
                waits_s.append((demotion_bytes(shuffle) - shuffle.sent) / rate)
        wait_s = min(waits_s)
        now_s += wait_s
        for shuffle in active:
            for flow in shuffle.flows:
                flow.left -= flow.rate * wait_s
                shuffle.sent += flow.rate * wait_s
            shuffle.flows = [flow for flow in shuffle.flows if flow.left > 1e-3]
            shuffle.cct_s = now_s - shuffle.arrival_s
    return [shuffle.cct_s for shuffle in shuffles]
