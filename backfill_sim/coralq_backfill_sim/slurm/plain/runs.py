"""What a running job holds."""

from dataclasses import dataclass
from typing import NamedTuple

from coralq_backfill_sim.seam import ActiveJob
from coralq_backfill_sim.slurm.records import Option


class Share(NamedTuple):
    """A job's part of one node."""

    node: int
    cpus: int
    memory: int
    gpus: int


@dataclass(eq=False)
class Run:
    job: ActiveJob
    option: Option
    shares: list[Share]  # None in a pool.
    start_s: float
    planned_s: float
    planned_end_s: float
    preempted: bool = False

    @property
    def totals(self) -> tuple[int, int, int, int]:
        """Its CPUs, memory, nodes and GPUs."""
        option = self.option
        if not self.shares:
            return option.least_cpus, option.least_memory, option.least_nodes, option.least_gpus
        cpus, gpus = sum(each.cpus for each in self.shares), sum(each.gpus for each in self.shares)
        return cpus, option.least_memory, len(self.shares), gpus
