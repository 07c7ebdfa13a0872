"""The richer seam: what a policy sees, when it is asked, and the policies that give an order."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coflow_traces import traces
from coralq_common import CoralQError
from coralq_emulation import (
    Coflow,
    Curriculum,
    Fabric,
    FinishedCoflow,
    Order,
    Policy,
    Simulation,
    Trace,
    load_priority,
    named_policy,
    scaled_trace,
    simulate,
    traffic_trace,
    train_priority,
)
from coralq_emulation.baselines.sincronia import bssi_order
from coralq_emulation.policies import NAMED
from coralq_emulation.priority.score import Weights

RATE = 1e6
EXACT = Fabric(link_bytes_per_s=RATE, step_s=1000, slack=0)
PRIORITY_1 = Path(__file__).parent / "fixtures/priority-1"


class Recorder:
    """Keeps each snapshot with its answer. Wrapping `learned` in it also avoids the compiled path."""

    def __init__(self, answer, method="order"):
        self.at_arrivals, self.calls = True, []
        setattr(self, method, lambda snapshot: self._ask(answer, snapshot))

    def _ask(self, answer, snapshot):
        self.calls.append((snapshot, answer(snapshot)))
        return self.calls[-1][1]


def test_a_policy_sees_ports_finished_flows_and_ends_and_is_asked_at_every_event():
    wide = Coflow(5, 0, [0, 1], [2, 3], [[1e5, 0], [3e6, 1e6]])
    trace = Trace(4, [wide, Coflow(6, 0.5, [2], [0], 1e6)])
    recorder = Recorder(lambda snapshot: [])
    simulate(trace, Policy("mine", recorder), replace(EXACT, step_s=3))
    start, arrival, end, step = (snapshot for snapshot, _ in recorder.calls)
    assert [snapshot.coflows[0].duration_s for snapshot in (start, arrival, end, step)] == [0, 0.5, 1.5, 3]
    assert (start.coflows[0].senders, start.coflows[0].receivers) == ({0: 2, 1: 1}, {2: 1, 3: 2})
    first = arrival.coflows[0]
    assert (first.unfinished_flows, first.finished_flow_bytes, first.receivers) == (2, (1e5,), {3: 2})
    assert (step.coflows[0].finished_bytes, step.coflows[0].senders) == (1.1e6, {0: 1})
    assert end.just_finished == end.history == step.history == (FinishedCoflow(6, 1, 1e6, 1),)
    assert step.just_finished == ()


@pytest.mark.parametrize("model", ["physical", "coflowsim"])
@pytest.mark.parametrize("method", ["order", "thresholds"])
def test_every_coflow_is_seen_when_it_arrives_and_when_it_has_ended(model, method):
    trace = traffic_trace("facebook-like", ports=6, coflows=300)
    recorder = Recorder(lambda snapshot: [] if method == "order" else [1e8], method)
    simulate(trace, Policy("mine", recorder), Fabric(model))
    snapshots = [snapshot for snapshot, _ in recorder.calls]
    assert len({c.id for snapshot in snapshots for c in snapshot.coflows if c.sent_bytes == 0}) == 300
    ended = [coflow for snapshot in snapshots for coflow in snapshot.just_finished]
    assert len(ended) == len(set(ended)) == 300 - len(snapshots[-1].coflows)
    assert snapshots[-1].history == tuple(ended[-256:])


@given(traces())
@settings(max_examples=30)
def test_an_order_by_arrival_is_fifo(trace):
    own = simulate(trace, Policy("mine", Recorder(lambda snapshot: Order([], 0.3))), EXACT)
    assert own.cct_s == pytest.approx(simulate(trace, named_policy("fifo"), EXACT).cct_s, rel=1e-6)


def test_an_order_holds_for_its_time_and_may_promote():
    def newest_for_a_second(snapshot):
        return Order([c.id for c in snapshot.coflows[1:] if c.duration_s < 1], hold_s=1)

    trace = Trace(2, [Coflow(1, 0, [0], [1], 3e6), Coflow(2, 1, [0], [1], 2e6)])
    assert simulate(trace, Policy("mine", Recorder(newest_for_a_second)), EXACT).cct_s == pytest.approx(
        [4, 4]
    )


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([1, 1], "1 twice"),
        ([9], "no active coflow has that id"),
        (None, "Return a list"),
        (Order([1], 0), "hold_s"),
    ],
)
def test_a_bad_order_is_refused(answer, message):
    with pytest.raises(CoralQError, match=f"Policy 'mine', at 0 s: .*{message}"):
        simulate(Trace(2, [Coflow(1, 0, [0], [1], 9)]), Policy("mine", Recorder(lambda snapshot: answer)))


def with_larger_unsent_parts(trace, remaining, seed):
    """Every flow that has bytes in `remaining` grows, each by its own amount."""
    random, parts = np.random.default_rng(seed), np.cumsum([c.flow_bytes.size for c in trace.coflows])
    growth = np.split((remaining > 0) * 10 ** random.uniform(5, 8, remaining.size), parts[:-1])
    return Trace(
        trace.ports,
        (
            Coflow(c.id, c.arrival_s, c.mappers, c.reducers, c.flow_bytes + more.reshape(c.flow_bytes.shape))
            for c, more in zip(trace.coflows, growth, strict=True)
        ),
    )


@pytest.mark.parametrize("name", [name for name in NAMED if name not in ("fair", "fifo")])
def test_changing_the_unsent_part_of_flows_changes_no_earlier_decision(name, monkeypatch):
    """After every stop of the kernel, the order, the queues, the thresholds and the bytes sent are noted."""
    trace = traffic_trace("lognormal", 3, ports=5, coflows=40, load=1.5)
    fabric, stops = Fabric(step_s=trace.coflows[-1].arrival_s / 30, slack=0), []

    def noting(method):
        def run(simulation, *arguments):
            method(simulation, *arguments)
            state = simulation.state
            known = [[simulation.now_s], state.coflows.rank, state.thresholds, state.coflows.sent]
            stops.append((np.concatenate(known), state.flows.remaining.copy()))

        return run

    monkeypatch.setattr(Simulation, "step", noting(Simulation.step))
    monkeypatch.setattr(Simulation, "advance", noting(Simulation.advance))
    simulate(trace, named_policy(name), fabric)
    original, same = stops.copy(), True
    for cut in (14, 22, 30, 38):
        earlier = [stop for stop in original if stop[0][0] < trace.coflows[cut].arrival_s]
        stops.clear()
        simulate(with_larger_unsent_parts(trace, earlier[-1][1], seed=cut), named_policy(name), fabric)
        same &= all(np.allclose(a[0], b[0], rtol=1e-9, atol=0) for a, b in zip(earlier, stops, strict=False))
    assert len(earlier) > 10 and same != NAMED[name].knows_sizes


def test_a_snapshot_holds_nothing_of_the_unsent_bytes():
    def seen(first_bytes):
        trace = Trace(3, [Coflow(1, 0, [0], [1, 2], [[1e5], [first_bytes]]), Coflow(2, 1, [0], [1], 1e6)])
        simulation = Simulation(trace, replace(EXACT, step_s=3), "order")
        simulation.step()
        return asdict(simulation.snapshot())

    assert seen(5e6) == seen(5e9) != seen(1e6)


@given(traces(), st.sampled_from(["physical", "coflowsim"]), st.sampled_from(["learned", "rule"]))
@settings(max_examples=60)
def test_the_compiled_score_orders_as_the_served_one(trace, model, name):
    fabric, policy = Fabric(model, RATE, step_s=1), named_policy(name)
    served = simulate(trace, Policy("served", Recorder(policy.source.order)), fabric)
    assert simulate(trace, policy, fabric).cct_s == pytest.approx(served.cct_s, rel=1e-6)


def test_learned_is_scale_free_and_beats_progress():
    trace, fabric = traffic_trace("pareto", ports=10, coflows=150), Fabric(step_s=1e6, slack=0.02)
    mean_s = simulate(trace, named_policy("learned"), fabric).mean_cct_s
    assert simulate(
        scaled_trace(trace, 64), named_policy("learned"), fabric
    ).mean_cct_s / 64 == pytest.approx(mean_s, rel=0.01)
    assert mean_s < simulate(trace, named_policy("progress"), Fabric(slack=0.02)).mean_cct_s


def test_training_is_seeded_and_learns_that_square_coflows_are_the_small_ones_here():
    # Both have four flows, so the untrained score serves the first, which is large.
    toy = Trace(4, [Coflow(1, 0, [0], [0, 1, 2, 3], 2e6), Coflow(2, 0, [0, 1], [1, 2], 1e4)])
    curriculum, fabric = Curriculum([toy], perturb=False), Fabric("coflowsim", RATE)
    untrained = load_priority().model_copy(update={"weights": Weights()._asdict()})
    trained = train_priority(curriculum, fabric, generations=40)
    assert trained == train_priority(curriculum, fabric, generations=40)
    before_s, after_s = (
        simulate(toy, Policy("own", each), fabric).mean_cct_s for each in (untrained, trained)
    )
    assert after_s < 0.6 * before_s


def test_a_priority_of_format_version_1_opens_and_a_damaged_one_is_refused(tmp_path):
    assert load_priority(PRIORITY_1).score_weights.prior == -1.5
    document = json.loads((PRIORITY_1 / "priority.json").read_text())
    for weights, message in (({"prior": 1}, "missing or unknown"), ({"prior": 1e9}, r"weights\.prior")):
        (tmp_path / "priority.json").write_text(json.dumps(document | {"weights": weights}))
        with pytest.raises(CoralQError, match=message):
            load_priority(tmp_path)


@given(traces(), st.sampled_from(["philae", "sincronia"]), st.sampled_from(["physical", "coflowsim"]))
@settings(max_examples=60)
def test_the_baselines_overfill_no_port(trace, name, model):
    at_once = Trace(
        trace.ports, (Coflow(c.id, 0, c.mappers, c.reducers, c.flow_bytes) for c in trace.coflows)
    )
    cct_s = simulate(at_once, named_policy(name), Fabric(model, RATE)).cct_s
    sent, received = np.zeros(trace.ports), np.zeros(trace.ports)
    for place in cct_s.argsort():
        coflow = at_once.coflows[place]
        np.add.at(sent, coflow.mappers, coflow.flow_bytes.sum(axis=0))
        np.add.at(received, coflow.reducers, coflow.flow_bytes.sum(axis=1))
        assert max(sent.max(), received.max()) <= RATE * cct_s[place] * (1 + 1e-6)


def test_philae_samples_a_newcomer_and_then_serves_the_smaller_coflow():
    large, small = Coflow(1, 0, [0], range(1, 9), 1e8), Coflow(2, 200, [0], range(1, 9), 1e4)
    thin = Coflow(3, 200, [0], [1], 1e6)
    cct_s = simulate(Trace(9, [large, small, thin]), named_policy("philae"), EXACT).cct_s
    assert cct_s == pytest.approx([801.08, 1.08, 1])
    # While the first is still being sampled, its pilot of 100 s goes ahead of the second's.
    early = Coflow(2, 50, [0], range(1, 9), 1e4)
    assert simulate(Trace(9, [large, early]), named_policy("philae"), EXACT).cct_s[1] == pytest.approx(50.08)


def test_sincronia_puts_a_wide_coflow_behind_the_narrow_ones_that_it_would_delay():
    assert bssi_order(np.array([[3.0], [1.0], [2.0]])) == [1, 2, 0]
    assert bssi_order(np.array([[2.0, 2, 2], [2.2, 0, 0], [0, 2.1, 0], [0, 0, 2.05]])) == [3, 2, 0, 1]
