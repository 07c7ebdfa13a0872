"""`coralq coflow simulate`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.coflow import options
from coralq_cli.options import Json
from coralq_cli.output import print_json, progress_bar, warn
from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path, check_outputs, write_text
from coralq_emulation.fabric import Fabric

if TYPE_CHECKING:
    from coralq_studies.coflow.comparison import TraceComparison
    from coralq_studies.coflow.paired import Sample


def simulate(
    trace_files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="TRACE", help="Traces in the coflow-benchmark format. Several are paired."),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="P",
            help="fair, fifo, sebf, aalo, static, mdrl, progress and learned (the default); single, gittins, "
            "rule, philae, sincronia, all, or module:Class for your own. Repeatable.",
        ),
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=10_000,
            metavar="N",
            help="Run N perturbed copies of each TRACE, and N traces of each --kind. The seeds start at 1.",
        ),
    ] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Also run made-up traffic of this kind, as for generate. Repeatable."
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="P", help="The policy to compare with. Default: mdrl on one trace, else aalo."),
    ] = None,
    fabric_model: options.FabricModel = "physical",
    thresholds: options.Thresholds = None,
    progress_thresholds: options.ProgressThresholds = None,
    model: options.PolicyFolder = None,
    server: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Take mdrl and learned from this daemon.")
    ] = None,
    link_mbit: options.LinkMbit = options.PAPER_LINK_MBIT,
    step: options.Step = Fabric.step_s,
    slack: options.Slack = Fabric.slack,
    cct: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every coflow's CCT under every policy.")
    ] = None,
    report: options.Report = None,
    as_json: Json = False,
) -> None:
    """Compare policies on one trace or many, by coflow completion time (CCT).

    Example: coralq coflow simulate trace.txt --policy aalo --policy mdrl --report coflows.html
    """
    from coralq_cli.coflow import simulate_tables as tables
    from coralq_cli.coflow.policy_flags import PolicyFlags
    from coralq_emulation.traces.traffic import check_kind
    from coralq_studies.coflow.comparison import compare_on_trace
    from coralq_studies.coflow.paired import compare_coflow_policies

    files, kinds = trace_files or [], list(map(check_kind, kind or []))
    if not files and not kinds:
        raise CoralQError(
            "Give a TRACE, or --kind for made-up traffic. `coralq coflow generate` writes a trace."
        )
    fabric = options.make_fabric(fabric_model, link_mbit, step, slack)
    flags = PolicyFlags(thresholds, progress_thresholds, model, server)
    check_outputs([cct, report], [*files, *flags.files()])
    samples, count = _samples(files, kinds, seeds), (len(files) + len(kinds)) * (seeds or 1)
    with ExitStack() as opened:
        lineup, first = flags.lineup(opened), next(samples)
        entrants = list(map(lineup.entrant, lineup.names(policy or [])))
        progress = opened.enter_context(progress_bar("Simulating"))
        if count == 1 and not seeds:
            single = compare_on_trace(*first[:2], entrants, fabric, baseline=baseline, progress=progress)
            opened.close()
            _show_one(single, cct, report, as_json)
            return

        table = cct and opened.enter_context(
            opened.enter_context(atomic_path(cct)).open("w", encoding="utf-8", errors="replace")
        )
        numbers = iter(range(1, count + 1))

        def on_trace(comparison: "TraceComparison") -> None:
            done = next(numbers)
            if table:
                table.write(f"{tables.CCT_COLUMNS},trace\n" * (done == 1))
                table.write(tables.cct_rows(comparison, with_trace=True))
            progress(done, count)

        paired = compare_coflow_policies(
            chain([first], samples), entrants, fabric, baseline=baseline, on_trace=on_trace
        )
    if report:
        from coralq_cli.reports.coflow import write_paired_report

        write_paired_report(report, paired)
    if as_json:
        print_json(paired.summary())
    else:
        tables.print_paired(paired)


def _samples(files: list[Path], kinds: list[str], seeds: int | None) -> Iterator["Sample"]:
    from coralq_emulation.traces.text import read_trace
    from coralq_emulation.traces.traffic import traffic_trace
    from coralq_studies.coflow.paired import Sample, perturbed_samples

    if missing := [path for path in files if not os.path.exists(path)]:  # noqa: PTH110 - It never raises.
        read_trace(missing[0])  # Its error should not wait for the runs on the other traces.
    numbers, names_differ = range(1, (seeds or 1) + 1), len({path.name for path in files}) == len(files)
    for path in files:
        name, trace = path.name if names_differ else str(path), read_trace(path, warn)
        yield from perturbed_samples(name, trace, numbers) if seeds else [Sample(name, trace)]
    for kind in kinds:
        yield from (Sample(f"{kind}, seed {seed}", traffic_trace(kind, seed)) for seed in numbers)


def _show_one(comparison: "TraceComparison", cct: Path | None, report: Path | None, as_json: bool) -> None:
    from coralq_cli.coflow import simulate_tables as tables

    if cct:
        write_text(cct, f"{tables.CCT_COLUMNS}\n{tables.cct_rows(comparison)}")
    if report:
        from coralq_cli.reports.coflow import write_report

        write_report(report, comparison)
    if as_json:
        print_json(comparison.summary())
    else:
        tables.print_comparison(comparison)
