"""The parts of the testbed that need no Mininet."""

import json
import os
import socket
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralq_emulation import ActiveCoflow, Coflow, Fabric, Snapshot, Trace, heavy_tailed_trace, read_trace
from coralq_emulation.testbed import experiment
from coralq_emulation.testbed.channel import Channel, RunError, exchange
from coralq_emulation.testbed.experiment import SteadySource
from coralq_emulation.testbed.inside import agent
from coralq_emulation.testbed.inside.fifo import queues_for_order, rate_limits
from coralq_emulation.testbed.scaling import ScaledSource, fit, least_duration_s
from coralq_emulation.testbed.settings import SHIPPED, Settings
from coralq_emulation.testbed.workload import builtin_trace
from coralq_emulation.thresholds import AALO_THRESHOLDS_BYTES, aalo_thresholds
from coralq_studies.coflow.emulation import names_for_testbed, prepare_series
from coralq_studies.coflow.emulation_results import EmulationResults
from coralq_studies.coflow.lineup import Lineup


def local_bytes(trace):
    return sum(c.flow_bytes[c.reducers[:, np.newaxis] == c.mappers].sum() for c in trace.coflows)


@pytest.mark.parametrize(
    ("coflows", "limits"),
    [
        pytest.param([(0, {1: (0, 1)}), (0, {2: (0, 2)})], {2: 0}, id="same sender"),
        pytest.param([(0, {1: (0, 1)}), (0, {2: (2, 1)})], {2: 0}, id="same receiver"),
        pytest.param([(0, {1: (0, 1)}), (0, {2: (1, 0)})], {}, id="opposite directions"),
        pytest.param([(0, {1: (0, 1)}), (1, {2: (0, 1)})], {}, id="tc orders different queues"),
        pytest.param([(0, {1: (0, 2), 2: (1, 2)}), (0, {3: (0, 1)})], {3: 50}, id="half is left"),
        pytest.param(
            [(0, {1: (2, 1)}), (1, {2: (0, 1)}), (1, {3: (0, 2)})], {3: 100}, id="the first is starved"
        ),
    ],
)
def test_fifo_limits(coflows, limits):
    assert rate_limits(coflows, hosts=3, capacity=100) == limits


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1), min_size=1, max_size=5)
)
def test_fifo_limits_overfill_no_link_and_spare_the_first_coflow(shapes):
    coflows = [(0, {100 * c + f: route for f, route in enumerate(routes)}) for c, routes in enumerate(shapes)]
    limits = rate_limits(coflows, hosts=4, capacity=1e6)
    assert not limits.keys() & coflows[0][1].keys()
    load = Counter()
    for _, routes in coflows:
        for flow, (sender, receiver) in routes.items():
            load["out", sender] += limits.get(flow, 0)
            load["in", receiver] += limits.get(flow, 0)
    assert max(load.values()) <= 1e6 + len(limits)


@pytest.mark.parametrize("hosts", [2, 3, 6, 16])
def test_the_builtin_workload_is_heavy_tailed_and_short_on_any_testbed(hosts):
    settings = Settings(hosts, link_mbit=20)
    trace = builtin_trace(settings, seed=3)
    sizes = sorted(coflow.total_bytes for coflow in trace.coflows)
    assert sum(sizes[-4:]) > 0.8 * sum(sizes)
    assert local_bytes(trace) == 0
    assert 2 < least_duration_s(trace, settings.payload_bytes_per_s) < 5
    assert fit(trace, settings).trace.total_bytes == trace.total_bytes


def test_a_small_trace_keeps_its_sizes_and_starts_at_once():
    trace = Trace(3, [Coflow(7, 100, [0, 1], [1], 5000), Coflow(8, 101, [2], [0], 70)])
    scaling = fit(trace, Settings(hosts=3))
    first, second = scaling.trace.coflows
    assert (scaling.scaled, scaling.moved_flows) == (False, 1)
    assert (first.id, first.mappers.tolist(), first.flow_bytes.tolist()) == (7, [0, 2], [[5000, 5000]])
    assert (first.arrival_s, second.arrival_s) == (0, 1)


def check_scaled(trace, settings, duration_s):
    scaling = fit(trace, settings, duration_s=duration_s)
    rate = settings.payload_bytes_per_s

    def load(trace, rate):
        return trace.total_bytes / (trace.ports * rate * trace.coflows[-1].arrival_s)

    assert scaling.scaled
    assert [c.id for c in scaling.trace.coflows] == [c.id for c in trace.coflows]
    assert local_bytes(scaling.trace) == 0
    assert least_duration_s(scaling.trace, rate) == pytest.approx(duration_s or 20, rel=0.01)
    assert load(scaling.trace, rate) == pytest.approx(load(trace, Fabric().link_bytes_per_s), rel=0.01)


def test_scaling_keeps_the_load():
    check_scaled(heavy_tailed_trace(coflows=60), Settings(hosts=4), 7)


def test_fb2010_is_scaled_without_being_asked(data):
    check_scaled(read_trace(data / "coflow" / "FB2010-1Hr-150-0.txt"), Settings(), None)


def test_a_source_sees_the_original_and_its_thresholds_are_scaled():
    trace = heavy_tailed_trace(coflows=20)
    scaling = fit(trace, Settings(), duration_s=5)
    widest = max(trace.coflows, key=lambda coflow: coflow.width)
    seen = []

    class Source:
        def thresholds(self, snapshot):
            seen.append(snapshot)
            return aalo_thresholds(scaling.source_fabric.step_bytes)

    active = ActiveCoflow(widest.id, 30, 1e9 * scaling.size_factor, 40 * scaling.time_factor)
    thresholds = ScaledSource(Source(), scaling).thresholds(Snapshot([active], 6, 6e6, 0.05))
    assert thresholds == pytest.approx([size * scaling.size_factor for size in AALO_THRESHOLDS_BYTES])
    assert (seen[0].ports, seen[0].step_bytes) == (150, Fabric().step_bytes)
    assert seen[0].coflows == (ActiveCoflow(widest.id, widest.width, pytest.approx(1e9), pytest.approx(40)),)


def test_thresholds_tuned_on_the_trace_as_it_runs_are_labelled(tmp_path):
    scaling = fit(Trace(9, [Coflow(1, 5, [8], [1], 1000)]), Settings())
    tuned = json.loads((SHIPPED / "static.json").read_text()) | {"trained_on": [scaling.trace.fingerprint()]}
    (tmp_path / "tuned.json").write_text(json.dumps(tuned))
    lineup, results = Lineup(thresholds=tmp_path / "tuned.json"), EmulationResults(None, Settings(), scaling)
    prepare_series(results, lineup, names_for_testbed(lineup, ["progress"]))
    assert [series.name for series in results.series] == ["progress", "static"]
    assert results.trained == ["static"]


@pytest.mark.parametrize(
    ("coflows", "queues"),
    [
        pytest.param([(0, [(0, 1)]), (0, [(0, 2)]), (0, [(1, 2)])], [0, 1, 2], id="a chain"),
        pytest.param([(0, [(0, 1)]), (0, [(1, 0)])], [0, 0], id="no link in common"),
        pytest.param([(3, [(0, 1)]), (0, [(0, 1)]), (7, [(0, 1)])], [3, 4, 7], id="nobody moves up"),
        pytest.param([(9, [(0, 1)]), (0, [(0, 1)])], [9, 9], id="the last queue is shared"),
    ],
)
def test_an_order_becomes_queues(coflows, queues):
    assert queues_for_order(coflows) == queues


def test_a_failing_source_keeps_its_last_order_among_the_coflows_that_remain():
    class Once:
        answers = iter([[3, 1, 2]])

        def order(self, snapshot):
            return next(self.answers)

    source = SteadySource(Once(), (StopIteration,), lambda message: None)
    snapshots = [Snapshot([ActiveCoflow(n, 1, 0, 0) for n in ids], 2) for ids in ((1, 2, 3), (2, 3, 4))]
    assert [source.order(snapshot).ids for snapshot in snapshots] == [[3, 1, 2], [3, 2]]
    assert source.missed_steps == 1


def test_a_failing_source_keeps_its_last_thresholds_and_says_so_once(monkeypatch):
    monkeypatch.setattr(experiment, "_RETRY_S", 0)
    answers = iter([OSError("not yet"), [1, 2], OSError("gone"), [2, 1], [3, 4]])

    class Flaky:
        def thresholds(self, snapshot):
            if isinstance(answer := next(answers), OSError):
                raise answer
            return answer

    warnings = []
    source = SteadySource(Flaky(), (OSError,), warnings.append)
    with pytest.raises(OSError, match="not yet"):
        source.thresholds(None)
    assert [source.thresholds(None) for _ in range(4)] == [(1, 2), (1, 2), (1, 2), (3, 4)]
    assert source.missed_steps == 2
    assert len(warnings) == 2 and "gone" in warnings[0] and "again" in warnings[1]


@pytest.fixture
def channels():
    (a_reads, b_writes), (b_reads, a_writes) = os.pipe(), os.pipe()
    yield Channel(a_reads, a_writes), Channel(b_reads, b_writes)
    for descriptor in (a_reads, a_writes, b_reads, b_writes):
        os.close(descriptor)


def test_both_ends_can_send_more_than_a_pipe_holds(channels):
    message = {"text": "x" * 500_000}
    for channel in channels:
        channel.send(message)
    for _ in range(100):
        exchange(channels, 0)
    assert [list(channel.inbox) for channel in channels] == [[message], [message]]


@pytest.mark.parametrize("sent", [999, 1001])
def test_a_receiver_rejects_a_wrong_byte_count(channels, monkeypatch, sent):
    monkeypatch.setattr(agent, "PORT", 0)
    receiver = agent.Agent(channels[0], Settings(), ["127.0.0.1"], 0)
    with socket.create_connection(receiver._listener.getsockname()) as connection:
        connection.sendall(agent.HEADER.pack(1, 1000) + bytes(sent))
    stop = threading.Timer(20, lambda: (setattr(channels[0], "ended", True), channels[1].send({})))
    stop.start()
    try:
        with pytest.raises(RunError, match=f"1,000 bytes ended after {sent:,}"):
            receiver.serve()
    finally:
        stop.cancel()
