"""The sections of `coralq doctor`, one a module."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from coralq_daemon.settings import SYSTEM_FILE, Settings, load_settings
from coralq_proto.channel import split_address


class Check(NamedTuple):
    """`fail` is for something that the site asked for and lacks; `warn` and `skip` are for the optional."""

    name: str
    status: Literal["ok", "skip", "warn", "fail"]
    detail: str
    cure: str = ""


@dataclass(frozen=True)
class Setup:
    settings: Settings
    file: Path | None
    server: str | None  # As given on the command line.

    @classmethod
    def find(cls, file: Path | None, server: str | None) -> "Setup":
        if server:
            split_address(server)
        try:
            file = file or (SYSTEM_FILE if SYSTEM_FILE.exists() else None)
        except PermissionError:
            file = SYSTEM_FILE  # Reading it says what is wrong.
        return cls(load_settings(file), file, server)
