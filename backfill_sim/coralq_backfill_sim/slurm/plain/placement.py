"""What the passes ask of a machine, and the answers of a pool of processors."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from coralq_backfill_sim.schedulers.profile import Profile
from coralq_backfill_sim.slurm.plain.runs import Run, Share
from coralq_backfill_sim.slurm.records import Booking, Option
from coralq_backfill_sim.slurm.setup import Setup


class Placement(ABC):
    """One pass's view of the machine. `runs` is live: a job that the pass starts appears in it."""

    def __init__(self, setup: Setup, runs: Collection[Run], now_s: float) -> None:
        self.setup, self.runs, self.now_s = setup, runs, now_s

    @abstractmethod
    def find(self, option: Option, duration_s: float) -> list[Share] | None:
        """Where the job can start now, in nobody's way."""

    @abstractmethod
    def fits_if_idle(self, option: Option) -> bool:
        """Whether nothing but running jobs is in its way."""

    @abstractmethod
    def victims(self, option: Option, candidates: list[Run]) -> list[Run]:
        """Which jobs to preempt, the earlier candidates first. None if even all would not make room."""

    @abstractmethod
    def reserve(self, option: Option, duration_s: float, preemptable: list[Run]) -> bool:
        """Plan the job's earliest start, and keep its room. Return False if that lies beyond bf_window."""

    def close(self, partition: int) -> None:  # noqa: B027
        """Keep a partition's nodes from all other partitions too."""

    def in_the_way(self, booking: Booking, start_s: float, duration_s: float) -> bool:
        return (
            booking.known_s <= self.now_s
            and booking.start_s < start_s + duration_s
            and start_s < booking.end_s
        )


class PoolPlacement(Placement):
    def __init__(self, setup: Setup, runs: Collection[Run], now_s: float) -> None:
        super().__init__(setup, runs, now_s)
        self._profile, self._counted = Profile(now_s, setup.rules.processors), set[Run]()
        for booking in setup.layout.bookings:
            if booking.known_s <= now_s:
                self._profile.take(booking.start_s, booking.end_s, booking.processors)

    def find(self, option: Option, duration_s: float) -> list[Share] | None:
        fits = option.processors <= self._free() and self._earliest_s(option, duration_s) == self.now_s
        return [] if fits else None

    def fits_if_idle(self, option: Option) -> bool:
        bookings = (
            each for each in self.setup.layout.bookings if self.in_the_way(each, self.now_s, option.limit_s)
        )
        return all(option.processors + each.processors <= self.setup.rules.processors for each in bookings)

    def victims(self, option: Option, candidates: list[Run]) -> list[Run]:
        lacking = option.processors - self._free()
        for count, run in enumerate(candidates if lacking > 0 else [], 1):
            if (lacking := lacking - run.option.processors) <= 0:
                return candidates[:count]
        return []

    def reserve(self, option: Option, duration_s: float, preemptable: list[Run]) -> bool:
        start_s = self._earliest_s(option, duration_s)
        if planned := start_s <= self.now_s + self.setup.rules.bf_window_s:
            self._profile.take(start_s, start_s + duration_s, option.processors)
        return planned

    def _free(self) -> int:
        return self.setup.rules.processors - sum(run.option.processors for run in self.runs)

    def _earliest_s(self, option: Option, duration_s: float) -> float:
        for run in self.runs:
            if run not in self._counted:
                self._counted.add(run)
                self._profile.take(self.now_s, run.planned_end_s, run.option.processors)
        return self._profile.earliest_start_s(option.processors, duration_s)
