"""Against the public Facebook trace, CoflowSim's results on it, and the M-DRL paper's figures."""

from functools import cache

import numpy as np
import pytest

from coralq_emulation import Fabric, named_policy, read_trace, simulate
from coralq_emulation.traces.bins import bin_table
from coralq_emulation.units import MB


@pytest.fixture(scope="module")
def trace(data):
    return read_trace(data / "coflow/FB2010-1Hr-150-0.txt")


@pytest.fixture(scope="module")
def run(trace):
    return cache(lambda name: simulate(trace, named_policy(name), Fabric("coflowsim")))


def reference_s(data, policy):
    return (
        np.loadtxt(data / f"reference/fb2010-coflowsim-{policy}.csv", delimiter=",", skiprows=1)[:, 1] / 1000
    )


def test_the_bins_equal_the_paper_s_table_1(trace):
    assert (sum(coflow.width for coflow in trace.coflows), trace.total_bytes / MB) == (706_397, 35_533_534)
    bins = bin_table(trace).values()
    assert [share.coflows for share in bins] == [315, 84, 63, 64]
    assert [round(100 * share.byte_share, 2) for share in bins] == [0.01, 0.11, 0.88, 99.0]


@pytest.mark.parametrize(
    ("policy", "margin"), [("aalo", 0.01), ("fair", 0.01), ("sebf", 0.05), ("fifo", 0.08)]
)
def test_the_mean_cct_is_close_to_coflowsim_s(data, run, policy, margin):
    assert run(policy).mean_cct_s == pytest.approx(reference_s(data, policy).mean(), rel=margin)


def test_aalo_equals_coflowsim_on_every_coflow(data, run):
    assert run("aalo").cct_s == pytest.approx(reference_s(data, "aalo"), abs=1e-6)


@pytest.mark.parametrize(("other", "least"), [("aalo", 1.36), ("fair", 2.08)])
def test_the_shipped_policy_reaches_the_paper_s_gains(run, other, least):
    assert run(other).mean_cct_s / run("mdrl").mean_cct_s >= least
