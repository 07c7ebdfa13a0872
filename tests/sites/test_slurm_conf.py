import pytest

from coralq_backfill_sim.site import read_site
from coralq_backfill_sim.site.model import Node, Preemption
from coralq_common import CoralQError

CLEAN = """\
ClusterName=demo
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
PriorityWeightAge=1000
PriorityMaxAge=2-00:00:00
SchedulerParameters=bf_window=2880,bf_continue
NodeName=r1-n01,r1-n02,r2-n01,r2-n02 CPUs=16 RealMemory=64000 Features=ib
NodeName=g1 CPUs=16 RealMemory=128000 Gres=gpu:a100:4 Features=gpu
PartitionName=cpu Nodes=r1-n01,r1-n02,r2-n01,r2-n02 Default=YES MaxTime=02:00:00
PartitionName=gpu Nodes=g1 MaxTime=02:00:00
"""
AS_TYPED = """\
\ufeff# The demo cluster
clustername = demo   # a comment
SELECTTYPE= select/cons_tres SelectTypeParameters =cr_core_memory
PriorityWeightAge=5
PriorityWeightAge="1000"
PriorityMaxAge=2880
SchedulerParameters=bf_window=2880,\\
bf_continue
\tInclude parts/%c.conf
NodeSet=accelerated Feature=gpu
PartitionName=DEFAULT MaxTime=120
PartitionName=cpu \\
    Nodes=r[1-2]-n[01-02] default=yes
partitionname=gpu nodes=accelerated
"""
NODES = """\
NodeName=DEFAULT Procs=16 RealMemory=64000
NodeName=default Feature=ib
NodeName=r[1-2]-n[01-02]
NodeName=g[1] RealMemory=128000 Gres=gpu:A100:4 Features=gpu
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "slurm.conf").write_text(text)
        return read_site(tmp_path / "slurm.conf")

    return read


def test_a_clean_file(read):
    site = read(CLEAN)
    assert site.nodes[0] == Node("g1", 16, 128000, {"a100": 4}, frozenset({"gpu"}))
    assert [(p.name, len(p.nodes), p.default, p.max_time_s) for p in site.partitions] == [
        ("cpu", 4, True, 7200),
        ("gpu", 1, False, 7200),
    ]
    assert (site.priority.weight_age, site.priority.max_age_s) == (1000, 2 * 86400)
    assert site.scheduler.bf_window_s == 2 * 86400
    assert (site.not_modelled, site.warnings) == ((), ())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_people_write_it_reads_like_the_clean_one(read, tmp_path, newline):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "demo.conf").write_text(NODES)
    site = read(AS_TYPED.replace("\n", newline))
    assert site == read(CLEAN)
    assert site.files == (tmp_path / "slurm.conf", tmp_path / "parts" / "demo.conf")


def test_a_copy_finds_its_includes_beside_it(read, tmp_path):
    (tmp_path / "nodes.conf").write_text(NODES)
    site = read("SelectType=select/linear\nInclude /no/such/folder/nodes.conf\n")
    assert len(site.nodes) == 5 and site.partitions[0].exclusive
    assert "line 2: there is no /no/such/folder/nodes.conf" in site.warnings[0]


@pytest.mark.parametrize(
    ("hosts", "names"),
    [
        ("n[8-10]", ["n8", "n9", "n10"]),
        ("n[98-99,101],m1", ["m1", "n98", "n99", "n101"]),
        ("n[08-09]-ib", ["n08-ib", "n09-ib"]),
        ("n[01-100]", [f"n{number:02}" for number in range(1, 101)]),
    ],
)
def test_host_ranges_in_slurms_order(read, hosts, names):
    assert [node.name for node in read(f"NodeName={hosts}").nodes] == names


@pytest.mark.parametrize(
    ("resource", "options", "cpus", "unit"),
    [
        ("CR_Core", "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2", 16, 2),
        ("CR_Core", "CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2", 8, 1),
        ("CR_Core", "CPUs=12 Sockets=2 CoresPerSocket=4", 8, 1),
        ("CR_Core", "CPUs=16 ThreadsPerCore=2 CoreSpecCount=1", 14, 2),
        ("CR_CPU", "CPUs=16 ThreadsPerCore=2 CpuSpecList=0-1,4,5", 12, 1),
        ("CR_Socket", "Boards=2 SocketsPerBoard=2 CoresPerSocket=4", 16, 4),
    ],
)
def test_the_cpus_that_jobs_may_have(read, resource, options, cpus, unit):
    (node,) = read(f"SelectTypeParameters={resource}\nNodeName=n {options}").nodes
    assert (node.cpus, node.cpus_per_unit) == (cpus, unit)


def test_priority_preemption_and_billing(read):
    site = read(
        "PreemptType=preempt/partition_prio PreemptMode=requeue JobRequeue=0 PreemptExemptTime=5\n"
        "PriorityFlags=NO_NORMAL_ALL PriorityDecayHalfLife=0 PriorityWeightTRES=CPU=10,Mem=.5,GRES/gpu=3\n"
        'NodeName=n[1-3]\nDownNodes=n3 Reason="bad disk"\n'
        'PartitionName=p Nodes=ALL Priority=7 Shared=EXCLUSIVE GraceTime=30 TRESBillingWeights="Mem=0.25G"\n'
    )
    assert site.preemption == Preemption("partition", "requeue", 300, requeue=False)
    assert site.priority.weight_tres == {"cpu": 10, "mem": 0.5, "gres/gpu": 3}
    assert site.priority.half_life_s == 0 and len(site.priority.flags) == 4
    (partition,) = site.partitions
    assert (partition.nodes, partition.priority_tier, partition.priority_job_factor) == (("n1", "n2"), 7, 7)
    assert partition.exclusive and partition.grace_s == 30
    assert partition.billing_weights == {"mem": 0.25 / 1024}
    assert not site.counts_memory  # No node says how much it has.


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("OverTimeLimit=UNLIMITED MaxMemPerNode=UNLIMITED SuspendTime=-1", ["OverTimeLimit"]),
        ('Prolog=" " AccountingStorageTRES=gres/gpu,license/solver', ["Licenses"]),
        ("PriorityWeightTRES=CPU=1,Billing=5", ["PriorityWeightTRES=billing"]),
        ("NodeName=n1 Gres=gpu:3090:2,gpu:t4:1", ["Gres=gpu of several types (node n1)"]),
        ("NodeName=n1\nPartitionName=p Nodes=n1 QOS=small", ["QOS=small (partition p)"]),
        ("PartitionName=p PriorityTier=2", ["PartitionName without nodes (partition p)"]),
        ("SelectType=select/linear\nNodeName=n[1-4]\nPartitionName=p Nodes=ALL", []),
        (
            "SelectType=select/linear\nNodeName=n[1-4]\nPartitionName=p Nodes=ALL\nPartitionName=q Nodes=n1",
            ["select/linear's preference for consecutive nodes"],
        ),
    ],
)
def test_what_is_not_modelled_may_depend_on_the_value_or_the_machine(read, text, names):
    assert list(read(text).not_modelled) == names


def test_each_bracket_of_a_range_expands_by_itself(read):
    names = [node.name for node in read("NodeName=a[1-2][0-1],b0[9-10],c[099-100]").nodes]
    assert names == ["a10", "a11", "a20", "a21", "b09", "b010", "c099", "c100"]


def test_what_is_not_modelled_is_named(read):
    site = read(
        "Licenses=matlab:4\nTopologyPlugin=topology/tree\nPreemptMode=SUSPEND,GANG\nOverTimeLimit=0\n"
        "SchedulerParameters=bf_busy_nodes,bf_continue\nPriorityFlags=ACCRUE_ALWAYS\nPriorityWeightAg=1\n"
        "SlurmdPort=6818\nNodeName=n1 Gres=gpu:2,mps:200\n"
        "PartitionName=p Nodes=n1 OverSubscribe=FORCE:2 MaxCPUsPerNode=1 TRESBillingWeights=license/a=1\n"
    )
    assert set(site.not_modelled) == {
        *("Licenses", "TopologyPlugin=topology/tree", "PreemptMode=SUSPEND", "PreemptMode=GANG"),
        *("SchedulerParameters=bf_busy_nodes", "PriorityFlags=ACCRUE_ALWAYS", "PriorityWeightAg"),
        *("Gres=mps (node n1)", "OverSubscribe=FORCE (partition p)", "MaxCPUsPerNode (partition p)"),
        "TRESBillingWeights=license/a (partition p)",
    }
    assert "line 7" in site.warnings[0] and "Did you mean PriorityWeightAge" in site.warnings[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("PriorityWeightAge=lots", "must be a number"),
        ("PriorityWeightAge=nan", "must be a number"),
        ("PriorityMaxAge=soon", "not a duration"),
        ("PriorityCalcPeriod=0", "a second or more"),
        ("SchedulerParameters=bf_interval=0", "1 or more"),
        ("SchedulerParameters=bf_window", "must be a number"),
        ("SchedulerParameters=bf_continue, bf_busy_nodes", "expected Key=Value"),
        ("SelectType=select/best", "must be one of"),
        ("PreemptMode=maybe", "must be OFF"),
        ("PriorityWeightTRES=gpus=1", "not a TRES"),
        ('ClusterName="demo', "expected Key=Value"),
        ("just words", "expected Key=Value"),
        ("NodeName=m[1-3", "not a list of hosts"),
        ("NodeName=m[3-1]", "invalid values in range"),
        ("NodeName=n1", "defined already"),
        ("NodeName=m CPUs=-4", "whole number"),
        ("NodeName=m CPUs=1000000", "CPUs for jobs"),
        ("NodeName=m Gres=gpu:a:b", "like gpu:4"),
        ("NodeName=", "name is missing"),
        ("PartitionName=p Nodes=n[1-2]", "no NodeName line defines n2"),
        ("PartitionName=p Nodes=n1 Default=perhaps", "must be one of"),
        ("NodeSet=s Nodes=x", "no NodeName line defines x"),
        ("Include absent.conf", "no file"),
        ("Include /dev/zero", "no file"),
        ("Include slurm.conf", "includes itself"),
        ("NodeName=m[1-99999999999]", "at most 200,000"),
        ("NodeName=a[1-999]b[1-999]c[1-999]", "at most 200,000"),
    ],
)
def test_a_broken_line_is_named(read, line, cause):
    with pytest.raises(CoralQError, match=f"slurm.conf, line 3: .*{cause}"):
        read(f"NodeName=n1\n\n{line}\n")


def test_includes_that_multiply_are_refused(read, tmp_path):
    for level in range(15):
        (tmp_path / f"{level}.conf").write_text(f"Include {level + 1}.conf\n" * 10)
    (tmp_path / "15.conf").write_text("ClusterName=deep\n")
    with pytest.raises(CoralQError, match="at most 1,000 includes"):
        read("Include 1.conf")


@pytest.mark.parametrize(("content", "cause"), [(b"", "no Slurm setting"), (b"A\0=\0", "not UTF-8")])
def test_a_file_that_is_no_configuration(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(CoralQError, match=cause):
        read_site(tmp_path / "file")


def test_public_sites(data):
    sizes = {path.stem: len(read_site(path).nodes) for path in (data / "sites" / "public").glob("*.conf")}
    assert sizes == {"tara": 10, "genomedk": 63, "ub-hpc": 974}
