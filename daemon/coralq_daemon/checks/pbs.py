"""PBS's accounting folder, and CoralQ's hook among the server's others."""

from collections.abc import Iterator
from pathlib import Path

from coralq_daemon.checks import Check, Setup


def checks(setup: Setup) -> Iterator[Check]:
    if setup.settings.scheduler != "pbs":
        return
    accounting = setup.settings.follow.pbs_accounting
    yield _accounting(accounting)
    yield from _hook(accounting, setup.settings.mode == "soft-limit")


def _accounting(folder: Path) -> Check:
    from coralq_daemon.scheduler.pbs_follower import day_files

    cure = "Set follow.pbs_accounting to $PBS_HOME/server_priv/accounting, and run as a user who may read it."
    try:
        files = day_files(folder)
    except OSError as error:
        return Check("accounting", "fail", f"{folder}: {error.strerror}.", cure)
    if files:
        return Check("accounting", "ok", f"{folder} has {len(files):,} days, up to {files[-1].name}.")
    return Check("accounting", "fail", f"{folder} has no file named like 20240131.", cure)


def _hook(accounting: Path, soft_limits: bool) -> Iterator[Check]:
    from coralq_daemon.scheduler.pbs_hooks import LAST_ORDER, hooks_folder, submission_hooks, why_out_of_order

    folder = hooks_folder(accounting)
    try:
        hooks = submission_hooks(folder)
    except OSError as error:
        detail = f"{folder}: {error.strerror}, so the order of the hooks is unknown."
        cure = f'Check in `qmgr -c "list hook"` that CoralQ\'s alone has order {LAST_ORDER}.'
        yield Check("hook", "warn" if soft_limits else "skip", detail, cure)
        return
    ours = next((hook for hook in hooks if hook.is_coralqs), None)
    if ours is None:
        cure = "The first lines of pbs_queuejob.py, from `coralq deploy`, say how to install it."
        yield Check("hook", "fail" if soft_limits else "skip", "CoralQ's hook is not enabled.", cure)
        return
    faults = []
    if "CORALQ_SOFT_WALLTIME_S" not in ours.script:
        detail = f"Hook {ours.name} is from an earlier release, and ignores queues' limits on soft_walltime."
        faults.append((detail, "Run `coralq deploy` again, and import the hook again."))
    if "modifyjob" not in ours.events:
        detail = "Users cannot lower their walltime below CoralQ's soft limit."
        faults.append((detail, f'Run: qmgr -c "set hook {ours.name} event+=modifyjob"'))
    if disorder := why_out_of_order(hooks):
        faults.append((disorder, ""))
    for detail, cure in faults:
        yield Check("hook", "fail" if soft_limits else "warn", detail, cure)
    if not faults:
        yield Check("hook", "ok", f"Hook {ours.name} is enabled, and runs last.")
    if len(hooks) == 1:
        detail = (
            "With any queuejob hook, OpenPBS 23.06 drops all the variables of a job if one is not UTF-8. "
            "CoralQ's is this server's only one."
        )
        yield Check("variables", "warn", detail, "Search the server's log for `coralq:` to find such jobs.")
