"""`coralq coflow emulate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.coflow import options
from coralq_cli.options import Json
from coralq_cli.output import print_json, warn
from coralq_common.errors import CoralQError
from coralq_common.files import check_outputs, write_text

if TYPE_CHECKING:
    from coralq_emulation.testbed.scaling import Scaling
    from coralq_emulation.testbed.settings import Settings

_MOST_PORTS_AS_HOSTS = 8
_EMULATED_LINK_MBIT = 5.0


def emulate(
    trace_file: Annotated[
        Path | None,
        typer.Argument(
            metavar="TRACE", help="A trace in the coflow-benchmark format. Default: a built-in workload."
        ),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="P", help="fair, aalo, static, mdrl, progress or fifo. Repeatable. Default: all but fifo."
        ),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="How often to run each policy.")] = 3,
    hosts: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How many hosts. Default: the trace's ports if at most 8, and else 6."
        ),
    ] = None,
    link_mbit: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Each link's rate. Default: 50, or 5 under software emulation."),
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Scale the trace so that a run takes about this long, or give 0 to run it as it is. "
            "Default: 20 if it would take over 30 s, and else 0.",
        ),
    ] = None,
    step: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="The time between choices of thresholds. Default: 0.05, or a scaled trace's 10 s, scaled.",
        ),
    ] = None,
    thresholds: options.Thresholds = None,
    progress_thresholds: options.ProgressThresholds = None,
    model: options.PolicyFolder = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="ADDR", help="Take mdrl's thresholds from this daemon. Default: a private one."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Which built-in workload to draw.")] = 0,
    qdisc: Annotated[
        str, typer.Option(metavar="NAME", help="prio, htb, or auto for prio where the kernel has it.")
    ] = "auto",
    deadline: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Fail a run that takes longer. Default: four times its prediction, + 15 s.",
        ),
    ] = None,
    vm: Annotated[bool, typer.Option("--vm", help="Run in QEMU, on the distribution's kernel.")] = False,
    kvm: Annotated[
        bool, typer.Option(help="Use KVM for the VM where it works, or software emulation.")
    ] = True,
    kernel: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An unpacked kernel package, for the VM.")
    ] = None,
    cct: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every coflow's CCT in every run.")
    ] = None,
    save_trace: Annotated[
        Path | None, typer.Option(metavar="OUT.txt", help="Write the trace as it is run, folded and scaled.")
    ] = None,
    report: options.Report = None,
    as_json: Json = False,
) -> None:
    """Compare policies on real TCP transfers, on Mininet.

    The transfers pass through tc priority queues. It needs no root and changes nothing on this machine. If a
    run fails, it exits with 1.

    Example: coralq coflow emulate --policy fair --policy mdrl --report testbed.html
    """
    from coralq_cli.coflow.emulate_lineup import Lineup
    from coralq_cli.coflow.emulate_results import Results
    from coralq_cli.coflow.emulate_runs import KvmError, Machine, run_all
    from coralq_cli.coflow.lineup import PolicyFlags
    from coralq_emulation.testbed.experiment import predict
    from coralq_emulation.testbed.requirements import require
    from coralq_emulation.testbed.scaling import LONGEST_RUN_S, SHORTEST_STEP_S
    from coralq_emulation.testbed.vm import kvm_is_open
    from coralq_emulation.traces.text import format_trace

    if not vm and (kernel or not kvm):
        raise CoralQError("--kernel and --no-kvm are settings of the VM. Add --vm, or leave them out.")
    _check_seconds("--duration", duration or None, 0.1, LONGEST_RUN_S)
    _check_seconds("--step", step, SHORTEST_STEP_S, LONGEST_RUN_S)
    _check_seconds("--deadline", deadline, 0.1, 10 * LONGEST_RUN_S)
    flags = PolicyFlags(thresholds, progress_thresholds, model, server)
    check_outputs([cct, save_trace, report], [trace_file, *flags.files()])

    def experiment(machine: Machine) -> tuple[Results, int]:
        rate = _EMULATED_LINK_MBIT if link_mbit is None and machine.emulated else link_mbit
        settings, scaling = _fit(trace_file, seed, hosts, rate, qdisc, duration, step)
        lineup = Lineup(scaling, policy or [], flags)
        require(vm=vm, qdisc=qdisc, kernel=kernel)
        results = Results(trace_file.name if trace_file else None, settings, scaling)
        warn("\n".join(results.description()))
        with ExitStack() as connections:
            results.series = predict(scaling, lineup.policies(connections))
            results.trained = lineup.trained
            return results, run_all(results, machine, repeats, deadline)

    try:
        results, exit_code = experiment(Machine(vm, vm and kvm and kvm_is_open(), kernel))
    except KvmError as error:
        # The links are slower there, so the trace is fitted anew.
        warn(f"Warning: with KVM, {error} Trying software emulation.")
        results, exit_code = experiment(Machine(vm, False, kernel))

    if results.error:
        warn(f"Failed: {results.error}")
    if as_json:
        print_json(results.summary())
    else:
        results.print()
    if save_trace:
        write_text(save_trace, format_trace(results.scaling.trace))
    if cct and results.measured:
        write_text(cct, results.cct_csv())
    if report and results.measured:
        from coralq_cli.reports.testbed import write_report

        write_report(report, results)
    raise typer.Exit(exit_code)


def _check_seconds(flag: str, seconds: float | None, least: float, most: float) -> None:
    if seconds is not None and not least <= seconds <= most:
        raise CoralQError(f"{flag} {seconds:g}: give {least:g} to {most:g} seconds.")


def _fit(
    trace_file: Path | None,
    seed: int,
    hosts: int | None,
    link_mbit: float | None,
    qdisc: str,
    duration_s: float | None,
    step_s: float | None,
) -> tuple["Settings", "Scaling"]:
    from coralq_emulation.testbed.scaling import fit
    from coralq_emulation.testbed.settings import Settings
    from coralq_emulation.testbed.workload import builtin_trace
    from coralq_emulation.traces.text import read_trace

    trace = read_trace(trace_file, warn) if trace_file else None
    if trace is None and duration_s:
        raise CoralQError("--duration scales a TRACE. The built-in workload always takes about 3 s a run.")
    if hosts is None:
        hosts = max(trace.ports, 2) if trace and trace.ports <= _MOST_PORTS_AS_HOSTS else Settings.hosts
    settings = Settings(hosts, Settings.link_mbit if link_mbit is None else link_mbit, qdisc)
    return settings, fit(
        trace or builtin_trace(settings, seed), settings, duration_s=duration_s, step_s=step_s
    )
