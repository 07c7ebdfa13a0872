import itertools
import math
from typing import ClassVar

import numpy as np
import pytest

from coralq_common import CoralQError
from coralq_emulation import Coflow, Fabric, Order, Policy, Trace, named_policy
from coralq_emulation.policies import NAMED
from coralq_studies import check_coflow_policy, compare_coflow_policies
from coralq_studies.coflow import contract
from coralq_studies.coflow.lineup import Lineup

FABRIC = Fabric(link_bytes_per_s=1, step_s=100)


def pair(first_bytes):
    return Trace(2, [Coflow(1, 0, [0], [1], first_bytes), Coflow(2, 0, [0], [1], 1)])


class Newest:
    def order(self, snapshot):
        return [coflow.id for coflow in reversed(snapshot.coflows)]


def test_speedups_are_paired_geometric_means_with_a_standard_error():
    paired = compare_coflow_policies(map(pair, (1, 4, 10)), ["fifo", Newest], FABRIC)
    ratios = np.array([3 / 3, 9 / 6, 21 / 12])
    gain = paired.speedup("Newest")
    assert paired.baseline == "fifo" and paired.mean_cct_s["fifo"] == pytest.approx([1.5, 4.5, 10.5])
    assert gain.mean == pytest.approx(ratios.prod() ** (1 / 3)) == 1 / paired.speedup("fifo", "Newest").mean
    assert gain.error == pytest.approx(gain.mean * np.log(ratios).std(ddof=1) / math.sqrt(3))
    assert (gain.lowest, gain.highest, gain.wins) == pytest.approx((1, 1.75, 2))
    assert compare_coflow_policies([pair(4)], ["fifo", Newest], FABRIC).speedup("Newest").error is None


def test_a_class_starts_afresh_on_every_trace():
    class OnlyOnce(Newest):
        asked = False

        def order(self, snapshot):
            answer, self.asked = [] if self.asked else super().order(snapshot), True
            return answer

    assert compare_coflow_policies([pair(4)] * 2, [OnlyOnce], FABRIC).mean_cct_s["OnlyOnce"].tolist() == [
        3,
        3,
    ]


@pytest.mark.parametrize(
    ("traces", "policies", "message"),
    [
        ([], ["fifo"], "no trace"),
        ([pair(1)], ["fifo", "fifo"], "a name of its own"),
        ([pair(1)], [Newest()], "Give the class Newest"),
        ([pair(1)], [dict], "needs `thresholds` or `order`"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(traces, policies, message):
    with pytest.raises(CoralQError, match=message):
        compare_coflow_policies(traces, policies)


def test_a_configured_policy_runs_even_if_it_is_not_named():
    assert Lineup(thresholds=[1.0]).names(["aalo"]) == ["aalo", "static"]
    assert Lineup(connect=object).names(["aalo"]) == ["aalo", "mdrl"]
    assert Lineup(connect=object).names(["learned"]) == ["learned"]
    assert Lineup().names(["all", "fair"]) == list(NAMED)


@pytest.mark.parametrize("policy", [Newest, *(name for name, named in NAMED.items() if named.shipped_source)])
def test_the_shipped_sources_keep_the_contract(policy):
    assert check_coflow_policy(policy) is None


class Positions:
    def order(self, snapshot):
        return range(len(snapshot.coflows))


class NeedsACoflow:
    def thresholds(self, snapshot):
        return [1 + max(coflow.sent_bytes for coflow in snapshot.coflows)]


class SharedState(Newest):
    instances: ClassVar = itertools.count()

    def __init__(self):
        self.is_odd = next(self.instances) % 2

    def order(self, snapshot):
        return super().order(snapshot) if self.is_odd else []


class Meddling:
    def order(self, snapshot):
        snapshot.coflows[0].senders.clear()
        return []


class Restless:
    def order(self, snapshot):
        return Order([], 1e-9)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Positions, "no active coflow has that id"),
        (NeedsACoflow, "with no active coflow: it raised ValueError"),
        (SharedState, "two runs of one trace differ"),
        (Meddling, "changed a coflow's ports"),
        (Restless, "Give a longer hold_s"),
        (named_policy("sebf"), "no source to check"),
        (lambda: Policy("own", Positions()), "no active coflow has that id"),
    ],
)
def test_each_breach_of_the_contract_is_named(policy, message, monkeypatch):
    monkeypatch.setattr(contract, "_MOST_CALLS", 2000)
    with pytest.raises(CoralQError, match=message):
        check_coflow_policy(policy)
