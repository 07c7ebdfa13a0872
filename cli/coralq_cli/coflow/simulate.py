"""`coralq coflow simulate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.coflow.options import (
    PAPER_LINK_MBIT,
    FabricModel,
    LinkMbit,
    Slack,
    Step,
    TraceFile,
    make_fabric,
)
from coralq_cli.options import Json
from coralq_cli.output import print_json, progress_bar, warn
from coralq_emulation.fabric import Fabric
from coralq_workloads.errors import CoralQError
from coralq_workloads.files import atomic_path, check_writable

if TYPE_CHECKING:
    from coralq_cli.coflow.comparison import Comparison


def simulate(
    trace_file: TraceFile,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="P", help="fair, fifo, sebf, aalo, static, mdrl or progress. Repeatable. Default: all."
        ),
    ] = None,
    fabric_model: FabricModel = "physical",
    thresholds: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="static's thresholds: up to nine rising sizes, such as 10,100,1GB (a bare number is in MB), "
            "or a .json file from `coralq coflow search`. Default: the shipped ones.",
        ),
    ] = None,
    progress_thresholds: Annotated[
        str | None, typer.Option(metavar="LIST", help="The same, for progress.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A policy from `coralq coflow train`. Default: the shipped one."),
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Take mdrl's thresholds from this daemon.")
    ] = None,
    link_mbit: LinkMbit = PAPER_LINK_MBIT,
    step: Step = Fabric.step_s,
    slack: Slack = Fabric.slack,
    cct: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every coflow's CCT under every policy.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a report with plots.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare policies on a trace, by coflow completion time (CCT).

    Example: coralq coflow simulate trace.txt --policy aalo --policy mdrl --report coflows.html
    """
    from coralq_cli.coflow.comparison import Comparison
    from coralq_cli.coflow.lineup import Lineup
    from coralq_emulation.traces.text import read_trace

    fabric = make_fabric(fabric_model, link_mbit, step, slack)
    for output in filter(None, (cct, report)):
        check_writable(output)
        if output.resolve() == trace_file.resolve():
            raise CoralQError(f"{output}: this is the trace itself. Choose another file to write.")
    trace = read_trace(trace_file, warn)
    lineup = Lineup(fabric, {"static": thresholds, "progress": progress_thresholds}, model, server)
    with ExitStack() as connections:
        policies = lineup.policies(policy or [], connections)
        from coralq_emulation.simulator import simulation

        runs = []
        with progress_bar("Simulating") as progress:
            for each in policies:
                runs.append(simulation.simulate(trace, each, fabric))
                progress(len(runs), len(policies))
    comparison = Comparison(trace_file.name, trace, fabric, runs, lineup.trained_on(trace))
    if cct:
        _write_cct(cct, comparison)
    if report:
        from coralq_cli.reports.coflow import write_report

        write_report(report, comparison)
    if as_json:
        print_json(comparison.summary())
    else:
        comparison.print()


def _write_cct(path: Path, comparison: "Comparison") -> None:
    from coralq_emulation.traces.bins import bin_of

    lines = ["policy,coflow_id,bin,arrival_s,width,total_bytes,cct_s"]
    facts = [f"{c.id},{bin_of(c)},{c.arrival_s},{c.width},{c.total_bytes}" for c in comparison.trace.coflows]
    for run in comparison.runs:
        lines += [f"{run.policy},{fact},{cct_s:.9g}" for fact, cct_s in zip(facts, run.cct_s, strict=True)]
    with atomic_path(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8")
