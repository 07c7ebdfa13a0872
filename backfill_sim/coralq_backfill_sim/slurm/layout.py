"""A site's machine as numbers: its nodes, the sets of them that jobs may use, and what is booked."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from coralq_backfill_sim.checks import pool_size
from coralq_backfill_sim.site.model import Partition, Site
from coralq_backfill_sim.slurm.constraints import meets
from coralq_backfill_sim.slurm.records import NONE, Booking
from coralq_workloads.table import Workload


class Layout:
    """With no nodes, the machine is a pool of `processors`, and has one partition."""

    def __init__(self, site: Site, workload: Workload) -> None:
        self.nodes, self.pooled = site.nodes, not site.nodes
        self.cpus = np.array([node.cpus for node in site.nodes], np.int64)
        self.memory = np.array([node.memory_mib for node in site.nodes], np.int64)
        self.gpus = np.array([sum(node.gpus.values()) for node in site.nodes], np.int64)
        self.cpus_per_unit = [
            1 if node.cpus % node.cpus_per_unit else node.cpus_per_unit for node in site.nodes
        ]
        counted = {"nodes": len(site.nodes), "gpus": self.gpus.sum()}.get(workload.size, self.cpus.sum())
        self.processors = pool_size(workload) if self.pooled else int(counted)
        everything = Partition("", tuple(node.name for node in site.nodes), default=True)
        self.partitions = site.partitions if site.partitions and site.nodes else (everything,)
        self.index = {node.name: index for index, node in enumerate(site.nodes)}
        self.partition_nodes = [self._mask(partition.nodes) for partition in self.partitions]
        self.node_sets: list[NDArray[np.bool_]] = []
        self._set_ids: dict[bytes, int] = {}
        self.node_set = cache(self._node_set)
        self.reservation_ids: dict[str, int] = {}
        booked = sorted(self._booked(site, workload), key=lambda pair: pair[0])
        self.bookings = [booking for booking, _ in booked]  # In order of start.
        self.booked_nodes = [nodes for _, nodes in booked]

    def _node_set(self, partition: int, constraints: str, gpu_type: str, reservation: int) -> int:
        """The number of the set of nodes that such a job may use, however large it is."""
        usable = self.partition_nodes[partition].copy()
        if constraints:
            verdicts = {each: meets(constraints, each) for each in {node.features for node in self.nodes}}
            usable &= [verdicts[node.features] for node in self.nodes]
        if gpu_type:
            usable &= [gpu_type.lower() in map(str.lower, node.gpus) for node in self.nodes]
        if reservation != NONE:
            own = zip(self.bookings, self.booked_nodes, strict=True)
            usable &= np.logical_or.reduce([nodes for booking, nodes in own if booking.owner == reservation])
        if (number := self._set_ids.setdefault(usable.tobytes(), len(self.node_sets))) == len(self.node_sets):
            self.node_sets.append(usable)
        return number

    def _booked(self, site: Site, workload: Workload) -> list[tuple[Booking, NDArray[np.bool_]]]:
        jobs, booked = workload.jobs, []
        used = set(jobs["reservation"].unique()) if site.reservations else set()
        for each in site.reservations:
            if self.pooled and each.name in used:
                continue  # A pool has no place to set apart for those jobs, so they share it all.
            owner = self.reservation_ids.setdefault(each.name, len(self.reservation_ids))
            nodes = self._mask(each.nodes) if each.nodes else self._enough_for(each.cpus, each.name, workload)
            start_s, end_s = each.start_s - workload.epoch_s, each.end_s - workload.epoch_s
            booked.append((Booking(start_s, end_s, -math.inf, owner, min(each.cpus, self.processors)), nodes))
        for outage in site.outages:
            start_s, end_s = outage.start_s - workload.epoch_s, outage.end_s - workload.epoch_s
            known_s = -math.inf if outage.foreseen else start_s
            # Evenly spread, since a log does not say which nodes were down.
            nodes = np.diff(np.floor(np.arange(len(self.nodes) + 1) * outage.share + 0.5)) > 0
            down = round(outage.share * self.processors)
            booked.append((Booking(start_s, end_s, known_s, NONE, down), nodes))
        first_s = jobs["submit_s"].iloc[0]
        return [pair for pair in booked if max(pair[0].start_s, first_s) < pair[0].end_s]

    def _enough_for(self, cpus: int, name: str, workload: Workload) -> NDArray[np.bool_]:
        """Guess a reservation's nodes: the first of its jobs' partition, or of the default one."""
        queues = set(workload.jobs["queue"][workload.jobs["reservation"] == name])
        named = [index for index, each in enumerate(self.partitions) if each.name in queues]
        default = [index for index, each in enumerate(self.partitions) if each.default]
        order = np.argsort(~self.partition_nodes[[*named, *default, 0][0]], kind="stable")
        nodes = np.zeros(len(self.nodes), bool)
        nodes[order] = np.cumsum(self.cpus[order]) - self.cpus[order] < cpus
        return nodes

    def _mask(self, names: tuple[str, ...]) -> NDArray[np.bool_]:
        mask = np.zeros(len(self.nodes), bool)
        mask[[self.index[name] for name in names if name in self.index]] = True
        return mask
