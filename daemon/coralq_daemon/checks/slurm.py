"""Slurm's version, what each mode needs, accounting and the submission hook."""

import os
import pwd
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from coralq_daemon.checks import Check, Setup, site_factor, slurm_jobs
from coralq_daemon.scheduler.modes import Cluster, why_unsafe
from coralq_daemon.scheduler.slurm_jobs import load_cluster
from coralq_daemon.scheduler.slurm_queue import SlurmQueue
from coralq_daemon.scheduler.withdrawal import withdrawal_budget
from coralq_daemon.settings import Settings
from coralq_slurm import RPCError, db

_COMMANDS = ("scontrol", "squeue", "sacct", "sprio", "sdiag")
_KNOWN_VERSIONS = ((22, 5), (25, 11))
_LUA_SOCKETS = ("usr/lib*/lua/*/socket/unix.so", "usr/*/*/lua/*/socket/unix.so")


def checks(setup: Setup) -> Iterator[Check]:
    settings = setup.settings
    if settings.scheduler == "pbs":
        return
    wanted = settings.scheduler == "slurm"
    if missing := [name for name in _COMMANDS if not shutil.which(name)]:
        detail = f"{', '.join(missing)} not found."
        yield Check("commands", "fail" if wanted else "skip", detail, "On a Slurm site, put them on PATH.")
        return
    if not wanted and not _is_configured():
        # Without a configuration, Slurm's commands would search the network for a controller.
        yield Check(
            "controller", "skip", "This machine has no slurm.conf.", "On a Slurm site, set SLURM_CONF."
        )
        return
    try:
        cluster = load_cluster()
        yield from _controller(cluster)
        yield from _modes(cluster, settings)
        accounting, accounted = _accounting(cluster)
        yield accounting
        yield from slurm_jobs.checks(cluster, settings, accounted)
        yield from _hook(cluster, settings)
    except RPCError as error:
        cure = "Check slurmctld and munge, and SLURM_CONF."
        yield Check("controller", "fail" if wanted else "warn", str(error), cure)


def _is_configured() -> bool:
    places = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
    packaged = Path(shutil.which("scontrol") or "").parent == Path("/usr/bin")
    named = "SLURM_CONF" in os.environ or "SLURM_CONF_SERVER" in os.environ
    return named or not packaged or any(os.access(Path(place, "slurm.conf"), os.F_OK) for place in places)


def _controller(cluster: Cluster) -> Iterator[Check]:
    detail = f"Slurm {cluster.config['SLURM_VERSION']} answers."
    if _KNOWN_VERSIONS[0] <= cluster.version <= _KNOWN_VERSIONS[1]:
        yield Check("controller", "ok", detail)
    else:
        yield Check("controller", "warn", detail, "CoralQ knows 22.05 to 25.11, so begin in advisory mode.")
    if os.geteuid() not in (0, _slurm_user_id(cluster)):
        detail = f"You are neither root nor SlurmUser, {cluster.config.get('SlurmUser')}."
        yield Check("user", "warn", detail, "The daemon and `coralq undo` must run as one of them.")


def _modes(cluster: Cluster, settings: Settings) -> Iterator[Check]:
    for mode in ("priority", "soft-limit"):
        reason = why_unsafe(mode, settings.window, cluster, settings.factor)
        if mode == "soft-limit" and not reason:
            reason = SlurmQueue(withdrawal_budget(settings.follow)).why_no_json()
        if reason:
            yield Check(f"{mode} mode", "fail" if mode == settings.mode else "skip", "Not available.", reason)
        else:
            yield Check(f"{mode} mode", "ok", "This cluster can run it.")
            if mode == "priority":
                yield site_factor.check(cluster, settings)
    if unknown := ", ".join(sorted(set(settings.partitions) - set(cluster.partitions))):
        yield Check("partitions", "fail", f"Slurm has no partition {unknown}.", "Correct `partitions`.")


def _accounting(cluster: Cluster) -> tuple[Check, list[db.Job]]:
    """Also return the jobs of the last hour."""
    if not cluster.has_accounting:
        cure = "Jobs that end while the daemon is down for longer than MinJobAge will be missed."
        return Check("accounting", "warn", "There is no slurmdbd.", cure), []
    try:
        return Check("accounting", "ok", "sacct answers."), db.query("--allusers", "--starttime=now-3600")
    except RPCError as error:
        return Check("accounting", "fail", str(error), "Check slurmdbd."), []


def _hook(cluster: Cluster, settings: Settings) -> Iterator[Check]:
    script = Path(cluster.config.get("SLURM_CONF", "/etc/slurm/slurm.conf")).with_name("job_submit.lua")
    try:
        text = re.sub(r"--.*", "", script.read_text(errors="replace"))
    except OSError:
        text = ""
    module = re.search(r'dofile\("([^"]*coralq\.lua)"\)', text)
    if not module or "lua" not in cluster.config.get("JobSubmitPlugins", ""):
        cure = f"To advise them at once, set JobSubmitPlugins=lua and call coralq.lua from {script}."
        yield Check("hook", "skip", "Not installed, so jobs are advised at the follower's next pass.", cure)
        return
    try:
        named = re.search(r'socket_path = "(.*)"', Path(module[1]).read_text(errors="replace"))
    except OSError as error:
        yield Check("hook", "fail", f"{module[1]}: {error.strerror}.", "Write it with `coralq deploy`.")
        return
    path = settings.hook_path
    if path and (not named or Path(named[1]) != path):
        yield Check("hook", "fail", f"{module[1]} does not use {path}.", "Correct its socket_path.")
    elif path and os.access(path, os.F_OK) and not _may_write(_slurm_user_id(cluster), path):
        cure = "Run the daemon as SlurmUser, or set hook_group to its group."
        yield Check("hook", "fail", f"SlurmUser may not use {path}.", cure)
    elif "cron_job" not in Path(module[1]).read_text(errors="replace"):
        yield Check("hook", "warn", f"{module[1]} is of an earlier CoralQ.", "Run `coralq deploy` again.")
    elif not any(any(Path("/").glob(pattern)) for pattern in _LUA_SOCKETS):
        yield Check("hook", "warn", "LuaSocket was not found.", "Install lua-socket on the controller.")
    else:
        yield Check("hook", "ok", f"{script} calls it.")


def _slurm_user_id(cluster: Cluster) -> int:
    match = re.search(r"\((\d+)\)", cluster.config.get("SlurmUser", ""))
    return int(match[1]) if match else 0


def _may_write(user_id: int, path: Path) -> bool:
    facts = path.stat()
    if user_id in (0, facts.st_uid):
        return True
    user = pwd.getpwuid(user_id)
    return bool(facts.st_mode & stat.S_IWGRP) and facts.st_gid in os.getgrouplist(user.pw_name, user.pw_gid)
