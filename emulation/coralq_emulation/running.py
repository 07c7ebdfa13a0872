"""Running a whole trace under a policy, in the simulator."""

from typing import cast

from coralq_common.errors import CoralQError
from coralq_emulation.baselines.philae import Philae
from coralq_emulation.baselines.sincronia import run_sincronia
from coralq_emulation.fabric import Fabric
from coralq_emulation.orders import OrderSource, check_order
from coralq_emulation.policies import SIMULATED_ORDERS, Policy
from coralq_emulation.priority.compiled import run_by_score
from coralq_emulation.priority.sources import LearnedPriority, RulePriority
from coralq_emulation.results import Run, ThresholdChange
from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.thresholds import (
    FixedThresholds,
    ThresholdSource,
    check_thresholds,
    is_asked_at_arrivals,
)
from coralq_emulation.traces.model import Trace
from coralq_emulation.tuned import TunedThresholds


def simulate(trace: Trace, policy: Policy, fabric: Fabric | None = None) -> Run:
    """Run the whole trace.

    The policy's source is asked before every step. An order source, and a threshold source whose
    `at_arrivals` is true, is also asked when a coflow arrives or ends.
    """
    simulation = Simulation(
        trace, fabric, "order" if policy.discipline in SIMULATED_ORDERS else policy.discipline
    )
    changes: list[ThresholdChange] = []
    try:
        if policy.discipline == "philae":
            Philae(simulation, trace).run()
        elif policy.discipline == "sincronia":
            run_sincronia(simulation)
        elif type(policy.source) is LearnedPriority:
            run_by_score(simulation, policy.source.score_weights)
        elif type(policy.source) is RulePriority:
            run_by_score(simulation, None)
        elif policy.discipline == "order":
            _follow_orders(simulation, cast(OrderSource, policy.source))
        elif policy.source is not None:
            changes = _follow_thresholds(simulation, cast(ThresholdSource, policy.source))
    except CoralQError as error:
        raise CoralQError(f"Policy {policy.name!r}, at {simulation.now_s:g} s: {error}") from error
    while not simulation.done:
        simulation.step()
    return Run(policy.name, simulation.elapsed_s(), tuple(changes))


def _follow_orders(simulation: Simulation, source: OrderSource) -> None:
    while not simulation.done:
        snapshot = simulation.snapshot()
        order = check_order(source.order(snapshot), [coflow.id for coflow in snapshot.coflows])
        simulation.set_order(order.ids)
        simulation.advance(order.hold_s)


def _follow_thresholds(simulation: Simulation, source: ThresholdSource) -> list[ThresholdChange]:
    """It returns early if the source is fixed, since asking that again would cost more than the step."""
    changes: list[ThresholdChange] = []
    at_arrivals, flows = is_asked_at_arrivals(source), getattr(source, "needs_flows", True)
    while not simulation.done:
        thresholds = check_thresholds(source.thresholds(simulation.snapshot(flows=flows)))
        if not changes or thresholds != changes[-1].thresholds_bytes:
            simulation.set_thresholds(thresholds)
            changes.append(ThresholdChange(simulation.now_s, thresholds))
        if type(source) in (FixedThresholds, TunedThresholds):
            break
        if at_arrivals:
            simulation.advance()
        else:
            simulation.step()
    return changes
