"""pyslurm's older interface, which returns dicts and raises ValueError."""

from coralq_slurm.legacy.accounting import (
    qos,
    slurmdb_clusters,
    slurmdb_events,
    slurmdb_jobs,
    slurmdb_reservations,
)
from coralq_slurm.legacy.base import epoch2date
from coralq_slurm.legacy.controller import (
    config,
    get_controllers,
    get_debug_flags,
    is_controller,
    slurm_api_version,
    slurm_ping,
    statistics,
    version,
)
from coralq_slurm.legacy.hosts import hostlist
from coralq_slurm.legacy.jobs import job
from coralq_slurm.legacy.resources import licenses, node, partition, reservation, topology
from coralq_slurm.legacy.steps import jobstep

__all__ = [
    "config",
    "epoch2date",
    "get_controllers",
    "get_debug_flags",
    "hostlist",
    "is_controller",
    "job",
    "jobstep",
    "licenses",
    "node",
    "partition",
    "qos",
    "reservation",
    "slurm_api_version",
    "slurm_ping",
    "slurmdb_clusters",
    "slurmdb_events",
    "slurmdb_jobs",
    "slurmdb_reservations",
    "statistics",
    "topology",
    "version",
]
