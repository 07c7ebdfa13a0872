"""The event loop."""

from coralq_backfill_sim.compiling import entry_kernel
from coralq_backfill_sim.kernel.conservative import schedule_conservative
from coralq_backfill_sim.kernel.easy import backfill, first_fitting
from coralq_backfill_sim.kernel.indexed import schedule_indexed
from coralq_backfill_sim.kernel.machine import next_instant, start_from_front
from coralq_backfill_sim.kernel.planning import adopt_estimates
from coralq_backfill_sim.kernel.state import Record, State
from coralq_common.compiling import inner_kernel

# Returning now and then lets Ctrl-C and progress bars work.
_INSTANTS_PER_CALL, _WORK_PER_CALL = 2000, 50_000_000


@entry_kernel
def advance(state: State) -> tuple[int, bool]:
    """Run until estimates are needed, or for a while. Return the events logged, and whether all is over.

    An empty log means that nobody listens, and that every estimate is already there.
    """
    machine = state.machines[0]
    machine.logged = machine.work = 0
    if len(state.log):
        machine.estimated = machine.arrived  # The caller has answered the previous call's log.
    return _run(machine, state)


@inner_kernel
def _run(machine: Record, state: State) -> tuple[int, bool]:
    for _ in range(_INSTANTS_PER_CALL):
        if not machine.paused:
            if machine.arrived == len(state.jobs) and machine.ending == 0:
                return machine.logged, True
            next_instant(machine, state)
        machine.paused = not _schedule(machine, state)
        machine.work += 0 if len(state.tree) else machine.back - machine.front
        if machine.paused or machine.work > _WORK_PER_CALL:
            break
    return machine.logged, False


@inner_kernel
def _schedule(machine: Record, state: State) -> bool:
    """Run the policy. Return False if it got to a choice that needs missing estimates."""
    missing = machine.estimated < machine.arrived
    indexed, all_fit = len(state.tree) > 0, machine.demand <= machine.free and not machine.held
    if indexed and (machine.adopted > machine.front or not all_fit):
        if not missing:
            schedule_indexed(machine, state)
        return not missing
    if all_fit or not (machine.boosted or machine.promises):
        start_from_front(machine, state)
    if machine.front == machine.back or not machine.backfills:
        machine.points = 0
        return True
    if machine.promises:
        if not missing:
            adopt_estimates(machine, state)
            schedule_conservative(machine, state)
        return not missing
    first = first_fitting(machine, state, machine.front)
    if first == machine.back:
        return True
    if missing and (machine.boosted or _backfilling_lacks_estimates(machine, state)):
        return False
    adopt_estimates(machine, state)
    if machine.boosted:
        start_from_front(machine, state)
        first = first_fitting(machine, state, machine.front)
    if first < machine.back:
        backfill(machine, state, first)
    return True


@inner_kernel
def _backfilling_lacks_estimates(machine: Record, state: State) -> bool:
    """Whether a job with no estimate has started or fits. If none has started, they end the queue."""
    if machine.newest_started >= machine.estimated:
        return True
    unknown = machine.arrived - machine.estimated
    return bool(first_fitting(machine, state, machine.back - unknown) < machine.back)
