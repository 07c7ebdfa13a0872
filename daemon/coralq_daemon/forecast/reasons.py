"""Why a job waits, in plain words. Slurm's own reason comes first, and the site and the queue explain it.

No sentence names another user, or one of their jobs.
"""

import math
import re
import time
from collections.abc import Mapping
from functools import cached_property

from coralq_backfill_sim.slurm.obstacles import Blockade, LimitInForce, Obstacles, Shortage
from coralq_backfill_sim.slurm.records import BILLING, CPUS, GPUS, JOBS, MEMORY, NODES
from coralq_daemon.forecast.ranking import Ahead, jobs_ahead
from coralq_daemon.forecast.slurm_look import awaited_ids
from coralq_daemon.scheduler import slurm_jobs
from coralq_daemon.scheduler.queued_job import QueuedJob
from coralq_studies.starts.live import Outlook

_IS_LIMIT = re.compile(
    r"QOS(Grp|Max|Min|Job|Resource|Time|Usage)|Assoc|Max\w+Per(Account|Limit)|AccountingPolicy"
)
_IN_CODE = {JOBS: "jobs", CPUS: "cpu", MEMORY: "mem", NODES: "node", GPUS: "gres", BILLING: "billing"}
_UNITS = {JOBS: "running job", CPUS: "CPU", NODES: "node", GPUS: "GPU", BILLING: "billing unit"}
_ORDINARY = re.compile(r"(None|Priority|Resources|Reservation)?$|ReqNodeNotAvail|Nodes required")
_HOLDS = {
    "JobHeldUser": "It is held. `scontrol release` lets it go.",
    "JobHeldAdmin": "An administrator has held it, and only one can release it.",
}
_EVENTS = {"after": "start", "afterok": "succeed", "afternotok": "fail", "aftercorr": "succeed, task by task"}
_PARTS = {
    "age": "mostly because they have waited longer",
    "fair_share": "mostly by fair share: you or your account have lately used more of your share",
    "qos": "mostly because their QOS has a higher priority",
    "nice": "mostly because of this job's --nice",
    "other": "mostly by the points that the site gives for a job's size and kind",
    "": "because they came first",
}


class Reasons:
    """`puzzles` gathers the jobs for which Slurm gives a reason that the site, as last read, does not."""

    def __init__(self, outlook: Outlook, records: Mapping[str, QueuedJob]) -> None:
        self._outlook, self._records = outlook, records
        self._refused = outlook.queue.refused if outlook.queue else {}
        self._rows = {at: row for row, at in enumerate(outlook.planned.tolist())}
        competing = (
            row
            for at, row in self._rows.items()
            if outlook.jobs[at].competes(outlook.now_s)
            and row not in self._refused
            and not _IS_LIMIT.match(self._code(at))
        )
        self._ahead = jobs_ahead(outlook, competing)
        self.puzzles: set[str] = set()

    @cached_property
    def _obstacles(self) -> Obstacles:
        assert self._outlook.queue
        return Obstacles(self._outlook.queue)

    def of(self, at: int) -> tuple[str, str, str]:
        """The cause, its wording, and Slurm's own reason, for one of the outlook's jobs."""
        return (*(self._before_its_turn(at) or self._in_the_queue(at)), self._code(at))

    def _code(self, at: int) -> str:
        record = self._records.get(self._outlook.jobs[at].job.job_id)
        return (record.state_reason or "") if record else ""

    def _before_its_turn(self, at: int) -> tuple[str, str] | None:
        each, code = self._outlook.jobs[at], self._code(at)
        if not (record := self._records.get(each.job.job_id)):
            return None
        if code == "DependencyNeverSatisfied":
            return (
                "dependency",
                "Its dependency can never be met, so it will not start. Cancel it, or change that.",
            )
        if each.held:
            if _IS_LIMIT.match(code):
                return "limit", _lasting_limit_in_words(code)
            if record.priority:
                return "cannot_run", f"Slurm will not start it as it is: {code}."
            return "held", _HOLDS.get(code, f"Slurm has held it ({code}). `scontrol release` lets it go.")
        if awaited := awaited_ids(record):
            kind, ids = awaited[0][0], [job_id for kind, job_id in awaited if kind == awaited[0][0]]
            which = f"{'one of ' * (each.after_any and len(ids) > 1)}{slurm_jobs.some_of(ids)}"
            return "dependency", f"It has a dependency: it waits for {which} to {_EVENTS.get(kind, 'end')}."
        if code == "Dependency":
            on_namesake = "singleton" in (record.dependency or "")
            return (
                "dependency",
                "It has a dependency" + " on your earlier job of the same name" * on_namesake + ".",
            )
        if each.after:
            return (
                "limit",
                f"Its array has a limit of {_count(record.array_tasks_parallel or 1, 'task')} at once.",
            )
        if each.job.submit_s > self._outlook.now_s and not each.job.reservation:
            return "begin_time", f"It may not begin before {_moment(each.job.submit_s)}."
        return None

    def _in_the_queue(self, at: int) -> tuple[str, str]:
        outlook, row, code = self._outlook, self._rows[at], self._code(at)
        job, by_limit = outlook.jobs[at].job, bool(_IS_LIMIT.match(code))
        if why := self._refused.get(row):
            down = sum(node.down for node in outlook.site.nodes)
            some_down = (
                f" {_count(down, 'node')} of the cluster {'are' if down > 1 else 'is'} down or drained."
            )
            return (
                "limit" if by_limit else "cannot_run",
                f"It cannot start as things stand: {why}.{some_down * (down > 0)}",
            )
        limits = self._obstacles.limits(row)
        if by_limit:
            if limit := next((each for each in limits if _is_meant(each, code)), None):
                return "limit", _limit_in_words(limit)
            self.puzzles.add(code)
            return (
                "limit",
                f"It has reached a limit of its {'account' if 'Assoc' in code else 'QOS'}: {code}.",
            )
        if not _ORDINARY.match(code):
            return "other", f"Slurm's reason is {code}."
        if code in ("", "None") and limits and limits[0].used + limits[0].more > limits[0].most:
            return "limit", _limit_in_words(limits[0])
        if blockade := self._obstacles.blockade(row):
            return "reservation", _blockade_in_words(blockade, outlook.now_s)
        shortage, ahead = self._obstacles.shortage(row), self._ahead.get(row, Ahead(0, 0, ""))
        if code.startswith(("Reserv", "ReqNodeNotAvail")) or (code == "Resources" and not shortage):
            self.puzzles.add(job.job_id)
        return _competition(shortage, ahead, job.queue, code, outlook.waits.forecast_s[at])


def _competition(
    shortage: Shortage | None, ahead: Ahead, queue: str, code: str, wait_s: float
) -> tuple[str, str]:
    lack, line = _shortage_in_words(shortage) if shortage else "", _ahead_in_words(ahead, queue)
    if shortage and (shortage.resource == GPUS or not line or code == "Resources"):
        return "resources", f"{lack} {line}".strip()
    if line and (code or shortage or wait_s > 600):
        return "priority", f"{line} {lack}".strip()
    if code.startswith(("Reserv", "ReqNodeNotAvail", "Nodes required")):
        return (
            "resources",
            "Nodes that it needs are down, reserved, or promised to jobs of another partition.",
        )
    if code in ("Resources", "Priority"):
        return "resources", "What is free does not suit it, or is kept for jobs of another partition."
    return "none", "Nothing is in its way."


def _is_meant(limit: LimitInForce, code: str) -> bool:
    scope = "user" if "PerUser" in code else "account" if "PerAccount" in code else "all"
    by_holder = not limit.qos if code.startswith("Assoc") else bool(limit.qos) and limit.scope == scope
    return by_holder and _IN_CODE[limit.resource] in code.lower() and limit.in_minutes == ("RunMin" in code)


def _limit_in_words(limit: LimitInForce) -> str:
    holder = f"QOS {limit.qos}" if limit.qos else f"Account {limit.account}"
    who, they = {
        "user": ("each user" if limit.qos else "you", "you have"),
        "account": (
            "each account" if limit.qos else "all its users together",
            "yours has" if limit.qos else "they have",
        ),
        "all": ("all users together", "they have"),
    }[limit.scope]
    most, used = (_amount(limit.resource, each) for each in (limit.most, limit.used))
    if limit.in_minutes:
        return f"{holder} has a limit on the size × time left of running jobs, for {who}. This would pass it."
    needs = "" if limit.resource == JOBS else f" This job needs {_amount(limit.resource, limit.more)}."
    return f"{holder} has a limit of {most} for {who}, and {they} {used}.{needs}"


def _lasting_limit_in_words(code: str) -> str:
    holder = "account" if code.startswith("Assoc") else "QOS"
    if re.search("PerJob|PerNode|QOSMin", code):
        what = "Its time limit" if "Wall" in code else "Its size"
        return f"{what} is outside the limit that its {holder} sets for one job ({code}). Change the job."
    return f"Its {holder} has used up its allocation, a limit that waiting may not lift ({code})."


def _blockade_in_words(blockade: Blockade, now_s: float) -> str:
    name, start, end = blockade.reservation, _moment(blockade.start_s), _moment(blockade.end_s)
    if blockade.is_own:
        return f"Its reservation, {name}, begins at {start}."
    if blockade.start_s <= now_s:
        return f"The reservation {name} holds nodes that it needs, until {end}."
    left = _count(math.floor((blockade.start_s - now_s) / 60), "minute")
    span = f"from {start} until {end}"
    return f"Its time limit reaches into the reservation {name}, {span}. It begins in {left}."


def _shortage_in_words(shortage: Shortage) -> str:
    what = (
        "whole nodes"
        if shortage.resource == NODES
        else "memory"
        if shortage.resource == MEMORY
        else f"{_UNITS[shortage.resource]}s"
    )
    needed, free = (_amount(shortage.resource, each) for each in (shortage.needed, shortage.free))
    if shortage.free >= shortage.needed:
        return f"It waits for {what}: it needs {needed}, and what is free is spread over too many nodes."
    return f"It waits for {what}: it needs {needed}, with {free if shortage.free else 'none'} free."


def _ahead_in_words(ahead: Ahead, queue: str) -> str:
    place = f"ahead of it in {queue.partition(',')[0]}"
    if not ahead.others:
        return f"{_count(ahead.own, 'job')} of yours {'are' if ahead.own > 1 else 'is'} {place}." * (
            ahead.own > 0
        )
    own = f" So {'are' if ahead.own > 1 else 'is'} {ahead.own:,} of yours." * (ahead.own > 0)
    jobs = f"{_count(ahead.others, 'job')} of other users {'are' if ahead.others > 1 else 'is'}"
    return f"{jobs} {place}, {_PARTS[ahead.part]}.{own}"


def _amount(resource: int, amount: float) -> str:
    return f"{amount / 1024:,.1f} GiB" if resource == MEMORY else _count(round(amount), _UNITS[resource])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _moment(time_s: float) -> str:
    return time.strftime("%H:%M on %a %d %b", time.localtime(time_s))
