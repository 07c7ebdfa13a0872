"""The controller's version, settings and statistics."""

import re
import socket

from coralq_slurm import values
from coralq_slurm.commands import run
from coralq_slurm.controller import load_config
from coralq_slurm.legacy.base import Fields, as_value_error

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_CONFIG_KEYS = {
    "slurm_version": "version",
    "scheduler_type": "schedtype",
    "scheduler_parameters": "sched_params",
}
# sdiag's labels under each of its headings. Some labels stand under two.
_STATISTICS = {
    "sdiag output at": {
        "Server thread count": "server_thread_count",
        "Agent queue size": "agent_queue_size",
        **{
            f"Jobs {what}": f"jobs_{what}"
            for what in ("submitted", "started", "completed", "canceled", "failed", "pending", "running")
        },
    },
    "Main schedule statistics": {
        "Last cycle": "schedule_cycle_last",
        "Max cycle": "schedule_cycle_max",
        "Total cycles": "schedule_cycle_counter",
        "Last queue length": "schedule_queue_len",
    },
    "Backfilling stats": {
        "Total backfilled jobs (since last slurm start)": "bf_backfilled_jobs",
        "Total backfilled jobs (since last stats cycle start)": "bf_last_backfilled_jobs",
        "Total cycles": "bf_cycle_counter",
        "Last cycle": "bf_cycle_last",
        "Max cycle": "bf_cycle_max",
        "Last depth cycle": "bf_last_depth",
        "Last depth cycle (try sched)": "bf_last_depth_try",
        "Last queue length": "bf_queue_len",
    },
}
_MOMENTS = {
    "req_time": "sdiag output at",
    "req_time_start": "Data since",
    "bf_when_last_cycle": "Last cycle when",
}
_CALLS = re.compile(r"^\s+(\S+) *\( *(\d+)\) count:(\d+) +ave_time:(\d+) +total_time:(\d+)", re.MULTILINE)


def version() -> str:
    """The version of Slurm's commands, which pyslurm's own follows."""
    with as_value_error():
        return run("scontrol", "--version").split()[-1]


def slurm_api_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version())[:3]))


def get_controllers() -> list[str]:
    """The primary controller's host, then those of its backups."""
    with as_value_error():
        return _controllers(load_config())


def _controllers(settings: dict[str, str]) -> list[str]:
    return [host.partition("(")[0] for key, host in settings.items() if key.startswith("SlurmctldHost[")]


def is_controller(Host: str | None = None) -> str | None:
    controllers, host = get_controllers(), Host or socket.gethostname()
    if host not in controllers:
        return None
    return "backup" if controllers.index(host) else "primary"


def slurm_ping(Controller: int = 0) -> int:
    """Return 0 if this controller answers. The primary is number 0."""
    with as_value_error():
        states = re.findall(r"^Slurmctld\(.* is (\w+)", run("scontrol", "ping"), re.MULTILINE)
    if states[Controller : Controller + 1] != ["UP"]:
        raise ValueError(f"Controller {Controller} does not answer.")
    return 0


def get_debug_flags(flags: str | None) -> list[str]:
    """List the `debug_flags` of `config`."""
    return values.words(flags)


class config:
    """scontrol's settings, with `ClusterName` as `cluster_name`. Plain numbers are integers."""

    def get(self) -> Fields:
        with as_value_error():
            settings = load_config()
        fields: Fields = {"control_machine": _controllers(settings), "debug_flags": None}
        for name, text in settings.items():
            key, number = _WORD_START.sub("_", name).lower(), values.integer(text)
            if "[" not in key:
                fields[_CONFIG_KEYS.get(key, key)] = text if number is None else number
        return fields | {"boot_time": values.timestamp(settings.get("BOOT_TIME")) or 0}

    def ids(self) -> list[str]:
        return list(self.get())


class statistics:
    """What sdiag shows. Cycles and calls are timed in microseconds."""

    def get(self) -> Fields:
        with as_value_error():
            output = run("sdiag")
        fields: Fields = {}
        for key, label in _MOMENTS.items():
            moment = re.search(rf"{label}.*\((\d+)\)", output)
            fields[key] = int(moment[1]) if moment else 0
        for heading, labels in _STATISTICS.items():
            below = output.partition(heading)[2]
            for label, key in labels.items():
                number = re.search(rf"^\s*{re.escape(label)}: *(\d+)", below, re.MULTILINE)
                fields[key] = int(number[1]) if number else 0
        by_type, _, by_user = output.partition("statistics by user")
        for key, text in (("rpc_type_stats", by_type), ("rpc_user_stats", by_user)):
            fields[key] = {
                name: dict(zip(("id", "count", "ave_time", "total_time"), map(int, numbers), strict=True))
                for name, *numbers in _CALLS.findall(text)
            }
        return fields
