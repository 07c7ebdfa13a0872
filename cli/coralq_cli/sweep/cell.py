"""Running one cell, here or on a compute node, and what it leaves in its folder."""

import fcntl
import hashlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from coralq_common.errors import CoralQError
from coralq_common.files import write_text

MODEL_FOLDER = "{model}"  # Stands in a command for the cell's own folder, which is no part of its identity.
_FORMAT_VERSION = 1
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Cell:
    labels: dict[str, Any]
    commands: list[list[str]]
    inputs: dict[str, list[str]]  # The digests of each file or folder that the commands read.
    base: Path  # The sweep file's folder, in which the commands run.
    folder: Path

    @property
    def finished(self) -> bool:
        return (self.folder / "result.json").exists()

    @property
    def error_file(self) -> Path:
        return self.folder / "error.txt"

    def outputs(self) -> list[dict[str, Any]]:
        """What each command printed."""
        path = self.folder / "result.json"
        try:
            result = json.loads(path.read_bytes())
            if result["version"] == _FORMAT_VERSION:
                return list(result["outputs"])
        except (OSError, ValueError, KeyError, TypeError):
            pass
        raise CoralQError(f"{path}: it is damaged, or from a newer CoralQ. Delete it to run the cell again.")

    def run(self) -> None:
        """Each command is a process of its own, so even a crash costs only this cell."""
        with (self.folder / "log.txt").open("a") as log:
            # The commands inherit the lock, so a resumed sweep waits for what a killed one left running.
            fcntl.flock(log, fcntl.LOCK_EX)
            if self.finished:
                return
            try:
                self._check_inputs()
                outputs = [self._run_command(command, log) for command in self.commands]
                self._check_inputs()
            except CoralQError as error:
                write_text(self.error_file, str(error))
                return
            result = {"version": _FORMAT_VERSION, "commands": self.commands, "outputs": outputs}
            write_text(self.folder / "result.json", json.dumps(result))

    def _check_inputs(self) -> None:
        """A cell may wait hours in a queue, and is named after what its files held before that."""
        for name, digests in self.inputs.items():
            with suppress(OSError):
                if digests_of(self.base / name) == digests:
                    continue
            raise CoralQError(f"{name} changed during the sweep. Run the sweep again.")

    def _run_command(self, command: list[str], log: TextIO) -> Any:
        words = [word.replace(MODEL_FOLDER, str(self.folder / "model")) for word in command]
        if words != command:
            (self.folder / "model").mkdir(exist_ok=True)
        done = subprocess.run(
            [sys.executable, "-P", "-m", "coralq_cli", *words],
            cwd=self.base,
            env=os.environ | _ONE_THREAD,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            pass_fds=[log.fileno()],
        )
        log.write(done.stderr)
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2].removeprefix("Error: ")
            raise CoralQError(said if done.returncode > 0 else f"Signal {-done.returncode}.")
        return json.loads(done.stdout)


def digests_of(path: Path) -> list[str]:
    """Of a file, or of each file under a folder."""
    digests = []
    for file in sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]:
        with file.open("rb") as content:
            digests.append(hashlib.file_digest(content, "sha256").hexdigest())
    return digests
