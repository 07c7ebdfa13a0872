"""Where a kind of job may run, and on what terms."""

from bisect import bisect_right
from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

from coralq_backfill_sim.site.model import Partition, Qos, Site, UserCap
from coralq_backfill_sim.slurm import records
from coralq_backfill_sim.slurm.associations import Associations
from coralq_backfill_sim.slurm.layout import Layout
from coralq_backfill_sim.slurm.limits import JobLimits, LimitTable, resource_of
from coralq_backfill_sim.slurm.points import FixedPoints
from coralq_backfill_sim.slurm.preemption import PreemptionRules
from coralq_backfill_sim.slurm.records import CPUS, GPUS, MEMORY, NODES, NONE, Option
from coralq_backfill_sim.slurm.shapes import Request, Shape, pool_shape, shape_on
from coralq_workloads.table import Workload

_TIERS = 1 << 16


class Kind(NamedTuple):
    """All that the policy knows of a job, but for its times."""

    user: str
    account: str
    queue: str
    qos: str
    reservation: str
    constraints: str
    gpu_type: str
    array_id: str
    request_s: float
    nice: int
    cap: int  # Which of the site's `user_caps` holds, or NONE.
    running: bool  # It has started, so whatever would forbid that no longer matters.
    request: Request


class OptionMaker:
    """Its tables grow as it meets new kinds. Many kinds share their parts, so each part is remembered."""

    def __init__(self, site: Site, workload: Workload, layout: Layout) -> None:
        self._site, self._unit, self._layout = site, workload.size, layout
        self.associations = Associations(site)
        self.limit_table = LimitTable(site, self.associations)
        self.preemption = PreemptionRules(site, layout.partitions)
        self._points = FixedPoints(site, layout, self.associations)
        self._qos = {qos.name: qos for qos in site.qos}
        self._partitions = {each.name: number for number, each in enumerate(layout.partitions)}
        named = {name for queue in workload.jobs["queue"].unique() for name in queue.split(",") if name}
        self.ignores_queues = layout.pooled or not named & self._partitions.keys()
        self.foreign_queues = self.ignores_queues and bool(named and site.partitions and site.nodes)
        self.users: dict[str, int] = {}
        self.most_nodes: dict[tuple[int, int, int], int] = {}  # By an option's node set, nodes and spread.
        self._shape, self._owner = cache(self._find_shape), cache(self._find_owner)
        self._size_points = cache(self._find_size_points)

    def options(self, kind: Kind) -> list[Option] | str:
        """The kind's options, or why it has none."""
        if self.ignores_queues or not kind.queue:
            numbers = [next((n for n, each in enumerate(self._layout.partitions) if each.default), 0)]
        else:
            numbers = [
                self._partitions[n] for n in dict.fromkeys(kind.queue.split(",")) if n in self._partitions
            ]
        found = [self._option(kind, number) for number in numbers]
        if options := [each for each in found if isinstance(each, Option)]:
            return options
        return str(found[0]) if found else "its partition is not one of the site's"

    def _option(self, kind: Kind, number: int) -> Option | str:
        layout, partition = self._layout, self._layout.partitions[number]
        association, qos, limits, points = self._owner(
            kind.user, kind.account, kind.qos, number, kind.gpu_type, kind.cap
        )
        reservation = NONE if layout.pooled else layout.reservation_ids.get(kind.reservation, NONE)
        node_set = (
            0 if layout.pooled else layout.node_set(number, kind.constraints, kind.gpu_type, reservation)
        )
        shape = self._shape(number, node_set, kind.request)
        if isinstance(shape, str):
            return shape
        if not kind.running and (reason := _forbidden(kind, shape, partition, qos, limits)):
            return reason
        serial = self._site.scheduler.pack_serial_at_end and shape.least_cpus == 1
        choice = (
            records.LEAST_LOADED
            if partition.least_loaded
            else records.LAST_NODE
            if serial
            else records.BEST_FIT
        )
        standing = self.preemption.standing(number, qos)
        precedence = (2 * self.preemption.precedence(standing) + (reservation != NONE)) * _TIERS
        points += self._size_points(number, kind.request, shape, kind.gpu_type, kind.request_s) - kind.nice
        cpu_billing, memory_billing, node_billing, gpu_billing = self._billing_weights(number, kind.gpu_type)
        fields: dict[str, Any] = shape._asdict() | standing._asdict()
        self.most_nodes[node_set, shape.nodes, shape.spread] = fields.pop("most_nodes")
        option = Option(
            user=self.users.setdefault(kind.user, len(self.users)),
            association=association,
            partition=number,
            reservation=reservation,
            array=bool(kind.array_id),
            limit_s=kind.request_s,
            processors=kind.request.processors,
            node_set=node_set,
            choice=choice,
            precedence=precedence + min(partition.priority_tier, _TIERS - 1),
            points=points if self._site.priority.multifactor else 0.0,
            reserves="noreserve" not in qos.flags,
            first_limit=limits.first,
            end_limit=limits.end,
            cpu_billing=cpu_billing,
            memory_billing=memory_billing,
            node_billing=node_billing,
            gpu_billing=gpu_billing,
            bills_largest="max_tres" in self._site.priority.flags,
            usage_factor=qos.usage_factor,
            **fields,
        )
        alone = (shape.least_cpus, shape.least_memory, max(shape.nodes, shape.least_nodes), shape.least_gpus)
        exceeds = any(records.amount(resource, option, *alone) > most for resource, most in limits.largest)
        return (
            "it alone exceeds a limit of its QOS or association" if exceeds and not kind.running else option
        )

    def _find_owner(
        self, user: str, account: str, qos_name: str, partition: int, gpu_type: str, cap: int
    ) -> tuple[int, Qos, JobLimits, float]:
        holder = self._layout.partitions[partition]
        association = self.associations.of(user, account, holder.name)
        qos_name = qos_name or self.associations.inherited(association, "default_qos") or "normal"
        qos = self._qos.get(qos_name) or Qos(qos_name)
        in_order = (
            [self._qos[holder.qos], qos] if holder.qos in self._qos and holder.qos != qos.name else [qos]
        )
        if "overpartqos" in qos.flags:
            in_order.reverse()
        limits = self.limit_table.of(
            association, in_order, gpu_type, None if cap == NONE else self._site.user_caps[cap]
        )
        return association, qos, limits, self._points.of_owner(partition, qos, association)

    def _find_shape(self, partition: int, node_set: int, request: Request) -> Shape | str:
        layout = self._layout
        if layout.pooled:
            fits = request.processors <= layout.processors
            return pool_shape(request, self._unit) if fits else "it is larger than the machine"
        if not (usable := layout.node_sets[node_set]).any():
            return "no node of its partition has the features or the type of GPU that it asks for"
        shape = shape_on(usable, request, self._unit, self._site, layout.partitions[partition], layout)
        return (
            f"it asks for more {shape} than the nodes that it may use have"
            if isinstance(shape, str)
            else shape
        )

    def _find_size_points(
        self, partition: int, request: Request, shape: Shape, gpu_type: str, limit_s: float
    ) -> float:
        if self._layout.pooled:
            nodes = cpus = request.processors
        else:
            nodes = shape.nodes or max(request.nodes, 1)
            cpus = request.cpus or (
                shape.least_cpus if self._unit in ("nodes", "gpus") else request.processors
            )
        asked = {CPUS: cpus, MEMORY: shape.least_memory, NODES: nodes, GPUS: shape.least_gpus}
        return self._points.of_size(partition, asked, gpu_type, limit_s)

    def _billing_weights(self, partition: int, gpu_type: str) -> tuple[float, float, float, float]:
        given = self._layout.partitions[partition].billing_weights
        if not given:
            by_size = self._unit if self._layout.pooled else ""  # A pool is shared out by what it counts.
            return (
                float(by_size not in ("nodes", "gpus")),
                0.0,
                float(by_size == "nodes"),
                float(by_size == "gpus"),
            )
        weights: dict[int | None, float] = defaultdict(float)
        for name, weight in given.items():
            weights[resource_of(name, gpu_type)] += weight
        return weights[CPUS], weights[MEMORY], weights[NODES], weights[GPUS]


def _forbidden(kind: Kind, shape: Shape, partition: Partition, qos: Qos, limits: JobLimits) -> str | None:
    if not partition.up:
        return "its partition is not up"
    if kind.request_s > (partition.max_time_s or kind.request_s) and "partitiontimelimit" not in qos.flags:
        return "it asks for more time than its partition allows"
    if shape.nodes > (partition.max_nodes or shape.nodes) and "partitionmaxnodes" not in qos.flags:
        return "it asks for more nodes than its partition allows"
    if kind.request_s > limits.longest_s:
        return "it asks for more time than its QOS or association allows"
    return None


def caps_in_force(caps: tuple[UserCap, ...], users: list[str], times_s: list[float]) -> list[int]:
    """For each job, the number of its user's latest cap."""
    since: dict[str, list[float]] = defaultdict(list)
    numbers: dict[str, list[int]] = defaultdict(lambda: [NONE])
    for number in sorted(range(len(caps)), key=lambda each: caps[each].since_s):
        since[caps[number].user].append(caps[number].since_s)
        numbers[caps[number].user].append(number)
    return [
        numbers[user][bisect_right(since[user], time_s)] for user, time_s in zip(users, times_s, strict=True)
    ]
