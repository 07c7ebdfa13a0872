"""What the running jobs count towards each limit."""

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.slurm.kernel.state import Accounting
from coralq_backfill_sim.slurm.records import JOBS, NODES, NONE, amount, exceeds
from coralq_common.compiling import inner_kernel


@inner_kernel
def too_many_jobs(accounting: Accounting, option: Record) -> bool:
    for number in range(option.first_limit, option.end_limit):
        limit = accounting.limits[number]
        if limit.resource == JOBS and accounting.counters[limit.counter].used + 1 > limit.most:
            return True
    return False


@inner_kernel
def hold_back(machine: Record, accounting: Accounting, option: Record, lasting: bool) -> bool:
    """With `lasting`, only by a limit that the mere passing of time cannot lift."""
    return option.first_limit < option.end_limit and _hold_back(
        accounting.limits, accounting.counters, option, machine.now, lasting
    )


@large_kernel
def _hold_back(limits: Records, counters: Records, option: Record, now_s: float, lasting: bool) -> bool:
    for number in range(option.first_limit, option.end_limit):
        limit = limits[number]
        counter = counters[limit.counter]
        more = amount(
            limit.resource,
            option,
            option.least_cpus,
            option.least_memory,
            option.least_nodes,
            option.least_gpus,
        )
        if not (lasting and limit.in_minutes) and exceeds(
            limit, counter.used, counter.used_until, more, option.limit_s, now_s
        ):
            return True
    return False


@inner_kernel
def refuse(machine: Record, accounting: Accounting, shares: Records, job: Record, option: Record) -> bool:
    for number in range(option.first_limit, option.end_limit):
        limit = accounting.limits[number]
        counter, more = accounting.counters[limit.counter], _amount(accounting, shares, job, option, limit, 0)
        if exceeds(limit, counter.used, counter.used_until, more, option.limit_s, machine.now):
            return True
    return False


@inner_kernel
def count(accounting: Accounting, shares: Records, job: Record, option: Record, jobs: int) -> None:
    for number in range(option.first_limit, option.end_limit):
        limit = accounting.limits[number]
        counter, more = (
            accounting.counters[limit.counter],
            _amount(accounting, shares, job, option, limit, jobs),
        )
        counter.used += jobs * more
        until = counter.used_until + jobs * more * (job.start_s + option.limit_s)
        counter.used_until = until if counter.used else 0.0


@large_kernel
def _amount(
    accounting: Accounting, shares: Records, job: Record, option: Record, limit: Record, jobs: int
) -> int:
    """Also add `jobs` to the job's nodes, where the limit counts those."""
    if limit.resource != NODES or limit.in_minutes or job.first_share == NONE:
        return amount(limit.resource, option, job.cpus, option.least_memory, job.nodes, job.gpus)
    row, alone, share = accounting.counters[limit.counter].node_row, 0, job.first_share
    while share != NONE:
        alone += accounting.jobs_on[row, shares[share].node] == (jobs < 0)
        accounting.jobs_on[row, shares[share].node] += jobs
        share = shares[share].next_of_job
    return alone
