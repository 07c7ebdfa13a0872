import pytest

FILES = {
    "config.txt": """\
Configuration data as of 2025-03-04T10:00:00
AccountingStorageEnforce = associations,limits,qos
ClusterName             = demo
DefMemPerCPU            = 2000
Licenses                = (null)
OverTimeLimit           = 0 min
PriorityWeightFairShare = 1000
SchedulerParameters     = bf_window=600,assoc_limit_stop
SelectType              = select/cons_tres
SelectTypeParameters    = CR_CORE_MEMORY
SlurmctldHost[0]        = head(127.0.0.1)
SLURM_VERSION           = 24.11.5

Cgroup Support Configuration:
ConstrainCores          = yes
""",
    "nodes.txt": """\
NodeName=c1 CPUTot=8 Gres=(null) OS=Linux 6.1 #1 SMP RealMemory=900 State=IDLE Weight=1
NodeName=c2 CPUTot=8 AvailableFeatures=(null) RealMemory=900 State=DOWN* Weight=1 Reason=set CPUTot=1
NodeName=g1 CPUTot=4 AvailableFeatures=a,b Gres=gpu:v100:2(S:0,1),gpu:t4:1 RealMemory=900 State=MIXED Weight=9
""",
    "partitions.txt": """\
PartitionName=cpu AllowQos=ALL Default=YES QoS=N/A MaxTime=UNLIMITED Nodes=c[1-2] State=UP
PartitionName=all AllowQos=ALL Default=NO QoS=high MaxTime=1-00:00:00 Nodes=c[1-2],g1 State=UP
""",
    "qos.txt": "Name|Priority|MaxTRESPU|MaxJobsPU\nnormal|0|cpu=8,gres/gpu=1|\nhigh|10||2\n",
    "associations.txt": """\
Cluster|Account|User|Share|MaxJobs
demo|root||1|
demo|science||3|5
demo|optics||1|5
demo|optics|ada|2|5
demo|optics|bo|1|7
other|elsewhere||1|
""",
    "shares.txt": """\
Account|User|RawShares|RawUsage
root|||30
 science||3|30
  optics||1|30
   optics|ada|2|10
   optics|bo|1|20
""",
    "reservations.txt": """\
Cluster|Name|TRES|TimeStart|TimeEnd|NodeName|Flags
demo|repair|cpu=20|2025-03-03T10:00:00|2025-03-03T11:00:00|c[1-2],g1|MAINT
""",
}


@pytest.fixture
def folder(tmp_path):
    """A small site, as Slurm's commands print one."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path
