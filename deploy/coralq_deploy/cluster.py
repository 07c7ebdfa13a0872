"""A private one-node Slurm cluster, for tests and for trying CoralQ out.

Slurm listens on every address, so the cluster lives in network, mount and PID namespaces of its own. Their
first process waits for a pipe from this one: when the pipe closes, however this process ended, the kernel
ends every daemon and job. From outside, the cluster is reached through the wrappers in `folder/bin`, which
enter the namespaces, and through Unix sockets, which ignore them.
"""

import os
import secrets
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from coralq_deploy.install import write_files
from coralq_deploy.private_host import SYSTEM_PATH, PrivateHost

VERSIONS = ("22.05", "24.11")
CHROOT = Path(os.environ.get("CORALQ_SLURM_CHROOT", "/var/cache/coralq-tests/slurm-24.11"))
SCHEDULER_PARAMETERS = "bf_interval=2,bf_resolution=10,batch_sched_delay=0,sched_interval=2"
_CLIENTS = (
    *("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sdiag"),
    *("sinfo", "sprio", "squeue", "srun", "sshare"),
)

# $1 is the new root, if any. Without a second address on `lo`, name look-ups
# fail and the daemons exit. Bash, unlike sh, reaps the orphans that it inherits while it waits in `read`.
_FIRST_PROCESS = """
set -e
ip link set lo up
ip address add 127.0.0.2/8 dev lo
if [ -n "$1" ]; then
    for shared in /proc /sys /dev /tmp; do mount --rbind "$shared" "$1$shared"; done
    exec chroot "$1" bash -c 'echo ready; read -r _'
fi
echo ready
read -r _
"""

T = TypeVar("T")


def why_unavailable(version: str = "22.05") -> str | None:
    """Say what this machine lacks to run the cluster, or return None."""
    if os.geteuid() != 0:
        return "a private Slurm cluster needs root, for its namespaces"
    programs = ["unshare", "nsenter", "setpriv", "ip"]
    if version == "22.05":
        programs += ["slurmctld", "slurmd", "slurmdbd", "sbatch", "munged", "mariadbd"]
    elif not (CHROOT / ".complete").exists():
        return f"Slurm {version} is not in {CHROOT}; run .ci/setup/slurm.sh"
    if missing := [name for name in programs if not shutil.which(name, path=SYSTEM_PATH)]:
        return f"{', '.join(missing)} not found; run .ci/setup/slurm.sh"
    probe = subprocess.run(["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True)
    return "this machine does not allow new namespaces" if probe.returncode else None


def wait_for(condition: Callable[[], T], what: str, timeout_s: float = 60) -> T:
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(0.2)
    return result


class Cluster(PrivateHost):
    """Use as a context manager. "22.05" is the host's Slurm, and "24.11" the one in the chroot.

    `settings` replace or extend slurm.conf. Each of `partitions` maps a name to its options, and gets a node
    of its own with `cpus` processors, so that tests can share a cluster. The first is the default partition.
    Only the host's Slurm has `accounting`. With `hooks`, CoralQ's are installed, for a daemon whose
    sockets are in `folder`. With the setting GresTypes=gpu, each node has four GPUs of type a100.
    """

    def __init__(
        self,
        version: str = "22.05",
        *,
        accounting: bool = True,
        settings: Mapping[str, str] | None = None,
        partitions: Mapping[str, str] | None = None,
        cpus: int = 8,
        hooks: bool = False,
    ) -> None:
        self.version = version
        self.accounting = accounting and version == "22.05"
        super().__init__("coralq-slurm-")
        self.environment = {
            **os.environ,
            "PATH": f"{self.folder}/bin:{os.environ.get('PATH', '')}:{SYSTEM_PATH}",
            "SLURM_CONF": f"{self.folder}/slurm.conf",
        }
        self._settings = dict(settings or {})
        self._partitions = dict(partitions or {"main": "MaxTime=1-0"})
        self._cpus, self._hooks = cpus, hooks

    @property
    def enter_network(self) -> list[str]:
        """The start of a command that runs on the cluster's network, and otherwise as it would outside."""
        return self._enter[:3]

    def run(
        self, *command: object, user: str | None = None, check: bool = True, timeout_s: float = 60
    ) -> subprocess.CompletedProcess[str]:
        """Run a command inside the cluster, in `work`, as root or as a system user such as "nobody"."""
        become = ["setpriv", f"--reuid={user}", "--regid=nogroup", "--clear-groups"] if user else []
        done = subprocess.run(
            [*self._enter, *become, "env", f"--chdir={self.work}", *map(str, command)],
            env={"PATH": SYSTEM_PATH, "SLURM_CONF": self.environment["SLURM_CONF"]},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout_s,
        )
        if check and done.returncode:
            raise RuntimeError(f"{command} exited with {done.returncode}: {done.stderr}")
        return done

    def submit(self, *options: object, script: str = "true", user: str | None = "nobody") -> int:
        """Submit `script` with sbatch, and return the job's id."""
        done = self.run("sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", script, user=user)
        return int(done.stdout)

    def field(self, job: int | str, name: str) -> str:
        """Return one of the fields of `squeue --Format`, such as State or TimeLimit."""
        done = self.run("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={name}:")
        return done.stdout.removesuffix("\n")

    def wait_for_state(self, job: int | str, *states: str, timeout_s: float = 60) -> None:
        wait_for(lambda: self.field(job, "State") in states, f"job {job} to be {states}", timeout_s)

    def reconfigure(self, **settings: str) -> None:
        self._settings.update(settings)
        self._write_slurm_conf()
        self.run("scontrol", "reconfigure")
        wait_for(lambda: self.run("scontrol", "ping", check=False).returncode == 0, "slurmctld")

    def script_to_rewrite(self) -> Path:
        """job_submit.lua, once Slurm would notice a change. It compares the file's times in whole seconds."""
        script = self.folder / "job_submit.lua"
        time.sleep(max(0.0, int(script.stat().st_mtime) + 1.05 - time.time()))
        return script

    def _start(self) -> None:
        self._write_files()
        self._make_namespaces()
        self._start_daemons()

    def _write_files(self) -> None:
        for place in (
            self.folder,
            self.folder / "state",
        ):  # slurmctld writes its log and its state as this user.
            shutil.chown(place, self._settings.get("SlurmUser", "root"))
        _write(self.folder / "munge.key", secrets.token_hex(64), 0o600)
        if self.version != "22.05":
            _write(self.folder / "cgroup.conf", "CgroupPlugin=disabled\n")
        if "GresTypes" in self._settings:  # Slurm wants a device for each GPU, and never opens it.
            _write(
                self.folder / "gres.conf",
                "Name=gpu Type=a100 File=/dev/null,/dev/zero,/dev/full,/dev/random\n",
            )
        self._write_slurm_conf()
        if self._hooks:
            write_files(self.folder, "slurm", self.folder, self.folder / "slurm.conf", "127.0.0.1:0")
        else:
            accept = "function slurm_job_{}() return slurm.SUCCESS end\n"
            _write(self.folder / "job_submit.lua", accept.format("submit") + accept.format("modify"))
        database = {
            "AuthInfo": f"socket={self.folder}/munge.sock",
            "DbdHost": "localhost",
            "SlurmUser": "root",
            "StorageType": "accounting_storage/mysql",
            "StorageHost": "127.0.0.1",
            "StorageUser": "root",
            "PidFile": f"{self.folder}/slurmdbd.pid",
            "LogFile": f"{self.folder}/slurmdbd.log",
        }
        _write(self.folder / "slurmdbd.conf", _lines(database), 0o600)

    def _write_slurm_conf(self) -> None:
        host = socket.gethostname().partition(".")[0]
        settings = {
            "ClusterName": "private",
            "SlurmctldHost": f"{host}(127.0.0.1)",
            "SlurmUser": "root",
            "AuthType": "auth/munge",
            "AuthInfo": f"socket={self.folder}/munge.sock",
            "StateSaveLocation": f"{self.folder}/state",
            "SlurmdSpoolDir": f"{self.folder}/spool/%n",
            "SlurmctldPidFile": f"{self.folder}/slurmctld.pid",
            "SlurmdPidFile": f"{self.folder}/slurmd-%n.pid",
            "SlurmctldLogFile": f"{self.folder}/slurmctld.log",
            "SlurmdLogFile": f"{self.folder}/slurmd-%n.log",
            "ProctrackType": "proctrack/linuxproc",
            "TaskPlugin": "task/none",
            "JobAcctGatherType": "jobacct_gather/none",
            "MpiDefault": "none",
            "MailProg": "/bin/true",
            "SlurmdParameters": "config_overrides",
            "ReturnToService": "2",
            "MinJobAge": "3600",
            "JobSubmitPlugins": "lua",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU",
            "SchedulerType": "sched/backfill",
            "SchedulerParameters": SCHEDULER_PARAMETERS,
            "PriorityType": "priority/multifactor",
            "PriorityWeightAge": "604800",
            "PriorityMaxAge": "7-0",
        }
        if self.accounting:
            settings |= {
                "AccountingStorageType": "accounting_storage/slurmdbd",
                "AccountingStorageHost": "127.0.0.1",
                "AccountingStoragePass": f"{self.folder}/munge.sock",
                "AccountingStoreFlags": "job_comment",
            }
        text = _lines(settings | self._settings)
        gres = " Gres=gpu:a100:4" if "GresTypes" in self._settings else ""
        for number, (name, options) in enumerate(self._partitions.items(), 1):
            text += (
                f"NodeName=n{number} NodeHostname={host} NodeAddr=127.0.0.1 Port={17000 + number} "
                f"CPUs={self._cpus} RealMemory=1000 Features=fast{gres}\n"
                f"PartitionName={name} Nodes=n{number} Default={'YES' if number == 1 else 'NO'} {options}\n"
            )
        _write(self.folder / "slurm.conf", text)

    def _make_namespaces(self) -> None:
        root = "" if self.version == "22.05" else str(CHROOT)
        self._unshare(["--net", "--mount", "--pid"], _FIRST_PROCESS, root)
        self._enter.append("--root")
        for name in _CLIENTS:
            # The host's clients need only the network, and so keep the caller's working directory.
            enter = [*self._enter, "env", f"--chdir={self.work}"] if root else self.enter_network
            script = (
                f"#!/bin/sh\nexport SLURM_CONF={self.environment['SLURM_CONF']}\n"
                f'exec {shlex.join(enter)} /usr/bin/{name} "$@"\n'
            )
            _write(self.folder / "bin" / name, script, 0o755)

    def _start_daemons(self) -> None:
        files = {
            "socket": "sock",
            "key-file": "key",
            "pid-file": "pid",
            "log-file": "log",
            "seed-file": "seed",
        }
        self.run("munged", "--force", *(f"--{key}={self.folder}/munge.{end}" for key, end in files.items()))
        if self.accounting:
            self._start_accounting()
        self.run("slurmctld", "-c")
        for number in range(1, len(self._partitions) + 1):
            self.run("slurmd", "-N", f"n{number}")
        states = ("sinfo", "--noheader", "--Node", "--format=%t")
        wait_for(lambda: set(self.run(*states, check=False).stdout.split()) == {"idle"}, "the nodes")

    def _start_accounting(self) -> None:
        install, server, ping = self._database_commands()
        self.run(*install)
        self._in_background(server)
        self._wait_for_success(ping)
        self.run("slurmdbd")
        self._wait_for_success(["sacctmgr", "list", "cluster"])

    def _in_background(self, command: Sequence[str]) -> None:
        self.run("sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", *command)

    def _wait_for_success(self, command: Sequence[str]) -> None:
        wait_for(lambda: self.run(*command, check=False).returncode == 0, shlex.join(command))


def _lines(settings: Mapping[str, str]) -> str:
    return "".join(f"{key}={value}\n" for key, value in settings.items())


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    path.write_text(text)
    path.chmod(mode)
