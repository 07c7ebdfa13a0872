"""The sweep file, and the cells that it stands for."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from coralq_cli.sweep.cell import MODEL_FOLDER, Cell, digests_of
from coralq_common.errors import CoralQError
from coralq_common.toml_file import read_toml

Names = Annotated[list[str], Field(min_length=1)]
Seeds = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]
Value = bool | int | float | str
Axis = Value | Annotated[list[Value], Field(min_length=1)]
Draft = tuple[dict[str, Any], list[list[str]], Sequence[str]]  # A cell's labels, commands and input files.

MOST_CELLS = 100_000
# The grid sets these itself, or every cell would write the same file.
_RESERVED = {"json", "policy", "estimator", "seed", "jitter", "out", "schedule", "report", "cct"}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Section(_Table):
    AXES: ClassVar[tuple[str, ...]] = ("seeds",)
    options: dict[str, Axis | dict[str, Axis]] = {}

    def size(self) -> int:
        """How many cells it stands for, found without making any."""
        own = [getattr(self, name) for name in self.AXES]
        return math.prod(len(axis or [None]) for axis in (*own, *self._option_axes().values()))

    def _option_axes(self) -> dict[str, list[Value]]:
        """A list among the options is one more axis of the grid."""
        axes: dict[str, list[Value]] = {}
        for name, given in self.options.items():
            parts = (
                {f"{name}.{key}": given[key] for key in given} if isinstance(given, dict) else {name: given}
            )
            axes |= {label: each if isinstance(each, list) else [each] for label, each in parts.items()}
        return axes

    def _flag_sets(self) -> Iterator[tuple[dict[str, Value], list[str]]]:
        """Each combination of the options, as labels and as flags."""
        axes = self._option_axes()
        for values in product(*axes.values()):
            chosen = dict(zip(axes, values, strict=True))
            yield chosen, [_flag(label, value) for label, value in chosen.items()]


def _flag(label: str, value: Value) -> str:
    name, _, key = label.partition(".")
    name = name.replace("_", "-")
    if key:
        return f"--{name}={key}={value}"
    return f"--{'no-' * (not value)}{name}" if isinstance(value, bool) else f"--{name}={value}"


class _Replay(_Section):
    AXES = ("logs", "policies", "estimators", "seeds")
    logs: Names
    policies: Names = ["easy"]
    estimators: Names = ["request"]
    seeds: Seeds = [0]

    def drafts(self) -> Iterator[Draft]:
        axes = product(self.logs, self._flag_sets(), self.policies, self.estimators, self.seeds)
        for log, (options, flags), policy, estimator, seed in axes:
            # The defaults are those of the command.
            if "site" in options and "policies" not in self.model_fields_set:
                policy = "slurm"
            if options.get("mode", "advisory") != "advisory" and "estimators" not in self.model_fields_set:
                estimator = "dcoral"
            labels = {"input": log, "policy": policy, "estimator": estimator, "seed": seed}
            own = [f"--policy={policy}", f"--estimator={estimator}", f"--jitter={seed}"]
            yield labels | options, [["replay", *own, *flags, "--json", "--", log]], [log]


class _Coflow(_Section):
    AXES = ("traces", "policies")
    traces: Names
    policies: Names

    def drafts(self) -> Iterator[Draft]:
        for trace, (options, flags), policy in product(self.traces, self._flag_sets(), self.policies):
            command = ["coflow", "simulate", f"--policy={policy}", *flags, "--json", "--", trace]
            yield {"input": trace, "policy": policy, **options}, [command], [trace]


class _Train(_Section):
    logs: list[str] = []
    evaluate: Names
    seeds: Seeds = [0]

    def drafts(self) -> Iterator[Draft]:
        for (options, flags), seed in product(self._flag_sets(), self.seeds):
            commands = [
                ["train", f"--out={MODEL_FOLDER}", f"--seed={seed}", *flags, "--json", "--", *self.logs]
            ]
            commands += [
                ["evaluate", f"--model={MODEL_FOLDER}", "--json", "--", log] for log in self.evaluate
            ]
            labels = {"input": " ".join(self.logs), "estimator": "dcoral", "seed": seed}
            yield labels | options, commands, [*self.logs, *self.evaluate]


class _CoflowTrain(_Section):
    traces: list[str] = []
    seeds: Seeds = [0]

    def drafts(self) -> Iterator[Draft]:
        for (options, flags), seed in product(self._flag_sets(), self.seeds):
            own = [f"--out={MODEL_FOLDER}", f"--seed={seed}", "--resume"]
            command = ["coflow", "train", *own, *flags, "--json", "--", *self.traces]
            yield (
                {"input": " ".join(self.traces), "policy": "mdrl", "seed": seed} | options,
                [command],
                self.traces,
            )


class SlurmSettings(_Table):
    time: str = "1h"
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    mem: str | None = None


class Grid(_Table):
    version: Literal[1] = 1
    replay: list[_Replay] = []
    coflow: list[_Coflow] = []
    train: list[_Train] = []
    coflow_train: list[_CoflowTrain] = []
    slurm: SlurmSettings = SlurmSettings()


def read_grid(path: Path) -> Grid:
    fields = read_toml(path, Grid().version)
    for kind in _KINDS:  # [replay] means the same as one [[replay]].
        if isinstance(fields.get(kind), dict):
            fields[kind] = [fields[kind]]
    try:
        return Grid.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        raise CoralQError(f"{path}: {place}: {first['msg']}. See `coralq sweep --help`.") from error


_KINDS = ("replay", "coflow", "train", "coflow_train")


def cells_of(grid: Grid, path: Path, out: Path) -> list[Cell]:
    """A cell is named by its commands and its files' content, so a changed one is run again."""
    if (size := sum(section.size() for kind in _KINDS for section in getattr(grid, kind))) > MOST_CELLS:
        raise CoralQError(
            f"{path}: it has {size:,} cells, and a sweep takes {MOST_CELLS:,}. Shorten its lists."
        )
    base, cells, release, folders = path.resolve().parent, {}, version("coralq"), out.resolve() / "cells"
    site_files = cache(lambda name: _files_of_site(base / name))
    source = cache(lambda name: _source_of(name, base))
    digest = cache(lambda name: digests_of(base / name))
    for kind in _KINDS:
        for section in getattr(grid, kind):
            if reserved := _RESERVED.intersection(section.options):
                raise CoralQError(f"{path}: {kind}.options: a sweep cannot set {min(reserved)}. Remove it.")
            for labels, commands, inputs in section.drafts():
                files = [*inputs, *(str(labels[key]) for key in ("model", "target") if key in labels)]
                files += [
                    each for key, each in labels.items() if key != "input" and str(each).endswith(".json")
                ]
                files += [each for key in ("policy", "estimator") for each in source(labels.get(key, ""))]
                files += site_files(str(labels["site"])) if kind == "replay" and "site" in labels else []
                try:
                    identity = json.dumps([release, commands, [digest(name) for name in files]])
                except OSError as error:
                    raise CoralQError(f"{path}: cannot read {error.filename}: {error.strerror}.") from error
                name = hashlib.sha256(identity.encode()).hexdigest()[:16]
                folder, digests = folders / name, {each: digest(each) for each in files}
                cells[name] = Cell({"kind": kind, **labels}, commands, digests, base, folder)
    if not cells:
        raise CoralQError(f"{path}: there is nothing to run. Add one of the tables {', '.join(_KINDS)}.")
    return list(cells.values())


def _source_of(name: str, base: Path) -> list[str]:
    """The file of a `module:Class`, if it is beside the sweep's, so that an edit runs its cells again."""
    module, _, own_class = name.partition(":")
    stem = module.replace(".", "/")
    return [each for each in (f"{stem}.py", f"{stem}/__init__.py") if own_class and (base / each).is_file()]


def _files_of_site(path: Path) -> list[str]:
    """With those that its slurm.conf includes."""
    from coralq_backfill_sim.site import read_site

    return [str(each) for each in read_site(path).files]
