"""The options that name a Slurm site, a what-if and a mode, and the variants that they stand for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.log_options import LogReader
from coralq_cli.output import warn
from coralq_common.errors import CoralQError

if TYPE_CHECKING:
    from coralq_backfill_sim.site import Site
    from coralq_studies import Variant
    from coralq_workloads import Workload

SitePath = Annotated[
    Path | None,
    typer.Option("--site", metavar="PATH", help="A slurm.conf, or a folder from `coralq site export`."),
]
Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change the site, as in PriorityWeightAge=5000, qos.normal.MaxJobsPU=20 or nodes.c01=+4. "
        "Repeatable.",
    ),
]
Infer = Annotated[bool, typer.Option(help="Take outages, users' caps and holds from the log.")]
Modes = Annotated[
    list[str] | None,
    typer.Option(
        "--mode", metavar="M", help="The daemon's mode: advisory, priority or soft-limit. Repeatable."
    ),
]
Strength = Annotated[
    float | None,
    typer.Option(
        metavar="S", help="How much priority mode's site factor weighs. Default: a new deployment's."
    ),
]


def require_site(site: Path | None, **flags: object) -> None:
    """`flags` are the options that mean nothing without a site."""
    for name, value in flags.items():
        if site is None and value is not None and value is not False:
            raise CoralQError(
                f"--{name} needs a Slurm site. Add --site PATH, with its slurm.conf or its export."
            )


def checked_site(path: Path | None, changes: Sequence[str] = ()) -> "Site | None":
    """Read a site before the log, so that a fault in it or in a change shows at once."""
    if path is None:
        return None
    from coralq_backfill_sim.site import read_site

    return read_site(path, changes)


def read_for_site(reader: LogReader, log: Sequence[Path], site: "Site | None") -> "Workload":
    """Where a site has nodes, they say which jobs are too large, and the log's size has no part in it."""
    from coralq_workloads.limits import MAX_PROCESSORS

    if site is None or not site.nodes:
        return reader.read(log)
    if reader.processors:
        warn(f"--processors changes nothing, because {site.name} has nodes. Change them with --set.")
    return replace(replace(reader, processors=MAX_PROCESSORS).read(log), processors=None)


def site_variants(
    estimators: Sequence[str],
    modes: Sequence[str],
    changes: Sequence[str],
    strength: float | None,
    window_s: float | None,
) -> list["Variant"]:
    """Each mode with each estimator. A mode that acts on estimates has the daemon's, DCORAL, by default."""
    from coralq_studies import Variant

    if strength is not None and "priority" not in modes:
        if not modes:
            raise CoralQError("--strength is a setting of priority mode. Add --mode priority.")
        warn("--strength is a setting of priority mode, so it changes nothing here.")
    return [
        Variant(
            "slurm",
            estimator,
            mode=mode,
            strength=strength if mode == "priority" else None,
            window_s=window_s if mode == "priority" else None,
            changes=tuple(changes),
        )
        for mode in modes or ["advisory"]
        for estimator in estimators or ["request" if mode == "advisory" else "dcoral"]
    ]
