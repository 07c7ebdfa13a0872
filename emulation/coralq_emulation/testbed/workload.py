"""The built-in workload: a few large shuffles that overlap, and many small ones that arrive meanwhile."""

import numpy as np

from coralq_emulation.testbed.settings import Settings
from coralq_emulation.traces.model import Coflow, Trace

_LARGE, _SMALL = 4, 36

# Sizes are in seconds of the whole fabric's capacity, so a run takes as long on any testbed.
_LARGE_S = (0.3, 0.9)
_SMALL_S = (0.001, 0.03)
_LARGE_ARRIVE_WITHIN_S = 0.8
_SMALL_ARRIVE_WITHIN_S = 2.4


def builtin_trace(settings: Settings, seed: int = 0) -> Trace:
    """The seed draws the arrivals, the hosts and the order of the sizes. The sizes themselves are fixed."""
    random = np.random.default_rng(seed)
    hosts = settings.hosts
    shuffles = []
    for size_s in np.geomspace(*_LARGE_S, _LARGE):
        everyone = np.arange(hosts)
        shuffles.append((random.uniform(0, _LARGE_ARRIVE_WITHIN_S), everyone, everyone, size_s))
    for size_s in np.geomspace(*_SMALL_S, _SMALL):
        order = random.permutation(hosts)
        mappers, reducers = random.integers(1, hosts // 2, size=2, endpoint=True)
        shuffles.append(
            (random.uniform(0, _SMALL_ARRIVE_WITHIN_S), order[:mappers], order[-reducers:], size_s)
        )
    shuffles.sort(key=lambda shuffle: shuffle[0])

    coflows = []
    for number, (arrival_s, senders, receivers, size_s) in enumerate(shuffles, start=1):
        remote = receivers[:, np.newaxis] != senders
        flow_bytes = remote * (size_s * hosts * settings.payload_bytes_per_s / remote.sum())
        coflows.append(Coflow(number, round(arrival_s - shuffles[0][0], 3), senders, receivers, flow_bytes))
    return Trace(hosts, coflows)
