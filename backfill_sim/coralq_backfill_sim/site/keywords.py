"""The keys of Slurm's files, as of 22.05 to 24.11. `A/B` says that B is another spelling of A."""

import difflib
from collections.abc import Iterable


class Keywords:
    def __init__(self, names: str) -> None:
        self._usual = {
            spelling.lower(): group.split("/")[0] for group in names.split() for spelling in group.split("/")
        }
        self.spellings = names.replace("/", " ").split()

    def __contains__(self, key: str) -> bool:
        return key.lower() in self._usual

    def usual(self, key: str) -> str:
        """The spelling that the readers use. An unknown key stays as it is."""
        return self._usual.get(key.replace(" ", "").lower(), key)


def near_matches(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests what was meant, with a space before it, or nothing."""
    spelled = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower()[:100], spelled, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(spelled[name] for name in near)}?" if near else ""


SETTINGS = Keywords("""
    AccountingStorageBackupHost AccountingStorageEnforce AccountingStorageExternalHost AccountingStorageHost
    AccountingStorageLoc AccountingStorageParameters AccountingStoragePass AccountingStoragePort
    AccountingStorageTRES AccountingStorageType AccountingStorageUser AccountingStoreFlags
    AccountingStoreJobComment AcctGatherEnergyType AcctGatherFilesystemType AcctGatherInterconnectType
    AcctGatherNodeFreq AcctGatherProfileType AllowSpecResourcesUsage AuthAltParameters AuthAltTypes AuthInfo
    AuthType BackupAddr BackupController BatchStartTimeout BcastExclude BcastParameters BurstBufferType
    CacheGroups CheckpointType CliFilterPlugins ClusterName CommunicationParameters CompleteWait ControlAddr
    ControlMachine CoreSpecPlugin CpuFreqDef CpuFreqGovernors CredType CryptoType DataParserParameters
    DebugFlags DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DependencyParameters DisableRootJobs
    EioTimeout EnforcePartLimits Epilog EpilogMsgTime EpilogSlurmctld EpilogTimeout ExtSensorsFreq
    ExtSensorsType FairShareDampeningFactor FastSchedule FederationParameters FirstJobId GetEnvTimeout
    GpuFreqDef GresTypes GroupUpdateForce GroupUpdateTime HashPlugin HealthCheckInterval
    HealthCheckNodeState HealthCheckProgram InactiveLimit InteractiveStepOptions JobAcctGatherFrequency
    JobAcctGatherParams JobAcctGatherType JobCheckpointDir JobCompHost JobCompLoc JobCompParams JobCompPass
    JobCompPort JobCompType JobCompUser JobContainerType JobCredentialPrivateKey
    JobCredentialPublicCertificate JobDefaults JobFileAppend JobRequeue JobSubmitPlugins KeepAliveTime
    KillOnBadExit KillWait LaunchParameters LaunchType Licenses LogTimeFormat MailDomain MailProg
    MaxArraySize MaxBatchRequeue MaxDBDMsgs MaxJobCount MaxJobId MaxMemPerCPU MaxMemPerNode MaxNodeCount
    MaxStepCount MaxTasksPerNode MCSParameters MCSPlugin MemLimitEnforce MessageTimeout MinJobAge MpiDefault
    MpiParams MsgAggregationParams NodeFeaturesPlugins OverTimeLimit PluginDir PlugStackConfig
    PowerParameters PowerPlugin PreemptExemptTime PreemptMode PreemptParameters PreemptType PrEpParameters
    PrEpPlugins PriorityCalcPeriod PriorityDecayHalfLife PriorityFavorSmall PriorityFlags PriorityMaxAge
    PriorityParameters PrioritySiteFactorParameters PrioritySiteFactorPlugin PriorityType
    PriorityUsageResetPeriod PriorityWeightAge PriorityWeightAssoc PriorityWeightFairshare
    PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS PriorityWeightTRES PrivateData
    ProctrackType Prolog PrologEpilogTimeout PrologFlags PrologSlurmctld PrologTimeout PropagatePrioProcess
    PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags RequeueExit
    RequeueExitHold ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout ResvEpilog ResvOverRun
    ResvProlog ReturnToService RoutePlugin SallocDefaultCommand SchedulerParameters SchedulerPort
    SchedulerRootFilter SchedulerTimeSlice SchedulerType ScronParameters SelectType SelectTypeParameters
    SlurmctldAddr SlurmctldDebug SlurmctldHost SlurmctldLogFile SlurmctldParameters SlurmctldPidFile
    SlurmctldPlugstack SlurmctldPort SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg SlurmctldSyslogDebug
    SlurmctldTimeout SlurmdDebug SlurmdLogFile SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir
    SlurmdSyslogDebug SlurmdTimeout SlurmdUser SlurmSchedLogFile SlurmSchedLogLevel SlurmUser SrunEpilog
    SrunPortRange SrunProlog StateSaveLocation SuspendExcNodes SuspendExcParts SuspendExcStates
    SuspendProgram SuspendRate SuspendTime SuspendTimeout SwitchParameters SwitchType TaskEpilog TaskPlugin
    TaskPluginParam TaskProlog TCPTimeout TmpFS TopologyParam TopologyPlugin TrackWCKey TreeWidth
    UnkillableStepProgram UnkillableStepTimeout UsePAM VSizeFactor WaitTime X11Parameters
""")
SCHEDULER_OPTIONS = Keywords("""
    allow_zero_lic assoc_limit_stop batch_sched_delay bb_array_stage_cnt bf_allow_magnetic_slot
    bf_busy_nodes bf_continue bf_hetjob_immediate bf_hetjob_prio bf_interval bf_job_part_count_reserve
    bf_licenses bf_max_job_array_resv bf_max_job_assoc bf_max_job_part bf_max_job_start bf_max_job_test
    bf_max_job_user bf_max_job_user_part bf_max_time bf_min_age_reserve bf_min_prio_reserve
    bf_node_space_size bf_one_resv_per_job bf_resolution bf_running_job_reserve bf_topopt_enable
    bf_topopt_iterations bf_window bf_window_linear bf_yield_interval bf_yield_sleep build_queue_timeout
    correspond_after_task_cnt default_queue_depth defer defer_batch delay_boot disable_hetjob_steps
    disable_job_shrink enable_hetjob_steps enable_job_state_cache enable_user_top extra_constraints
    ignore_constraint_validation Ignore_NUMA ignore_prefer_validation max_array_tasks max_rpc_cnt
    max_sched_time max_script_size max_submit_line_size max_switch_wait no_backup_scheduling
    no_env_cache nohold_on_prolog_fail pack_serial_at_end partition_job_depth preempt_reorder_count
    preempt_strict_order preempt_youngest_first reduce_completing_frag requeue_setup_env_fail
    salloc_wait_nodes sbatch_wait_nodes sched_interval sched_max_job_start sched_min_interval
    spec_cores_first step_retry_count step_retry_time time_min_as_soft_limit whole_hetjob
""")
NODE = Keywords("""
    BcastAddr Boards CoreSpecCount CoresPerSocket CpuBind CPUs/Procs/CPUTot CpuSpecList
    Features/Feature/AvailableFeatures Gres MemSpecLimit NodeAddr NodeHostname NodeName Port RealMemory Reason
    RestrictedCoresPerGPU Sockets/SocketsPerBoard State ThreadsPerCore TmpDisk Weight
""")
PARTITION = Keywords("""
    AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind Default DefaultTime DefCpuPerGPU
    DefMemPerCPU DefMemPerGPU DefMemPerNode DenyAccounts DenyQos DisableRootJobs ExclusiveTopo
    ExclusiveUser GraceTime Hidden JobDefaults LLN MaxCPUsPerNode MaxCPUsPerSocket MaxMemPerCPU
    MaxMemPerNode MaxNodes MaxTime MinNodes Nodes OverSubscribe/Shared OverTimeLimit PartitionName
    PowerDownOnIdle PreemptMode Priority PriorityJobFactor PriorityTier QOS ReqResv ResumeTimeout
    RootOnly SelectTypeParameters State SuspendTime SuspendTimeout TRESBillingWeights
""")
QOS = Keywords("""
    Name Priority GraceTime Preempt PreemptExemptTime PreemptMode Flags UsageThres/UsageThreshold UsageFactor
    GrpTRES GrpTRESMins GrpTRESRunMins GrpJobs GrpSubmit/GrpSubmitJobs GrpWall MaxTRES/MaxTRESPerJob
    MaxTRESPerNode MaxTRESMins/MaxTRESMinsPerJob MaxWall/MaxWallDurationPerJob MaxTRESPU/MaxTRESPerUser
    MaxJobsPU/MaxJobsPerUser MaxSubmitPU/MaxSubmitJobsPerUser/MaxSubmitJobsPU MaxTRESPA/MaxTRESPerAccount
    MaxJobsPA/MaxJobsPerAccount MaxSubmitPA/MaxSubmitJobsPerAccount/MaxSubmitJobsPA MinTRES/MinTRESPerJob
    MaxTRESRunMinsPU/MaxTRESRunMinsPerUser MaxTRESRunMinsPA/MaxTRESRunMinsPerAccount LimitFactor
    MaxJobsAccruePU/MaxJobsAccruePerUser MaxJobsAccruePA/MaxJobsAccruePerAccount GrpJobsAccrue
    MinPrioThres/MinPrioThreshold
""")
ASSOCIATION = Keywords("""
    Cluster Account User Partition ParentName/ParName/Parent Share/Shares/Fairshare/RawShares Priority GrpJobs
    GrpTRES GrpSubmit/GrpSubmitJobs GrpWall GrpTRESMins GrpTRESRunMins MaxJobs MaxTRES/MaxTRESPerJob
    MaxTRESPerNode MaxSubmit/MaxSubmitJobs MaxWall/MaxWallDurationPerJob MaxTRESMins/MaxTRESMinsPerJob QOS
    DefaultQOS/DefQOS MaxJobsAccrue GrpJobsAccrue MinPrioThres/MinPrioThreshold RawUsage
""")
RESERVATION = Keywords("""
    Cluster Name/ReservationName TRES Start/TimeStart/StartTime End/TimeEnd/EndTime Nodes/NodeName Flags
""")
