"""Describing a job, for sbatch or for `scontrol update`."""

import os
import re
import shlex
import tempfile
import warnings
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from coralq_slurm import values
from coralq_slurm.commands import run
from coralq_slurm.directives import directives
from coralq_slurm.errors import RPCError


def _joined(value: Any) -> str:
    """Spell a list as `a,b`, and a dict as `a:1,b:2`."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}:{amount}" for name, amount in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple | set | range) else str(value)


def _limit(value: int | str) -> str:
    if str(value).upper() in ("UNLIMITED", "INFINITE"):
        return "UNLIMITED"
    minutes = values.minutes(str(value))
    if minutes is None:
        raise ValueError(f"{value!r} is not a time limit. Give minutes, or a string such as '1-12:00:00'.")
    return str(minutes)


def _memory(value: int | str) -> str:
    if not re.fullmatch(r"\d+(\.\d+)?[KMGT]?B?", str(value).upper()):
        raise ValueError(f"{value!r} is not an amount of memory. Give MiB, or a string such as '4G'.")
    return str(values.mebibytes(str(value).upper()))


def spell_time(value: int | float | str | datetime) -> str:
    """Spell a moment for Slurm. Epoch seconds, unlike local time, are the same through a change of clocks."""
    if isinstance(value, str):
        return value
    return f"uts{int(value.timestamp() if isinstance(value, datetime) else value)}"


def _nodes(value: Any) -> str:
    if isinstance(value, Mapping):
        return "-".join(str(value[end]) for end in ("min", "max") if value.get(end))
    return str(value)


def _dependencies(value: Any) -> str:
    if not isinstance(value, Mapping):
        return _joined(value)
    terms = [
        kind if ids is True else ":".join([kind, *_joined(ids).split(",")])
        for kind, ids in value.items()
        if kind != "satisfy" and ids
    ]
    return ("?" if value.get("satisfy") == "any" else ",").join(terms)


def _signal(value: Any) -> str:
    if not isinstance(value, Mapping):
        return str(value)
    return f"{'B:' if value.get('batch_only') else ''}{value['signal']}@{value.get('time', 60)}"


class _Option(NamedTuple):
    sbatch: str | None
    scontrol: str | None
    spell: Callable[[Any], str] = _joined


_OPTIONS = {
    "name": _Option("job-name", "JobName"),
    "account": _Option("account", "Account"),
    "user_id": _Option("uid", None),
    "group_id": _Option("gid", None),
    "partitions": _Option("partition", "Partition"),
    "qos": _Option("qos", "QOS"),
    "reservations": _Option("reservation", "ReservationName"),
    "clusters": _Option("clusters", None),
    "wckey": _Option("wckey", "WCKey"),
    "comment": _Option("comment", "Comment"),
    "admin_comment": _Option(None, "AdminComment"),
    "priority": _Option("priority", "Priority"),
    "site_factor": _Option(None, "SiteFactor"),
    "nice": _Option("nice", "Nice"),
    "time_limit": _Option("time", "TimeLimit", _limit),
    "time_limit_min": _Option("time-min", "TimeMin", _limit),
    "begin_time": _Option("begin", "StartTime", spell_time),
    "deadline": _Option("deadline", "Deadline", spell_time),
    "dependencies": _Option("dependency", "Dependency", _dependencies),
    "array": _Option("array", None),
    "nodes": _Option("nodes", "NumNodes", _nodes),
    "required_nodes": _Option("nodelist", "ReqNodeList"),
    "excluded_nodes": _Option("exclude", "ExcNodeList"),
    "constraints": _Option("constraint", "Features"),
    "licenses": _Option("licenses", "Licenses"),
    "ntasks": _Option("ntasks", "NumTasks"),
    "ntasks_per_node": _Option("ntasks-per-node", "TasksPerNode"),
    "ntasks_per_socket": _Option("ntasks-per-socket", None),
    "ntasks_per_core": _Option("ntasks-per-core", None),
    "ntasks_per_gpu": _Option("ntasks-per-gpu", None),
    "cpus_per_task": _Option("cpus-per-task", "CPUsPerTask"),
    "cpus_per_gpu": _Option("cpus-per-gpu", None),
    "min_cpus_per_node": _Option("mincpus", "MinCPUsNode"),
    "sockets_per_node": _Option("sockets-per-node", None),
    "cores_per_socket": _Option("cores-per-socket", None),
    "threads_per_core": _Option("threads-per-core", None),
    "memory_per_cpu": _Option("mem-per-cpu", "MinMemoryCPU", _memory),
    "memory_per_node": _Option("mem", "MinMemoryNode", _memory),
    "memory_per_gpu": _Option("mem-per-gpu", None, _memory),
    "temporary_disk_per_node": _Option("tmp", "MinTmpDiskNode", _memory),
    "gpus": _Option("gpus", None),
    "gpus_per_task": _Option("gpus-per-task", None),
    "gpus_per_socket": _Option("gpus-per-socket", None),
    "gres_per_node": _Option("gres", "Gres"),
    "distribution": _Option("distribution", None),
    "container": _Option("container", None),
    "signal": _Option("signal", None, _signal),
    "mail_user": _Option("mail-user", "MailUser"),
    "mail_types": _Option("mail-type", "MailType"),
    "working_directory": _Option("chdir", "WorkDir"),
    "standard_in": _Option("input", None),
    "standard_output": _Option("output", "StdOut"),
    "standard_error": _Option("error", None),
    "log_files_open_mode": _Option("open-mode", None),
    "is_requeueable": _Option(None, "Requeue", lambda value: str(int(value))),
    "requires_contiguous_nodes": _Option(None, "Contiguous", lambda value: "yes" if value else "no"),
}
# Attributes whose values each stand for one flag of sbatch, or for none.
_SWITCHES: dict[str, dict[Any, str | None]] = {
    "is_requeueable": {True: "--requeue", False: "--no-requeue"},
    "requires_contiguous_nodes": {True: "--contiguous", False: None},
    "overcommit": {True: "--overcommit", False: None},
    "kill_on_node_fail": {True: None, False: "--no-kill"},
    "kill_on_invalid_dependency": {True: "--kill-on-invalid-dep=yes", False: "--kill-on-invalid-dep=no"},
    "resource_sharing": {
        "yes": "--oversubscribe",
        "oversubscribe": "--oversubscribe",
        "no": "--exclusive",
        "exclusive": "--exclusive",
        "user": "--exclusive=user",
        "mcs": "--exclusive=mcs",
    },
}
_ATTRIBUTES = frozenset({*_OPTIONS, *_SWITCHES, "script", "script_args", "environment"})
_VARIABLE_PREFIX = "PYSLURM_JOBDESC_"
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
# What a script's options stand for: an attribute that takes their value, or an attribute and its value.
_VALUE_OPTIONS = {option.sbatch: name for name, option in _OPTIONS.items()} | {"export": "environment"}
_FLAG_OPTIONS: dict[str | None, tuple[str, Any]] = {"--hold": ("priority", 0)} | {
    flag: (name, value) for name, flags in _SWITCHES.items() for value, flag in reversed(flags.items())
}


class JobSubmitDescription:
    """A job to submit, or changes to one. docs/shim.md lists the attributes; unset ones read as None."""

    def __init__(self, **attributes: Any) -> None:
        self._given: dict[str, Any] = {}
        self._reads_environment = False
        self._in_script: set[str] = set()  # Attributes that sbatch will read from the script by itself.
        for name, value in attributes.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in _ATTRIBUTES:
            raise AttributeError(name)
        return self._given.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
            return
        if name not in _ATTRIBUTES:
            raise AttributeError(f"JobSubmitDescription has no {name!r}; docs/shim.md lists what it has.")
        self._in_script = set() if name == "script" else self._in_script - {name}
        if value is None:
            self._given.pop(name, None)
        else:
            self._given[name] = value

    def load_environment(self, overwrite: bool = False) -> None:
        """Fill the unset attributes, or all, from variables such as PYSLURM_JOBDESC_TIME_LIMIT.

        It also lets sbatch see its own SBATCH_* variables, which apply to what is still unset.
        """
        self._reads_environment = True
        for variable, text in os.environ.items():
            if not variable.startswith(_VARIABLE_PREFIX):
                continue
            name = variable.removeprefix(_VARIABLE_PREFIX).lower()
            if name not in _ATTRIBUTES:
                warnings.warn(f"{variable} is ignored: JobSubmitDescription has no {name!r}.", stacklevel=2)
            elif overwrite or name not in self._given:
                setattr(self, name, _TRUTH.get(text.lower(), text) if name in _SWITCHES else text)

    def load_sbatch_options(self, overwrite: bool = False) -> None:
        """Fill the unset attributes, or all, from the script's #SBATCH lines. Values stay strings."""
        script = self._script()
        text = script if isinstance(script, str) else script.read_text(encoding="utf-8-sig", errors="replace")
        found: dict[str, Any] = {}
        for option, value in directives(text):
            if meaning := _FLAG_OPTIONS.get(f"--{option}={value}" if value else f"--{option}"):
                found[meaning[0]] = meaning[1]
            elif value and option in _VALUE_OPTIONS:
                found[_VALUE_OPTIONS[option]] = value
        taken = {name: value for name, value in found.items() if overwrite or name not in self._given}
        self._given |= taken
        self._in_script |= taken.keys()

    def submit(self) -> int:
        """Submit the job, and return its id. `script` is a path, or the text of a script."""
        script = self._script()
        options, environment = self._sbatch_options(), self._sbatch_environment()
        arguments = self.script_args or []
        if isinstance(arguments, str):
            arguments = shlex.split(arguments)
        with tempfile.TemporaryDirectory() as scratch:
            if isinstance(script, str):
                text, script = script, Path(scratch, "sbatch")  # The file's name is the job's default name.
                script.write_text(text, encoding="utf-8")
            if isinstance(self.environment, Mapping):
                exported = Path(scratch, "environment")
                exported.write_bytes(os.fsencode("".join(f"{k}={v}\0" for k, v in self.environment.items())))
                options.append(f"--export-file={exported}")
            elif self.environment is not None and "environment" not in self._in_script:
                options.append(f"--export={_joined(self.environment)}")
            command = ["sbatch", "--parsable", *options, str(script), *map(str, arguments)]
            output = run(*command, environment=environment)
        # Sites' wrappers may print before the last line, which is `ID` or `ID;CLUSTER`.
        job_id = values.integer(output.strip().rpartition("\n")[2].partition(";")[0])
        if job_id is None:
            raise RPCError(msg=f"sbatch printed no job id: {output!r}")
        return job_id

    def _script(self) -> str | Path:
        script = self.script
        if isinstance(script, str) and script.startswith("#!"):
            return script
        if script is None or "\n" in str(script) or not Path(script).is_file():
            raise ValueError("`script` must be the path of a file, or a text that starts with '#!'.")
        return Path(script).absolute()

    def _sbatch_options(self) -> list[str]:
        options: list[str] = []
        for name, value in self._given.items():
            if name in self._in_script:
                continue
            if name in _SWITCHES:
                if value not in _SWITCHES[name]:
                    raise ValueError(f"{name} is {value!r}; it must be one of {list(_SWITCHES[name])}.")
                options += filter(None, [_SWITCHES[name][value]])
            elif name == "priority" and value in (0, "0"):
                options.append("--hold")
            elif option := _OPTIONS.get(name):
                if option.sbatch is None:
                    raise ValueError(f"sbatch cannot set {name}. Submit the job, then modify() it.")
                options.append(f"--{option.sbatch}={option.spell(value)}")
        return options

    def _sbatch_environment(self) -> dict[str, str]:
        keep = self._reads_environment
        return {name: value for name, value in os.environ.items() if keep or not name.startswith("SBATCH_")}

    def _update_arguments(self) -> list[str]:
        arguments = []
        for name, value in self._given.items():
            option = _OPTIONS.get(name)
            if option is None or option.scontrol is None:
                raise ValueError(f"{name} cannot be changed once a job is submitted.")
            arguments.append(f"{option.scontrol}={option.spell(value)}")
        return arguments
