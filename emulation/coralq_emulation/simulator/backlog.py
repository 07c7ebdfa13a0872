"""The work that the active coflows have left, port by port."""

from typing import NamedTuple

import numpy as np

from coralq_emulation.simulator.compiling import entry_point
from coralq_emulation.simulator.flows import ports_of, tally_remaining
from coralq_emulation.simulator.state import Floats, Integers, State


class Backlog(NamedTuple):
    coflows: Integers  # Places in the trace, in rising order.
    seconds: Floats  # A row for each coflow, and a column for each sending and each receiving port in use.


def measure_backlog(state: State) -> Backlog:
    active = np.sort(state.active[: state.clock[0]["active"]])
    seconds = np.zeros((active.size, state.send.free.size + state.receive.free.size))
    _fill(state, active, seconds)
    return Backlog(active, seconds)


@entry_point
def _fill(state: State, coflows: Integers, backlog: Floats) -> None:
    for row in range(coflows.size):
        tally_remaining(state, coflows[row])
        for port in ports_of(state.send, coflows[row]):
            backlog[row, port] = state.send.load[port] / state.capacity
        for port in ports_of(state.receive, coflows[row]):
            backlog[row, state.send.free.size + port] = state.receive.load[port] / state.capacity
