"""The start of a job that test_soft_limits.py sees end. The test files in between fill its running time."""


def test_a_job_is_backfilled_only_because_of_its_estimate(soft_limits):
    site, control, job = soft_limits.site, soft_limits.control, soft_limits.job
    site.slurm.wait_for_state(job, "RUNNING")
    assert site.mark(job).time_min == 1
    assert (site.shown(job, "Scheduler"), site.shown(job, "TimeLimit")) == ("Backfill", "01:00:00")
    assert (site.slurm.field(control, "State"), site.shown(control, "TimeMin")) == ("PENDING", "N/A")
