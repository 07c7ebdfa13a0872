"""What goes into the store, and what comes out of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from coralq_proto.messages import DETAILS
from coralq_workloads.estimator import Job

# Python's sqlite3 pays for every column of every row, so a job's details are left out where it has none.
BASICS = len(Job._fields) - len(DETAILS)
NO_DETAILS = tuple(Job._field_defaults[name] for name in DETAILS)


class StoreError(Exception):
    """A read or a write failed, and changed nothing."""


class Ended(NamedTuple):
    job: Job
    end_s: float
    runtime_s: float  # Zero for a job that never ran.
    state: str


@dataclass(slots=True)
class Active:
    """After `heard_s` come the columns of `store_format.OUTCOME`, which stay with the job when it ends."""

    job: Job
    heard_s: float  # When the daemon was last told of it, by the steady clock.
    start_s: float | None = None
    estimate_s: float | None = None
    upper_s: float | None = None
    model_id: str = ""
    site_factor: int | None = None
    soft_limit_s: float | None = None
    first_site_factor: int | None = None
    rank_s: float | None = None
    factor_changed_s: float | None = None
    receipt: bytes = b""  # This one does not.


class Applied(NamedTuple):
    """What the scheduler really holds of CoralQ's advice for a job. None leaves the stored value as it is."""

    job_id: str  # As in the job's events.
    submit_s: float
    site_factor: int | None = None  # CoralQ's part of it.
    soft_limit_s: float | None = None  # Zero once it is withdrawn.
    rank_s: float | None = None  # What the factor was priced from.
    since_s: float | None = None  # When it was written.


class Score(NamedTuple):
    estimate_s: float
    request_s: float
    runtime_s: float
    model_id: str  # Empty in a store of format 1.


class Selection(NamedTuple):
    """The jobs that meet every condition. A job's time is its end, or else its start or submission."""

    user: str | None = None
    since_s: float = float("-inf")
    before_s: float = float("inf")


class Counts(NamedTuple):
    """Kept beside the tables, because counting millions of rows would slow every start."""

    ended: int = 0
    ran: int = 0
    active: int = 0


@dataclass
class Changes:
    active: Mapping[str, Active | None] = field(default_factory=dict)  # None removes the job.
    ended: Sequence[Ended] = ()
    closed: Sequence[tuple[Active, Ended]] = ()  # More ends: those of jobs that were active.
    expired: Sequence[Ended] = ()
    applied: Sequence[Applied] = ()
    scores: Sequence[Score] = ()
    track_records: Mapping[str, bytes] = field(default_factory=dict)  # By user.
    left_users: Collection[str] = ()  # Their track records go, if no job of theirs is left.
    notes: Mapping[str, Any] = field(default_factory=dict)
