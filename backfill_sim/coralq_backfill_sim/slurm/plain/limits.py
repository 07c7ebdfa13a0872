"""What the running jobs count towards each limit."""

from collections import Counter
from collections.abc import Iterator

from coralq_backfill_sim.slurm.plain.runs import Run
from coralq_backfill_sim.slurm.records import JOBS, NODES, Limit, Option, amount, exceeds
from coralq_backfill_sim.slurm.setup import Setup


class Counters:
    def __init__(self, setup: Setup) -> None:
        self._limits = setup.limits
        self._used, self._used_until = [0] * setup.counters, [0.0] * setup.counters
        self._jobs_on: Counter[tuple[int, int]] = Counter()  # By counter and node.

    def too_many_jobs(self, option: Option) -> bool:
        limits = self._of(option)
        return any(each.resource == JOBS and self._used[each.counter] + 1 > each.most for each in limits)

    def hold_back(self, option: Option, now_s: float) -> bool:
        """Whether a limit stops the job, whichever nodes it would get."""
        least = (option.least_cpus, option.least_memory, option.least_nodes, option.least_gpus)
        return any(
            self._over(each, amount(each.resource, option, *least), option, now_s)
            for each in self._of(option)
        )

    def refuse(self, run: Run) -> bool:
        """Whether a limit stops the job on these very nodes."""
        return any(self._over(limit, more, run.option, run.start_s) for limit, more in self._amounts(run, 0))

    def count(self, run: Run, jobs: int) -> None:
        """The job starts (`jobs` is 1) or ends (−1)."""
        for limit, more in self._amounts(run, int(jobs < 0)):
            counter = limit.counter
            self._used[counter] += jobs * more
            until = self._used_until[counter] + jobs * more * (run.start_s + run.option.limit_s)
            self._used_until[counter] = until if self._used[counter] else 0.0
            if limit.resource == NODES:
                for share in run.shares:
                    self._jobs_on[counter, share.node] += jobs

    def _amounts(self, run: Run, own: int) -> Iterator[tuple[Limit, int]]:
        """A node counts once, however many of a counter's jobs are on it. `own` is 1 if this one is."""
        for limit in self._of(run.option):
            if limit.resource == NODES and run.shares and not limit.in_minutes:
                yield limit, sum(self._jobs_on[limit.counter, share.node] == own for share in run.shares)
            else:
                yield limit, amount(limit.resource, run.option, *run.totals)

    def _over(self, limit: Limit, more: int, option: Option, now_s: float) -> bool:
        counter = limit.counter
        return exceeds(limit, self._used[counter], self._used_until[counter], more, option.limit_s, now_s)

    def _of(self, option: Option) -> list[Limit]:
        return self._limits[option.first_limit : option.end_limit]
