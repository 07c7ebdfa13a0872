"""A real munged, and `coralq` run as another user of a login node."""

import os
import pwd
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager

from coralq_deploy.cluster import wait_for
from slurm_fixtures import require


@contextmanager
def munged(folder, name="munge"):
    """Run a munged with a new key, and yield its socket. Other users must be able to enter `folder`."""
    require(None if shutil.which("munged") and shutil.which("openssl") else "munged or openssl is missing")
    require(None if os.geteuid() == 0 else "calling as other users needs root")
    folder.chmod(0o755)
    key, socket = folder / f"{name}.key", folder / f"{name}.sock"
    key.touch(0o600)
    key.write_text(secrets.token_hex(64))
    files = [f"--key-file={key}", f"--socket={socket}", f"--pid-file={folder}/{name}.pid"]
    command = ["munged", "--foreground", "--force", *files, f"--seed-file={folder}/{name}.seed"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for((folder / f"{name}.pid").exists, "munged")
            yield socket
        finally:
            process.terminate()


def login_settings(munge_socket):
    """For `Daemon`."""
    return {"login_listen": "127.0.0.1:0", "munge_socket": str(munge_socket)}


def publish_login(daemon):
    """Copy the daemon's login file as an administrator would, and return the address that names it."""
    return f"login:{shutil.copy(daemon.folder / 'coralq-state/login.toml', daemon.folder)}"


def python_as(user):
    """The start of a command. The user may read any file, because this checkout may be in root's home."""
    keeps = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    return ["setpriv", f"--reuid={pwd.getpwnam(user).pw_uid}", *keeps, sys.executable]


def coralq_as(user, address, *arguments, expect=0):
    command = [*python_as(user), "-m", "coralq_cli", *map(str, arguments)]
    environment = os.environ | {"CORALQ_SERVER": address}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Traceback" in done.stderr) == (expect, False), done.stderr
    return done
