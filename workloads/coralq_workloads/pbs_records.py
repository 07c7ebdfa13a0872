"""One line of a PBS Pro, OpenPBS or Torque accounting log: `date time;type;id;text`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

# grep puts a file name before the date, and editors a byte-order mark.
_LINE = re.compile(r"[^;]*?(\d\d?/\d\d?/\d{4} \d\d?:\d\d:\d\d)(?:\.\d+)?;(\w);([^;]*);(.*)", re.DOTALL)
# A bare value runs up to the next key, because job names are never quoted.
_PAIR = re.compile(r"""([A-Za-z_][\w.-]*+)=(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S*(?: +[^\s=]++(?!=))*))""")
_JOB_NAME = re.compile(r"(?:^| )jobname=(.*?)(?: Exit_status=\S*)? queue=\S* ctime=", re.DOTALL)
_DURATION = re.compile(r"(?:(?:(?:(\d+):)?(\d+):)?(\d+):)?(\d+)(?:\.\d*)?", re.ASCII)
_COUNT = re.compile(r"[0-9]{1,9}")
_GPU_CHUNK = re.compile(r"(?:([0-9]{1,9}):)?.*?\bn?gpus?=([0-9]{1,9})")  # `2:ngpus=4`, or `2:ppn=8:gpus=1`.
_BYTES = re.compile(r"([0-9]{1,18})([kmgtp]?)([bw]?)")
_GPU_TYPE = re.compile(r"\bgpu_?(?:type|model)=([\w.-]+)")
_LONGEST_EPILOGUE_S = 300  # Prologue and epilogue hold the nodes too, but are no part of the used walltime.
_FREE_TEXT = frozenset("AC")
_KILLED_AT_LIMIT = frozenset({-11, -29})  # Torque's and PBS Pro's exit status.
_TERMINATED = frozenset({143, 265, 271})  # SIGTERM or SIGKILL: the limit, or qdel.


@dataclass(frozen=True)
class PbsRecord:
    """A record. `kind` is Q (queued), S (started), E (ended), R (rerun), D (deleted), A (aborted) and so on.

    `logged_at` is the server's local time, as text. The properties' times are epoch seconds. A property is
    None, or an empty string, where the record does not say.
    """

    logged_at: str
    kind: str
    job_id: str
    fields: Mapping[str, str]
    suspended: bool = False  # Whether an earlier record told of a suspension.

    @property
    def is_job(self) -> bool:
        """False for an array's parent (`7[]`), a reservation (`R7`, `S7`) and a licence record."""
        return self.job_id[:1].isdigit() and "[]" not in self.job_id.partition(".")[0]

    @property
    def user(self) -> str:
        return self.fields.get("user") or self.fields.get("owner", "").partition("@")[0]

    @property
    def account(self) -> str:
        project = self.fields.get("project", "")
        return self.fields.get("account") or ("" if project == "_pbs_project_default" else project)

    @property
    def name(self) -> str:
        return self.fields.get("jobname", "")

    @property
    def queue(self) -> str:
        return self.fields.get("queue", "")

    @property
    def submit_s(self) -> int | None:
        return self._positive("ctime") or self._positive("qtime")

    @property
    def eligible_s(self) -> int | None:
        return self._positive("etime")

    @property
    def start_s(self) -> int | None:
        return self._positive("start")

    @property
    def end_s(self) -> int | None:
        return self._positive("end")

    @property
    def request_s(self) -> int | None:
        return parse_walltime(self._asked("walltime"))

    @property
    def runtime_s(self) -> int | None:
        """How long the job held its processors: from start to end, or the used walltime if it was suspended.

        A used walltime of zero tells nothing: a restart of the node's MoM leaves one.
        """
        start_s, end_s = self.start_s, self.end_s
        used_s = parse_walltime(self.fields.get("resources_used.walltime", ""))
        if not (start_s and end_s and end_s >= start_s):
            return used_s
        paused = used_s and end_s - start_s - used_s > (0 if self.suspended else _LONGEST_EPILOGUE_S)
        return used_s if paused else end_s - start_s

    @property
    def processors(self) -> int | None:
        """The size asked for, else the size given."""
        # Torque can say ncpus=1 beside nodes=1:ppn=4, so a node specification comes first.
        nodes = self._asked("nodes") if "ppn=" in self._asked("nodes") else self._asked("nodect")
        return (
            self._cray_processors
            or ("ppn=" in nodes and _chunks(nodes, "ppn"))
            or self._positive("Resource_List.ncpus")
            or _chunks(self._asked("select"), "ncpus")
            or self._positive("Resource_List.procs")
            or _slots(self.fields.get("exec_host", ""))
            or _chunks(self._asked("nodes"), "ppn")
            or self._positive("resources_used.ncpus")
        )

    @property
    def allocated(self) -> int | None:
        """The processors given, else those asked for."""
        return self._cray_processors or _slots(self.fields.get("exec_host", "")) or self.processors

    @property
    def nodes(self) -> int | None:
        if width := self._positive("Resource_List.mppwidth"):
            each = self._positive("Resource_List.mppnppn")
            if count := self._positive("Resource_List.mppnodect") or (each and -(-width // each)):
                return count
        if stated := _COUNT.match(self._asked("nodect")):
            return int(stated[0])
        counts = [chunk.partition(":")[0] for chunk in self._asked("nodes").split("+")]
        return self.allocated_nodes or sum(int(n) if _COUNT.fullmatch(n) else 1 for n in counts if n) or None

    @property
    def node_list(self) -> str:
        """The hosts, apart by commas. On a Cray they are the login node's, so there are none."""
        slots = "" if self._cray_processors else self.fields.get("exec_host", "")
        return ",".join(dict.fromkeys(slot.partition("/")[0] for slot in slots.split("+") if slot))

    @property
    def allocated_nodes(self) -> int | None:
        return hosts.count(",") + 1 if (hosts := self.node_list) else None

    @property
    def memory_mib(self) -> float | None:
        """The total asked for. Torque's `pmem` is for each processor."""
        each = _mebibytes(self._asked("pmem"))
        return _mebibytes(self._asked("mem")) or (each and each * (self.processors or 1))

    @property
    def reservation(self) -> str:
        return self.fields.get("resvname") or self.fields.get("resvID", "")

    @property
    def gpu_type(self) -> str:
        named = _GPU_TYPE.search(self._asked("select"))
        return named[1] if named else self._asked("gpu_type") or self._asked("gpu_model")

    @property
    def gpus(self) -> int | None:
        for key in ("ngpus", "gpus"):
            if _COUNT.fullmatch(self._asked(key)):
                return int(self._asked(key))
        for key in ("select", "nodes", "nodect"):
            chunks = filter(None, map(_GPU_CHUNK.match, self._asked(key).split("+")))
            if total := sum(int(chunk[1] or 1) * int(chunk[2]) for chunk in chunks):
                return total
        return self.fields.get("exec_gpus", "").count("/") or None

    @property
    def exit_status(self) -> int | None:
        return _integer(self.fields.get("Exit_status", ""))

    @property
    def state(self) -> str:
        """How an E record's job ended, in Slurm's words: COMPLETED, TIMEOUT, CANCELLED or FAILED."""
        status, request = self.exit_status, self.request_s
        if not status:
            return "COMPLETED"
        if status in _KILLED_AT_LIMIT or (request and (self.runtime_s or 0) >= request):
            return "TIMEOUT"
        return "CANCELLED" if status in _TERMINATED else "FAILED"

    @property
    def _cray_processors(self) -> int | None:
        """On a Cray, `ncpus` and `exec_host` describe the login node that runs the script."""
        width = self._positive("Resource_List.mppwidth")
        return width and width * (self._positive("Resource_List.mppdepth") or 1)

    def _asked(self, resource: str) -> str:
        return self.fields.get(f"Resource_List.{resource}", "")

    def _positive(self, key: str) -> int | None:
        value = _integer(self.fields.get(key, ""))
        return value if value and value > 0 else None


def parse_record(line: str) -> PbsRecord | None:
    """Return the line's record, or None if it is not one. It never raises."""
    match = _LINE.fullmatch(line.strip())
    if not match:
        return None
    logged_at, kind, job_id, text = match.groups()
    return PbsRecord(logged_at, kind, job_id, {} if kind in _FREE_TEXT else _fields(text))


def _fields(text: str) -> dict[str, str]:
    """Of a key that stands twice, the first counts."""
    # The name is taken out first, so that `jobname=a user=root` cannot change the user.
    if name := _JOB_NAME.search(text):
        text = text[: name.start()] + text[name.end(1) :]
    fields = {key: double or single or bare for key, double, single, bare in reversed(_PAIR.findall(text))}
    if name:
        fields["jobname"] = name[1]
    return fields


@lru_cache(maxsize=1024)  # Requests are a few round values.
def parse_walltime(text: str) -> int | None:
    """Read `[[[days:]hours:]minutes:]seconds`."""
    match = _DURATION.fullmatch(text) if len(text) < 32 else None
    if not match:
        return None
    return sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))


def _integer(text: str) -> int | None:
    digits = text.removeprefix("-")
    return int(text) if digits.isdigit() and digits.isascii() and len(digits) <= 18 else None


def _mebibytes(text: str) -> float | None:
    """Read a size such as `8gb`. A bare number is bytes, and a word is eight of them."""
    if not (match := _BYTES.fullmatch(text.lower())):
        return None
    return int(match[1]) * (8 if match[3] == "w" else 1) * 1024.0 ** (" kmgtp".index(match[2] or " ") - 2)


def _chunks(specification: str, key: str) -> int:
    """Count the processors in `2:ncpus=8+1:ncpus=4`, or in `2:ppn=8+node7:ppn=4`."""
    total = 0
    for chunk in filter(None, specification.partition("#")[0].split("+")):
        first, *rest = chunk.split(":")
        each = next(
            (part.removeprefix(f"{key}=") for part in (first, *rest) if part.startswith(f"{key}=")), "1"
        )
        total += (_integer(first) or 1) * (_integer(each) or 0)
    return max(total, 0)


def _slots(exec_host: str) -> int:
    """Count the processors in `a/0+a/1`, `a/0*8` or `a/0-3,7`."""
    total = 0
    for host in filter(None, exec_host.split("+")):
        slots, star, times = host.rpartition("/")[2].partition("*")
        if star:
            total += _integer(times) or 0
            continue
        for span in slots.split(","):
            first, _, last = span.partition("-")
            total += (_integer(last) or 0) - (_integer(first) or 0) + 1 if _integer(last) else 1
    return max(total, 0)
