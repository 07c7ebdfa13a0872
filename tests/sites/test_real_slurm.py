"""Exports of real Slurm, and the reader against Slurm's own reading of the same slurm.conf."""

import json
import shutil
from dataclasses import replace

import pytest

from coralq_backfill_sim.site import read_site
from coralq_backfill_sim.site.folder import COMMANDS
from coralq_backfill_sim.site.model import Limits
from coralq_deploy.cluster import wait_for
from coralq_workloads import read_log
from slurm_fixtures import private_slurm

SETTINGS = {
    "SelectTypeParameters": "CR_Core_Memory",
    "SchedulerParameters": "bf_window=600,bf_max_job_user=7,defer",
    "PreemptType": "preempt/partition_prio",
    "PreemptMode": "requeue",
    "PriorityWeightFairshare": "9000",
    "PriorityWeightTRES": "CPU=10,Mem=2",
    "PriorityDecayHalfLife": "90",
    "PriorityFlags": "MAX_TRES,SMALL_RELATIVE_TO_TIME",
    "DefMemPerCPU": "10",
    "Licenses": "solver:2",
    "NodeName": "DEFAULT ThreadsPerCore=2 Weight=4 Features=fast,ib",
}
PARTITIONS = {
    "main": "MaxTime=90 PreemptMode=cancel GraceTime=20 TRESBillingWeights=CPU=1.5,Mem=0.25G",
    "secret": "Hidden=YES PriorityTier=3 OverSubscribe=EXCLUSIVE MaxNodes=1 LLN=YES PreemptMode=off",
}
ACCOUNTING = [
    "add qos short Priority=5 MaxWall=30 MaxTRESPerUser=cpu=4,mem=2G GrpTRESRunMins=cpu=600",
    "add account science fairshare=4 GrpJobs=9",
    "add account optics parent=science fairshare=parent MaxSubmitJobs=50",
    "add user nobody account=optics fairshare=2",
]


@pytest.fixture(scope="module", params=["22.05", "24.11"])
def exported(request, tmp_path_factory, coralq):
    with private_slurm(request.param, settings=SETTINGS, partitions=PARTITIONS) as cluster:
        for line in ACCOUNTING if cluster.accounting else []:
            cluster.run("sacctmgr", "--immediate", *line.split())
        cluster.run(
            *("scontrol", "create", "reservation", "ReservationName=course", "StartTime=now+2days"),
            *("Duration=60", "Nodes=n2", "Users=root", "Flags=MAGNETIC"),
        )
        if cluster.accounting:
            job = cluster.submit("--time=5", "--job-name=a|b", script="sleep 1")
            wait_for(lambda: "COMPLETED" in cluster.run("sacct", "-X", f"--jobs={job}").stdout, "sacct", 120)
        folder = tmp_path_factory.mktemp("export") / "site"
        restyled = {**cluster.environment, "SLURM_TIME_FORMAT": "relative", "SACCT_FORMAT": "jobid"}
        done = coralq("site", "export", folder, "--days", "3", "--json", env=restyled)
        yield cluster, folder, json.loads(done.stdout)


def test_slurm_reads_the_slurm_conf_as_the_reader_does(exported):
    cluster, folder, _ = exported
    live, written = read_site(folder), read_site(cluster.folder / "slurm.conf")
    assert live.version.startswith(cluster.version)
    assert [node.cpus_per_unit for node in live.nodes] == [2, 2] and len(live.partitions) == 2
    for part in ("nodes", "partitions", "priority", "scheduler", "preemption", "default_memory_per_cpu_mib"):
        assert getattr(live, part) == getattr(written, part), part
    assert set(written.not_modelled) == {"JobSubmitPlugins", "Licenses", "SchedulerParameters=defer"}
    of_the_database = (
        {"MaxSubmit (account optics)", "MaxSubmit (user nobody)"} if cluster.accounting else set()
    )
    assert set(live.not_modelled) == {
        *written.not_modelled,
        *of_the_database,
        "Flags=MAGNETIC (reservation course)",
    }


def test_reservations_accounts_and_jobs(exported):
    cluster, folder, result = exported
    site = read_site(folder)
    (course,) = site.reservations
    assert (course.name, course.nodes, course.end_s - course.start_s) == ("course", ("n2",), 3600)
    if not cluster.accounting:
        assert "no accounting database" in result["warnings"][0] and "jobs.txt" not in result["files"]
        return
    short = next(qos for qos in site.qos if qos.name == "short")
    assert (short.priority, short.max_wall_s) == (5, 1800)
    assert short.per_user == Limits(tres={"cpu": 4, "mem": 2048})
    assert short.group == Limits(running_tres_minutes={"cpu": 600})
    assert [
        (row.account, row.user, row.parent, row.shares, row.group.jobs) for row in site.associations[2:]
    ] == [
        ("science", "", "root", 4, 9),
        ("optics", "", "science", None, None),
        ("optics", "nobody", "", 2, None),
    ]
    assert read_log(folder / "jobs.txt").jobs[["user", "name"]].to_numpy().tolist() == [["nobody", "a|b"]]


def test_a_folder_made_with_the_plain_commands_reads_the_same(exported, tmp_path):
    cluster, folder, result = exported
    for name in set(result["files"]) - {"reservations.txt", "jobs.txt"}:
        # Without -o, scontrol spreads each record over several lines.
        (tmp_path / name).write_text(cluster.run(*COMMANDS[name].replace(" -o", "").split()).stdout)
    plain, full = read_site(tmp_path), read_site(folder)
    assert (plain.nodes, plain.partitions, plain.warnings) == (full.nodes, full.partitions, full.warnings)
    assert [replace(row, raw_usage=0) for row in plain.associations] == [
        replace(row, raw_usage=0) for row in full.associations
    ]


def test_a_failed_export_loses_nothing_and_a_second_replaces_the_first(exported, coralq, tmp_path):
    cluster, first, _ = exported
    folder = shutil.copytree(first, tmp_path / "site")
    (folder / "notes.txt").write_text("mine")
    (folder / "nodes.txt").write_text("old")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    (tmp_path / "scontrol").write_text(
        f'#!/bin/sh\ncase "$*" in *partitions) echo Timed out >&2; exit 1;; esac\n'
        f'exec {cluster.folder}/bin/scontrol "$@"\n'
    )
    (tmp_path / "scontrol").chmod(0o755)
    failing = {**cluster.environment, "PATH": f"{tmp_path}:{cluster.environment['PATH']}"}
    assert "Timed out" in coralq("site", "export", folder, env=failing, expect=2).stderr
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    coralq("site", "export", ".", "--no-jobs", env=cluster.environment, cwd=folder)
    assert {path.name for path in folder.iterdir()} == before.keys() and len(read_site(folder).nodes) == 2
