"""The plan of a pool of processors, and the list of running jobs that it is made from."""

import numpy as np

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel import profile
from coralq_backfill_sim.kernel.state import Record, Records
from coralq_backfill_sim.slurm.kernel.bookings import any_within
from coralq_backfill_sim.slurm.kernel.state import Resources
from coralq_common.compiling import inner_kernel


@large_kernel
def tidy_running(machine: Record, running: Records, jobs: Records) -> None:
    """Keep the jobs that still run. In a pool, sort them by planned end, in which order they nearly are."""
    kept = 0
    for position in range(machine.listed):
        row, size, start_s = running[position].row, running[position].size, running[position].start_s
        if jobs[row].running and jobs[row].start_s == start_s:
            slot, planned_end = kept, jobs[row].planned_end_s
            while machine.pooled and slot and running[slot - 1].planned_end > planned_end:
                running[slot] = running[slot - 1]
                slot -= 1
            entry = running[slot]
            entry.row, entry.size, entry.start_s, entry.planned_end = row, size, start_s, planned_end
            kept += 1
    machine.work += machine.listed
    machine.listed = kept


@inner_kernel
def fits(machine: Record, resources: Resources, jobs: Records, option: Record, duration_s: float) -> bool:
    if option.processors > machine.free:
        return False
    if not (machine.planned or any_within(machine, resources, duration_s)):
        return True
    _ensure_profile(machine, resources, jobs)
    for point in range(machine.points):
        if resources.profile[point].time >= machine.now + duration_s:
            break
        if resources.profile[point].free < option.processors:
            return False
    return True


@inner_kernel
def fits_if_idle(machine: Record, resources: Resources, option: Record) -> bool:
    for position in range(machine.current):
        booking = resources.bookings[resources.current[position]]
        if booking.start_s >= machine.now + option.limit_s:
            break
        if option.processors + booking.processors > machine.processors:
            return False
    return True


@inner_kernel
def reserve(machine: Record, resources: Resources, jobs: Records, option: Record, duration_s: float) -> bool:
    _ensure_profile(machine, resources, jobs)
    probe = resources.probe[0]
    probe.size, probe.planned, probe.key = option.processors, duration_s, np.inf
    start_s = profile.earliest_start(machine, resources.profile, probe, machine.now)
    machine.work += machine.points
    if start_s > machine.now + machine.bf_window_s:
        return False
    take(machine, resources.profile, start_s, start_s + duration_s, option.processors)
    machine.planned += 1
    return True


@large_kernel
def take(machine: Record, points: Records, start_s: float, end_s: float, processors: int) -> None:
    profile.add(machine, points, start_s, end_s, -processors)


@inner_kernel
def _ensure_profile(machine: Record, resources: Resources, jobs: Records) -> None:
    if not machine.points:
        _make_profile(
            machine, resources.profile, resources.running, jobs, resources.bookings, resources.current
        )


@large_kernel
def _make_profile(
    machine: Record, points: Records, running: Records, jobs: Records, bookings: Records, current: Records
) -> None:
    tidy_running(machine, running, jobs)
    profile.of_running(machine, points, running)
    for position in range(machine.current):
        booking = bookings[current[position]]
        if booking.start_s > machine.now + machine.horizon_s:
            break
        take(machine, points, max(booking.start_s, machine.now), booking.end_s, booking.processors)
