"""What stands between a job of a live queue and its start, other than the jobs ahead of it."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralq_backfill_sim.slurm import records
from coralq_backfill_sim.slurm.forward import LiveQueue
from coralq_backfill_sim.slurm.records import CPUS, GPUS, MEMORY, NODES, NONE, Option


class LimitInForce(NamedTuple):
    qos: str  # Whose limit it is. Empty for an association's.
    scope: str  # Whose jobs count together: "user", "account", or "all".
    account: str  # For an association's limit.
    resource: int
    in_minutes: bool  # It caps the resource × the minutes that the jobs have left.
    most: float
    used: float
    more: float  # What the job would add.


class Shortage(NamedTuple):
    resource: int  # NODES for a job that shares none.
    needed: int
    free: int  # On all the nodes that it may use together.


class Blockade(NamedTuple):
    reservation: str
    start_s: float
    end_s: float
    is_own: bool  # The job is to run in it.


class _Need(NamedTuple):
    node_set: int
    nodes: int
    cpus: int
    spread: int
    memory: int
    gpus: int
    whole: bool


class Obstacles:
    """Rows are the queue's. A job of several partitions is looked at in its first."""

    def __init__(self, queue: LiveQueue) -> None:
        setup = self._setup = queue.setup
        layout, self._now_s = setup.layout, queue.now_s
        first_options = np.array(setup.first_option)[setup.kinds].tolist()
        self._options = dict(zip(setup.arrivals.log_row.tolist(), first_options, strict=True))
        self._all = np.array([layout.cpus, layout.memory, layout.gpus])
        self._free = self._all.copy()
        self._used: Counter[int] = Counter()
        running, shares = queue.holdings()
        for free, name in zip(self._free, ("cpus", "memory", "gpus"), strict=True):
            np.subtract.at(free, shares["node"], shares[name])
        for number, nodes, cpus, gpus, end_s in running[
            ["option", "nodes", "cpus", "gpus", "planned_end_s"]
        ].tolist():
            option, left_s = setup.options[number], end_s - self._now_s
            for limit in setup.limits[option.first_limit : option.end_limit]:
                amount = records.amount(limit.resource, option, cpus, option.least_memory, nodes, gpus)
                self._used[limit.counter] += amount * (round(left_s / 60) if limit.in_minutes else 1)
        self._names = {owner: name for name, owner in layout.reservation_ids.items()}
        self._fits, self._shortage = cache(self._fits_), cache(self._shortage_)

    def limits(self, row: int) -> list[LimitInForce]:
        """The limits on the job together with those that run, the tightest first."""
        setup, option, found = self._setup, self._option(row), []
        least = (option.least_cpus, option.least_memory, max(option.nodes, 1), option.least_gpus)
        for limit in setup.limits[option.first_limit : option.end_limit]:
            more = records.amount(limit.resource, option, *least) * (
                option.limit_s / 60 if limit.in_minutes else 1
            )
            match setup.counter_keys[limit.counter]:
                case (str(qos), _, (str(scope), _, _)):
                    holder = (qos, scope, "")
                case (int(number), rule):
                    own = setup.associations[number]
                    holder = ("", "user" if own.user or rule == "own" else "account", own.account)
                case _:
                    continue
            if more and limit.most < np.inf:
                used = self._used[limit.counter]
                found.append(LimitInForce(*holder, limit.resource, limit.in_minutes, limit.most, used, more))
        return sorted(found, key=lambda each: each.most / (each.used + each.more))

    def blockade(self, row: int) -> Blockade | None:
        """A reservation but for which the job would fit now, or with which it fits on no idle machine."""
        option, bookings = self._option(row), self._setup.layout.bookings
        coming = [(at, each) for at, each in enumerate(bookings) if each.end_s > self._now_s]
        own = next((each for _, each in coming if each.owner == option.reservation != NONE), None)
        if own and own.start_s > self._now_s:
            return Blockade(self._names[own.owner], own.start_s, own.end_s, is_own=True)
        if option.reservation == NONE and (in_way := self._in_way(option)):
            need = _need(option)
            for idle in (True, False):
                for count, at in enumerate(in_way if self._fits(need, (), idle) else (), start=1):
                    if not self._fits(need, in_way[:count], idle):
                        found = bookings[at]
                        return Blockade(self._names[found.owner], found.start_s, found.end_s, is_own=False)
        return None

    def shortage(self, row: int) -> Shortage | None:
        """None if the job would fit now."""
        option = self._option(row)
        return self._shortage(_need(option), self._in_way(option) if option.reservation == NONE else ())

    def _option(self, row: int) -> Option:
        return self._setup.options[self._options[row]]

    def _in_way(self, option: Option) -> tuple[int, ...]:
        until_s, bookings = self._now_s + option.limit_s, enumerate(self._setup.layout.bookings)
        return tuple(at for at, each in bookings if each.start_s < until_s and each.end_s > self._now_s)

    def _usable(self, need: _Need, bookings: tuple[int, ...]) -> NDArray[np.bool_]:
        layout = self._setup.layout
        booked = np.logical_or.reduce([layout.booked_nodes[at] for at in bookings], initial=False)
        usable: NDArray[np.bool_] = layout.node_sets[need.node_set] & ~booked
        return usable

    def _fits_(self, need: _Need, bookings: tuple[int, ...], idle: bool) -> bool:
        usable = self._usable(need, bookings)
        cpus, memory, gpus = (self._all if idle else self._free)[:, usable]
        suits = (gpus >= need.gpus) & ((cpus == self._all[0, usable]) | (not need.whole))
        cpus, memory = cpus[suits], memory[suits]
        if not need.spread:
            return bool(np.count_nonzero((cpus >= need.cpus) & (memory >= need.memory)) >= need.nodes)
        offers = np.minimum(cpus, memory // need.memory) if need.memory else cpus
        return bool(
            np.count_nonzero(offers) >= need.nodes and np.sort(offers)[-need.nodes :].sum() >= need.spread
        )

    def _shortage_(self, need: _Need, bookings: tuple[int, ...]) -> Shortage | None:
        if self._fits(need, bookings, False):
            return None
        usable = self._usable(need, bookings)
        cpus, memory, gpus = self._free[:, usable]
        if not self._fits(need._replace(cpus=0, spread=0, memory=0, whole=False), bookings, False):
            return (
                Shortage(GPUS, need.gpus * need.nodes, int(gpus.sum()))
                if need.gpus
                else Shortage(NODES, need.nodes, 0)
            )
        if self._fits(need._replace(memory=0), bookings, False):
            return Shortage(MEMORY, need.memory * (need.spread or need.nodes), int(memory.sum()))
        if need.whole and need.nodes:
            return Shortage(NODES, need.nodes, int(np.count_nonzero(cpus == self._all[0, usable])))
        return Shortage(CPUS, need.spread or need.cpus * need.nodes, int(cpus.sum()))


def _need(option: Option) -> _Need:
    return _Need._make(getattr(option, name) for name in _Need._fields)
