"""`coralq coflow simulate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.coflow import options
from coralq_cli.options import Json
from coralq_cli.output import print_json, progress_bar, warn
from coralq_common.files import check_outputs, write_text
from coralq_emulation.fabric import Fabric


def simulate(
    trace_file: options.TraceFile,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="P", help="fair, fifo, sebf, aalo, static, mdrl or progress. Repeatable. Default: all."
        ),
    ] = None,
    fabric_model: options.FabricModel = "physical",
    thresholds: options.Thresholds = None,
    progress_thresholds: options.ProgressThresholds = None,
    model: options.PolicyFolder = None,
    server: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Take mdrl's thresholds from this daemon.")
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
    """Compare policies on a trace, by coflow completion time (CCT).

    Example: coralq coflow simulate trace.txt --policy aalo --policy mdrl --report coflows.html
    """
    from coralq_cli.coflow.comparison import Comparison
    from coralq_cli.coflow.lineup import Lineup, PolicyFlags
    from coralq_emulation.traces.text import read_trace

    fabric = options.make_fabric(fabric_model, link_mbit, step, slack)
    flags = PolicyFlags(thresholds, progress_thresholds, model, server)
    check_outputs([cct, report], [trace_file, *flags.files()])
    trace = read_trace(trace_file, warn)
    lineup = Lineup(fabric, flags)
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
        write_text(cct, comparison.cct_csv())
    if report:
        from coralq_cli.reports.coflow import write_report

        write_report(report, comparison)
    if as_json:
        print_json(comparison.summary())
    else:
        comparison.print()
