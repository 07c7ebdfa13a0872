"""The daemon's settings file. docs/daemon.md explains each key."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from coralq_daemon.scheduler.modes import Mode
from coralq_proto.channel import DaemonError, default_address, split_address
from coralq_workloads.durations import parse_duration
from coralq_workloads.errors import CoralQError

VERSION = 1
SYSTEM_FILE = Path("/etc/coralq/coralq.toml")


def _seconds(value: object) -> float:
    try:
        if isinstance(value, str):
            return parse_duration(value)
    except CoralQError:
        pass
    raise ValueError('write a duration in quotes, such as "15s", "48h" or "14d"')


def _address(address: str) -> str:
    try:
        split_address(address)
    except DaemonError:
        raise ValueError("write unix:PATH or HOST:PORT") from None
    return address


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path.expanduser()).absolute()


Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0)]
Address = Annotated[str, AfterValidator(_address)]
Place = Annotated[Path, AfterValidator(_beside_file)]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], _OneOrMore]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Follow(_Table):
    interval: Annotated[Duration, Field(gt=0, le=3600)] = 15.0
    catch_up: Annotated[Duration, Field(le=3650 * 86400)] = 14 * 86400.0
    updates_per_pass: PositiveInt = 500
    pbs_accounting: Place = Path("/var/spool/pbs/server_priv/accounting")


class Retention(_Table):
    jobs: PositiveInt = 2_000_000
    age: Annotated[Duration, Field(gt=0)] | None = None
    jobs_in_memory: PositiveInt = 1_200_000


class Limits(_Table):
    message_bytes: Annotated[int, Field(ge=1024, lt=2**31)] = 4 * 1024 * 1024
    batch: PositiveInt = 10_000
    concurrent_calls: PositiveInt = 256
    active_jobs: PositiveInt = 500_000
    replays: Annotated[int, Field(ge=0, le=1024)] = 8
    replay_events: PositiveInt = 15_000_000
    replay_idle: Duration = 600.0


class Tls(_Table):
    certificate: Place
    key: Place
    client_ca: Place
    trusted_names: Names = ()


class Settings(_Table):
    version: Literal[1] = 1
    listen: Annotated[tuple[Address, ...], _OneOrMore] = ()
    public_listen: Address | None = None
    metrics_listen: Address | None = None
    hook_socket: Place | None = None
    hook_group: str | None = None
    trusted_users: Names = ()
    state: Place | None = None
    model: Place | None = None
    coflow_policy: Place | None = None
    quantile: Annotated[float, Field(gt=0, lt=1)] = 0.9
    scheduler: Literal["none", "slurm", "pbs"] = "none"
    mode: Mode = "advisory"
    window: Duration = 48 * 3600.0
    partitions: Names = ()
    follow: Follow = Follow()
    retention: Retention = Retention()
    limits: Limits = Limits()
    tls: Tls | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mode != "advisory" and self.scheduler == "none":
            raise ValueError(f'mode "{self.mode}" needs a scheduler: add scheduler = "slurm" or "pbs"')
        return self

    @property
    def addresses(self) -> tuple[str, ...]:
        return self.listen or (default_address(),)

    @property
    def hook_path(self) -> Path | None:
        """By default there is a socket for hooks only with a scheduler, beside the daemon's own."""
        if self.hook_socket or self.scheduler == "none":
            return self.hook_socket
        places = [split_address(address) for address in (*self.addresses, default_address())]
        own = next((place for place, port in places if port is None), "/run/coralq/coralq.sock")
        return Path(own).absolute().with_name("hook.sock")


def load_settings(file: Path | None, **flags: Any) -> Settings:
    """Read `file`, if any. Those of `flags` that are not None win over it."""
    table = _read(file) if file else {}
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings.model_validate(table | given, context=file and file.parent)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            cause = "there is no such setting. Check its spelling, and that it stands under the right [table]"
        place = (
            f"--{key.replace('_', '-')} {given[key]}" if key in given else f"{file}: {key}".removesuffix(": ")
        )
        raise CoralQError(f"{place}: {cause}.") from error


def _read(file: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CoralQError(f"{file}: cannot read it: {error.strerror}. `coralq deploy` writes one.") from error
    except UnicodeDecodeError as error:
        raise CoralQError(f"{file}: this is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise CoralQError(f"{file}: this is not TOML: {error}. Correct that line.") from error
    if isinstance(table.get("version"), int) and table["version"] != VERSION:
        raise CoralQError(
            f"{file}: version is {table['version']!r}, and this CoralQ reads {VERSION}. Upgrade CoralQ."
        )
    return table
