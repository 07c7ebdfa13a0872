"""What tuning chooses among, the limits that a choice must keep, and the replays that try one."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from coralq_backfill_sim import Metrics, SiteFactor
from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError, option
from coralq_studies.estimators import EstimatorMaker
from coralq_studies.ranges import values_of
from coralq_studies.replayer import Replayer
from coralq_studies.sites import Changes
from coralq_studies.variants import Variant

LEAST_GAIN = 0.05  # A smaller fall in slowdown is within a replay's noise.
LIGHT = "light_users_mean_wait_s"
_SURE = 1.645  # Standard errors. Chance alone goes so far one time in twenty.
_SLACK_S = 60  # The scheduler's own delay. A multiple of a wait that is hardly any must allow for it.


@dataclass(frozen=True)
class Choice:
    """The daemon's settings, and changes to slurm.conf. The default leaves everything as it is."""

    mode: str = "advisory"
    window_s: float | None = None
    quantile: float | None = None
    factor: SiteFactor | None = None
    changes: Changes = ()
    from_requests: bool = False

    @property
    def control(self) -> "Choice":
        """The same without learning. A soft limit at the request is none."""
        if self.mode == "priority":
            return replace(self, from_requests=True)
        return Choice(changes=self.changes)

    def summary(self) -> dict[str, Any]:
        return vars(self) | {"factor": self.factor and self.factor._asdict(), "changes": list(self.changes)}


@dataclass(frozen=True)
class WaitLimit:
    """A limit on a wait: in seconds, or as a multiple of the baseline's on the same jobs."""

    value: float
    relative: bool

    @classmethod
    def parse(cls, text: str, name: str = "max_wait") -> "WaitLimit":
        number = text.strip().lower().rstrip("x×")
        if not number.replace(".", "", 1).isdecimal():
            return cls(parse_duration(text), relative=False)
        if number == text.strip():
            raise CoralQError(
                f"{option(name, text)}: add a unit, as in 72h, or an x for a multiple, as in 1.25x."
            )
        return cls(float(number), relative=True)

    def seconds(self, baseline: Sequence[Metrics], figure: str = "max_wait_s") -> float:
        return self.value * median(values_of(baseline, figure)) if self.relative else self.value


@dataclass
class Trials:
    """Replays of choices on one part of a log. Each choice is replayed once for each seed, and remembered."""

    replayer: Replayer
    seeds: Sequence[int]
    estimator: EstimatorMaker
    overrun: str
    longest: WaitLimit
    light: WaitLimit | None
    tried: Callable[[], object]  # Called after each choice, to show progress.
    runs: dict[Choice, list[Metrics]] = field(default_factory=dict)

    def of(self, choice: Choice) -> list[Metrics]:
        if choice not in self.runs:
            (self.runs[choice],) = self.replayer.metrics([self._variant(choice)], self.seeds).values()
            self.tried()
        return self.runs[choice]

    @property
    def baseline(self) -> list[Metrics]:
        return self.of(Choice())

    @property
    def limit_s(self) -> float:
        return self.longest.seconds(self.baseline)

    @property
    def light_limit_s(self) -> float | None:
        """None without that limit, and for a log that names no users."""
        if not self.light or not (before := values_of(self.baseline, LIGHT)):
            return None
        limit_s = self.light.seconds(self.baseline, LIGHT)
        allows_more = self.light.relative and self.light.value > 1
        return max(limit_s, median(before) + _SLACK_S) if allows_more else limit_s

    def spares_light_users(self, choice: Choice) -> bool:
        limit_s, waits_s = self.light_limit_s, values_of(self.of(choice), LIGHT)
        return limit_s is None or not waits_s or median(waits_s) <= limit_s

    def allows(self, choice: Choice) -> bool:
        """Whether it keeps the limits, and still runs every job."""
        runs = self.of(choice)
        return (
            max(run.max_wait_s for run in runs) <= self.limit_s
            and self.spares_light_users(choice)
            and all(ours.jobs >= theirs.jobs for ours, theirs in zip(runs, self.baseline, strict=True))
        )

    def beats(self, choice: Choice, other: Choice) -> bool:
        return gains(self.of(choice), self.of(other))

    def best_of(self, choices: Iterable[Choice]) -> Choice | None:
        """The lowest slowdown within the limits."""
        return min(filter(self.allows, choices), key=lambda each: slowdown(self.of(each)), default=None)

    def _variant(self, choice: Choice) -> Variant:
        estimator = "request" if choice.from_requests or choice.mode == "advisory" else self.estimator
        settings: dict[str, Any] = {"window_s": choice.window_s, "quantile": choice.quantile}
        if self.replayer.sites:
            settings |= {"factor": choice.factor, "changes": choice.changes}
            return Variant("slurm", estimator, mode=choice.mode, **settings)
        mode = "priority" if choice.mode == "priority" else None  # EASY plans with estimates as it is.
        return Variant("easy", estimator, self.overrun, mode=mode, **settings).plain


def slowdown(runs: Sequence[Metrics]) -> float:
    return median(run.mean_bounded_slowdown for run in runs)


def gains(ours: Sequence[Metrics], theirs: Sequence[Metrics]) -> bool:
    """Whether the median slowdown is lower by enough to matter."""
    return slowdown(ours) <= (1 - LEAST_GAIN) * slowdown(theirs)


def surely_gains(ours: Sequence[Metrics], theirs: Sequence[Metrics]) -> bool:
    """Whether that is no chance either, by Mann and Whitney's test. With two repeats, both must beat both."""
    pairs = len(ours) * len(theirs)
    wins = sum(a.mean_bounded_slowdown < b.mean_bounded_slowdown for a in ours for b in theirs)
    needed = pairs / 2 + _SURE * math.sqrt(pairs * (len(ours) + len(theirs) + 1) / 12)
    return gains(ours, theirs) and wins >= min(needed, pairs)
