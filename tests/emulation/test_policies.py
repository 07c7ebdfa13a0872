import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from coralq_emulation import (
    ActiveCoflow,
    Coflow,
    Fabric,
    FinishedCoflow,
    FixedThresholds,
    Policy,
    Snapshot,
    Trace,
    heavy_tailed_trace,
    load_actor,
    named_policy,
    scaled_trace,
    simulate,
    traffic_trace,
)
from coralq_emulation.baselines.gittins import gittins_ranks
from coralq_emulation.curriculum import Curriculum
from coralq_emulation.search import search_thresholds
from coralq_emulation.traces.generate import skewed_trace
from coralq_emulation.tuned import load_tuned
from coralq_workloads import CoralQError

VERSION_1 = Path(__file__).parent / "fixtures/version-1"


@pytest.fixture(scope="module")
def trace():
    return heavy_tailed_trace(7, ports=60, coflows=200)


def test_the_shipped_actor_s_thresholds_depend_on_the_state(trace):
    changes = simulate(trace, named_policy("mdrl")).threshold_changes
    thresholds = np.array([change.thresholds_bytes for change in changes])
    assert (thresholds.max(axis=0) / thresholds.min(axis=0) > 1.05).all()


@pytest.mark.parametrize("name", ["static", "mdrl", "progress", "gittins"])
def test_a_policy_carries_over_to_a_slow_fabric_with_small_flows(trace, name):
    # 16 Mbit/s, a step of 0.16 s, and flows from 256 bytes. Powers of two keep the arithmetic the same.
    fast, slow = Fabric(), Fabric(link_bytes_per_s=Fabric().link_bytes_per_s / 64, step_s=10 / 64)
    small = Trace(
        trace.ports,
        [Coflow(c.id, c.arrival_s / 64, c.mappers, c.reducers, c.flow_bytes / 4096) for c in trace.coflows],
    )
    expected_s = simulate(trace, named_policy(name), fast).cct_s / 64
    assert simulate(small, named_policy(name), slow).cct_s == pytest.approx(expected_s, rel=1e-3)


def test_progress_beats_aalo_and_fair_when_the_flows_into_a_reducer_are_unequal():
    traces = [skewed_trace(heavy_tailed_trace(seed, ports=30, coflows=200), sigma=1) for seed in range(3)]
    total_s = {
        name: sum(simulate(each, named_policy(name), Fabric(slack=0.02)).mean_cct_s for each in traces)
        for name in ("progress", "aalo", "fair")
    }
    assert total_s["progress"] < min(total_s["aalo"], total_s["fair"])


def test_a_source_of_one_s_own_is_asked_once_a_step_and_checked():
    class Recorder:
        def __init__(self, answer):
            self.answer, self.seen = answer, []

        def thresholds(self, snapshot):
            self.seen.append(snapshot.coflows)
            return self.answer

    trace, fabric = Trace(2, [Coflow(7, 0, [0], [1, 1], 1250)]), Fabric(link_bytes_per_s=1000, step_s=1)
    source = Recorder(np.array([10.0, 20.0]))
    simulate(trace, Policy("mine", source), fabric)
    assert source.seen == [(ActiveCoflow(7, 2, pytest.approx(1000 * age), age),) for age in range(3)]
    with pytest.raises(CoralQError, match=r"Threshold 2 .* is not above threshold 1"):
        simulate(trace, Policy("mine", Recorder([20, 10])), fabric)


@pytest.mark.parametrize("thresholds", [[], range(1, 11), [0, 1], [1, 1], [1, float("nan")], [float("inf")]])
def test_bad_thresholds_are_refused(thresholds):
    with pytest.raises(CoralQError, match=r"(?i)threshold"):
        FixedThresholds(thresholds)


def test_the_search_is_seeded_and_finds_the_gap_between_two_sizes():
    coflows = [Coflow(n, n, [0], [1], 9e6 if n % 15 == 0 else 2e5) for n in range(30)]
    curriculum, fabric = Curriculum([Trace(2, coflows)], perturb=False), Fabric(link_bytes_per_s=1e6)
    tuned = search_thresholds(curriculum, fabric, generations=10)
    assert tuned == search_thresholds(curriculum, fabric, generations=10)
    assert tuned.speedup_over_aalo > 1.5


@pytest.mark.parametrize("name", ["mdrl", "gittins"])
def test_adaptive_thresholds_follow_the_sizes_of_finished_coflows(name):
    sizes = np.random.default_rng(0).lognormal(18, 2, 256)

    def thresholds(old, new):
        history = [FinishedCoflow(n, 9, size * (old if n < 56 else new), 1) for n, size in enumerate(sizes)]
        return np.array(named_policy(name).source.thresholds(Snapshot([], 16, history=history)))

    assert thresholds(1000, 1000) == pytest.approx(1000 * thresholds(1, 1), rel=1e-3)
    assert np.log(thresholds(1, 1000) / thresholds(1, 1)).mean() > np.log(10)


def test_gittins_ranks_are_flat_for_exponential_sizes_and_fall_for_uniform_ones():
    sizes = np.linspace(0, 10, 2001)
    assert gittins_ranks(sizes, np.exp(-sizes / 2)) == pytest.approx(2, rel=1e-3)
    assert gittins_ranks(sizes, 1 - sizes / 10) == pytest.approx((10 - sizes[:-1]) / 2)


@pytest.mark.parametrize("scale", [0.01, 10])
def test_the_shipped_actor_beats_aalo_at_any_scale(scale):
    traces = [scaled_trace(traffic_trace("narrow-large", seed, ports=8), scale) for seed in range(4)]
    totals_s = [
        sum(simulate(each, named_policy(name), Fabric(slack=0.02)).mean_cct_s for each in traces)
        for name in ("mdrl", "aalo")
    ]
    assert totals_s[0] < totals_s[1]


def test_an_adaptive_actor_of_format_version_2_opens():
    actor = load_actor(VERSION_1.parent / "version-2")
    history = [FinishedCoflow(n, 4, 10.0**n, 1) for n in range(3, 9)] * 6
    thresholds = actor.thresholds(Snapshot([ActiveCoflow(1, 4, 1e9, 12)], ports=4, history=history))
    assert actor.at_arrivals and len(thresholds) == 9 and (np.diff(thresholds) > 0).all()
    assert not load_actor(VERSION_1).at_arrivals


def test_an_oversized_network_is_refused_unread(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "policy")
    with (folder / "actor.onnx").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(CoralQError, match=r"actor\.onnx: it holds more than"):
        load_actor(folder)


def test_files_of_format_version_1_open():
    assert len(load_tuned(VERSION_1 / "static.json").source(1e6).thresholds_bytes) == 9
    thresholds = load_actor(VERSION_1).thresholds(Snapshot([ActiveCoflow(1, 4, 1e9, 12)], ports=4))
    assert len(thresholds) == 9 and (np.diff(thresholds) > 0).all()


def edit_card(folder, **changes):
    card = folder / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | changes))


def replace_network(folder):
    (folder / "actor.onnx").write_bytes(b"not a network")
    edit_card(folder, network_sha256=hashlib.sha256(b"not a network").hexdigest())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "actor.onnx").write_bytes(b"cut"), r"actor\.onnx: the file is damaged"),
        (lambda folder: (folder / "actor.onnx").unlink(), r"actor\.onnx: cannot read it"),
        (lambda folder: (folder / "card.json").write_text('{\n"a": }'), r"card\.json: Invalid JSON.* line 2"),
        (lambda folder: edit_card(folder, format_version=99), "format version 99.* Upgrade"),
        (lambda folder: edit_card(folder, action={"centre": [1], "reach_decades": 1}), r"action\.centre"),
        (replace_network, "not an ONNX network"),
    ],
)
def test_a_damaged_policy_is_refused(tmp_path, damage, message):
    folder = shutil.copytree(VERSION_1, tmp_path / "policy")
    damage(folder)
    with pytest.raises(CoralQError, match=message):
        load_actor(folder)


def test_serving_needs_no_compiler_and_simulating_no_training_library():
    script = """
import sys, coralq_daemon.coflow_service as service, coralq_emulation as emulation
service.CoflowService()
assert "numba" not in sys.modules
emulation.simulate(emulation.heavy_tailed_trace(coflows=5), emulation.named_policy("mdrl"))
print(*{"torch", "gymnasium", "stable_baselines3"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
