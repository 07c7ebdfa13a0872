"""`coralq site`."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from coralq_cli.options import Json
from coralq_cli.output import duration, print_json, print_table, say, warn

_ROWS_SHOWN = 40

app = typer.Typer(
    help="Save and read a Slurm site's configuration.\n\nExample: coralq site export my-site",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def export(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to save it. An earlier export is replaced.")
    ],
    days: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=7300, help="How many days of jobs and reservations to save."),
    ] = 365,
    jobs: Annotated[bool, typer.Option(help="Whether to save the jobs too.")] = True,
    as_json: Json = False,
) -> None:
    """Save this Slurm cluster's configuration, accounts and jobs, for a replay. It changes nothing in Slurm.

    Example: coralq site export my-site --days 90
    """
    from coralq_backfill_sim.site.export import JOBS, export_site

    saved = export_site(folder, days=days, jobs=jobs)
    for warning in saved.warnings:
        warn(f"Warning: {warning}")
    if as_json:
        print_json({"folder": str(folder), "files": list(saved.files), "warnings": list(saved.warnings)})
        return
    say(f"Saved in {folder}: {', '.join(saved.files)}")
    say(f"Next: {shlex.join(['coralq', 'site', 'inspect', str(folder)])}")
    if JOBS in saved.files:
        say(f"      {shlex.join(['coralq', 'replay', str(folder / JOBS), '--site', str(folder)])}")


@app.command("inspect")
def inspect_site(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A site's folder, or a slurm.conf.")],
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Show the site with this change, as a replay takes it."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what a site's folder or a slurm.conf holds, and what the replay ignores.

    Example: coralq site inspect /etc/slurm/slurm.conf
    """
    from coralq_backfill_sim.site import read_site
    from coralq_backfill_sim.site.summary import summarise

    facts = summarise(read_site(path, changes or ()))
    for warning in facts["warnings"]:
        warn(f"Warning: {warning}")
    if as_json:
        print_json(facts)
        return
    say(facts["site"] + (f", Slurm {facts['slurm_version']}" if facts["slurm_version"] else ""))
    _describe_machine(facts)
    _describe_policy(facts)
    say(f"Not modelled:{'' if facts['not_modelled'] else ' nothing that affects scheduling'}")
    for name in facts["not_modelled"]:
        say(f"  {name}")


def _describe_machine(facts: dict[str, Any]) -> None:
    if not facts["nodes"]:
        say("Machine: no nodes are named, so it is one pool, as large as the log's")
        return
    say(f"Machine: {facts['nodes']:,} nodes, {facts['cpus']:,} CPUs, {facts['gpus']:,} GPUs")
    kinds = [
        [
            _cut(kind["names"]),
            _cut(",".join(kind["features"])),
            ",".join(f"{name}:{count}".lstrip(":") for name, count in kind["gpus"].items()),
            *(f"{kind['nodes']:,}", f"{kind['cpus']:,}", f"{kind['memory_mib'] / 1024:,.1f} GiB"),
        ]
        for kind in facts["node_kinds"]
    ]
    _table(["Nodes", "Features", "GPUs", "Count", "CPUs", "Memory"], kinds, 3)
    partitions = [
        [
            row["name"] + "*" * row["default"] + ("" if row["up"] else " (down)"),
            "whole nodes" if row["exclusive"] else "shared",
            row["qos"],
            *(f"{row[key]:,}" for key in ("nodes", "cpus", "gpus", "priority_tier")),
            duration(row["max_time_s"]),
        ]
        for row in facts["partitions"]
    ]
    _table(["Partition", "Use", "QOS", "Nodes", "CPUs", "GPUs", "Tier", "MaxTime"], partitions, 3)


def _describe_policy(facts: dict[str, Any]) -> None:
    qos = [
        [
            row["name"],
            *(_limits(row[scope]) for scope in ("group", "per_account", "per_user")),
            f"{row['priority']:,}",
            duration(row["max_wall_s"]),
        ]
        for row in facts["qos"]
    ]
    _table(["QOS", "In all", "For each account", "For each user", "Priority", "MaxWall"], qos, 4)
    say("")
    say(f"Priority: {_priority(facts['priority'])}")
    scheduler, preemption = facts["scheduler"], facts["preemption"]
    backfill = (
        f"every {duration(scheduler['bf_interval_s'])}, {scheduler['bf_max_job_test']:,} jobs deep, "
        f"{duration(scheduler['bf_window_s'])} ahead"
    )
    say(f"Backfill: {backfill if scheduler['backfill'] else 'off'}")
    say(f"Preemption: {'off' if preemption['by'] == 'none' else 'by {by}, {mode}'.format(**preemption)}")
    accounts = (
        f"{facts['accounts']:,}, with {facts['users']:,} users; "
        f"{facts['associations_with_limits']:,} associations have limits"
    )
    say(f"Accounts: {accounts if facts['accounts'] else 'not known, so all users have equal shares'}")
    say(f"Reservations: {facts['reservations']:,}")


def _priority(priority: dict[str, Any]) -> str:
    weights = {
        key.removeprefix("weight_").replace("_", " "): value
        for key, value in priority.items()
        if key.startswith("weight_") and key != "weight_tres"
    } | priority["weight_tres"]
    ranked = sorted((item for item in weights.items() if item[1]), key=lambda item: -item[1])
    if not priority["multifactor"] or not ranked:
        return "by arrival"
    text = ", ".join(f"{name} {weight:,.10g}" for name, weight in ranked)
    if priority["weight_fair_share"]:
        kind = "classic fair share" if "no_fair_tree" in priority["flags"] else "Fair Tree"
        decay = (
            f"a half-life of {duration(priority['half_life_s'])}" if priority["half_life_s"] else "no decay"
        )
        text += f"; {kind}, with {decay}"
    return text


def _limits(limits: Mapping[str, Any]) -> str:
    parts = [] if limits["jobs"] is None else [f"jobs={limits['jobs']}"]
    parts += [f"{name}={value:.0f}{'M' * (name == 'mem')}" for name, value in limits["tres"].items()]
    parts += [f"{name}-minutes={value:.0f}" for name, value in limits["running_tres_minutes"].items()]
    return ",".join(parts)


def _cut(text: str) -> str:
    return text if len(text) <= 40 else f"{text[:37]}..."


def _table(headers: list[str], rows: list[list[str]], text_columns: int) -> None:
    if rows:
        say("")
        print_table(headers, rows[:_ROWS_SHOWN], text_columns)
    if len(rows) > _ROWS_SHOWN:
        say(f"and {len(rows) - _ROWS_SHOWN:,} more, which --json lists")
