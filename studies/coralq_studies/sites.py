"""The Slurm site behind a study: as it is, and as each what-if would change it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import coralq_backfill_sim
from coralq_backfill_sim import Schedule
from coralq_common.errors import CoralQError
from coralq_workloads import Workload

if TYPE_CHECKING:
    from coralq_backfill_sim import Inference
    from coralq_backfill_sim.site import Site

Changes: TypeAlias = tuple[str, ...]  # Each is KEY=VALUE, as `read_site` takes them.

NOT_MODELLED_IN_A_POOL = (
    "fair share, QOS and other priorities",
    "limits on users and accounts",
    "partitions, nodes, memory and licences",
    "reservations, maintenance and failed nodes",
    "preemption and requeueing",
    "the scheduler's own cycle and backfill depth",
)
# A log does not record these. Jobs arrive when they became eligible, however the replay moves the others.
NOT_MODELLED_OF_JOBS = (
    "jobs' dependencies, holds and array throttles",
    "jobs' licences, named nodes and --time-min",
    "heterogeneous jobs, whose parts start apart",
)
_EXAMPLES = 10


@dataclass(frozen=True)
class Sites:
    """`changed[()]` is the site as it is. Whatever was inferred holds for all of them."""

    changed: dict[Changes, "Site"]
    inference: "Inference | None"
    read: Callable[[Changes], "Site"]

    def changed_by(self, changes: Changes) -> "Site":
        """A search tries changes that `changed` lacks. Nothing is kept of those."""
        return self.changed.get(changes) or self.read(changes)

    @property
    def as_it_is(self) -> "Site":
        return self.changed[()]

    @property
    def not_modelled(self) -> list[str]:
        return list(dict.fromkeys(name for site in self.changed.values() for name in site.not_modelled))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for site in self.changed.values() for warning in site.warnings))


def not_modelled_of(sites: Sites | None) -> list[str]:
    """What affects the site's scheduling and is ignored: with a site, by its name in Slurm."""
    return [*(sites.not_modelled if sites else NOT_MODELLED_IN_A_POOL), *NOT_MODELLED_OF_JOBS]


def load_sites(
    workload: Workload, site: "Site | str | Path", what_ifs: Iterable[Changes] = (), infer: bool = False
) -> Sites:
    """Give the whole log, before any jitter: that would move its recorded starts, which `infer` reads."""
    from coralq_backfill_sim.site import Site, read_site  # Only now, because one pool needs no site reader.

    def from_files(changes: Changes) -> Site:
        if not isinstance(site, Site):
            return read_site(site, changes, timezone=workload.timezone or None)
        if changes:
            raise CoralQError(
                "Changes are made to a site's files as they are read. Give its path, not a Site."
            )
        return site

    as_it_is = from_files(())
    inference = coralq_backfill_sim.infer(workload, as_it_is) if infer else None

    def read(changes: Changes) -> Site:
        changed = from_files(changes) if changes else as_it_is
        return inference.applied_to(changed) if inference else changed

    return Sites({each: read(each) for each in dict.fromkeys([(), *what_ifs])}, inference, read)


@dataclass(frozen=True)
class LeftOut:
    """Jobs of the log that could never start in a replay, for one reason."""

    reason: str
    jobs: int
    job_ids: tuple[str, ...]  # The first few.

    @property
    def sentence(self) -> str:
        if self.jobs == 1:
            return f"Job {self.job_ids[0]} is left out, because {self.reason}."
        return f"{self.jobs:,} jobs are left out for the same reason as job {self.job_ids[0]}: {self.reason}."


def left_out_of(schedule: Schedule) -> list[LeftOut]:
    """The commonest reason first."""
    found = [LeftOut(reason, len(ids), ids[:_EXAMPLES]) for reason, ids in schedule.left_out.items()]
    return sorted(found, key=lambda each: -each.jobs)
