"""An experiment on the testbed: fit the trace, make the policies for it, and do the runs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from coralq_common.errors import CoralQError, option
from coralq_emulation.policies import NAMED, Policy
from coralq_emulation.testbed.calibration import calibrate
from coralq_emulation.testbed.channel import RunError
from coralq_emulation.testbed.experiment import Series, SteadySource, measure, predict
from coralq_emulation.testbed.kernel import find_kernel
from coralq_emulation.testbed.sandbox import namespace_launch
from coralq_emulation.testbed.scaling import ScaledSource, Scaling, fit
from coralq_emulation.testbed.session import Session
from coralq_emulation.testbed.settings import SHIPPED, Settings
from coralq_emulation.testbed.vm import vm_launch
from coralq_emulation.testbed.workload import builtin_trace
from coralq_emulation.thresholds import (
    FixedThresholds,
    ThresholdSource,
    aalo_thresholds,
    is_asked_at_arrivals,
)
from coralq_emulation.traces.model import Trace
from coralq_studies.coflow.comparison import trained_on
from coralq_studies.coflow.emulation_results import EMULATION_CAVEAT, EmulationResults, Platform
from coralq_studies.coflow.lineup import ALL, SERVED, Entrant, Lineup, entrant_of

DEFAULT_NAMES = ("fair", "aalo", "static", "mdrl", "progress", "learned")
NAMES = tuple(name for name, named in NAMED.items() if named.shipped_source or name in ("fair", "fifo"))

_MOST_PORTS_AS_HOSTS = 8

Tell = Callable[[str], None]


class KvmError(Exception):
    """The guest did not start with KVM. Inside another VM, /dev/kvm may open and still not run one."""


@dataclass(frozen=True)
class Machine:
    """Where the network is to run."""

    vm: bool
    kvm: bool
    kernel: Path | None

    @property
    def emulated(self) -> bool:
        return self.vm and not self.kvm


def fit_to_testbed(
    trace: Trace | None,
    *,
    seed: int = 0,
    hosts: int | None = None,
    link_mbit: float | None = None,
    qdisc: str = "auto",
    duration_s: float | None = None,
    step_s: float | None = None,
) -> tuple[Settings, Scaling]:
    """Choose the network, and fit the trace to it. With no trace, `seed` draws the built-in workload."""
    if trace is None and duration_s:
        raise CoralQError(
            f"{option('duration_s')} scales a TRACE. The built-in workload always takes about 3 s a run."
        )
    if hosts is None:
        hosts = max(trace.ports, 2) if trace and trace.ports <= _MOST_PORTS_AS_HOSTS else Settings.hosts
    settings = Settings(hosts, Settings.link_mbit if link_mbit is None else link_mbit, qdisc)
    trace = trace or builtin_trace(settings, seed)
    return settings, fit(trace, settings, duration_s=duration_s, step_s=step_s)


def names_for_testbed(lineup: Lineup, asked: Sequence[str]) -> list[str]:
    names = lineup.names(
        [name for each in asked for name in (NAMES if each == ALL else [each])], DEFAULT_NAMES
    )
    for name in names:
        if name not in NAMES and ":" not in name:
            raise CoralQError(
                f"{name!r} is not a policy of the testbed. Choose from {', '.join(NAMES)}, "
                "or give module:Class for your own."
            )
    return names


def prepare_series(
    results: EmulationResults,
    lineup: Lineup,
    names: Sequence[str],
    daemon_errors: tuple[type[Exception], ...] = (),
    tell: Tell = lambda message: None,
) -> None:
    """Give `results` a series for each policy, with the simulator's prediction.

    A scaled trace keeps the general `static` and `progress`. One that runs as it is gets the testbed's own.
    """
    scaling = results.scaling
    if not scaling.scaled:
        lineup = replace(
            lineup,
            thresholds=lineup.thresholds or SHIPPED / "static.json",
            progress_thresholds=lineup.progress_thresholds or SHIPPED / "progress.json",
        )
    aalo = Policy("aalo", FixedThresholds(aalo_thresholds(scaling.source_fabric.step_bytes)))
    entrants = {}
    for name in sorted(names, key=SERVED.__contains__):  # No other mistake should wait for a daemon to start.
        entrant = _at_scale(entrant_of(aalo) if name == "aalo" else lineup.entrant(name), scaling)
        entrants[name] = _steady(entrant, daemon_errors, tell) if name in SERVED else entrant
    ordered = [entrants[name] for name in names]
    trained = {*trained_on(scaling.original, ordered), *trained_on(scaling.trace, ordered)}
    results.trained = [name for name in names if name in trained]
    results.series = [predict(scaling, entrant.make) for entrant in ordered]


def _at_scale(entrant: Entrant, scaling: Scaling) -> Entrant:
    """A source that is asked at arrivals sees the run as it is. Any other sees the original trace."""
    widths = [[coflow.width for coflow in trace.coflows] for trace in (scaling.original, scaling.trace)]
    is_changed = scaling.scaled or scaling.original.ports != scaling.trace.ports or widths[0] != widths[1]

    def make() -> Policy:
        policy = entrant.make()
        if policy.source is None or policy.discipline == "order" or is_asked_at_arrivals(policy.source):
            return policy
        return replace(policy, source=ScaledSource(cast(ThresholdSource, policy.source), scaling))

    return entrant._replace(make=make) if is_changed else entrant


def _steady(entrant: Entrant, errors: tuple[type[Exception], ...], tell: Tell) -> Entrant:
    policy = entrant.make()
    assert policy.source is not None
    steady = replace(policy, source=SteadySource(policy.source, errors, tell))
    return entrant._replace(make=lambda: steady)


def run_all(
    results: EmulationResults,
    machine: Machine,
    repeats: int,
    deadline_s: float | None = None,
    tell: Tell = lambda message: None,
) -> None:
    """Start the testbed, calibrate it, and fill in `results` as far as the runs get."""

    def on_run(series: Series) -> None:
        done = sum(len(each.runs) for each in results.series)
        mean_s, total = series.runs[-1].mean_cct_s, repeats * len(results.series)
        tell(f"Run {done} of {total}: {series.name}, mean CCT {mean_s:.3g} s")

    try:
        session, results.platform = _start(results.settings, machine, tell)
        with session:
            results.calibration = calibrate(session)
            tell(results.calibration_line())
            if caveat := results.cpu_caveat():
                tell(f"Warning: {caveat}")
            measure(
                session,
                results.scaling,
                results.series,
                repeats=repeats,
                deadline_s=deadline_s,
                slowness=1 / results.calibration.loaded_efficiency,
                on_run=on_run,
            )
    except RunError as error:
        results.error = str(error)
    except KeyboardInterrupt:
        results.error, results.interrupted = "it was interrupted.", True


def _start(settings: Settings, machine: Machine, tell: Tell) -> tuple[Session, Platform]:
    if machine.vm:
        tell(f"Warning: {EMULATION_CAVEAT}" if machine.emulated else "Starting the VM with KVM.")
    try:
        with ExitStack() as files:
            if machine.vm:
                launch = files.enter_context(
                    vm_launch(settings, find_kernel(machine.kernel), kvm=machine.kvm)
                )
            else:
                launch = namespace_launch(settings)
            session = Session(settings, launch)
    except RunError as error:
        if machine.kvm:
            raise KvmError(str(error)) from error
        raise
    accelerator = "kvm" if machine.kvm else "tcg" if machine.vm else None
    return session, Platform(session.qdisc, session.kernel, accelerator)
