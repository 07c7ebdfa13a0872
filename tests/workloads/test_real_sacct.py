"""Jobs run on a real Slurm, exported in every way that sacct offers."""

import time

import pandas as pd
import pytest

from coralq_deploy.cluster import wait_for
from coralq_workloads import read_log
from coralq_workloads.readers.parsed import SACCT_COMMAND, SACCT_FIELDS
from log_samples import read
from slurm_fixtures import private_slurm

ZONE = "America/Denver"
NAMES = ["plain", "a|b, c", "<script>", "=cmd()", "task", "task"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A cluster on which seven jobs have ended, the ids of the first four, and its jobcomp log."""
    jobcomp = tmp_path_factory.mktemp("slurm") / "jobcomp.log"
    settings = {"JobCompType": "jobcomp/filetxt", "JobCompLoc": str(jobcomp)}
    with private_slurm(
        partitions={"main": "MaxTime=20-0", "closed": "State=DOWN"}, settings=settings
    ) as slurm:
        # The JSON of 22.05 names a user only through an association.
        slurm.run("sacctmgr", "-i", "add", "account", "lab")
        slurm.run("sacctmgr", "-i", "add", "user", "nobody", "account=lab")
        wait_for(lambda: "nobody" in slurm.run("scontrol", "show", "assoc_mgr").stdout, "the association")
        waiting = slurm.submit("-t5", "-p", "closed")
        ids = [
            slurm.submit("-t5", "-n2", "-J", NAMES[0], script="sleep 2"),
            slurm.submit("-t1:00", "-n1", "-J", NAMES[1], script="sleep 2\nexit 3"),
            slurm.submit("-t12-00:00", "-n3", "-J", NAMES[2], script="srun -n1 sleep 2 | cat"),
            slurm.submit("-t90", "-J", NAMES[3], script="sleep 2"),
        ]
        slurm.submit("-t2", "--array=3-4", "-J", NAMES[4], script="sleep 2")
        slurm.run("scancel", str(waiting))

        def all_recorded():
            states = slurm.run("sacct", "-a", "-X", "-n", "-P", "-o", "State").stdout.splitlines()
            return len(states) == 7 and not {"PENDING", "RUNNING"} & set(states)

        wait_for(all_recorded, "sacct to show every end")
        yield slurm, ids, jobcomp


def export(slurm, *options, time_format="standard"):
    return slurm.run("env", f"TZ={ZONE}", f"SLURM_TIME_FORMAT={time_format}", "sacct", *options).stdout


@pytest.fixture(scope="module")
def expected(site, tmp_path_factory):
    """What the command gives that CoralQ's refusals recommend."""
    options = SACCT_COMMAND.partition(" >")[0].split()[1:]
    return read(tmp_path_factory.mktemp("sacct"), export(site[0], *options), timezone=ZONE)


def test_the_recommended_export_holds_what_was_submitted(site, expected):
    jobs = expected.jobs.set_index("job_id").loc[list(map(str, site[1]))]
    assert jobs[["name", "request_s", "processors", "state"]].to_numpy().tolist() == [
        [NAMES[0], 300, 2, "completed"],
        [NAMES[1], 60, 1, "failed"],
        [NAMES[2], 12 * 86400, 3, "completed"],
        [NAMES[3], 5400, 1, "completed"],
    ]
    assert sorted(expected.jobs["name"]) == sorted(NAMES)
    assert expected.dropped == {"no_runtime": 1}
    assert 0 < time.time() - expected.epoch_s < 600


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        (["-P", "-o", SACCT_FIELDS], None),
        (["-p", "-o", SACCT_FIELDS], None),
        (["-P", "--delimiter=^|^", "-o", SACCT_FIELDS], None),
        (["-P", "-n", "-X", "-o", SACCT_FIELDS], None),
        (["-p", "-n", "-o", SACCT_FIELDS], SACCT_FIELDS),
        (["-P", "-o", "ALL"], None),
        (["-p", "-o", "ALL"], None),
        (["-o", SACCT_FIELDS], None),
        (["-o", SACCT_FIELDS.replace("Timelimit", "TimelimitRaw").replace("JobName", "JobName%-30")], None),
        (["-n", "-o", SACCT_FIELDS], SACCT_FIELDS),
        (["--json"], None),
    ],
    ids=lambda value: " ".join(value).replace(SACCT_FIELDS, "")[:30] if isinstance(value, list) else "",
)
def test_every_export_reads_as_the_same_table(site, expected, tmp_path, options, fields):
    log = read(tmp_path, export(site[0], "-a", *options), timezone=ZONE, fields=fields)
    in_columns = not {"-P", "-p", "--json"} & set(options)  # These are too narrow for the TRES.
    assert_same(log, expected, but=["memory_mib"] * in_columns)
    assert any("ReqTRES are cut" in warning for warning in log.warnings) == in_columns


def test_epoch_times_need_no_zone(site, expected, tmp_path):
    assert_same(read(tmp_path, export(site[0], "-a", "-P", "-o", SACCT_FIELDS, time_format="%s")), expected)


def test_the_jobcomp_log_reads_as_the_same_table(site, expected):
    assert_same(read_log(site[2]), expected, but=["priority"])


def assert_same(log, expected, but=()):
    ours, theirs = (
        each.jobs.drop(columns=list(but)).sort_values("job_id", ignore_index=True) for each in (log, expected)
    )
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert (log.dropped, log.epoch_s, log.processors) == (
        expected.dropped,
        expected.epoch_s,
        expected.processors,
    )
