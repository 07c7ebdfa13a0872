"""How long the jobs that preemption cancelled would have run. A log has only the time until then."""

from dataclasses import replace

import numpy as np

from coralq_backfill_sim.site.model import Site
from coralq_workloads.table import Workload

_ALIKE = ["user", "name", "request_s"]


def with_whole_runtimes(workload: Workload, site: Site) -> Workload:
    """Give each such job the median runtime of the like jobs that ran longer, or else twice its own.

    With the cut runtimes, a replay that preempts at other moments could only cut more, and would have too
    little work. A site that preempts nothing keeps them, as its machine did not run the rest either.
    """
    jobs, by = workload.jobs, site.preemption.by
    cut = jobs["preempted"].to_numpy() > 0
    if not cut.any() or not (by == "partition" or (by == "qos" and any(qos.preempts for qos in site.qos))):
        return workload
    runtime_s = jobs["runtime_s"].to_numpy(copy=True)
    for rows in map(np.asarray, jobs.groupby(_ALIKE, sort=False).indices.values()):
        if len(short := rows[cut[rows]]):
            whole_s = np.sort(runtime_s[rows[~cut[rows]]])
            longer = np.searchsorted(whole_s, runtime_s[short], side="right")
            median_s = np.append(whole_s, np.nan)[(longer + len(whole_s)) // 2]
            runtime_s[short] = np.where(np.isnan(median_s), 2 * runtime_s[short], median_s)
    return replace(workload, jobs=jobs.assign(runtime_s=runtime_s))
