"""Conservative backfilling (Mu'alem and Feitelson), which keeps its promises from one instant to the next."""

from collections import Counter
from collections.abc import Iterator, Sequence

from coralq_backfill_sim.bursts import PROMISED_OF_A_BURST, large_bursts
from coralq_backfill_sim.schedulers.profile import Profile
from coralq_backfill_sim.seam import ActiveJob, Scheduler, SchedulerState


class Conservative(Scheduler):
    """Every job is promised a start when it arrives.

    When a job ends, each waiting job in turn moves to the earliest start that delays no other. When a job
    outlives its plan the promises cannot be kept, and are all made anew. Of a large burst, only the first few
    waiting jobs hold promises.
    """

    def __init__(self) -> None:
        self._promised_s: dict[ActiveJob, float] = {}
        self._planned_end_s: dict[ActiveJob, float] = {}
        self._burst: dict[ActiveJob, ActiveJob] = {}  # The first job of each one's large burst.

    def schedule(self, state: SchedulerState) -> Iterator[ActiveJob]:
        now_s = state.now_s
        overran = any(self._planned_end_s[job] <= now_s for job in state.running)
        if overran or any(start_s < now_s for start_s in self._promised_s.values()):
            self._promised_s.clear()
        self._planned_end_s = {job: state.planned_end_s(job) for job in state.running}
        profile = Profile(now_s, state.processors)
        for job, end_s in self._planned_end_s.items():
            profile.take(now_s, end_s, job.processors)
        for job, start_s in self._promised_s.items():
            profile.take(start_s, start_s + job.planned_s, job.processors)
        self._note_bursts(state.arrived)
        promised = Counter[ActiveJob | None]()
        for job in state.queue:
            if (burst := self._burst.get(job)) and promised[burst] == PROMISED_OF_A_BURST:
                continue
            if state.ended or job not in self._promised_s:
                self._move_forward(job, profile)
            if self._promised_s[job] == now_s:
                del self._promised_s[job]
                self._planned_end_s[job] = now_s + job.planned_s
                yield job
            else:
                promised[burst] += 1

    def _note_bursts(self, arrived: Sequence[ActiveJob]) -> None:
        firsts = large_bursts([each.processors for each in arrived], [each.job.request_s for each in arrived])
        self._burst |= {job: arrived[first] for job, first in zip(arrived, firsts, strict=True) if first >= 0}

    def _move_forward(self, job: ActiveJob, profile: Profile) -> None:
        if (start_s := self._promised_s.get(job)) is not None:
            profile.take(start_s, start_s + job.planned_s, -job.processors)
        start_s = self._promised_s[job] = profile.earliest_start_s(job.processors, job.planned_s)
        profile.take(start_s, start_s + job.planned_s, job.processors)
