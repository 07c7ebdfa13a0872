import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coralq_emulation
from coflow_traces import traces
from coralq_emulation import Coflow, Fabric, FixedThresholds, Policy, Simulation, Trace, simulate
from coralq_emulation.reference import reference_ccts
from coralq_emulation.thresholds import flow_credit_bytes
from coralq_emulation.traces.generate import heavy_tailed_trace

RATE = 1e6
THRESHOLDS = (130_001, 710_003, 2_900_007)
DISCIPLINES = ("fair", "fifo", "sebf", "sent", "progress")
disciplines = st.sampled_from(DISCIPLINES)


def policy(discipline, thresholds=THRESHOLDS):
    source = FixedThresholds(thresholds) if discipline in ("sent", "progress") else None
    return Policy(discipline, source, discipline)


def plans(trace, discipline, slack):
    """Yield each live flow's (sender, receiver, rate), at many planning instants of a run."""
    from coralq_emulation.simulator import physical

    simulation = Simulation(trace, Fabric(link_bytes_per_s=RATE, step_s=0.37, slack=slack), discipline)
    simulation.set_thresholds(THRESHOLDS)
    state = simulation._state
    while not simulation.done:
        arrived = simulation.elapsed_s().size
        live = state.flows.remaining > 0
        physical.advance(state, np.nextafter(simulation.now_s, np.inf))  # One plan, and next to no time.
        rates = state.flows.rate * np.repeat(state.flows.moving, np.diff(state.flows.row))
        pairs = [(m, r) for c in trace.coflows[:arrived] for r in c.reducers for m in c.mappers]
        yield [(*pair, rates[flow]) for flow, pair in enumerate(pairs) if live[flow]]
        simulation.step()


@given(traces(), disciplines, st.sampled_from([0, 0.1]))
@settings(max_examples=60)
def test_no_port_is_over_capacity_and_no_live_flow_lies_between_idle_ports(trace, discipline, slack):
    for flows in plans(trace, discipline, slack):
        sending, receiving = np.zeros(trace.ports), np.zeros(trace.ports)
        for sender, receiver, rate in flows:
            assert rate >= 0
            sending[sender] += rate
            receiving[receiver] += rate
        assert max(sending.max(), receiving.max()) <= RATE * (1 + 1e-9)
        for sender, receiver, _ in flows:
            assert max(sending[sender], receiving[receiver]) >= RATE * (1 - 1e-9)


@given(traces(), disciplines, st.sampled_from([0, 0.1]), st.sampled_from(["physical", "coflowsim"]))
def test_bytes_are_conserved_and_no_coflow_beats_its_isolated_time(trace, discipline, slack, model):
    simulation = Simulation(trace, Fabric(model, RATE, step_s=1, slack=slack), discipline)
    simulation.set_thresholds(THRESHOLDS)
    totals = np.array([coflow.total_bytes for coflow in trace.coflows])
    while not simulation.done:
        backlog = simulation.backlog()
        left = backlog.seconds.sum(axis=1) * RATE / 2  # Each byte waits at a sender and at a receiver.
        assert [coflow.sent_bytes for coflow in simulation.snapshot().coflows] + left == pytest.approx(
            totals[backlog.coflows]
        )
        simulation.step()
    assert simulation._state.coflows.sent == pytest.approx(totals)
    isolated_s = np.array([coflow.bottleneck_bytes for coflow in trace.coflows]) / RATE
    assert (simulation.elapsed_s() >= isolated_s - 1e-8).all()


@given(traces(), disciplines)
@settings(max_examples=250)
def test_it_agrees_with_the_plain_python_reference(trace, discipline):
    fabric = Fabric(link_bytes_per_s=RATE, step_s=1000, slack=0)
    thresholds = THRESHOLDS if discipline in ("sent", "progress") else ()
    expected = reference_ccts(trace, discipline, RATE, thresholds, flow_credit_bytes(fabric.step_bytes))
    assert simulate(trace, policy(discipline), fabric).cct_s == pytest.approx(expected, rel=1e-6)


@given(traces(), st.sampled_from(["fair", "fifo", "sent"]))
@settings(max_examples=30)
def test_the_length_of_a_step_does_not_change_a_fixed_policy(trace, discipline):
    short, long = (Fabric(link_bytes_per_s=RATE, step_s=step_s, slack=0) for step_s in (0.13, 500))
    assert simulate(trace, policy(discipline), short).cct_s == pytest.approx(
        simulate(trace, policy(discipline), long).cct_s, rel=1e-6
    )


@pytest.mark.parametrize(
    ("discipline", "expected"),
    [("fair", [5, 2]), ("fifo", [4, 4]), ("sebf", [5, 1]), ("sent", [5, 2])],
)
def test_a_small_coflow_behind_a_large_one(discipline, expected):
    trace = Trace(2, [Coflow(1, 0, [0], [1], 4e6), Coflow(2, 1, [0], [1], 1e6)])
    run = simulate(trace, policy(discipline, [2e6]), Fabric(link_bytes_per_s=RATE))
    assert run.cct_s == pytest.approx(expected)


def test_raising_a_threshold_promotes_nobody():
    trace = Trace(2, [Coflow(1, 0, [0], [1], 4e6), Coflow(2, 2, [0], [1], 1e6)])
    simulation = Simulation(trace, Fabric(link_bytes_per_s=RATE, step_s=1))
    simulation.set_thresholds([5e5])
    simulation.step()
    simulation.set_thresholds([1e9])
    while not simulation.done:
        simulation.step()
    assert simulation.elapsed_s() == pytest.approx([5, 1])


def test_progress_promotes_a_coflow_whose_flows_are_finishing():
    nearly_done = Coflow(1, 0, [0], [1, 2, 3, 4], [[1e6], [1e6], [1e6], [2e6]])
    trace = Trace(5, [nearly_done, Coflow(2, 4.5, [0], [1], 1e6)])
    fabric = Fabric(link_bytes_per_s=RATE)
    assert simulate(trace, policy("sent", [2e6]), fabric).cct_s == pytest.approx([6, 1])
    assert simulate(trace, policy("progress", [2e6]), fabric).cct_s == pytest.approx([5, 1.5])


@pytest.mark.parametrize("discipline", DISCIPLINES)
def test_only_sebf_sees_sizes(discipline):
    def sent_early(first_bytes, second_bytes):
        trace = Trace(3, [Coflow(1, 0, [0], [1, 2], first_bytes), Coflow(2, 0.2, [0], [1], second_bytes)])
        simulation = Simulation(trace, Fabric(link_bytes_per_s=RATE, step_s=3), discipline)
        simulation.set_thresholds(THRESHOLDS)
        simulation.step()
        return [coflow.sent_bytes for coflow in simulation.snapshot().coflows]

    assert (sent_early(1e7, 1e9) != pytest.approx(sent_early(1e9, 1e7))) == (discipline == "sebf")


def test_the_default_slack_is_close_to_exact():
    trace = heavy_tailed_trace(1, ports=20, coflows=150)
    for discipline in DISCIPLINES:
        chosen = policy(discipline, [1e8, 1e9, 1e10])
        exact_s = simulate(trace, chosen, Fabric(slack=0)).mean_cct_s
        assert simulate(trace, chosen).mean_cct_s == pytest.approx(exact_s, rel=0.01)


def test_huge_port_numbers_and_long_silences_cost_nothing():
    trace = Trace(10**15, [Coflow(1, 0, [10**14], [3], RATE), Coflow(2, 1e9, [3], [10**14], RATE)])
    run = simulate(trace, policy("sent"), Fabric(link_bytes_per_s=RATE, step_s=0.01))
    assert run.cct_s == pytest.approx([1, 1], rel=1e-5)


def test_a_change_in_any_file_of_kernels_is_compiled_anew(tmp_path):
    package = shutil.copytree(Path(coralq_emulation.__file__).parent, tmp_path / "coralq_emulation")
    code = "from coralq_emulation.simulator.physical import advance; print(advance.__qualname__)"

    def cache_name():  # numba names the files of its cache after the function.
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)

    before = cache_name()
    with (package / "simulator/sharing.py").open("a") as file:
        file.write("# A later release.\n")
    assert cache_name() != before
