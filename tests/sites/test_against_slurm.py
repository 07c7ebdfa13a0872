"""The `slurm` policy against real Slurm on a fast clock."""

import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from coralq_backfill_sim import replay
from coralq_backfill_sim.engine import QueueEngine
from coralq_backfill_sim.feed import open_feed
from coralq_backfill_sim.site import read_site
from coralq_backfill_sim.site.export import export_site
from coralq_backfill_sim.slurm.associations import Associations
from coralq_backfill_sim.slurm.plain.fair_share import classic_factors, fair_tree_factors
from coralq_backfill_sim.slurm.plain.scheduler import SlurmScheduler
from coralq_backfill_sim.slurm.setup import set_up
from coralq_deploy.cluster import wait_for
from coralq_deploy.fast_cluster import FastCluster, why_unavailable
from coralq_deploy.scenario import JobStream, Scenario
from coralq_studies import fidelity_of
from coralq_workloads import read_log
from slurm_fixtures import require

DAYS = Path(__file__).parents[2] / "benchmarks" / "slurm_days"
ACCOUNTING = [
    "add qos high Priority=30 UsageFactor=2",
    "modify qos normal set Priority=10",
    "modify cluster fast set qos=normal,high defaultqos=normal",
    "add account science fairshare=5",
    "add account optics parent=science fairshare=2 Priority=4",
    "add account lab parent=science fairshare=parent",
    "add account arts fairshare=2",
    "add account idle1,idle2",  # These two tie.
]
USERS = {
    "ada": "account=optics fairshare=3",
    "bo": "account=optics Priority=9",
    "cy": "account=optics fairshare=parent",
    "di": "account=lab fairshare=2",
    "ed": "account=science",
    "flo": "account=arts",
    "gil": "account=arts fairshare=0",
    "hal": "account=idle1",
    "ida": "account=idle2",
    "jo": "account=idle2",
}
JOBS = [
    ("ada", "-c 8"),
    ("bo", "-c 1 --mem=6000 -q high"),
    ("cy", "-c 2"),
    ("di", "-p gpu -c 2 --gres=gpu:2"),
    ("ed", "-N 2 -n 4"),
    ("flo", "-p gpu -c 1 --gres=gpu:1 -q high"),
    ("gil", "-c 1"),
]
WEIGHTS = {"Fairshare": 10000, "Age": 500, "JobSize": 3000, "Partition": 700, "QOS": 900, "Assoc": 1100}
VARIANTS = {
    "fair tree": {},
    "classic": {
        "PriorityFlags": "NO_FAIR_TREE,NO_NORMAL_QOS,SMALL_RELATIVE_TO_TIME",
        "FairShareDampeningFactor": "2",
        "PriorityFavorSmall": "YES",
    },
}
SHORT_DAY = Scenario(
    seed=1,
    hours=1.25,
    speed=90,
    users=6,
    accounts=["physics", "biology"],
    accounting=["add account physics fairshare=3", "add account biology GrpTRES=cpu=16"],
    settings={
        "SelectTypeParameters": "CR_Core",
        "PriorityWeightFairshare": "10000",
        "PriorityWeightAge": "1000",
        "PriorityWeightJobSize": "5000",
    },
    nodes={"c": (4, "CPUs=8"), "g": (1, "CPUs=8 Gres=gpu:2")},
    partitions={"cpu": "Nodes=c[01-04] Default=YES", "gpu": "Nodes=g01"},
    streams=[
        JobStream(40, ["-c 4", "-c 8", "-N 2 -n 16"], (1, 2, 4), 10, 60, until_hour=0.5, failing=0),
        JobStream(
            16, ["-p gpu --gres=gpu:1", "-p gpu --gres=gpu:2"], (1, 2), 8, 60, until_hour=0.5, failing=0
        ),
    ],
)


def record_priorities(folder, variant):
    """The export and sprio's priorities, when some users have run a job and all wait behind a maintenance."""
    with FastCluster(
        nodes=dict.fromkeys(["c1", "c2"], "CPUs=16 RealMemory=32000")
        | {"g1": "CPUs=8 RealMemory=32000 Gres=gpu:4"},
        partitions={
            "cpu": "Nodes=c[1-2] Default=YES PriorityJobFactor=4 TRESBillingWeights=CPU=1,Mem=1G",
            "gpu": "Nodes=g1 PriorityJobFactor=3 TRESBillingWeights=CPU=1,GRES/gpu=10",
        },
        users=USERS,
        accounting=ACCOUNTING,
        settings={f"PriorityWeight{name}": str(weight) for name, weight in WEIGHTS.items()}
        | {
            "PriorityWeightTRES": "CPU=800,Mem=400,GRES/gpu=2000",
            "PriorityCalcPeriod": "1",
            "PriorityMaxAge": "3",  # So that the age factor comes to rest.
            "SelectTypeParameters": "CR_Core_Memory",
            "DefMemPerCPU": "1024",
        }
        | VARIANTS[variant],
    ) as cluster:
        for user, options in JOBS:
            cluster.submit("--time=6", *options.split(), user=user, run_s=180)
        # A replay knows of a reservation all along, so these jobs' limits must end before it.
        cluster.sleep_until(cluster.now() + 480)
        wait_for(lambda: not cluster.run("squeue", "--noheader").stdout, "the jobs", 300)
        cluster.run(
            *("scontrol", "create", "reservation", "StartTime=now", "Duration=100-0"),
            *("Nodes=ALL", "Users=root", "Flags=MAINT"),
        )
        for user, options in [*JOBS, ("hal", "-n 20"), ("ida", "-c 4"), ("jo", "-c 16")]:
            cluster.submit("--time=20", *options.split(), user=user, run_s=1)
        readings = [None]

        def settled():
            cluster.sleep_until(cluster.now() + 240)
            readings.append(cluster.run("sprio", "--noheader", "--format=%i %Y").stdout)
            return readings[-1] == readings[-2]

        wait_for(settled, "the priorities", 300)
        (folder / "sprio.txt").write_text(cluster.run("sprio", "--long").stdout)  # To explain a failure.
        # A replay keeps the others waiting until the log's last submission.
        last = cluster.submit("--time=20", user="ada", run_s=1)
        wait_for(lambda: cluster.run("sacct", "--noheader", f"--jobs={last}").stdout, "sacct", 300)
        export_site(folder, environment=cluster.environment)
    return folder, {job: int(priority) for job, priority in map(str.split, readings[-1].splitlines())}


def record_day(folder):
    with SHORT_DAY.cluster() as cluster:
        SHORT_DAY.play(cluster)
        export_site(folder, environment=cluster.environment)
    return folder


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """The clusters mostly sleep, so they run at once. Tests wait for all, to leave them the CPU."""
    require(why_unavailable())
    with ThreadPoolExecutor(1 + len(VARIANTS)) as pool:
        day = pool.submit(record_day, tmp_path_factory.mktemp("day"))
        ranked = {
            name: pool.submit(record_priorities, tmp_path_factory.mktemp("ranked"), name) for name in VARIANTS
        }
    return ranked | {"day": day}


@pytest.fixture(params=VARIANTS)
def snapshot(request, recordings):
    return recordings[request.param].result()


def test_fair_share_factors_equal_sshares(snapshot):
    site = read_site(snapshot[0])
    associations = Associations(site)
    factors_of = classic_factors if "no_fair_tree" in site.priority.flags else fair_tree_factors
    usage = [each.raw_usage if each.user else 0 for each in associations.all]
    factors = factors_of(associations.tree(), usage, site.priority.dampening)
    ours = {each.user: factor for each, factor in zip(associations.all, factors, strict=True) if each.user}
    rows = csv.DictReader((snapshot[0] / "shares.txt").read_text().splitlines(), delimiter="|")
    slurms = {row["User"]: float(row["FairShare"]) for row in rows if row["User"]}
    assert len(set(slurms.values())) >= 6
    assert ours == pytest.approx(slurms, abs=3e-4)  # sshare cuts usage off at whole seconds.


def test_priorities_equal_sprios(snapshot):
    """The replay gets only the export, and so also works out everybody's usage by itself."""
    folder, slurms = snapshot
    site = read_site(folder, timezone="UTC")
    setup = set_up(read_log(folder / "jobs.txt", timezone="UTC", processors=40), site)
    seen, ours = setup.arrivals.workload, {}

    class Watched(SlurmScheduler):
        def schedule(self, state):
            self.controller.fair_share.advance(state.now_s)
            for entry in self.controller.queue.in_order(state.now_s):
                ours[seen.jobs["job_id"].iloc[entry.job.row]] = entry.priority
            return super().schedule(state)

    feed = open_feed(seen, None, set(), 8 * len(seen))
    QueueEngine(seen, Watched(setup), feed, setup.arrivals.withdraw_s).times(None)
    # A rank is exact. A classic factor moves with each second of a runtime.
    slack = 0.005 * WEIGHTS["Fairshare"] if "no_fair_tree" in site.priority.flags else 1
    assert len(slurms) == 10
    assert {job: ours[job] for job in slurms} == pytest.approx(slurms, abs=slack), (
        folder / "sprio.txt"
    ).read_text()


def fit_of(folder, policy="slurm"):
    workload = read_log(min(folder.glob("jobs.txt*")), timezone="UTC")
    site = read_site(folder, timezone="UTC") if policy == "slurm" else None
    return fidelity_of(replay(workload, policy, site=site))


def test_a_short_day_on_real_slurm_is_replayed_closely(recordings):
    folder = recordings["day"].result()
    fit = fit_of(folder)
    assert fit.jobs >= 40 and fit.recorded_mean_wait_s > 900
    assert 0.8 < fit.mean_wait_ratio < 1.2 and fit.log_error < 0.3
    assert fit_of(folder, "easy").log_error > 1.5 * fit.log_error


@pytest.mark.parametrize("day", ["billing", "condo", "group-limits", "qos-preemption", "whole-nodes"])
def test_a_recorded_day_is_replayed_within_12_percent(day):
    assert fit_of(DAYS / day).mean_wait_ratio == pytest.approx(1, abs=0.12)
