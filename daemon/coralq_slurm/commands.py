"""Running Slurm's commands: argument lists, a time-out, and output that users' text cannot forge."""

import os
import secrets
import subprocess
from collections.abc import Mapping, Sequence

from coralq_slurm.errors import RPCError

# People set these in their shells to filter or restyle a command's output, or to make scancel ask first.
_PREFERENCES = ("SACCT_", "SCANCEL_", "SCONTROL_", "SINFO_", "SPRIO_", "SQUEUE_", "SLURM_JSON", "SLURM_YAML")


def run(*command: str, environment: Mapping[str, str] | None = None) -> str:
    """Return a command's output. Bytes that are not UTF-8 become U+FFFD."""
    return complete(*command, environment=environment).stdout.decode(errors="replace")


def complete(
    *command: str, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    if environment is None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_PREFERENCES)}
        # Times as epoch seconds, and lists of array tasks in full.
        environment |= {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    timeout_s = float(os.environ.get("CORALQ_SLURM_TIMEOUT_S", "60"))
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s
        )
    except FileNotFoundError:
        raise RPCError(msg=f"{command[0]} was not found. Put Slurm's commands on PATH.") from None
    except subprocess.TimeoutExpired:
        raise RPCError(
            msg=f"{command[0]} gave no answer in {timeout_s:g} s. "
            "Check that Slurm is up, or raise CORALQ_SLURM_TIMEOUT_S."
        ) from None
    except OSError as error:
        raise RPCError(msg=f"{command[0]} could not be run: {error.strerror}.") from error
    if done.returncode:
        reason = (done.stderr or done.stdout).decode(errors="replace").strip()[-1000:]
        raise RPCError(done.returncode, f"{command[0]} failed: {reason}")
    return done


def new_delimiter() -> str:
    """Slurm escapes nothing, and a job's name may hold any fixed delimiter, but not one made just now."""
    return f"|{secrets.token_hex(6)}|"


def split_rows(text: str, delimiter: str, names: Sequence[str]) -> list[dict[str, str]]:
    """Read rows in which every value is followed by `delimiter`. The first column must not be free text."""
    *values, rest = text.split(delimiter)
    if rest.strip() or len(values) % len(names):
        raise RPCError(msg=f"Slurm's output does not have the {len(names)} columns that were asked for.")
    rows = []
    for start in range(0, len(values), len(names)):
        row = dict(zip(names, values[start : start + len(names)], strict=True))
        row[names[0]] = row[names[0]].strip()
        rows.append(row)
    return rows
