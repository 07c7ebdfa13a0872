"""A job's totals from sbatch's flags and #SBATCH lines."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError
from coralq_slurm import values
from coralq_slurm.directives import directives

_TEXTS = {
    "job-name": "name",
    "account": "account",
    "partition": "queue",
    "qos": "qos",
    "constraint": "constraints",
    "reservation": "reservation",
    "comment": "comment",
}
# These bear on a job's start, and a trial knows nothing of them.
_IGNORED = ("array", "begin", "dependency", "exclude", "exclusive", "hold", "licenses", "nice", "nodelist")
_SCRIPT_HEAD = 1 << 20
_MOST = 10**8


def flags_of_script(script: Path) -> dict[str, str]:
    """Like sbatch, name the job after its script."""
    try:
        with script.open(encoding="utf-8-sig", errors="replace") as file:
            return {"job-name": script.name} | {
                name: value or "" for name, value in directives(file.read(_SCRIPT_HEAD))
            }
    except OSError as error:
        raise CoralQError(f"{script}: this is no job id, and no script to read: {error.strerror}.") from error
    except ValueError as error:
        raise CoralQError(f"{script}: an #SBATCH line cannot be read: {error}.") from error


def ignored(flags: Mapping[str, str]) -> list[str]:
    return [f"--{name}" for name in _IGNORED if name in flags]


def job_fields(flags: Mapping[str, str]) -> dict[str, Any]:
    """`flags` go by their long names. The result has the fields of `coralq_proto.Job`."""

    def count(name: str) -> int:
        text = flags.get(name, "").partition("-")[0] if name == "nodes" else flags.get(name, "")
        if name in flags and not (re.fullmatch(r"[0-9]{1,8}", text) and int(text)):
            raise CoralQError(f"--{name} {flags[name]}: give a whole number from 1 to {_MOST - 1:,}.")
        return int(text or 0)

    nodes, per_node = count("nodes"), count("ntasks-per-node")
    tasks = count("ntasks") or (nodes or 1) * (per_node or 1)
    nodes = nodes or (-(-tasks // per_node) if per_node else int(tasks == 1))
    gres = next(
        (each[3:] for each in flags.get("gres", "").replace("gres/", "").split(",") if each[:3] == "gpu"),
        None,
    )
    asked = {
        "gpus": (flags.get("gpus"), 1),
        "gpus-per-node": (flags.get("gpus-per-node"), nodes or 1),
        "gpus-per-task": (flags.get("gpus-per-task"), tasks),
        "gres": (None if gres is None else gres.removeprefix(":") or "1", nodes or 1),
    }
    gpus, gpu_type = next(
        (_gpus(name, text, times) for name, (text, times) in asked.items() if text), (0, "")
    )
    cpus = gpus * count("cpus-per-gpu") or tasks * (count("cpus-per-task") or 1)
    if max(cpus, gpus) >= _MOST:
        raise CoralQError(f"These flags ask for {max(cpus, gpus):,} CPUs or GPUs. Check them.")
    per = {"mem": nodes or 1, "mem-per-cpu": cpus, "mem-per-gpu": gpus}
    memory_mib = next(
        (_mebibytes(name, flags[name]) * times for name, times in per.items() if name in flags), 0
    )
    return {field: flags.get(name, "") for name, field in _TEXTS.items()} | {
        "request_s": 60 * -(-parse_duration(flags["time"]) // 60) if "time" in flags else 0,
        "processors": cpus,
        "cpus": cpus,
        "nodes": nodes,
        "memory_mib": memory_mib,
        "gpus": gpus,
        "gpu_type": gpu_type,
    }


def _gpus(name: str, text: str, times: int) -> tuple[int, str]:
    """Read `2`, `a100:2` or `a100`."""
    if not (found := re.fullmatch(r"(?:([^:,]+):)?([0-9]{1,8})|([^:,0-9-][^:,]*)", text)):
        raise CoralQError(f"--{name}: {text!r} is not a number of GPUs. Write it like 2 or a100:2.")
    return int(found[2] or 1) * times, found[1] or found[3] or ""


def _mebibytes(name: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}[KMGT]?B?", text.upper()):
        raise CoralQError(f"--{name} {text}: this is not an amount of memory. Write it like 4000 or 4G.")
    return values.mebibytes(text.upper()) or 0
