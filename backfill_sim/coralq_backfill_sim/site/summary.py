"""A site in plain values, for people and for JSON."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from coralq_backfill_sim.site.hosts import folded
from coralq_backfill_sim.site.model import Limits, Node, Site


def summarise(site: Site) -> dict[str, Any]:
    by_name = {node.name: node for node in site.nodes}
    return {
        "site": site.name,
        "slurm_version": site.version or None,
        **_totals(list(site.nodes)),
        "node_kinds": _node_kinds(site),
        "partitions": [
            _plain(asdict(partition)) | _totals([by_name[name] for name in partition.nodes])
            for partition in site.partitions
        ],
        "qos": [_plain(asdict(qos)) for qos in site.qos],
        "accounts": sum(not row.user for row in site.associations),
        "users": len({row.user for row in site.associations if row.user}),
        "associations_with_limits": sum(
            bool(
                row.group != Limits()
                or row.max_tres_per_job
                or (row.max_jobs, row.max_wall_s) != (None, None)
            )
            for row in site.associations
        ),
        "reservations": len(site.reservations),
        "priority": _plain(asdict(site.priority)),
        "scheduler": asdict(site.scheduler),
        "preemption": asdict(site.preemption),
        "counts_memory": site.counts_memory,
        "enforces_limits": site.enforces_limits,
        "not_modelled": list(site.not_modelled),
        "warnings": list(site.warnings),
        "files": [str(path) for path in site.files],
    }


def _totals(nodes: list[Node]) -> dict[str, int]:
    return {
        "nodes": len(nodes),
        "cpus": sum(node.cpus for node in nodes),
        "gpus": sum(sum(node.gpus.values()) for node in nodes),
    }


def _node_kinds(site: Site) -> list[dict[str, Any]]:
    """Nodes with the same CPUs, memory, GPUs and features."""
    kinds: defaultdict[object, list[Node]] = defaultdict(list)
    for node in site.nodes:
        kinds[node.cpus, node.memory_mib, frozenset(node.gpus.items()), node.features].append(node)
    return [
        {
            "names": folded([node.name for node in nodes]),
            "nodes": len(nodes),
            "cpus": nodes[0].cpus,
            "memory_mib": nodes[0].memory_mib,
            "gpus": dict(nodes[0].gpus),
            "features": sorted(nodes[0].features),
        }
        for nodes in kinds.values()
    ]


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {key: sorted(value) if isinstance(value, frozenset) else value for key, value in values.items()}
