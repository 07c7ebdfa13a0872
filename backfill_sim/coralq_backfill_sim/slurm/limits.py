"""Which limits hold for a job, in Slurm's order of precedence.

A limit that the partition's QOS sets overrides the same limit in the job's QOS, and either overrides the
association's. OverPartQOS puts the job's QOS first.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from coralq_backfill_sim.site.model import Limits, Qos, Site, Tres, UserCap
from coralq_backfill_sim.slurm.associations import Associations
from coralq_backfill_sim.slurm.records import BILLING, CPUS, GPUS, JOBS, MEMORY, NODES, PROCESSORS, Limit

_RESOURCES = {"cpu": CPUS, "mem": MEMORY, "node": NODES, "billing": BILLING, "gres/gpu": GPUS}


class JobLimits(NamedTuple):
    first: int  # The limits on running jobs together are `LimitTable.limits[first:end]`.
    end: int
    longest_s: float
    largest: tuple[tuple[int, float], ...]  # The most of each resource that one job may have.


class LimitTable:
    def __init__(self, site: Site, associations: Associations) -> None:
        self._enforced, self._associations = site.enforces_limits, associations
        self.limits: list[Limit] = []
        self.counters: dict[Hashable, int] = {}

    def of(
        self, association: int, qos_in_order: Sequence[Qos], gpu_type: str, cap: UserCap | None
    ) -> JobLimits:
        """Add the limits of such a job to the table."""
        first, longest_s, per_job = len(self.limits), None, {}
        if self._enforced:
            self._add_shared(association, qos_in_order, gpu_type)
            chain = [self._associations.all[each] for each in self._associations.upwards(association)]
            for holder in reversed([*qos_in_order, *chain]):
                per_job.update(holder.max_tres_per_job)  # type: ignore[attr-defined]
                longest_s = holder.max_wall_s or longest_s  # type: ignore[attr-defined]
        if cap:
            self._add((cap.user, "cap", JOBS), JOBS, cap.jobs)
            self._add((cap.user, "cap", PROCESSORS), PROCESSORS, cap.processors)
        largest = [(resource, most) for _, resource, most in _counted(per_job, gpu_type)]
        largest += [(each.resource, each.most) for each in self.limits[first:] if not each.in_minutes]
        return JobLimits(first, len(self.limits), longest_s or math.inf, tuple(largest))

    def _add_shared(self, association: int, qos_in_order: Sequence[Qos], gpu_type: str) -> None:
        own, overridden = self._associations.all[association], set()
        for qos in qos_in_order:
            scopes = (("all", "", qos.group), ("user", own.user, qos.per_user))
            for scope, who, limits in (*scopes, ("account", own.account, qos.per_account)):
                for name, resource, most, in_minutes in _each(limits, gpu_type):
                    rule = (scope, name, in_minutes)
                    self._add(
                        (qos.name, who, rule), resource, math.inf if rule in overridden else most, in_minutes
                    )
                    overridden.add(rule)
        for number in self._associations.upwards(association):
            for name, resource, most, in_minutes in _each(self._associations.all[number].group, gpu_type):
                rule = ("all", name, in_minutes)
                self._add((number, rule), resource, math.inf if rule in overridden else most, in_minutes)
        if (most_jobs := self._associations.inherited(association, "max_jobs")) is not None:
            yields = overridden & {("user", "jobs", False), ("account", "jobs", False)}
            self._add((association, "own"), JOBS, math.inf if yields else most_jobs)

    def _add(self, key: Hashable, resource: int, most: float, in_minutes: bool = False) -> None:
        self.limits.append(
            Limit(self.counters.setdefault(key, len(self.counters)), resource, most, in_minutes)
        )


def _each(limits: Limits, gpu_type: str) -> Iterator[tuple[str, int, float, bool]]:
    if limits.jobs is not None:
        yield "jobs", JOBS, limits.jobs, False
    for tres, in_minutes in ((limits.tres, False), (limits.running_tres_minutes, True)):
        for name, resource, most in _counted(tres, gpu_type):
            yield name, resource, most, in_minutes


def _counted(tres: Tres, gpu_type: str) -> Iterator[tuple[str, int, float]]:
    for name, most in tres.items():
        if (resource := resource_of(name, gpu_type)) is not None:
            yield name, resource, most


def resource_of(tres_name: str, gpu_type: str) -> int | None:
    """What a TRES counts of a job that asks for this type of GPU, if anything."""
    return GPUS if gpu_type and tres_name == f"gres/gpu:{gpu_type.lower()}" else _RESOURCES.get(tres_name)
