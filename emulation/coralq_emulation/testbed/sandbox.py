"""Starting the inside of the testbed so that no packet can leave it, and nothing outlives it."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from functools import cache

from coralq_emulation.testbed.settings import Settings

# Process 1 of a PID namespace takes all the others with it, and the network goes with its last process.
UNSHARE = ("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child")
DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL")

_AS_ROOT = ("--user", "--map-root-user")


@dataclass(frozen=True)
class Launch:
    """A command whose standard input and output lead to the coordinator.

    `patience` multiplies every time limit. `files` are descriptors that the command inherits.
    `ends_by_itself` says whether it ends when its input does.
    """

    command: tuple[str, ...]
    patience: float = 1.0
    files: tuple[int, ...] = ()
    ends_by_itself: bool = True


def environment() -> dict[str, str]:
    """Only what Python needs, with the folders of the network tools, which a user's PATH often lacks."""
    kept = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUSERBASE")
    variables = {name: os.environ[name] for name in kept if name in os.environ}
    if folders := os.environ.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders.split(os.pathsep)))
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/local/sbin", "/usr/sbin", "/sbin"])
    return {**variables, "PATH": path, "LC_ALL": "C.UTF-8"}


def find_program(name: str) -> str | None:
    return shutil.which(name, path=environment()["PATH"])


def inside_command(settings: Settings) -> tuple[str, ...]:
    return (sys.executable, "-P", "-m", f"{__package__}.inside", json.dumps(asdict(settings)))


@cache
def unshare_command() -> tuple[str, ...]:
    """Root goes without a user namespace if it can, because in one it cannot read other users' files."""
    if os.geteuid() == 0 and failure((*UNSHARE, "true")) is None:
        return UNSHARE
    return (*UNSHARE, *_AS_ROOT)


def failure(command: tuple[str, ...], lines: str = "") -> str | None:
    """Run a short command. If it fails, return what it said."""
    try:
        done = subprocess.run(
            command, input=lines, capture_output=True, text=True, env=environment(), timeout=30, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (" ".join(done.stderr.split()) or f"exit code {done.returncode}") if done.returncode else None


def namespace_launch(settings: Settings) -> Launch:
    return Launch((*unshare_command(), *inside_command(settings)))
