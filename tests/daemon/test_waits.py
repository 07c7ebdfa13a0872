"""The waits in `status` and Prometheus."""

import time

import pytest
from prometheus_client import REGISTRY

from coralq_daemon import waits
from coralq_daemon.logs import Problems
from coralq_daemon.settings import Settings
from coralq_daemon.site import Site
from coralq_daemon.store import open_store
from coralq_predictor import Model
from coralq_proto.messages import add_events
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_workloads import Event, Job


def life(number, start_s, wait_s):
    job = Job(str(number), "ada", start_s - wait_s, 3600, 1)
    return [
        Event("submitted", job.submit_s, job),
        Event("started", start_s, job),
        Event("finished", start_s + 50, job, 50, "completed"),
    ]


def tell(site, events):
    request = pb.ReportRequest()
    add_events(request.events, events)
    site.report(request.events)


def figures(site):
    status = site.status()
    return status.started_jobs, status.mean_wait_s, status.median_wait_s, status.max_wait_s


def test_each_start_of_the_last_day_counts_once_and_outlives_a_restart(tmp_path):
    now_s, counted = int(time.time()), REGISTRY.get_sample_value("coralq_wait_seconds_sum")
    whole, running, unseen, stepwise = (life(n, now_s - 1000, 100 * 2**n) for n in range(4))
    old, waiting, future = life(4, now_s - 90_000, 7), life(5, now_s, 9), life(6, now_s + 10**6, 11)
    with open_store(tmp_path) as store:
        site = Site(Model(), store, Settings(), Problems())
        assert not site.status().HasField("mean_wait_s")
        for _ in range(2):
            tell(site, [*old, *whole, *running[:2], unseen[2], *stepwise[:2], waiting[0], *future])
            tell(site, stepwise[2:])
        assert figures(site) == (4, 375, 300, 800)
    assert REGISTRY.get_sample_value("coralq_wait_seconds_sum") - counted == pytest.approx(1500)
    with open_store(tmp_path) as store:
        assert figures(Site(Model(), store, Settings(), Problems())) == (4, 375, 300, 800)


def test_only_the_latest_starts_are_kept_whatever_order_they_come_in(tmp_path, monkeypatch):
    monkeypatch.setattr(waits, "_MOST_STARTS", 3)
    with open_store(tmp_path) as store:
        site = Site(Model(), store, Settings(), Problems())
        for number in (9, 1, 2, 8, 3, 4, 5, 7, 6):
            tell(site, life(number, int(time.time()) - 9000 + 100 * number, number))
        assert figures(site) == (3, 8, 8, 9)
