"""Start a private Slurm cluster with CoralQ installed, and open a shell on it.

    sudo .venv/bin/python deploy/private_slurm.py --mode priority

It needs root and the packages that .ci/setup/slurm.sh installs. It touches no Slurm that this machine already
has, and everything ends, and is deleted, when the shell does.
"""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from coralq_cli.private_daemon import private_daemon
from coralq_daemon.scheduler.modes import SOFT_LIMIT_OPTION
from coralq_deploy.cluster import SCHEDULER_PARAMETERS, VERSIONS, Cluster, why_unavailable

_WELCOME = """Slurm {version} and CoralQ are up, in {mode} mode. Try:
    sbatch --time=60 --wrap 'sleep 5'
    squeue --states=all --Format=JobID,State,admin_comment:80
    coralq status
    coralq doctor --config {settings}
Leave with `exit`."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mode", choices=["advisory", "priority", "soft-limit"], default="advisory")
    parser.add_argument("--slurm", choices=VERSIONS, help="default: 24.11 for soft-limit, else 22.05")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="run this instead of a shell")
    options = parser.parse_args()
    version = options.slurm or ("24.11" if options.mode == "soft-limit" else "22.05")
    if reason := why_unavailable(version):
        parser.error(reason)
    parameters = SCHEDULER_PARAMETERS + ("" if version == "22.05" else f",{SOFT_LIMIT_OPTION}")
    with Cluster(version, settings={"SchedulerParameters": parameters}, hooks=True) as cluster:
        settings = cluster.folder / "coralq.toml"
        text = settings.read_text().replace('mode = "advisory"', f'mode = "{options.mode}"')
        text = text.replace('state = "/var/lib/coralq"', 'state = "coralq-state"')
        settings.write_text(text.replace('#interval = "15s"', 'interval = "2s"'))
        os.environ.update(cluster.environment)
        os.environ["PATH"] += f":{Path(sys.executable).parent}"
        with private_daemon("--config", str(settings), folder=cluster.folder) as address:
            os.environ["CORALQ_SERVER"] = address
            print(_WELCOME.format(version=version, mode=options.mode, settings=settings), file=sys.stderr)
            signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the shell.
            return subprocess.call(options.command or ["bash", "--norc"], cwd=cluster.work)


if __name__ == "__main__":
    sys.exit(main())
