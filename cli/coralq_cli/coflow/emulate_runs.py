"""The measuring part of `coralq coflow emulate`: start the testbed, calibrate it, and do the runs."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from coralq_cli.coflow.emulate_results import EMULATION_CAVEAT, Platform, Results
from coralq_cli.output import warn
from coralq_emulation.testbed.calibration import calibrate
from coralq_emulation.testbed.channel import RunError
from coralq_emulation.testbed.experiment import Series, measure
from coralq_emulation.testbed.kernel import find_kernel
from coralq_emulation.testbed.sandbox import namespace_launch
from coralq_emulation.testbed.session import Session
from coralq_emulation.testbed.settings import Settings
from coralq_emulation.testbed.vm import vm_launch

_FAILED, _INTERRUPTED = 1, 130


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


def run_all(results: Results, machine: Machine, repeats: int, deadline_s: float | None) -> int:
    """Fill in `results`, as far as the runs get, and return the command's exit code."""

    def on_run(series: Series) -> None:
        done = sum(len(each.runs) for each in results.series)
        mean_s, total = series.runs[-1].mean_cct_s, repeats * len(results.series)
        warn(f"Run {done} of {total}: {series.policy.name}, mean CCT {mean_s:.3g} s")

    try:
        session, results.platform = _start(results.settings, machine)
        with session:
            results.calibration = calibrate(session)
            warn(results.calibration_line())
            if caveat := results.cpu_caveat():
                warn(f"Warning: {caveat}")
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
        return _FAILED
    except KeyboardInterrupt:
        results.error = "it was interrupted."
        return _INTERRUPTED
    return 0


def _start(settings: Settings, machine: Machine) -> tuple[Session, Platform]:
    if machine.vm:
        warn(f"Warning: {EMULATION_CAVEAT}" if machine.emulated else "Starting the VM with KVM.")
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
