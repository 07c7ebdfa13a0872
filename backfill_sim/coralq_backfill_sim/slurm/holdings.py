"""What the jobs that already run hold of each node. A scheduler lists their nodes, but only totals."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from coralq_backfill_sim.kernel.state import Records
from coralq_backfill_sim.site.hosts import HostRanges
from coralq_backfill_sim.site.records import Entry
from coralq_backfill_sim.slurm.kernel.state import SHARE
from coralq_backfill_sim.slurm.records import NONE, Option
from coralq_backfill_sim.slurm.setup import Setup
from coralq_common.errors import CoralQError

HELD = np.dtype([(name, np.int64) for name in ("option", "first_share", "nodes", "cpus", "gpus")])


def holdings_of(setup: Setup, rows: NDArray[np.int64]) -> tuple[Records, Records]:
    """These fields of each of the jobs, and the shares that they point to.

    Jobs on few nodes are placed first, since their shares are surest, and those with no list of nodes last.
    """
    jobs, machine = setup.arrivals.workload.jobs.iloc[rows], _Machine(setup)
    lists, allocated = [machine.listed(text) for text in jobs["node_list"]], jobs["allocated_cpus"].tolist()
    held, shares = np.zeros(len(rows), HELD), list[tuple[int, int, int, int, int, int, float]]()
    for at in sorted(range(len(rows)), key=lambda at: (lists[at] is None, len(lists[at] or ()))):
        number = setup.first_option[setup.kinds[rows[at]]]
        option, first = setup.options[number], NONE
        taken = [] if setup.rules.pooled else machine.take(option, lists[at], allocated[at])
        for share in taken:
            shares.append((*share, first, NONE, 0.0))
            first = len(shares) - 1
        totals = (len(taken), sum(each[1] for each in taken), sum(each[3] for each in taken))
        least = (option.least_nodes, option.least_cpus, option.least_gpus)
        held[at] = (number, first, *(totals if taken else least))
    return held, np.array(shares, SHARE)


class _Machine:
    def __init__(self, setup: Setup) -> None:
        layout = self._layout = setup.layout
        self._cpus, self._memory, self._gpus = layout.cpus.copy(), layout.memory.copy(), layout.gpus.copy()
        self.listed = cache(self._listed)

    def _listed(self, text: str) -> list[int] | None:
        """Nodes that the site lacks, such as draining ones, are left out."""
        try:
            names = HostRanges().expand(Entry("NodeList", text, "")) if self._layout.nodes else []
        except CoralQError:
            return None
        return [self._layout.index[name] for name in names if name in self._layout.index] if names else None

    def take(
        self, option: Option, nodes: list[int] | None, allocated: int
    ) -> list[tuple[int, int, int, int]]:
        """Each node, with the CPUs, memory and GPUs taken there: evenly, as far as they are free."""
        nodes = self._guess(option) if nodes is None else nodes
        cpus = left = max(allocated, option.least_cpus)
        taken = []
        for done, node in enumerate(sorted(nodes, key=self._cpus.__getitem__)):
            even = -(-left // (len(nodes) - done))
            own = int(self._cpus[node] if option.whole else min(even, self._cpus[node]))
            memory = option.memory * option.spread * own // cpus if option.spread else option.memory
            gpus = int(self._gpus[node] if option.whole else min(option.gpus, self._gpus[node]))
            taken.append((node, own, int(min(memory, self._memory[node])), gpus))
            left = max(left - own, 0)
        for node, own, memory, gpus in taken:
            self._cpus[node] -= own
            self._memory[node] -= memory
            self._gpus[node] -= gpus
        return taken

    def _guess(self, option: Option) -> list[int]:
        """The first nodes with room for it, and then those that come nearest."""
        usable = np.flatnonzero(self._layout.node_sets[option.node_set] & (self._cpus > 0))
        each = self._layout.cpus[usable] if option.whole else option.least_cpus / (option.nodes or np.inf)
        lacks = (
            np.maximum(each - self._cpus[usable], 0) + np.maximum(option.gpus - self._gpus[usable], 0) * 1e6
        )
        usable = usable[np.argsort(lacks, kind="stable")]
        count = option.nodes or np.searchsorted(self._cpus[usable].cumsum(), option.spread) + 1
        return list(usable[:count].tolist())
