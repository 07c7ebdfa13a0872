"""What a job needs of each node, as far as a log tells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralq_backfill_sim.site.model import Partition, Site
from coralq_backfill_sim.slurm.layout import Layout


class Request(NamedTuple):
    """A job's totals, as the log has them. Zero is unknown."""

    processors: int
    nodes: int
    cpus: int
    memory_mib: float
    gpus: int
    allocated_cpus: int
    allocated_nodes: int
    spreads: bool  # This job, or its like, got more nodes than it asked for.


class Shape(NamedTuple):
    """`Option` describes these fields."""

    nodes: int
    cpus: int
    spread: int
    memory: int
    gpus: int
    whole: bool
    least_cpus: int
    least_memory: int
    least_nodes: int
    least_gpus: int
    most_nodes: int


def pool_shape(request: Request, unit: str) -> Shape:
    size = request.processors
    cpus = request.cpus or size if unit in ("nodes", "gpus") else size
    nodes, gpus = size if unit == "nodes" else request.nodes, size if unit == "gpus" else request.gpus
    return Shape(0, 0, 0, 0, 0, False, cpus, int(request.memory_mib), nodes, gpus, 0)


def shape_on(
    usable: NDArray[np.bool_], request: Request, unit: str, site: Site, partition: Partition, layout: Layout
) -> Shape | str:
    """The job's shape on these nodes, or what they lack.

    A log gives only totals. They are read as `--nodes` and `--ntasks`, so CPUs may lie unevenly on the nodes,
    except for a job that has GPUs or whole nodes. A job of one node that some node could hold is one task.
    """
    node_cpus, node_memory, node_gpus = layout.cpus[usable], layout.memory[usable], layout.gpus[usable]
    gpus = request.processors if unit == "gpus" else request.gpus
    if gpus and not node_gpus.any():
        return "GPUs"
    cpus = request.cpus if unit in ("nodes", "gpus") else max(request.cpus, request.processors)
    nodes, whole = max(request.nodes, 1), partition.exclusive or unit == "nodes"
    if unit == "nodes":
        nodes = request.processors
    elif gpus:
        nodes = max(
            nodes, request.allocated_nodes, _split(gpus, node_gpus.max()), _split(cpus, node_cpus.max())
        )
    if request.allocated_cpus > cpus > 0:  # By --exclusive, or by rounding up to whole cores.
        if request.allocated_cpus >= max(request.allocated_nodes, nodes) * node_cpus.min():
            whole = True
        else:
            cpus = request.allocated_cpus
    cpus, memory = max(cpus, nodes), _memory(request, max(cpus, nodes), nodes, site, partition)
    if not site.counts_memory:
        counted = 0
    elif request.memory_mib:
        counted = memory
    else:  # The job did run, so it cannot have had a default that no node offers.
        counted = min(memory, int(max(cpus * (node_memory / node_cpus).max(), nodes * node_memory.min())))
    any_nodes = cpus > nodes * node_cpus.max() or request.spreads or not request.nodes
    uneven = nodes > 1 and not whole and not (node_cpus * nodes == cpus).all()
    if unit != "nodes" and not gpus and cpus > 1 and (any_nodes or uneven):
        nodes, per_cpu = 0 if any_nodes else nodes, counted // cpus
        offers = np.minimum(node_cpus, node_memory // per_cpu) if per_cpu else node_cpus
        if np.count_nonzero(offers) < nodes or np.sort(offers)[-nodes:].sum() < cpus:
            too_few = np.sort(node_cpus)[-nodes:].sum() < cpus
            return "nodes" if len(offers) < nodes else "CPUs" if too_few else "memory"
        return Shape(nodes, 0, cpus, per_cpu, 0, whole, cpus, memory, 0, 0, nodes or min(cpus, len(offers)))
    each = (_split(cpus, nodes), counted // nodes, _split(gpus, nodes))
    fit = np.ones(len(node_cpus), bool)
    for name, has, needs in (
        ("nodes", node_cpus, 0),
        ("CPUs", node_cpus, each[0]),
        ("memory", node_memory, each[1]),
        ("GPUs", node_gpus, each[2]),
    ):
        if (fit := fit & (has >= needs)).sum() < nodes:
            return name
    least_cpus = nodes * int(node_cpus[fit].min() if whole else each[0])
    return Shape(
        nodes, each[0], 0, *each[1:], whole, least_cpus, memory, nodes if whole else 0, nodes * each[2], nodes
    )


def _memory(request: Request, cpus: int, nodes: int, site: Site, partition: Partition) -> int:
    if request.memory_mib:
        return int(request.memory_mib)
    for holder in (partition, site):
        if holder.default_memory_per_cpu_mib:
            return int(holder.default_memory_per_cpu_mib * cpus)
        if holder.default_memory_per_node_mib:
            return int(holder.default_memory_per_node_mib * nodes)
    return 0


def _split(total: int, parts: int) -> int:
    return int(-(-total // parts))
