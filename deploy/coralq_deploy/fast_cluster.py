"""A private Slurm cluster of several nodes whose clock runs fast, so that a day of jobs takes minutes.

libfaketime speeds up the clock of the daemons and of every command that `run` or `start` is given. They share
one origin, which the namespaces' first process keeps in shared memory. Jobs and the database stay on the real
clock. As in `cluster`, the kernel ends everything when the pipe to that first process closes.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from coralq_deploy import cluster
from coralq_deploy.cluster import wait_for
from coralq_deploy.install import write_files
from coralq_deploy.private_host import SYSTEM_PATH, PrivateHost

_CLIENTS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "sprio", "squeue", "sshare")
_FIRST_UID = 2000
_TIMEOUT_S = 300  # On the real clock.

# $1 is the cluster's folder, and $2 the clock. Without a second address on `lo`, name look-ups fail.
_FIRST_PROCESS = """
set -e
hostname head
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs none /dev/shm
mount --bind "$1/passwd" /etc/passwd
mount --bind "$1/hosts" /etc/hosts
faketime -m -f "$2" bash -c 'printenv LD_PRELOAD FAKETIME_SHARED; echo ready; read -r _'
exit
"""

# The time-outs are on the fast clock, where a busy machine's hiccup lasts minutes.
_SETTINGS = {
    "ClusterName": "fast",
    "SlurmctldHost": "head(127.0.0.1)",
    "SlurmUser": "root",
    "AuthType": "auth/none",
    "CredType": "cred/none",
    "ProctrackType": "proctrack/linuxproc",
    "TaskPlugin": "task/none",
    "JobAcctGatherType": "jobacct_gather/none",
    "MpiDefault": "none",
    "MailProg": "/bin/true",
    "SlurmdParameters": "config_overrides",
    "SlurmdTimeout": "0",
    "MessageTimeout": "3000",
    "BatchStartTimeout": "3000",
    "UnkillableStepTimeout": "30000",
    "ReturnToService": "2",
    "GresTypes": "gpu",
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "AccountingStorageHost": "127.0.0.1",
    "AccountingStorageEnforce": "associations,limits,qos",
    "AccountingStorageTRES": "gres/gpu",
    "AccountingStoreFlags": "job_comment",
    "SelectType": "select/cons_tres",
    "SchedulerType": "sched/backfill",
    "PriorityType": "priority/multifactor",
}


def why_unavailable() -> str | None:
    """Say what this machine lacks to run the cluster, or return None."""
    if not shutil.which("faketime", path=SYSTEM_PATH):
        return "faketime not found; run .ci/setup/slurm.sh"
    return cluster.why_unavailable()


class FastCluster(PrivateHost):
    """The host's Slurm, with accounting. Use as a context manager.

    `nodes` and `partitions` map a name to its options in slurm.conf, and `settings` replace or extend the
    rest of that file. `accounting` holds sacctmgr commands, and `users` then maps each made-up user to the
    options of `sacctmgr add user`. With `hooks`, CoralQ's are installed, for the daemon that `serve` starts.
    From outside, Slurm's commands reach the cluster when run with `environment`.
    """

    def __init__(
        self,
        nodes: Mapping[str, str],
        partitions: Mapping[str, str],
        users: Mapping[str, str],
        *,
        accounting: Sequence[str] = (),
        settings: Mapping[str, str] | None = None,
        speed: float = 60,
        origin: str = "2025-03-03 08:00:00",
        hooks: bool = False,
    ) -> None:
        self.speed = speed
        super().__init__("coralq-fast-")
        self.environment = {**os.environ, "PATH": f"{self.folder}/bin:{os.environ.get('PATH', '')}"}
        self._nodes, self._partitions, self._users = dict(nodes), dict(partitions), dict(users)
        self._accounting, self._settings, self._hooks = list(accounting), dict(settings or {}), hooks
        self._clock = {"FAKETIME": f"@{origin} x{speed:g}", "FAKETIME_DONT_RESET": "1"}
        self._clock_at_zero_s = 0.0  # What the fast clock read when time.monotonic() was zero.

    def now(self) -> float:
        """The cluster's Unix time. Its time zone is UTC."""
        return self._clock_at_zero_s + time.monotonic() * self.speed

    def sleep_until(self, time_s: float) -> None:
        time.sleep(max(0.0, time_s - self.now()) / self.speed)

    def run(
        self, *command: object, user: str | None = None, check: bool = True, fast: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a command inside the cluster, in `work`, as root or as one of its users."""
        done = subprocess.run(
            self._inside(command, user, fast),
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
        if check and done.returncode:
            raise RuntimeError(f"{command} exited with {done.returncode}: {done.stderr or done.stdout}")
        return done

    def start(self, *command: object, log: str, fast: bool = True) -> None:
        """Start a program that ends with the cluster. It prints to `folder/log`."""
        self.run("sh", "-c", '"$@" >>"$0" 2>&1 &', self.folder / log, *command, fast=fast)

    def serve(self, *settings: str, forecasts: bool = False) -> str:
        """Start CoralQ's daemon on the fast clock, with these lines of TOML, and return its address.

        Its state is in `folder/coralq-state`, and its log in `folder/coralq.log`.
        """
        address = f"unix:{self.folder}/coralq.sock"
        common = ['scheduler = "slurm"', f'listen = "{address}"', 'state = "coralq-state"']
        common.append(f"forecast.enabled = {str(forecasts).lower()}")
        self._write("daemon.toml", [*common, *settings])
        # `time.sleep` fails under libfaketime, in the daemon's child processes too.
        self._write("sitecustomize.py", ["import threading, time", "time.sleep = threading.Event().wait"])
        python = ("env", "FAKETIME_DONT_FAKE_MONOTONIC=1", f"PYTHONPATH={self.folder}", sys.executable)
        coralq = (*python, "-m", "coralq_deploy.fast_timers", self.speed)
        self.start(*coralq, "serve", "--config", self.folder / "daemon.toml", log="coralq.log")
        wait_for((self.folder / "hook.sock").exists, "CoralQ's daemon", _TIMEOUT_S)
        return address

    def submit(self, *options: object, user: str, run_s: float, exit_code: int = 0) -> int:
        """Submit a job that runs for `run_s` on the cluster's clock, and return its id."""
        # A job that is killed while it holds libfaketime's lock would stop the clock of every other process.
        sbatch = ("sbatch", "--parsable", "--export=ALL,LD_PRELOAD=", "--output=/dev/null")
        script = f"sleep {run_s / self.speed:.3f}; exit {exit_code}"
        return int(self.run(*sbatch, *options, "--wrap", script, user=user).stdout)

    def reconfigure(self, **settings: str) -> None:
        self._settings.update(settings)
        self._write_slurm_conf(self._partitions)
        self.run("scontrol", "reconfigure")

    def _inside(self, command: Sequence[object], user: str | None, fast: bool) -> list[str]:
        variables = {"SLURM_CONF": f"{self.folder}/slurm.conf", "TZ": "UTC", **(self._clock if fast else {})}
        return [
            *("nice", "--adjustment=-15"),  # A wait for the CPU is as many times longer as the clock is fast.
            *self._enter,
            *(["setpriv", f"--reuid={user}", "--regid=users", "--clear-groups"] if user else []),
            *("env", f"--chdir={self.work}", *(f"{name}={value}" for name, value in variables.items())),
            *map(str, command),
        ]

    def _start(self) -> None:
        self._write_files()
        self._make_namespaces()
        self._start_database()
        self._start_slurm()

    def _write_files(self) -> None:
        users = [f"{name}:x:{uid}:100::/:/bin/sh" for uid, name in enumerate(self._users, _FIRST_UID)]
        self._write("passwd", [*Path("/etc/passwd").read_text().splitlines(), *users])
        self._write("hosts", ["127.0.0.1 localhost head"])
        database = [
            *("AuthType=auth/none", "DbdHost=localhost", "SlurmUser=root", "MessageTimeout=3000"),
            *("StorageType=accounting_storage/mysql", "StorageHost=127.0.0.1", "StorageUser=root"),
            *(f"PidFile={self.folder}/slurmdbd.pid", f"LogFile={self.folder}/slurmdbd.log"),
        ]
        self._write("slurmdbd.conf", database, 0o600)
        if self._hooks:
            write_files(self.folder, run_folder=self.folder, slurm_conf=self.folder / "slurm.conf")
            with (self.folder / "job_submit.lua").open("a") as hook:  # Its deadline is on the fast clock.
                hook.write(f'CORALQ = dofile("{self.folder}/coralq.lua")\n')
                hook.write(f"CORALQ.deadline_s = {self.speed / 4}\n")
        # The controller wants a partition, and refuses one whose QOS does not exist yet.
        self._write_slurm_conf({"starting": ""})

    def _write_slurm_conf(self, partitions: Mapping[str, str]) -> None:
        paths = {
            "StateSaveLocation": "state",
            "SlurmdSpoolDir": "spool/%n",
            "SlurmctldPidFile": "slurmctld.pid",
            "SlurmdPidFile": "slurmd-%n.pid",
            "SlurmctldLogFile": "slurmctld.log",
            "SlurmdLogFile": "slurmd-%n.log",
        }
        settings = _SETTINGS | {key: f"{self.folder}/{name}" for key, name in paths.items()}
        settings |= ({"JobSubmitPlugins": "lua"} if self._hooks else {}) | self._settings
        lines, gres = [f"{key}={value}" for key, value in settings.items()], []
        for port, (name, options) in enumerate(self._nodes.items(), 17001):
            lines.append(f"NodeName={name} NodeHostname=head NodeAddr=127.0.0.1 Port={port} {options}")
            if gpus := options.partition("Gres=gpu:")[2].partition(" ")[0]:
                # Slurm wants a device file for each GPU, and never opens it.
                kind, _, count = gpus.rpartition(":")
                typed = f"Type={kind} " if kind else ""
                gres.append(f"NodeName={name} Name=gpu {typed}File=/dev/tty[0-{int(count) - 1}]")
        lines += [f"PartitionName={name} {options}" for name, options in partitions.items()]
        self._write("slurm.conf", lines)
        self._write("gres.conf", gres)

    def _write(self, name: str, lines: Sequence[str], mode: int = 0o644) -> None:
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))
        (self.folder / name).chmod(mode)

    def _make_namespaces(self) -> None:
        kinds = ["--net", "--mount", "--pid", "--uts"]
        arguments = str(self.folder), self._clock["FAKETIME"]
        printed = self._unshare(kinds, _FIRST_PROCESS, *arguments, TZ="UTC", FAKETIME_DONT_RESET="1")
        self._clock.update(zip(("LD_PRELOAD", "FAKETIME_SHARED"), printed, strict=True))
        # Each reading arrives a little late, so the greatest difference is the truest.
        self._clock_at_zero_s = max(
            float(self.run("date", "+%s.%N").stdout) - time.monotonic() * self.speed for _ in range(5)
        )
        for name in _CLIENTS:
            command = shlex.join(self._inside([f"/usr/bin/{name}"], None, fast=True))
            self._write(f"bin/{name}", ["#!/bin/sh", f'exec {command} "$@"'], 0o755)

    def _start_database(self) -> None:
        install, server, ping = self._database_commands()
        self.run(*install, fast=False)
        self.start(*server, log="database.log", fast=False)
        wait_for(lambda: self.run(*ping, check=False, fast=False).returncode == 0, "MariaDB", _TIMEOUT_S)

    def _start_slurm(self) -> None:
        self.run("slurmdbd")
        self._wait_for_word("cpu", "sacctmgr", "--noheader", "show", "tres")
        self.run("slurmctld", "-c")
        # The controller registers the cluster and its TRES, which limits can then name.
        self._wait_for_word("gpu", "sacctmgr", "--noheader", "show", "tres")
        self._wait_for_word("root", "sacctmgr", "--noheader", "show", "associations")
        for line in (*self._accounting, *(f"add user {name} {more}" for name, more in self._users.items())):
            self.run("sacctmgr", "--immediate", *shlex.split(line))
        for name in self._users:
            self._wait_for_word(name, "sshare", "--all", "--noheader", "--format=User%40")
        self.reconfigure()
        for name in self._nodes:
            self.start("slurmd", "-N", name, log="slurmd.log")
        states = ("sinfo", "--noheader", "--Node", "--format=%t")
        wait_for(lambda: set(self.run(*states).stdout.split()) == {"idle"}, "the nodes", _TIMEOUT_S)

    def _wait_for_word(self, word: str, *command: str) -> None:
        wait_for(lambda: word in self.run(*command, check=False).stdout.split(), command[0], _TIMEOUT_S)
