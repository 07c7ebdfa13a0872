"""Sincronia (Agarwal and others, SIGCOMM 2018), which knows every size.

Its order, Bottleneck-Select-Scale-Iterate, is worked out on the bytes left whenever a coflow arrives or ends,
and at every step. The paper's online form batches arrivals into epochs for the sake of its proof.
"""

import numpy as np

from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.simulator.state import Floats


def run_sincronia(simulation: Simulation) -> None:
    """Run a new simulation, whose discipline is `order`, to its end."""
    while not simulation.done:
        coflows, backlog_s = simulation.backlog()
        simulation.state.coflows.rank[coflows[bssi_order(backlog_s)]] = np.arange(coflows.size)
        simulation.advance()


def bssi_order(backlog: Floats) -> list[int]:
    """The order of service for the rows of a coflows × ports matrix of work. It is built from the back.

    The last is the coflow with the most work for its weight at the busiest port. The others' weights then
    fall by what they have at that port.
    """
    work, weights, last_first = backlog.copy(), np.ones(len(backlog)), []
    for _ in range(len(work)):
        at_bottleneck = work[:, work.sum(axis=0).argmax()]
        (present,) = at_bottleneck.nonzero()
        ratios = (weights[present] / at_bottleneck[present])[::-1]  # Of equals, the newest goes last.
        last = int(present[::-1][ratios.argmin()])
        weights = np.maximum(weights - ratios.min() * at_bottleneck, 0)
        work[last] = 0
        last_first.append(last)
    return last_first[::-1]
