"""The parts of multifactor priority that never change while a job waits."""

from coralq_backfill_sim.site.model import Qos, Site
from coralq_backfill_sim.slurm.associations import Associations
from coralq_backfill_sim.slurm.layout import Layout
from coralq_backfill_sim.slurm.limits import resource_of
from coralq_backfill_sim.slurm.records import CPUS, GPUS, MEMORY, NODES


class FixedPoints:
    def __init__(self, site: Site, layout: Layout, associations: Associations) -> None:
        self._weights, self._layout, self._associations = site.priority, layout, associations
        self._flags = site.priority.flags
        self._top_qos = max((each.priority for each in site.qos), default=0)
        self._top_partition = max(each.priority_job_factor for each in layout.partitions)
        self._top_association = max((each.priority or 0 for each in site.associations), default=0)
        self._nodes, self._cpus = (
            len(layout.nodes) or layout.processors,
            int(layout.cpus.sum()) or layout.processors,
        )
        self._partition_totals = [
            {
                CPUS: layout.cpus[nodes].sum(),
                MEMORY: layout.memory[nodes].sum(),
                GPUS: layout.gpus[nodes].sum(),
            }
            | {NODES: nodes.sum()}
            for nodes in layout.partition_nodes
        ]

    def of_owner(self, partition: int, qos: Qos, association: int) -> float:
        weights, own = self._weights, self._associations.inherited(association, "priority") or 0
        factor = self._layout.partitions[partition].priority_job_factor
        return (
            weights.weight_partition * self._scaled(factor, self._top_partition, "no_normal_part")
            + weights.weight_qos * self._scaled(qos.priority, self._top_qos, "no_normal_qos")
            + weights.weight_association * self._scaled(own, self._top_association, "no_normal_assoc")
        )

    def of_size(self, partition: int, asked: dict[int, int], gpu_type: str, limit_s: float) -> float:
        """`asked` holds the job's CPUS, MEMORY, NODES and GPUS."""
        points = self._weights.weight_job_size * self._size_factor(asked[NODES], asked[CPUS], limit_s)
        totals = {CPUS: self._cpus} if self._layout.pooled else self._partition_totals[partition]
        for name, weight in self._weights.weight_tres.items():
            if (resource := resource_of(name, gpu_type)) in asked:
                points += weight * self._scaled(asked[resource], totals.get(resource, 0), "no_normal_tres")
        return float(points)

    def _size_factor(self, nodes: int, cpus: int, limit_s: float) -> float:
        by_nodes, by_cpus = nodes / self._nodes, cpus / self._cpus
        if "small_relative_to_time" in self._flags:
            large = max(by_nodes, by_cpus) / max(limit_s / 60, 1)
        else:
            large = (by_nodes + by_cpus) / 2
        return min(max(1 - large if self._weights.favor_small else large, 0), 1)

    def _scaled(self, value: float, top: float, flag: str) -> float:
        return value if flag in self._flags else value / top if top else 0.0
