"""Running one cell, here or on a compute node, and what it leaves in its folder."""

import fcntl
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coralq_workloads.errors import CoralQError
from coralq_workloads.files import write_text

MODEL_FOLDER = "{model}"  # Stands in a command for the cell's own folder, which is no part of its identity.
_FORMAT_VERSION = 1
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Cell:
    labels: dict[str, Any]
    commands: list[list[str]]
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
            outputs = []
            for command in self.commands:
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
                    write_text(
                        self.error_file, said if done.returncode > 0 else f"Signal {-done.returncode}."
                    )
                    return
                outputs.append(json.loads(done.stdout))
            result = {"version": _FORMAT_VERSION, "commands": self.commands, "outputs": outputs}
            write_text(self.folder / "result.json", json.dumps(result))
