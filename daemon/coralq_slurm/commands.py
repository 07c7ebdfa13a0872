"""Running Slurm's commands: argument lists, a time-out, and output that users' text cannot forge."""

import os
import secrets
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from coralq_slurm.errors import RPCError

# People set these in their shells to filter or restyle a command's output, or to make scancel ask first.
_PREFERENCES = ("SACCT_", "SCANCEL_", "SCONTROL_", "SINFO_", "SPRIO_", "SQUEUE_", "SLURM_JSON", "SLURM_YAML")
_LONGEST_TIMEOUT_S = 2_000_000  # About the most that poll() takes.
_TRY_AGAIN = ("Resource temporarily unavailable", "Interrupted system call")
_ATTEMPTS, _PAUSE_S = 40, 0.05

T = TypeVar("T")


def run(*command: str, environment: Mapping[str, str] | None = None) -> str:
    """Return a command's output. Bytes that are not UTF-8 become U+FFFD."""
    return complete(*command, environment=environment).stdout.decode(errors="replace")


def run_patiently(*command: str) -> str:
    """Repeat a command while Slurm says to try again, which 24.11 often does to a change of partition."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return run(*command)
        except RPCError as error:
            if not any(reason in error.msg for reason in _TRY_AGAIN):
                raise
        time.sleep(_PAUSE_S)
    return run(*command)


def complete(
    *command: str, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    if environment is None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_PREFERENCES)}
        # Times as epoch seconds, and lists of array tasks in full.
        environment |= {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    timeout_s = _timeout_s()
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


def split_columns(text: str, delimiter: str, names: Sequence[str]) -> dict[str, list[str]]:
    """Read rows in which every value is followed by `delimiter`. The first column must not be free text."""
    [columns] = column_batches(text, delimiter, names, len(text))
    return columns


def column_batches(
    text: str, delimiter: str, names: Sequence[str], characters: int
) -> Iterator[dict[str, list[str]]]:
    """`split_columns`, for the whole rows of about `characters` at a time."""
    start, values = 0, list[str]()
    while True:
        cut = text.find(delimiter, start + characters)
        values += text[start : None if cut < 0 else cut].split(delimiter)
        if cut < 0 and (values.pop().strip() or len(values) % len(names)):
            raise RPCError(msg=f"Slurm's output does not have the {len(names)} columns that were asked for.")
        whole = len(values) - len(values) % len(names)
        columns = {name: values[place : whole : len(names)] for place, name in enumerate(names)}
        yield columns | {names[0]: [value.strip() for value in columns[names[0]]]}
        if cut < 0:
            return
        start, values = cut + len(delimiter), values[whole:]


def rows_of(columns: Mapping[str, Iterable[T]]) -> Iterator[dict[str, T]]:
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _timeout_s() -> float:
    text = os.environ.get("CORALQ_SLURM_TIMEOUT_S") or "60"
    with suppress(ValueError):
        if 0 < float(text) <= _LONGEST_TIMEOUT_S:
            return float(text)
    raise RPCError(msg=f"CORALQ_SLURM_TIMEOUT_S is {text!r}. Give seconds, up to {_LONGEST_TIMEOUT_S}.")
