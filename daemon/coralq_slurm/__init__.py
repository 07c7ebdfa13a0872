"""pyslurm's names and units on top of Slurm's commands: `import coralq_slurm as pyslurm`.

It needs no compiler, no libslurm and no third-party package. docs/shim.md lists what it covers.
"""

from coralq_slurm import db
from coralq_slurm.errors import PyslurmError, RPCError
from coralq_slurm.jobs import Job, Jobs
from coralq_slurm.legacy import (
    config,
    epoch2date,
    get_controllers,
    get_debug_flags,
    hostlist,
    is_controller,
    job,
    jobstep,
    licenses,
    node,
    partition,
    qos,
    reservation,
    slurm_api_version,
    slurm_ping,
    slurmdb_clusters,
    slurmdb_events,
    slurmdb_jobs,
    slurmdb_reservations,
    statistics,
    topology,
    version,
)
from coralq_slurm.resources import Node, Nodes, Partition, Partitions, Reservation, Reservations
from coralq_slurm.submission import JobSubmitDescription

__all__ = [
    "Job",
    "JobSubmitDescription",
    "Jobs",
    "Node",
    "Nodes",
    "Partition",
    "Partitions",
    "PyslurmError",
    "RPCError",
    "Reservation",
    "Reservations",
    "config",
    "db",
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
