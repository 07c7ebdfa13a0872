"""The site-wide settings: priority, the scheduler's parameters, preemption and how nodes are shared."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

from coralq_backfill_sim.site import keywords
from coralq_backfill_sim.site.model import Preemption, PreemptMode, Priority, SchedulerParameters
from coralq_backfill_sim.site.records import Record, Remarks

_NOT_MODELLED = (
    *("CompleteWait", "DefCpuPerGPU", "DefMemPerGPU", "FederationParameters", "JobDefaults"),
    *("JobSubmitPlugins", "Licenses", "MaxMemPerCPU", "MaxMemPerNode", "OverTimeLimit", "RequeueExit"),
    *("ResvOverRun", "SuspendProgram", "TopologyParam", "Prolog", "Epilog", "PrologSlurmctld"),
    *("EpilogSlurmctld", "CliFilterPlugins", "DependencyParameters", "RequeueExitHold", "SuspendTime"),
)
_PLUGINS_NOT_MODELLED = (
    *("BurstBufferType", "MCSPlugin", "NodeFeaturesPlugins", "PowerPlugin", "PrioritySiteFactorPlugin"),
    "TopologyPlugin",
)
_SCHEDULING_KEY = re.compile(r"Priority|Sched|Select|Preempt|Topology")
_NO_NORMAL = ("no_normal_assoc", "no_normal_part", "no_normal_qos", "no_normal_tres")
_PRIORITY_FLAGS = ("no_fair_tree", "small_relative_to_time", "max_tres", *_NO_NORMAL)
_RESETS = ("none", "now", "daily", "weekly", "monthly", "quarterly", "yearly")

_COUNT_OPTIONS = (
    *("default_queue_depth", "partition_job_depth", "sched_max_job_start", "bf_max_job_test"),
    *("bf_max_job_start", "bf_max_job_user", "bf_max_job_part", "bf_max_job_assoc", "bf_max_job_user_part"),
    *("bf_max_job_array_resv", "bf_job_part_count_reserve", "bf_min_prio_reserve"),
)
_SWITCH_OPTIONS = (
    "assoc_limit_stop",
    "pack_serial_at_end",
    "time_min_as_soft_limit",
    "preempt_youngest_first",
)
_TIME_OPTION_UNITS_S = {
    "sched_interval": 1,
    "batch_sched_delay": 1,
    "bf_interval": 1,
    "bf_resolution": 1,
    "bf_min_age_reserve": 1,
    "bf_window": 60,
}
# These change nothing about when a job starts, or only how a pass shares the controller with requests.
_HARMLESS_OPTIONS = (
    *("bf_continue", "bf_yield_interval", "bf_yield_sleep", "max_script_size", "max_submit_line_size"),
    *("enable_job_state_cache", "no_env_cache", "salloc_wait_nodes", "sbatch_wait_nodes", "step_retry_count"),
    *("step_retry_time", "disable_hetjob_steps", "enable_hetjob_steps", "no_backup_scheduling"),
)


@dataclass(frozen=True)
class Selection:
    """What SelectType and its parameters say."""

    whole_nodes: bool
    unit: Literal["cpu", "core", "socket"]
    counts_memory: bool
    least_loaded: bool


def remark_on_settings(settings: Record, exported: bool, remarks: Remarks) -> None:
    remarks.ignore_if_set(settings, _NOT_MODELLED)
    for key in _PLUGINS_NOT_MODELLED:
        if key in settings and not settings.text(key).lower().endswith(("/none", "/default", "/flat")):
            remarks.ignore(f"{key}={settings.text(key)}")
    for key in settings.entries:
        # scontrol also prints much that is no setting.
        if key not in keywords.SETTINGS and key in settings and (not exported or _SCHEDULING_KEY.match(key)):
            remarks.ignore(key)
    if any(word.startswith("license/") for word in settings.words("AccountingStorageTRES")):
        remarks.ignore("Licenses")  # Those of a licence server are in the database.
    if "safe" in settings.words("AccountingStorageEnforce"):
        remarks.ignore("AccountingStorageEnforce=safe")


def read_selection(settings: Record, remarks: Remarks) -> Selection:
    plugins = [f"select/{name}" for name in ("cons_tres", "cons_res", "linear", "cray_aries", "cray")]
    plugin = settings.choice("SelectType", plugins, "select/cons_tres")
    words = settings.words("SelectTypeParameters")
    linear = "cons" not in plugin and not any(word.startswith("other_cons") for word in words)
    resource = "cr_cpu" if linear else "cr_core_memory"
    for word in words:
        if re.fullmatch(r"cr_(cpu|core|socket)(_memory)?|cr_memory", word):
            resource = word
        elif word not in ("cr_lln", "cr_core_default_dist_block", "other_cons_res", "other_cons_tres"):
            remarks.ignore(f"SelectTypeParameters={word.upper()}")
    if resource == "cr_memory" and not linear:
        remarks.ignore("SelectTypeParameters=CR_MEMORY")  # Jobs then share CPUs.
    unit: Literal["cpu", "core", "socket"] = (
        "core" if "core" in resource else "socket" if "socket" in resource else "cpu"
    )
    return Selection(linear, unit, "memory" in resource, "cr_lln" in words)


def read_priority(settings: Record, remarks: Remarks) -> Priority:
    flags = set()
    for word in settings.words("PriorityFlags"):
        if word in _PRIORITY_FLAGS:
            flags.add(word)
        elif word == "no_normal_all":
            flags.update(_NO_NORMAL)
        elif word != "fair_tree":
            remarks.ignore(f"PriorityFlags={word.upper()}")
            if word == "depth_oblivious":  # It turns Fair Tree off.
                flags.add("no_fair_tree")
    plugin = settings.choice(
        "PriorityType", ("priority/multifactor", "priority/basic"), "priority/multifactor"
    )
    reset = settings.choice("PriorityUsageResetPeriod", _RESETS, "none")
    usual = Priority()
    half_life_s = settings.seconds("PriorityDecayHalfLife")
    max_age_s = settings.seconds("PriorityMaxAge")
    weight_tres = remarks.modelled_tres(settings, "PriorityWeightTRES", weights=True)
    if weight_tres.pop("billing", 0):
        remarks.ignore("PriorityWeightTRES=billing")
    return Priority(
        multifactor=plugin == "priority/multifactor",
        weight_age=settings.number("PriorityWeightAge", 0),
        weight_fair_share=settings.number("PriorityWeightFairshare", 0),
        weight_job_size=settings.number("PriorityWeightJobSize", 0),
        weight_partition=settings.number("PriorityWeightPartition", 0),
        weight_qos=settings.number("PriorityWeightQOS", 0),
        weight_association=settings.number("PriorityWeightAssoc", 0),
        weight_tres=weight_tres,
        max_age_s=usual.max_age_s if max_age_s is None else max(max_age_s, 1.0),
        half_life_s=usual.half_life_s if half_life_s is None else half_life_s,
        usage_reset=cast(Any, "none" if reset == "now" else reset),
        calc_period_s=_positive_s(settings, "PriorityCalcPeriod", usual.calc_period_s),
        favor_small=settings.flag("PriorityFavorSmall"),
        dampening=settings.number("FairShareDampeningFactor", 1) or 1,
        flags=frozenset(flags),
    )


def _positive_s(settings: Record, key: str, default_s: float) -> float:
    if (seconds := settings.seconds(key)) is not None and seconds < 1:
        raise settings.entries[key].error("this must be a second or more.")
    return seconds or default_s


def read_scheduler(settings: Record, remarks: Remarks) -> SchedulerParameters:
    plugin = settings.choice("SchedulerType", ("sched/backfill", "sched/builtin"), "sched/backfill")
    values: dict[str, Any] = {"backfill": plugin == "sched/backfill"}
    for word in settings.words("SchedulerParameters"):
        name, _, text = word.partition("=")
        entry = replace(settings.entries["SchedulerParameters"], text=word)
        if word == "bf_interval=-1":
            values["backfill"] = False
        elif name in _COUNT_OPTIONS:
            values[name] = int(entry.number(text))
        elif name in _SWITCH_OPTIONS:
            values[name] = True
        elif name in _TIME_OPTION_UNITS_S and word != "sched_interval=-1":
            if entry.number(text) < 1 and name not in ("batch_sched_delay", "bf_min_age_reserve"):
                raise entry.error("this must be 1 or more.")
            values[f"{name}_s"] = entry.number(text) * _TIME_OPTION_UNITS_S[name]
        elif name not in _HARMLESS_OPTIONS:
            remarks.ignore(f"SchedulerParameters={word}")
    for word in settings.words("PreemptParameters"):
        if word == "youngest_first":
            values["preempt_youngest_first"] = True
        elif word != "send_user_signal":
            remarks.ignore(f"PreemptParameters={word}")
    return SchedulerParameters(**values)


def read_preemption(settings: Record, remarks: Remarks) -> Preemption:
    kinds: dict[str, Literal["none", "partition", "qos"]] = {
        "preempt/none": "none",
        "preempt/partition_prio": "partition",
        "preempt/qos": "qos",
    }
    return Preemption(
        by=kinds[settings.choice("PreemptType", kinds, "preempt/none")],
        mode=read_preempt_mode(settings, remarks) or "off",
        exempt_s=settings.seconds("PreemptExemptTime") or 0.0,
        requeue=settings.flag("JobRequeue", default=True),
    )


def read_preempt_mode(
    record: Record, remarks: Remarks, kind: str = "", owner: str = ""
) -> PreemptMode | None:
    """None where the site's mode applies. Jobs that Slurm would suspend are left running."""
    mode: PreemptMode | None = None
    for word in record.words("PreemptMode"):
        if word in ("off", "requeue", "cancel"):
            mode = cast(PreemptMode, word)
        elif word in ("suspend", "on", "gang", "within", "priority", "checkpoint"):
            remarks.ignore(f"PreemptMode={word.upper()}", kind, owner)
            if word in ("suspend", "on"):
                mode = "off"
        elif word != "cluster":
            raise record.entries["PreemptMode"].error("this must be OFF, CANCEL, REQUEUE, SUSPEND or GANG.")
    return mode
