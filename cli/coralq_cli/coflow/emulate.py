"""`coralq coflow emulate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.coflow import options
from coralq_cli.flag_names import with_flags
from coralq_cli.options import Json
from coralq_cli.output import print_json, warn
from coralq_common.errors import CoralQError
from coralq_common.files import check_outputs, write_text

_FAILED, _INTERRUPTED = 1, 130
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
            metavar="P",
            help="fair, aalo, static, mdrl, progress and learned (the default); fifo, single, gittins, rule, "
            "all, or module:Class for your own. Repeatable.",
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
        typer.Option(metavar="ADDR", help="The daemon that serves mdrl and learned. Default: a private one."),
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
    from coralq_cli.coflow import emulate_tables
    from coralq_cli.coflow.policy_flags import PolicyFlags
    from coralq_emulation.testbed.requirements import require
    from coralq_emulation.testbed.scaling import LONGEST_RUN_S, SHORTEST_STEP_S
    from coralq_emulation.testbed.vm import kvm_is_open
    from coralq_emulation.traces.text import format_trace, read_trace
    from coralq_proto import DaemonError
    from coralq_studies.coflow import emulation
    from coralq_studies.coflow.emulation_results import EmulationResults

    if not vm and (kernel or not kvm):
        raise CoralQError("--kernel and --no-kvm are settings of the VM. Add --vm, or leave them out.")
    _check_seconds("--duration", duration or None, 0.1, LONGEST_RUN_S)
    _check_seconds("--step", step, SHORTEST_STEP_S, LONGEST_RUN_S)
    _check_seconds("--deadline", deadline, 0.1, 10 * LONGEST_RUN_S)
    flags = PolicyFlags(thresholds, progress_thresholds, model, server)
    check_outputs([cct, save_trace, report], [trace_file, *flags.files()])

    trace = read_trace(trace_file, warn) if trace_file else None

    def experiment(machine: emulation.Machine) -> EmulationResults:
        rate = _EMULATED_LINK_MBIT if link_mbit is None and machine.emulated else link_mbit
        settings, scaling = emulation.fit_to_testbed(
            trace, seed=seed, hosts=hosts, link_mbit=rate, qdisc=qdisc, duration_s=duration, step_s=step
        )
        results = EmulationResults(trace_file.name if trace_file else None, settings, scaling)
        with ExitStack() as connections:
            names = emulation.names_for_testbed(flags.lineup(connections), policy or [])
            require(vm=vm, qdisc=qdisc, kernel=kernel)
            warn("\n".join(results.description()))
            emulation.prepare_series(results, flags.served_lineup(connections), names, (DaemonError,), warn)
            emulation.run_all(results, machine, repeats, deadline, warn)
        return results

    try:
        results = experiment(emulation.Machine(vm, vm and kvm and kvm_is_open(), kernel))
    except emulation.KvmError as error:
        # The links are slower there, so the trace is fitted anew.
        warn(f"Warning: with KVM, {error} Trying software emulation.")
        results = experiment(emulation.Machine(vm, False, kernel))

    if results.error:
        warn(f"Failed: {results.error}")
    if as_json:
        notes, cause = list(map(with_flags, results.caveats())), results.error and with_flags(results.error)
        print_json({**results.summary(), "notes": notes, "error": cause})
    else:
        emulate_tables.print_results(results)
    if save_trace:
        write_text(save_trace, format_trace(results.scaling.trace))
    if cct and results.measured:
        write_text(cct, emulate_tables.cct_csv(results))
    if report and results.measured:
        from coralq_cli.reports.testbed import write_report

        write_report(report, results)
    raise typer.Exit(_INTERRUPTED if results.interrupted else _FAILED if results.error else 0)


def _check_seconds(flag: str, seconds: float | None, least: float, most: float) -> None:
    if seconds is not None and not least <= seconds <= most:
        raise CoralQError(f"{flag} {seconds:g}: give {least:g} to {most:g} seconds.")
