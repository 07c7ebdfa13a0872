"""Writing out the hooks, the systemd unit and the settings, with this site's paths filled in."""

import re
import shutil
import socket
import sys
from importlib.resources import files
from pathlib import Path

from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path

_FILES = {
    "slurm": ("coralq.lua", "job_submit.lua", "prolog_slurmctld.sh", "epilog_slurmctld.sh"),
    "pbs": ("pbs_queuejob.py",),
}
_SITES_OWN = ("coralq.toml", "coralq.service", "job_submit.lua")
_MOMENTS = {"prolog_slurmctld.sh": "start", "epilog_slurmctld.sh": "end"}
_LOGIN_PORT = 6826
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def write_files(
    folder: Path,
    scheduler: str = "slurm",
    run_folder: Path = Path("/run/coralq"),
    slurm_conf: Path | None = None,
    login_address: str | None = None,
) -> tuple[list[Path], list[Path]]:
    """Return the files that were written, and those that were kept because a site may have edited them."""
    folder, run_folder = folder.absolute(), run_folder.absolute()
    slurm_folder = Path(shutil.which("squeue") or "/usr/bin/squeue").parent
    paths = {"FOLDER": folder, "RUN_FOLDER": run_folder, "PYTHON": sys.executable, "SLURM": slurm_folder}
    paths["SLURM_CONF"] = slurm_conf.absolute() if slurm_conf else "/etc/slurm/slurm.conf"
    munge_socket = _munge_socket(Path(str(paths["SLURM_CONF"])))
    paths["MUNGE_SOCKET"] = munge_socket or "/run/munge/munge.socket.2"
    if login_address is not None and not re.fullmatch(r"([\w.-]+|\[[\w:.]+\]):\d{1,5}", login_address):
        raise CoralQError(f"--login-address {login_address}: write HOST:PORT.")
    for path in paths.values():
        # They go into Lua, Python, shell, TOML and systemd, which agree on no way to quote.
        if not re.fullmatch(r"[\w./+=,@-]+", str(path)):
            raise CoralQError(
                f"{path}: the hooks cannot name this path. Choose one without spaces or quotes."
            )
    blanks = {name: str(path) for name, path in paths.items()} | {
        "HOOK_SOCKET": f"{run_folder}/hook.sock",
        "PATH": ":".join(dict.fromkeys([str(slurm_folder), *_SYSTEM_PATH])),
        "SCHEDULER": scheduler,
        "USER": "slurm" if scheduler == "slurm" else "root",
        "LOGIN_ADDRESS": login_address or f"{socket.gethostname()}:{_LOGIN_PORT}",
        "IF_LOGIN": "" if login_address or scheduler == "slurm" else "#",
        "IF_MUNGE_SOCKET": "" if munge_socket else "#",
        "IF_SLURM_CONF": "" if slurm_conf else "# ",
        "IF_SLURM": "" if scheduler == "slurm" else "# ",
    }
    try:
        for path in (*reversed(folder.parents), folder):
            if not path.is_dir():
                path.mkdir()
                path.chmod(0o755)  # The scheduler's user must get in, whatever root's umask is.
    except OSError as error:
        raise CoralQError(f"{folder}: cannot make this folder: {error.strerror}. Choose another.") from error
    written, kept = [], []
    for name in (*_FILES[scheduler], "coralq.toml", "coralq.service"):
        if name in _SITES_OWN and (folder / name).exists():
            kept.append(folder / name)
            continue
        source = "report_job.sh" if name in _MOMENTS else name
        text = files("coralq_deploy").joinpath("files", source).read_text(encoding="utf-8")
        for blank, value in (blanks | {"MOMENT": _MOMENTS.get(name, "")}).items():
            text = text.replace(f"@{blank}@", value)
        with atomic_path(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
            scratch.chmod(0o755 if name in _MOMENTS else 0o644)
        written.append(folder / name)
    return written, kept


def _munge_socket(slurm_conf: Path) -> str | None:
    """The socket that Slurm uses, if its file is here and names one."""
    try:
        text = slurm_conf.read_text(errors="replace")
    except OSError:
        return None
    found = re.search(r"(?im)^[ \t]*AuthInfo\s*=\s*\"?(?:[^#\s]*?socket=)?(/[^,\"#\s]+)", text)
    return found[1] if found else None
