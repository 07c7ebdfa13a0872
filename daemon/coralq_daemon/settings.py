"""The daemon's settings file. docs/daemon.md explains each key."""

import re
from contextlib import suppress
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

from coralq_backfill_sim.modes import SiteFactor
from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError
from coralq_common.toml_file import read_toml
from coralq_daemon.scheduler.modes import Mode
from coralq_proto.channel import DaemonError, default_address, split_address

VERSION = 2
SYSTEM_FILE = Path("/etc/coralq/coralq.toml")
DUMPS_PER_PASS = 3  # A pass may read Slurm's queue, some jobs in detail, and the site factors.
_SHORTEST_LIMIT_S = 60  # The least that Slurm can cut a job's limit to.
_FACTOR_KEYS = {"strength", "size_weight", "shortness_power", "patience"}


def _seconds(value: object) -> float:
    """A bare number is refused: read as minutes, as sbatch would, `age = "730"` empties the store."""
    try:
        if isinstance(value, str) and not re.fullmatch(r"[\d.\s]*[1-9][\d.\s]*", value):
            return parse_duration(value)
    except CoralQError:
        pass
    raise ValueError('write a duration in quotes and with its unit, such as "15s", "48h" or "14d"')


def _a_day_or_more(seconds: float) -> float:
    if seconds < 86400:
        raise ValueError('this would delete nearly the whole history. Give "1d" or more; "m" means minutes')
    return seconds


def _address(address: str) -> str:
    try:
        split_address(address)
    except DaemonError:
        raise ValueError("write unix:PATH or HOST:PORT") from None
    return address


def _port(address: str) -> str:
    with suppress(DaemonError):
        if split_address(address)[1] is not None:
            return address
    raise ValueError("write HOST:PORT")


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    try:
        return Path(info.context or "", path.expanduser()).absolute()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is nobody's home. Write the whole path") from None


def _not_blank(value: object) -> object:
    if isinstance(value, str) and not value.strip():
        raise ValueError("the path is empty. Give one, or remove the line")
    return value


Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0)]
Address = Annotated[str, AfterValidator(_address)]
Place = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(_beside_file)]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], _OneOrMore]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Follow(_Table):
    interval: Annotated[Duration, Field(gt=0, le=3600)] = 15.0
    catch_up: Annotated[Duration, Field(le=3650 * 86400)] = 14 * 86400.0
    updates_per_pass: PositiveInt = 500
    dumps_per_interval: Annotated[int, Field(ge=DUMPS_PER_PASS)] = 4
    pbs_accounting: Place = Path("/var/spool/pbs/server_priv/accounting")


class Forecast(_Table):
    enabled: bool = True


class Retention(_Table):
    jobs: PositiveInt = 2_000_000
    age: Annotated[Duration, AfterValidator(_a_day_or_more)] | None = None
    jobs_in_memory: PositiveInt = 1_200_000


class Learning(_Table):
    enabled: bool = True
    interval: Annotated[Duration, Field(gt=0, le=365 * 86400)] = 6 * 3600.0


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
    version: Literal[1, 2] = 1
    listen: Annotated[tuple[Address, ...], _OneOrMore] = ()
    public_listen: Address | None = None
    login_listen: Annotated[str, AfterValidator(_port)] | None = None
    munge_socket: Place | None = None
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
    strength: Annotated[float, Field(gt=0, le=1000)] = SiteFactor().strength
    size_weight: Annotated[float, Field(ge=0, le=1000)] = SiteFactor().size_weight
    shortness_power: Annotated[float, Field(gt=0, le=100)] = SiteFactor().power
    patience: Annotated[Duration, Field(ge=60)] = SiteFactor().patience_s
    rank_by: Literal["estimate", "request"] = "estimate"
    window: Duration = 48 * 3600.0
    partitions: Names = ()
    admin_comment: bool = True
    hint_every: Annotated[Duration, Field(ge=3600)] | None = None
    follow: Follow = Follow()
    forecast: Forecast = Forecast()
    retention: Retention = Retention()
    learning: Learning = Learning()
    limits: Limits = Limits()
    tls: Tls | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mode != "advisory" and self.scheduler == "none":
            raise ValueError(f'mode "{self.mode}" needs a scheduler: add scheduler = "slurm" or "pbs"')
        if (self.mode, self.scheduler) == (
            "soft-limit",
            "slurm",
        ) and self.follow.interval >= _SHORTEST_LIMIT_S:
            raise ValueError(
                'mode "soft-limit" needs a follow.interval under a minute, to restore in time a limit that '
                'Slurm has cut. Give "15s"'
            )
        if self.scheduler == "slurm" and self.mode != "advisory" and not (self.admin_comment or self.state):
            raise ValueError("with admin_comment = false, `undo` needs the records in `state`. Set that too")
        if self.login_listen and not self.state:
            raise ValueError("login_listen keeps its certificate in `state`. Set that too")
        if "window" in self.model_fields_set and (keys := sorted(self.model_fields_set & _FACTOR_KEYS)):
            raise ValueError(f"`window` and `{keys[0]}` belong to different site factors. Remove `window`")
        return self

    @property
    def factor(self) -> SiteFactor | None:
        """None stands for the window's factor, which is the default of version 1."""
        given = self.model_fields_set
        if "window" in given or (self.version == 1 and not given & _FACTOR_KEYS):
            return None
        return SiteFactor(self.strength, self.size_weight, self.shortness_power, self.patience)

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
    table = read_toml(file, VERSION, "`coralq deploy` writes one.") if file else {}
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
