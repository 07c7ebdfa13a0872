"""From names, files and classes to the policies that a comparison runs."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from coralq_common.errors import CoralQError, option
from coralq_emulation.orders import OrderSource
from coralq_emulation.policies import NAMED, POLICY_NAMES, Policy, Source, load_folder, named_policy
from coralq_emulation.thresholds import FixedThresholds, ThresholdSource
from coralq_emulation.tuned import load_tuned
from coralq_studies.names import load_class, name_of

ALL = "all"
SERVED = ("mdrl", "learned")

# A built-in name or `module:Class`; a policy; or a class or function that makes a source.
PolicyLike = str | Policy | Callable[[], Source]
Vector = Sequence[float] | Path  # Sizes in bytes, or a file from a search.


class Daemon(ThresholdSource, OrderSource, Protocol):
    """The shape of `coralq_proto.CoflowClient`."""

    def trained_on(self, *, order: bool = False) -> Sequence[str]: ...


class Entrant(NamedTuple):
    """A policy in a comparison. Each run calls `make`, so that a user's class starts afresh."""

    name: str
    make: Callable[[], Policy]
    trained_on: Sequence[str] = ()


@dataclass(frozen=True)
class Lineup:
    """What replaces the shipped sources. `connect` gives the daemon that serves `mdrl` and `learned`."""

    thresholds: Vector | None = None
    progress_thresholds: Vector | None = None
    model: Path | None = None
    connect: Callable[[], Daemon] | None = None

    def names(self, asked: Sequence[str], default: Sequence[str] = POLICY_NAMES) -> list[str]:
        """Those asked for, or the default ones. A policy that is configured runs even if it is not named."""
        names = [name for each in asked or default for name in (NAMED if each == ALL else [each])]
        vectors = {"static": self.thresholds, "progress": self.progress_thresholds}
        names += [name for name, vector in vectors.items() if vector is not None]
        usable = list(self._loaded) or ["mdrl", "learned"] * bool(self.connect)
        if not set(usable) & set(names):
            names += usable[:1]
        return list(dict.fromkeys(names))

    def entrant(self, name: str) -> Entrant:
        if name in SERVED and self.connect:
            daemon = self.connect()
            policy = Policy(name, daemon, NAMED[name].discipline)
            return Entrant(name, lambda: policy, daemon.trained_on(order=policy.discipline == "order"))
        vector = {"static": self.thresholds, "progress": self.progress_thresholds}.get(name)
        source = self._loaded.get(name) if vector is None else fixed_source(name, vector)
        return entrant_of(name if source is None else Policy(name, source, NAMED[name].discipline))

    @cached_property
    def _loaded(self) -> dict[str, Source]:
        sources = load_folder(self.model) if self.model else (None, None)
        return {name: source for name, source in zip(SERVED, sources, strict=True) if source}


def fixed_source(name: str, vector: Vector) -> ThresholdSource:
    """The source of `static` or `progress`."""
    if not isinstance(vector, Path):
        return FixedThresholds(vector)
    tuned = load_tuned(vector)
    if tuned.discipline != NAMED[name].discipline:
        raise CoralQError(
            f"{vector}: it was not tuned for `{name}`. Search again with {option('policy', name)}."
        )
    return tuned


def entrant_of(given: PolicyLike | Entrant) -> Entrant:
    if isinstance(given, Entrant):
        return given
    if isinstance(given, str) and ":" not in given:
        if given not in NAMED:
            raise CoralQError(
                f"{given!r} is not a coflow policy. Choose from {', '.join(NAMED)}, "
                "or give module:Class for your own."
            )
        given = named_policy(given)
    if isinstance(policy := given, Policy):
        return Entrant(policy.name, lambda: policy, policy.trained_on)
    if not isinstance(policy, str) and not callable(policy):
        kind = type(policy).__name__
        raise CoralQError(f"Each run needs a fresh source. Give the class {kind}, or Policy(name, source).")
    name, maker = name_of(policy), load_class(policy) if isinstance(policy, str) else policy
    entrant = Entrant(name, lambda: _own_policy(name, maker, explain=isinstance(policy, str)))
    entrant.make()  # So that a mistake shows before any run.
    return entrant


def _own_policy(name: str, maker: Callable[[], Any], explain: bool) -> Policy:
    made = _explained(name, maker)()
    source, discipline = (made.source, made.discipline) if isinstance(made, Policy) else (made, "sent")
    return Policy(name, _Explained(name, source) if explain and source else source, discipline)


class _Explained:
    """A source that was given by name, as on a command line. Its exceptions become one-line errors."""

    def __init__(self, name: str, source: Source) -> None:
        self._name, self._source = name, source

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(self._source, attribute)
        return _explained(self._name, value) if callable(value) else value


def _explained(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: object) -> Any:
        try:
            return function(*arguments)
        except Exception as error:  # This is the user's code, which may raise anything.
            frames = traceback.extract_tb(error.__traceback__)[1:]
            place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
            raise CoralQError(f"{name} raised {type(error).__name__}: {error}{place}.") from error

    return call
