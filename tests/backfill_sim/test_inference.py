import pandas as pd
import pytest

from coralq_backfill_sim import infer, replay
from coralq_backfill_sim.site.model import Node, Site
from coralq_workloads import CoralQError, Workload

HOUR, DAY = 3600, 86400


def log(*jobs):
    """Each job is (user, submitted, waited, ran, processors), in hours. It asks for what it takes."""
    table = pd.DataFrame(jobs, columns=["user", "submit_s", "wait_s", "runtime_s", "processors"])
    table[["submit_s", "wait_s", "runtime_s"]] *= HOUR
    return Workload.from_table(table.assign(request_s=table["runtime_s"]), 10)


FIRST, LAST = ("z", 0, 0, 1, 1), ("z", 120, 0, 1, 1)


def test_a_day_of_waiting_beside_idle_processors_is_an_outage():
    workload = log(FIRST, ("a", 23, 0, 26, 4), ("b", 23.5, 24.5, 30, 6), LAST)
    inference = infer(workload)
    assert [(each.start_s, each.share) for each in inference.outages] == [(DAY, pytest.approx(0.6))]
    assert "outages on 1 days" in inference.describe()[0]


def test_a_full_machine_explains_a_wait_by_itself():
    inference = infer(log(FIRST, ("a", 23, 0, 50, 10), ("b", 23.5, 49.5, 1, 6), LAST))
    assert not inference.outages and not inference.holds_s


def test_a_user_who_never_ran_two_jobs_at_once_does_not_in_the_replay():
    workload = log(FIRST, *[("a", 2, hour, 1, 1) for hour in range(3)])
    assert replay(workload, "slurm").wait_s.max() < 60
    assert replay(workload, "slurm", site=infer(workload).site).wait_s.max() == pytest.approx(
        2 * HOUR, abs=60
    )


def test_a_job_that_waited_beside_room_is_held_for_whole_days_only():
    workload = log(FIRST, ("a", 2, 60, 1, 1), ("b", 3, 20, 1, 1), ("c", 30, 0, 1, 10), ("c", 50, 0, 1, 10))
    inference = infer(workload)
    assert inference.holds_s == {"2": 2 * DAY}
    assert inference.held_share == pytest.approx(48 / 80)
    assert replay(workload, "slurm", site=inference.site).wait_s[1] >= 2 * DAY
    assert not infer(workload, Site(nodes=(Node("n", 10),))).holds_s


@pytest.mark.parametrize(("overtaker", "held"), [("a", {"3": DAY}), ("b", {})])
def test_being_overtaken_shows_a_hold_only_by_ones_own_job(overtaker, held):
    full = [("c", 1, 0, 30, 10), ("a", 2, 80, 1, 10), (overtaker, 3, 28, 1, 10), ("c", 4, 28, 50, 10)]
    assert infer(log(FIRST, *full)).holds_s == held


def test_a_log_with_no_waits_is_refused():
    with pytest.raises(CoralQError, match="records no waits"):
        infer(log(FIRST, LAST))
