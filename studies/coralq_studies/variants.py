"""One way to schedule a log: a policy, an estimator and their settings."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from coralq_backfill_sim import OVERRUN_RULES, POLICIES, Scheduler
from coralq_backfill_sim.modes import MODES, SiteFactor
from coralq_common.errors import CoralQError, option
from coralq_studies.estimators import ESTIMATORS, EstimatorMaker
from coralq_studies.names import check_names, name_of

NAMED_POLICIES = (*POLICIES, "slurm")
_STRONGEST = 1000
_LONGEST_CHANGES = 30  # Characters, in a label.


@dataclass(frozen=True)
class Variant:
    """`policy` and `estimator` are each a built-in name, `module:Class`, or a class.

    Give a class and never an instance, because every replay needs a fresh one. For a class that takes
    arguments, give a `functools.partial`. The policy `slurm` is the study's site, and any other is one pool.
    """

    policy: str | Callable[[], Scheduler] = "easy"
    estimator: EstimatorMaker = "request"
    overrun: str = "jump"  # `slurm` always has its own rule.
    _: KW_ONLY
    mode: str | None = None  # The daemon's. Under `slurm`, None is advisory.
    strength: float | None = None  # Of priority mode's site factor. None is a new deployment's.
    factor: SiteFactor | None = None  # That factor's whole shape. `strength` overrules its own.
    window_s: float | None = (
        None  # boost's, by default the study's; or priority mode's, in place of a strength.
    )
    quantile: float | None = None  # DCORAL's. None is that of the study's `Estimators`.
    changes: tuple[str, ...] = ()  # To the site, each as KEY=VALUE.

    def __post_init__(self) -> None:
        makers = ("policy", self.policy, NAMED_POLICIES), ("estimator", self.estimator, ESTIMATORS)
        for kind, maker, known in makers:
            check_names(kind, [maker] if isinstance(maker, str) else [], known, classes=True)
        check_names("overrun rule", [self.overrun], OVERRUN_RULES)
        check_names("mode", [] if self.mode is None else [self.mode], MODES)
        if self.factor and self.strength is None:
            object.__setattr__(self, "strength", self.factor.strength)
        if self.policy != "slurm" and (self.changes or self.strength is not None):
            raise CoralQError(
                f"Only the policy slurm takes changes or a strength, and not {self.policy_name}."
            )
        if self.strength is not None and not 0 <= self.strength <= _STRONGEST:
            raise CoralQError(f"{option('strength')} {self.strength:g}: give 0 to {_STRONGEST:,}.")
        if self.strength is not None and self.window_s is not None:
            raise CoralQError(f"Priority mode takes {option('strength')} or {option('window_s')}, not both.")
        # Equal schedules should have equal variants, or they would be replayed twice.
        settled: dict[str, Any] = {
            "changes": (self.changes,) if isinstance(self.changes, str) else tuple(self.changes)
        }
        if self.policy == "slurm":
            settled |= {"overrun": "slurm", "mode": self.mode or "advisory"}
            if self.mode == "priority" and self.strength is None and self.window_s is None:
                settled["strength"] = SiteFactor().strength
        for name, value in settled.items():
            object.__setattr__(self, name, value)

    @property
    def acts(self) -> bool:
        """Whether it has a mode that changes schedules."""
        return self.mode not in (None, "advisory")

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
        if self == SITE_AS_IT_IS:
            return "slurm as it is"
        changes = " ".join(self.changes)
        named = f"slurm with {changes}" if len(changes) <= _LONGEST_CHANGES else "slurm as changed"
        parts = [
            named if changes else self.policy_name,
            self.acts and self.mode,
            self.strength not in (None, SiteFactor().strength) and f"strength {self.strength:g}",
            self.window_s is not None and f"window {self.window_s / 3600:g} h",
            (self.acts or not changes or self.estimator != "request") and self.estimator_name,
            self.quantile and f"quantile {self.quantile:g}",
        ]
        return ", ".join(str(part) for part in parts if part)

    @property
    def own(self) -> bool:
        """Whether a part of it is the user's own class."""
        return self.policy not in NAMED_POLICIES or self.estimator not in ESTIMATORS

    @property
    def control(self) -> "Variant":
        """The same without learning. A request is never outlived, so the overrun rule makes no other one."""
        return replace(self, estimator="request", overrun="jump", quantile=None)

    @property
    def plain(self) -> "Variant":
        """The simplest variant with the same schedule."""
        return self.control if self.estimator == "request" else self

    def summary(self) -> dict[str, Any]:
        return {
            "policy": self.policy_name,
            "estimator": self.estimator_name,
            "overrun": self.overrun,
            "mode": self.mode,
            "strength": self.strength,
            "changes": list(self.changes),
        }


EASY, SITE_AS_IT_IS = Variant(), Variant("slurm")
ACTING_MODES = tuple(Variant("slurm", "dcoral", mode=mode) for mode in MODES if mode != "advisory")
EASY_PLUS_PLUS = Variant("sjbf", "last-two", "steps")


def standard_variants(overrun: str = "jump") -> list[Variant]:
    boosts = [Variant("boost", estimator, overrun) for estimator in ("request", "dcoral", "oracle")]
    return [Variant("easy", "request", overrun), EASY_PLUS_PLUS, Variant("easy", "dcoral", overrun), *boosts]
