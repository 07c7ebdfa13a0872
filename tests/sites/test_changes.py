import pytest

from coralq_backfill_sim.site import read_site
from coralq_backfill_sim.site.model import Limits
from coralq_common import CoralQError


def test_settings_and_single_scheduler_options(folder):
    changes = ["priorityweightage = 50", "bf_interval=5", "SchedulerParameters.assoc_limit_stop=no"]
    site = read_site(folder, [*changes, "pack_serial_at_end=yes", "DefMemPerNode=4G"])
    scheduler = site.scheduler
    assert (site.priority.weight_age, scheduler.bf_interval_s, scheduler.bf_window_s) == (50, 5, 36000)
    assert (scheduler.assoc_limit_stop, scheduler.pack_serial_at_end) == (False, True)
    assert (site.default_memory_per_cpu_mib, site.default_memory_per_node_mib) == (None, 4096)
    whole = read_site(folder, ["SchedulerParameters=bf_interval=9,bf_max_job_user=3"]).scheduler
    assert (whole.bf_interval_s, whole.bf_max_job_user, whole.bf_window_s) == (9, 3, 86400)


def test_partitions(folder):
    cpu, other = read_site(
        folder, ["partition.cpu.Nodes=c1,g1", "partition.cpu.MaxTime=4h", "partition.all.Default=YES"]
    ).partitions
    assert (cpu.nodes, cpu.max_time_s, cpu.default, other.default) == (("c1", "g1"), 14400, False, True)


def test_a_list_of_tres_changes_only_those_that_it_names(folder):
    def per_user(*changes):
        return read_site(folder, changes).qos[0].per_user

    assert per_user("qos.normal.MaxTRESPerUser=cpu=4,mem=1G").tres == {"cpu": 4, "mem": 1024, "gres/gpu": 1}
    assert per_user("qos.normal.MaxTRESPU=cpu=-1").tres == {"gres/gpu": 1}
    assert per_user("qos.normal.MaxTRESPU=", "qos.normal.MaxJobsPU=0") == Limits(jobs=0)


def test_an_accounts_limit_reaches_those_that_inherit_it(folder):
    site = read_site(
        folder, ["account.science.MaxJobs=2", "user.bo.Fairshare=9", "account.optics.Parent=root"]
    )
    assert [(row.max_jobs, row.shares, row.parent) for row in site.associations[1:]] == [
        (2, 3, "root"),
        (2, 1, "root"),
        (2, 2, ""),
        (7, 9, ""),
    ]


@pytest.mark.parametrize(
    ("change", "cpu", "everything"),
    [
        ("nodes.c1=4", "c1 c2 c3 c4", "c1 c2 c3 c4 g1"),
        ("nodes.cpu=-1", "c1", "c1 g1"),
        ("nodes.c[1-2]=0", "", "g1"),
        ("nodes.g1=+1", "c1 c2", "c1 c2 g1 g2"),
    ],
)
def test_the_number_of_nodes(folder, change, cpu, everything):
    site = read_site(folder, [change])
    assert [" ".join(partition.nodes) for partition in site.partitions] == [cpu, everything]
    assert set(site.reservations[0].nodes) == set(everything.split())  # A maintenance stays one of all nodes.
    assert site.not_modelled == read_site(folder).not_modelled


def test_only_nodes_in_use_are_counted_and_copied(tmp_path):
    (conf := tmp_path / "slurm.conf").write_text("NodeName=n[1-3] CPUs=4\nDownNodes=n3")
    assert [node.name for node in read_site(conf, ["nodes=4"]).nodes] == ["n1", "n2", "n4", "n5"]


def test_what_nodes_have(folder):
    site = read_site(folder, ["node.cpu.CPUs=24", "node.c2.Gres=gpu:2"])
    assert [(node.cpus, sum(node.gpus.values())) for node in site.nodes] == [(24, 0), (24, 2), (4, 3)]


def test_limits_can_be_added_to_a_bare_slurm_conf(tmp_path):
    (tmp_path / "slurm.conf").write_text("PriorityWeightAge=1")
    site = read_site(tmp_path / "slurm.conf", ["qos.normal.MaxJobsPU=3", "account.bio.GrpJobs=4"])
    assert site.enforces_limits and site.qos[0].per_user.jobs == 3
    assert "fair share go by the log's accounts" in site.warnings[0]
    assert [(row.account, row.group.jobs) for row in site.associations] == [("root", None), ("bio", 4)]
    with pytest.raises(CoralQError, match="one pool"):
        read_site(tmp_path / "slurm.conf", ["nodes.c1=3"])


def test_a_change_with_no_effect_says_so(folder):
    site = read_site(folder, ["Licenses=matlab:1"])
    assert "Licenses" in site.not_modelled and "Licenses=matlab:1 changes nothing" in site.warnings[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PriorityWeightAge", "not KEY=VALUE"),
        ("PriorityWeightAeg=1", "Did you mean PriorityWeightAge"),
        ("bf_windw=1", "Did you mean bf_window"),
        ("PriorityWeightAge=x", "PriorityWeightAge=x: this must be a number"),
        ("bf_window=x", "must be a number"),
        ("partition.cup.MaxTime=1", "no partition cup. Did you mean cpu"),
        ("partition.cpu.MaxTme=1", "Did you mean MaxTime"),
        ("partition.cpu.Nodes=c9", "defines c9"),
        ("partition.cpu.QOS=hihg", "Did you mean high"),
        ("qos.hihg.Priority=1", "Did you mean high"),
        ("qos.high.Name=low", "cannot be changed"),
        ("account.none.MaxJobs=1", "no account none"),
        ("account.science.Parent=optics", "do not lead to root"),
        ("user.adam.MaxJobs=1", "Did you mean ada"),
        ("nodes.all=5", "several kinds.*c1, g1"),
        ("nodes.c1=-3", "only 2"),
        ("nodes.c1=999999999", "200,000"),
        ("nodes.x=1", "no node"),
    ],
)
def test_a_wrong_change_is_refused(folder, change, message):
    with pytest.raises(CoralQError, match=message):
        read_site(folder, [change])
