"""What every replay requires of a log. The kernels check no bounds, so they rely on this."""

import numpy as np

from coralq_common.errors import CoralQError, option
from coralq_workloads.table import Workload

_CURE = "Build it with Workload.from_table."


def check_jobs(workload: Workload) -> None:
    workload.require_jobs()
    for column in ("submit_s", "runtime_s", "request_s", "processors"):
        values = workload.jobs[column].to_numpy(float)
        if not np.isfinite(values).all() or (column != "submit_s" and values.min() <= 0):
            raise CoralQError(f"{workload.name}: a job has no usable {column}. {_CURE}")
    if not workload.jobs["submit_s"].is_monotonic_increasing:
        raise CoralQError(f"{workload.name}: the jobs are out of order. {_CURE}")


def pool_size(workload: Workload) -> int:
    """The size of the log's machine, which every job must fit."""
    if workload.processors is None:
        raise CoralQError(
            f"{workload.name}: the machine's size is unknown. Give it with {option('processors')}."
        )
    if workload.jobs["processors"].max() > workload.processors:
        raise CoralQError(f"{workload.name}: a job exceeds the machine. {_CURE}")
    return workload.processors
