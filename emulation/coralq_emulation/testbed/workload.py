"""The built-in workload: a few large shuffles that overlap, and many small ones that arrive meanwhile."""

import numpy as np

from coralq_emulation.testbed.settings import Settings
from coralq_emulation.traces.model import Coflow, Trace

_LARGE, _SMALL = 4, 36

# Sizes are in seconds of the capacity of the hosts, so a run takes as long at any link rate.
_LARGE_S = (0.3, 0.9)
_SMALL_S = (0.001, 0.03)
_LARGE_ARRIVE_WITHIN_S = 0.8
_SMALL_ARRIVE_WITHIN_S = 2.4

# A host exchanges flows within a group of this size at most. All-to-all on many hosts would make thousands of
# flows of a packet each.
_GROUP_HOSTS = 6


def builtin_trace(settings: Settings, seed: int = 0) -> Trace:
    """The seed draws the arrivals and the small shuffles' hosts. The sizes are fixed."""
    random = np.random.default_rng(seed)
    hosts, group = settings.hosts, min(settings.hosts, _GROUP_HOSTS)
    everyone = np.arange(hosts)
    distance = (everyone[:, np.newaxis] - everyone) % hosts
    shuffles = []
    for size_s in np.geomspace(*_LARGE_S, _LARGE):
        sizes = ((distance > 0) & (distance < group)) * (size_s / (group - 1))
        shuffles.append((random.uniform(0, _LARGE_ARRIVE_WITHIN_S), everyone, everyone, sizes))
    for size_s in np.geomspace(*_SMALL_S, _SMALL):
        order = random.permutation(hosts)
        mappers, reducers = random.integers(1, group // 2, size=2, endpoint=True)
        sizes = np.array(size_s * group / (mappers * reducers))
        shuffles.append(
            (random.uniform(0, _SMALL_ARRIVE_WITHIN_S), order[:mappers], order[-reducers:], sizes)
        )
    shuffles.sort(key=lambda shuffle: shuffle[0])

    first_s, rate = shuffles[0][0], settings.payload_bytes_per_s
    return Trace(
        hosts,
        (
            Coflow(number, round(arrival_s - first_s, 3), senders, receivers, sizes_s * rate)
            for number, (arrival_s, senders, receivers, sizes_s) in enumerate(shuffles, start=1)
        ),
        synthetic=True,
    )
