"""The bands and the coordinator, on real Mininet. The links are slow, so that a busy machine keeps up."""

import os
import subprocess

import pytest

from coralq_emulation import Coflow, FixedThresholds, Order, Policy, Trace, named_policy, simulate
from coralq_emulation.testbed.calibration import band_share, calibrate
from coralq_emulation.testbed.channel import RunError
from coralq_emulation.testbed.sandbox import Launch, inside_command, namespace_launch
from coralq_emulation.testbed.session import Session, fabric_of
from coralq_emulation.testbed.settings import FRAME_BYTES, PAYLOAD_BYTES, Settings
from coralq_emulation.testbed.workload import builtin_trace
from coralq_emulation.thresholds import QUEUES, flow_credit_bytes

SETTINGS = Settings(hosts=4, link_mbit=10)
RATE = SETTINGS.payload_bytes_per_s


@pytest.fixture(scope="module")
def session(mininet):
    with Session(SETTINGS, namespace_launch(SETTINGS)) as session:
        yield session


def replay(session, policy, *coflows, **options):
    return session.replay(Trace(SETTINGS.hosts, coflows), policy, step_s=0.05, deadline_s=60, **options)


def in_some_try(condition):
    """Other work can only slow a transfer down, so one good try in five shows what the network does."""
    return any(condition() for _ in range(5))


@pytest.mark.parametrize("at_switch", [False, True], ids=["host", "switch"])
@pytest.mark.parametrize("queue", range(QUEUES - 1))
def test_each_band_takes_the_link_from_the_next(session, queue, at_switch):
    assert in_some_try(lambda: band_share(session, queue, queue + 1, at_switch=at_switch) >= 0.95)


@pytest.mark.parametrize("at_switch", [False, True], ids=["host", "switch"])
def test_flows_of_one_band_share_the_link(session, at_switch):
    assert band_share(session, 7, 7, at_switch=at_switch) < 0.9


def test_acks_overtake_the_data_of_any_queue(session):
    def seconds():
        against = [Coflow(1, 0, [1, 2], [0], RATE * 0.4), Coflow(2, 0.05, [0], [1], RATE * 0.4)]
        return replay(session, named_policy("fair"), *against, first_queues={2: QUEUES - 1}).cct_s[1]

    assert in_some_try(lambda: seconds() < 0.5)


def test_the_link_is_shaped_to_its_rate(session):
    assert in_some_try(lambda: 0.9 <= calibrate(session).lone_link_share <= 1)


@pytest.mark.parametrize("routes", [([0], [1], [0], [2]), ([1], [0], [2], [0])], ids=["sender", "receiver"])
def test_a_queue_is_fifo(session, routes):
    pair = [Coflow(1, 0, *routes[:2], RATE * 0.5), Coflow(2, 0.05, *routes[2:], RATE * 0.2)]
    first_s, second_s = replay(session, Policy("one queue", FixedThresholds([1e12])), *pair).cct_s
    assert first_s < 0.05 + second_s
    first_s, second_s = replay(session, named_policy("fair"), *pair).cct_s
    assert first_s > 0.05 + second_s


def test_a_later_coflow_gets_what_the_earlier_one_leaves_and_no_more(session):
    # The incast uses half of host 0's link. TCP alone would give it a third there.
    pair = [Coflow(1, 0, [0, 1], [2], RATE * 0.4), Coflow(2, 0, [0], [1, 3], RATE * 0.2)]
    assert in_some_try(
        lambda: replay(session, named_policy("fifo"), *pair).cct_s == pytest.approx([0.8, 0.8], rel=0.1)
    )


def test_a_small_coflow_overtakes_a_demoted_one(session):
    pair = [Coflow(1, 0, [0], [1], RATE), Coflow(2, 0.4, [0], [1], RATE * 0.1)]
    run = replay(session, Policy("static", FixedThresholds([RATE * 0.15])), *pair)
    assert 0.4 + run.cct_s[1] < run.cct_s[0]
    assert [(change.coflow_id, change.queue) for change in run.queue_changes] == [(1, 1)]


def test_the_bytes_of_all_hosts_count_towards_a_threshold(session):
    wide = Coflow(1, 0, [0, 1], [2, 3], RATE * 0.2)
    (change,) = replay(session, Policy("static", FixedThresholds([RATE * 0.5])), wide).queue_changes
    assert change.sent_bytes >= RATE * 0.5 > wide.bottleneck_bytes


def test_rising_thresholds_promote_nothing(session):
    class Rising:
        def thresholds(self, snapshot):
            return [1e12] if any(c.sent_bytes > RATE * 0.3 for c in snapshot.coflows) else [RATE * 0.05]

    run = replay(session, Policy("rising", Rising()), Coflow(1, 0, [0], [1], RATE * 0.8))
    assert (1e12,) in [change.thresholds_bytes for change in run.threshold_changes]
    assert run.host_bytes[1] < RATE * 0.3 < run.host_bytes[2]


def test_an_order_is_followed_and_a_starved_coflow_can_take_the_lead_again(session):
    seen = []

    class Swapping:
        """Coflow 2 overtakes coflow 1, and falls behind again once it has sent for 0.2 s."""

        def order(self, snapshot):
            seen.append(snapshot)
            ahead = [c.id for c in snapshot.coflows if c.id == 2 and c.sent_bytes < RATE * 0.2]
            return Order(ahead, hold_s=0.01)

    pair = [Coflow(1, 0, [0], [1, 2], [[100], [RATE]]), Coflow(2, 0.1, [0], [2], RATE * 0.6)]
    run = replay(session, Policy("swapping", Swapping()), *pair)
    assert [(change.coflow_id, change.queue) for change in run.queue_changes] == [(1, 1), (2, 2)]
    assert 1.15 < run.cct_s[0] < 0.1 + run.cct_s[1]
    first = [snapshot.coflows[0] for snapshot in seen if len(snapshot.coflows) == 2][-1]
    assert (first.senders, first.receivers, first.finished_flow_bytes) == ({0: 1}, {2: 1}, (100,))
    assert [(c.id, c.total_bytes) for c in seen[-1].history] == [(1, pair[0].total_bytes)]


def test_progress_starts_a_wide_coflow_low(session):
    credit = flow_credit_bytes(RATE * 0.05)
    pair = [Coflow(1, 0, [0, 1], [2, 3], 10), Coflow(2, 0, [0], [1], 10)]
    run = replay(session, Policy("progress", FixedThresholds([3 * credit]), "progress"), *pair)
    assert [change[1:] for change in run.queue_changes] == [(1, 1, 0)]


def test_all_bytes_arrive_and_pass_both_ends_of_the_links(session):
    trace = builtin_trace(SETTINGS)
    policy = Policy("static", FixedThresholds(20_000 * 2**power for power in range(9)))
    run = replay(session, policy, *trace.coflows)
    assert run.received_bytes == trace.total_bytes
    assert run.dropped_packets == 0
    framed = trace.total_bytes * FRAME_BYTES / PAYLOAD_BYTES
    for counters in (run.host_bytes, run.switch_bytes):
        assert 0.999 * framed <= sum(counters[1:]) <= 1.1 * framed
    assert run.mean_cct_s > 0.9 * simulate(trace, policy, fabric_of(SETTINGS, 0.05)).mean_cct_s


def test_flows_of_one_byte_arrive(session):
    coflows = [Coflow(number, 0, [0, 1], [2, 3], 1) for number in range(100)]
    assert replay(session, named_policy("fifo"), *coflows).received_bytes == 400


def test_calibration_notices_that_the_cpu_is_the_limit(mininet):
    settings = Settings(hosts=3, link_mbit=10_000)
    launch = namespace_launch(settings)
    one_core = Launch(("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *launch.command))
    with Session(settings, one_core) as session:
        assert calibrate(session).cpu_bound


def test_a_run_has_a_deadline(mininet):
    trace = Trace(2, [Coflow(1, 0, [0], [1], RATE * 30)])
    with Session(SETTINGS, namespace_launch(SETTINGS)) as session, pytest.raises(RunError, match="deadline"):
        session.replay(trace, named_policy("fair"), step_s=0.05, deadline_s=0.3)


def test_the_inside_refuses_to_run_unless_it_is_process_one(mininet):
    scratch_network = ("unshare", "--user", "--map-root-user", "--net")
    done = subprocess.run(
        (*scratch_network, *inside_command(SETTINGS)), capture_output=True, text=True, input=""
    )
    assert done.returncode == 1
    assert "namespaces of its own" in done.stderr
