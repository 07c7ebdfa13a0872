"""One way to schedule a log: a policy, an estimator and their settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from coralq_backfill_sim import OVERRUN_RULES, POLICIES, Scheduler
from coralq_studies.estimators import ESTIMATORS, EstimatorMaker
from coralq_studies.names import check_names, name_of


@dataclass(frozen=True)
class Variant:
    """`policy` and `estimator` are each a built-in name, `module:Class`, or a class.

    Give a class and never an instance, because every replay needs a fresh one. For a class that takes
    arguments, give a `functools.partial`.
    """

    policy: str | Callable[[], Scheduler] = "easy"
    estimator: EstimatorMaker = "request"
    overrun: str = "jump"
    window_s: float | None = None  # boost's. None is the comparison's.
    quantile: float | None = None  # DCORAL's. None is that of the comparison's `Estimators`.

    def __post_init__(self) -> None:
        makers = ("policy", self.policy, POLICIES), ("estimator", self.estimator, ESTIMATORS)
        for kind, maker, known in makers:
            check_names(kind, [maker] if isinstance(maker, str) else [], known, classes=True)
        check_names("overrun rule", [self.overrun], OVERRUN_RULES)

    @property
    def policy_name(self) -> str:
        return name_of(self.policy)

    @property
    def estimator_name(self) -> str:
        return name_of(self.estimator)

    @property
    def label(self) -> str:
        if self == EASY_PLUS_PLUS:
            return "EASY++"
        window = [f"window {self.window_s / 3600:g} h"] if self.window_s is not None else []
        quantile = [f"quantile {self.quantile:g}"] if self.quantile else []
        return ", ".join([self.policy_name, self.estimator_name, *window, *quantile])

    @property
    def own(self) -> bool:
        """Whether a part of it is the user's own class."""
        return self.policy not in POLICIES or self.estimator not in ESTIMATORS

    @property
    def control(self) -> "Variant":
        """The same without learning. A request is never outlived, so the overrun rule makes no other one."""
        return replace(self, estimator="request", overrun="jump", quantile=None)

    @property
    def plain(self) -> "Variant":
        """The simplest variant with the same schedule."""
        return self.control if self.estimator == "request" else self

    def summary(self) -> dict[str, Any]:
        return {"policy": self.policy_name, "estimator": self.estimator_name, "overrun": self.overrun}


EASY = Variant()
EASY_PLUS_PLUS = Variant("sjbf", "last-two", "steps")


def standard_variants(overrun: str = "jump") -> list[Variant]:
    boosts = [Variant("boost", estimator, overrun) for estimator in ("request", "dcoral", "oracle")]
    return [Variant("easy", "request", overrun), EASY_PLUS_PLUS, Variant("easy", "dcoral", overrun), *boosts]
