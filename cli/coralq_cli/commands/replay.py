"""`coralq replay`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.fidelity_table import paragraph, print_judged_json
from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json, ModelFolder, Quantile, estimators_for
from coralq_cli.output import progress_bar, say
from coralq_cli.site_options import (
    Changes,
    Infer,
    Modes,
    SitePath,
    Strength,
    checked_site,
    read_for_site,
    require_site,
    site_variants,
)
from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError
from coralq_common.files import check_outputs


@reads_logs
def replay(
    log: Log,
    reader: LogReader,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="P", help="fcfs, easy, sjbf, conservative, boost, slurm or module:Class. Repeatable."
        ),
    ] = None,
    estimator: Annotated[
        list[str] | None,
        typer.Option(
            metavar="E",
            help="request, oracle, last-two, last-similar, max-ratio, dcoral or module:Class. Repeatable.",
        ),
    ] = None,
    site: SitePath = None,
    changes: Changes = None,
    infer: Infer = False,
    mode: Modes = None,
    strength: Strength = None,
    overrun: Annotated[
        str, typer.Option(metavar="RULE", help="For a job that outlives its plan: jump, steps, slurm or pbs.")
    ] = "jump",
    quantile: Quantile = 0.9,
    window: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="boost's window, such as 48h. Default: EASY's longest wait."),
    ] = None,
    jitter: Annotated[
        int, typer.Option(metavar="SEED", min=0, help="Delay submissions by up to 60 s. 0 leaves them.")
    ] = 0,
    model: ModelFolder = None,
    server: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Take dcoral's estimates from this daemon.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every job's start in every run.")
    ] = None,
    schedule_format: Annotated[
        str, typer.Option(metavar="FORMAT", help="csv, or evalys, which writes one file for each run.")
    ] = "csv",
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page on what would be gained and lost.")
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Jittered replays, for ranges. Default: 1; with --report 5, or 3 past 100,000 jobs.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Replay a log under scheduling policies and runtime estimators.

    Runs each pair of --policy (default: easy) and --estimator (default: request). With neither, runs the
    standard comparison. With --site, the policy is that site's own Slurm, and whatever --set or --mode
    changes is compared with the site as it is.

    \b
    Example: coralq replay jobs.txt --report report.html
             coralq replay jobs.txt --site slurm.conf --set PriorityWeightAge=5000
    """
    from coralq_backfill_sim import OVERRUN_RULES
    from coralq_cli.comparison_table import print_comparison
    from coralq_cli.compile_notice import compile_notice
    from coralq_studies import Variant, compare
    from coralq_studies.names import check_names
    from coralq_studies.variants import standard_variants

    policies = policy or ["slurm" if site else "easy"]
    require_site(
        site, set=changes, infer=infer, mode=mode, strength=strength, **{"policy slurm": "slurm" in policies}
    )
    if (changes or mode or strength is not None) and "slurm" not in policies:
        raise CoralQError("--set, --mode and --strength act on the site's own policy. Add --policy slurm.")
    window_s = None if window is None else parse_duration(window, bare_unit_s=1)
    check_names("overrun rule", [overrun], OVERRUN_RULES)
    variants = [] if policy or estimator or site else standard_variants(overrun)
    for name in () if variants else policies:
        if name == "slurm":
            variants += site_variants(estimator or (), mode or (), changes or (), strength, window_s)
        else:
            variants += [Variant(name, each, overrun) for each in estimator or ["request"]]
    variants = list(dict.fromkeys(variants))
    check_names("schedule format", [schedule_format], ["csv", "evalys"])
    if jitter and report:
        raise CoralQError("--report jitters its own repeats. Leave out --jitter.")
    schedules = [schedule] if schedule else []
    if schedule and schedule_format == "evalys" and len(variants) > 1:
        names = [
            "-".join(filter(None, [each.policy_name, each.estimator_name, each.mode])) for each in variants
        ]
        schedules = [schedule.parent / f"{schedule.stem}-{name}{schedule.suffix}" for name in names]
    found = checked_site(site, changes or ())
    check_outputs([*schedules, report], [*log, *(found.files if found else ())])
    estimators = estimators_for(model, quantile, server)
    workload = read_for_site(reader, log, found if set(policies) == {"slurm"} else None)
    with compile_notice(), progress_bar("Replaying") as progress:
        comparison = compare(
            workload,
            variants,
            site=site,
            infer=infer,
            estimators=estimators,
            repeats=repeats or (None if report else 1),
            window_s=window_s,
            jitter=jitter,
            control=bool(report or repeats or mode),
            progress=progress,
        )
    if schedule and schedule_format == "evalys":
        comparison.write_evalys(schedules)
    elif schedule:
        comparison.write_schedules(schedule)
    answer = None
    if report:
        from coralq_cli.reports.replay import write_report

        answer = write_report(comparison, report)
    written = [str(path) for path in filter(None, [*schedules, report])]
    if as_json:
        print_judged_json(
            comparison.summary() | {"written": written} | ({"answer": answer} if answer else {})
        )
        return
    print_comparison(comparison)  # Only now, so that a closed pipe loses no file.
    if written:
        say("\n".join(["", *([paragraph(answer), ""] if answer else []), f"Wrote {', '.join(written)}"]))
