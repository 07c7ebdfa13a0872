"""Reservations and outages."""

from coralq_backfill_sim.kernel.state import Record
from coralq_backfill_sim.slurm.kernel.state import Resources
from coralq_backfill_sim.slurm.records import NONE
from coralq_common.compiling import inner_kernel


@inner_kernel
def list_current(machine: Record, resources: Resources) -> None:
    machine.current = 0
    for number in range(len(resources.bookings)):
        if resources.bookings[number].known_s <= machine.now < resources.bookings[number].end_s:
            resources.current[machine.current] = number
            machine.current += 1


@inner_kernel
def any_within(machine: Record, resources: Resources, duration_s: float) -> bool:
    return bool(
        machine.current and resources.bookings[resources.current[0]].start_s < machine.now + duration_s
    )


@inner_kernel
def backfill_duration_s(machine: Record, resources: Resources, option: Record, group: Record) -> float:
    return float(option.limit_s if any_within(machine, resources, option.limit_s) else group.soft_s)


@inner_kernel
def outside_its_reservation(machine: Record, resources: Resources, option: Record) -> bool:
    if option.reservation == NONE:
        return False
    for position in range(machine.current):
        booking = resources.bookings[resources.current[position]]
        if booking.owner == option.reservation and booking.start_s <= machine.now:
            return False
    return True


@inner_kernel
def unbooked_from_s(
    machine: Record, resources: Resources, node: int, option: Record, start_s: float, duration_s: float
) -> float:
    """The first time, from `start_s` on, at which no foreign booking keeps the job from this node."""
    for position in range(machine.current):
        number = resources.current[position]
        booking = resources.bookings[number]
        if booking.start_s >= start_s + duration_s:
            break
        if resources.booked_nodes[number, node] and (
            booking.owner == NONE or booking.owner != option.reservation
        ):
            start_s = max(start_s, booking.end_s)
    return start_s
