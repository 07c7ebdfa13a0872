"""A real systemd, as the first process of a container that can change nothing outside its folder.

Its root is a tmpfs with this machine's /usr and this Python bound read-only. It knows no unit but those that
the test gives it, so nothing else boots. It shares a private Slurm's network, and has that Slurm's commands.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from coralq_deploy.cluster import CHROOT, wait_for
from slurm_fixtures import require

PROGRAM = "/lib/systemd/systemd"
_TARGETS = ("sysinit", "basic", "multi-user", "shutdown")
_ENTER_CGROUP = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
# $1 is the container's folder, and the other arguments are folders to show in it.
_BOOT = f"""
set -e
folder=$1 root=$1/root
shift
mount -t tmpfs -o mode=755 root "$root"
cd "$root"
mkdir -p dev/shm etc proc run sys tmp var/tmp old
chmod 1777 tmp var/tmp
for name in bin sbin lib lib64; do ln -s "usr/$name" "$name"; done
for shown in "$@"; do
    mkdir -p ".$shown"
    mount --bind -o ro "$shown" ".$shown"
done
cp -r "$folder"/etc/. etc
mount --bind "$folder/run" run
for name in null zero full random urandom tty; do
    touch "dev/$name"
    mount --bind "/dev/$name" "dev/$name"
done
ln -s /run/console.log dev/console
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup sys/fs/cgroup
pivot_root . old
umount --lazy /old
exec setpriv --bounding-set=-sys_boot,-sys_module,-sys_time,-sys_rawio \\
    env --ignore-environment container=test SYSTEMD_UNIT_PATH=/etc/systemd/system \\
    SYSTEMD_GENERATOR_PATH=/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none \\
    {PROGRAM} --unit=multi-user.target --log-target=console
"""


class Systemd:
    """The container's /run is `run_folder` outside, and its /etc begins as a copy of `etc`."""

    def __init__(self, slurm):
        self.folder = slurm.folder / "container"
        self.run_folder, self.etc = self.folder / "run", self.folder / "etc"
        for name in ("root", "run", "etc/systemd/system/coralq.service.d", "etc/slurm/bin"):
            (self.folder / name).mkdir(parents=True)
        (self.run_folder / "console.log").touch()
        for name in ("passwd", "group", "hosts", "ld.so.cache", "os-release"):
            shutil.copy(f"/etc/{name}", self.etc)
        for name in _TARGETS:
            (self.etc / f"systemd/system/{name}.target").write_text(f"[Unit]\nDescription={name}\n")
        python = {sys.base_prefix, sys.prefix, *(place for place in sys.path if Path(place).is_dir())}
        places = ["/usr", str(CHROOT), str(slurm.folder), *sorted(filter(os.path.isabs, python))]
        self._shown = [p for p in places if not any(Path(p).is_relative_to(q) for q in places if q != p)]
        self._slurm, self._pid = slurm, None
        self._install_slurm()
        # The unit's PrivateTmp hides /tmp, where the cluster is. There is no journal here.
        in_tmp = " ".join(place for place in self._shown if place.startswith("/tmp/"))
        (self.etc / "systemd/system/coralq.service.d/test.conf").write_text(
            f"[Service]\nBindReadOnlyPaths={in_tmp}\nStandardOutput=append:/run/coralq.log\n"
        )

    def run(self, *command, check=True, timeout_s=400):
        enter = ["nsenter", f"--target={self._pid}", "--all", "--root", "--wd"]
        environment = {"PATH": "/etc/slurm/bin:/usr/sbin:/usr/bin"}
        done = subprocess.run(
            [*enter, *map(str, command)], env=environment, capture_output=True, text=True, timeout=timeout_s
        )
        assert not (check and done.returncode), f"{command}: {done.stdout} {done.stderr} {self.logs()}"
        return done.stdout.strip()

    def show(self, name):
        return self.run("systemctl", "show", "coralq", "--value", f"--property={name}")

    def logs(self):
        return "\n".join(file.read_text(errors="replace")[-3000:] for file in self.run_folder.glob("*.log"))

    @contextmanager
    def booted(self):
        require(None if Path(PROGRAM).exists() else "systemd is not installed")
        cgroup = _own_cgroup() / self._slurm.folder.name
        namespaces = ["--mount", "--pid", "--cgroup", "--uts", "--ipc", "--fork", "--kill-child"]
        command = [
            *("setpriv", "--pdeathsig=KILL", "sh", "-c", _ENTER_CGROUP, cgroup, *self._slurm.enter_network),
            *("unshare", *namespaces, "sh", "-c", _BOOT, "sh", self.folder, *self._shown),
        ]
        cgroup.mkdir()
        with (self.run_folder / "boot.log").open("w") as log:
            first = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, umask=0o022)
        try:
            socket = self.run_folder / "systemd/private"
            wait_for(lambda: first.poll() is not None or socket.exists(), "systemd")
            assert first.poll() is None, self.logs()
            self._pid = int(Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text())
            yield self
        finally:
            first.send_signal(signal.SIGKILL)
            first.wait()
            wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the container's end")
            for folder, _, _ in os.walk(cgroup, topdown=False):
                Path(folder).rmdir()

    def _install_slurm(self):
        """A user who is not root cannot enter the chroot, so its commands run on its own loader."""
        (libraries,) = (path.parent for path in CHROOT.glob("usr/lib/*/slurm-wlm"))
        (loader,) = libraries.glob("ld-linux*")
        settings = (self._slurm.folder / "slurm.conf").read_text()
        (self.etc / "slurm/slurm.conf").write_text(f"{settings}PluginDir={libraries}/slurm-wlm\n")
        for name in ("sacct", "scontrol", "sdiag", "sprio", "squeue"):
            command = [
                loader,
                "--library-path",
                f"{libraries}:{libraries}/slurm-wlm",
                CHROOT / "usr/bin" / name,
            ]
            script = self.etc / "slurm/bin" / name
            script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
            script.chmod(0o755)


def _own_cgroup():
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    top = next((place for _, place, kind, *_ in mounts if kind == "cgroup2"), None)
    require(
        None if top and os.access(top, os.W_OK) else "systemd needs a cgroup2 file system that it may write"
    )
    return Path(top + Path("/proc/self/cgroup").read_text().partition("0::")[2].strip())
