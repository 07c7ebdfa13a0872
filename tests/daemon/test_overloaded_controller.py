"""The follower beside a controller that times out, which a real one cannot be made to do on cue."""

from types import SimpleNamespace

import pytest

from coralq_daemon.logs import Problems
from coralq_daemon.scheduler import editor, slurm_follower, slurm_jobs
from coralq_daemon.scheduler.control import Control
from coralq_daemon.scheduler.marks import Mark, with_mark
from coralq_daemon.settings import Settings
from coralq_slurm import Job, RPCError, controller

COMMENT = with_mark(None, Mark(1, 600, 60, time_min=10))
JOBS = [
    Job(n, state="PENDING", time_limit=60, time_limit_min=10, priority=n, admin_comment=COMMENT)
    for n in range(1, 51)
]


def time_out(**_):
    raise RPCError(1, "scontrol failed: Socket timed out on send/recv operation")


@pytest.mark.parametrize(("updates_time_out", "expected"), [(False, [50, 49, 48]), (True, [50])])
def test_soft_limits_are_withdrawn_a_few_at_a_time(monkeypatch, updates_time_out, expected):
    def modify(job, _):
        tried.append(job.id)
        if updates_time_out:
            time_out()

    tried, problems = [], Problems()
    monkeypatch.setattr(slurm_jobs, "load_cluster", time_out)
    monkeypatch.setattr(slurm_follower, "load_briefly", lambda: JOBS)
    monkeypatch.setattr(editor, "load_fully", lambda _: JOBS)
    monkeypatch.setattr(controller, "modify_alone", modify)
    settings = Settings(scheduler="slurm", mode="soft-limit", follow={"updates_per_pass": 3})
    core = SimpleNamespace(settings=settings, problems=problems, control=Control(settings, problems))
    with pytest.raises(RPCError, match="timed out"):
        slurm_follower.QueueFollower(core).one_pass()
    assert tried == expected
    assert not any("SlurmUser" in problem for problem in problems.current())
