"""PBS's accounting folder."""

from collections.abc import Iterator

from coralq_cli.checks import Check, Setup


def checks(setup: Setup) -> Iterator[Check]:
    if setup.settings.scheduler != "pbs":
        return
    from coralq_daemon.scheduler.pbs_follower import day_files

    folder = setup.settings.follow.pbs_accounting
    cure = "Set follow.pbs_accounting to $PBS_HOME/server_priv/accounting, and run as a user who may read it."
    try:
        files = day_files(folder)
    except OSError as error:
        yield Check("accounting", "fail", f"{folder}: {error.strerror}.", cure)
        return
    if files:
        yield Check("accounting", "ok", f"{folder} has {len(files):,} days, up to {files[-1].name}.")
    else:
        yield Check("accounting", "fail", f"{folder} has no file named like 20240131.", cure)
