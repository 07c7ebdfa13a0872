"""Keeping an order among coflows, with ten queues.

tc orders the queues, but inside a band TCP would share equally. So a flow that meets a coflow ahead of it in
its own queue, on either of its links, is limited to what the coflows ahead leave. That is often nothing.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from coralq_emulation.thresholds import QUEUES

Route = tuple[int, int]  # The sending and the receiving host.

_FULL = 1e-6  # A link with less than this share left.


def queues_for_order(coflows: Iterable[tuple[int, Iterable[Route]]]) -> list[int]:
    """From each coflow's queue and live flows, in order of service: the queues that keep that order.

    A coflow goes below all that are ahead of it on its links, as far as there are queues, and never moves up.
    """
    lowest: dict[tuple[str, int], int] = {}
    queues = []
    for queue, routes in coflows:
        links = {link for sender, receiver in routes for link in (("from", sender), ("to", receiver))}
        queues.append(min(max([queue, *(lowest[link] + 1 for link in links & lowest.keys())]), QUEUES - 1))
        lowest.update(dict.fromkeys(links, queues[-1]))
    return queues


def rate_limits(
    coflows: Iterable[tuple[int, Mapping[int, Route]]], hosts: int, capacity: float
) -> dict[int, float]:
    """From each coflow's queue and live flows, in order of service: the limits of the flows with one."""
    free = [1.0] * (2 * hosts)  # The links to the switch, then those from it.
    used_by_queue: dict[int, set[int]] = {}
    limits = {}
    for queue, routes in coflows:
        links = {flow: (sender, hosts + receiver) for flow, (sender, receiver) in routes.items()}
        shares = _take_max_min(links, free)
        used = used_by_queue.setdefault(queue, set())
        for flow, pair in links.items():
            if not used.isdisjoint(pair):
                limits[flow] = float(round(shares.get(flow, 0.0) * capacity))
        used.update(*links.values())
    return limits


def _take_max_min(links: Mapping[int, tuple[int, int]], free: list[float]) -> dict[int, float]:
    """Raise all flows' shares together, stopping each when one of its links is full. This uses up `free`."""
    shares: dict[int, float] = {}
    level = 0.0
    while links := {flow: pair for flow, pair in links.items() if min(free[pair[0]], free[pair[1]]) > _FULL}:
        flows_on = Counter(link for pair in links.values() for link in pair)
        rise = min(free[link] / count for link, count in flows_on.items())
        for link, count in flows_on.items():
            free[link] -= rise * count
        level += rise
        shares.update(dict.fromkeys(links, level))
    return shares
