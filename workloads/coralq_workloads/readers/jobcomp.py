"""The reader for Slurm's jobcomp/filetxt log: one line a job, of unquoted Key=value pairs."""

import re
from collections.abc import Iterator

from coralq_common.errors import CoralQError
from coralq_workloads.readers.options import Options
from coralq_workloads.readers.parsed import SACCT_COMMAND, ParsedLog
from coralq_workloads.readers.rows import batched, read_rows
from coralq_workloads.readers.schema import find_schema
from coralq_workloads.readers.text import Text

_START = re.compile(r"(?:^|[\s:])jobid=\d+ \w+=", re.IGNORECASE)
_NAME = re.compile(r" name=(.*) jobstate=", re.IGNORECASE)
_PAIR = re.compile(r"(?:^|[\s:])(\w+)=(\S*)")
# The keys, by the names that sacct gives them.
_KEYS = {
    **{name: name.lower() for name in ("JobID", "User", "Account", "Partition", "Cluster", "QOS")},
    **{name: f"{name.lower()}time" for name in ("Submit", "Eligible", "Start", "End")},
    "NodeList": "nodelist",
}
_KEYS |= {"JobName": "name", "State": "jobstate", "TimelimitRaw": "timelimit", "AllocCPUS": "proccnt"}
_KEYS |= {"NNodes": "nodecnt", "AllocTRES": "tres", "AllocGRES": "gres", "Reservation": "reservationname"}


def is_jobcomp_line(line: str) -> bool:
    return "jobid=" in line[:300].lower() and bool(_START.search(line, 0, 300))


def read_jobcomp(text: Text, first_line: int, options: Options) -> ParsedLog:
    if " JobName=" in text.head[first_line] and " Name=" not in text.head[first_line]:
        raise CoralQError(
            f"{text.name}: this is `scontrol show job`, a view of the queue and no history. "
            f"Export the history with:\n  {SACCT_COMMAND}"
        )
    log, schema = ParsedLog(text.name, "jobcomp"), find_schema(list(_KEYS), options, slurm=True)
    read_rows(batched(_rows(text, first_line, log), schema), schema, log, options)
    return log


def _rows(text: Text, first_line: int, log: ParsedLog) -> Iterator[tuple[int, list[str]]]:
    for number, line, may_be_cut in text.lines(first_line):
        pairs = _pairs(line)
        whole = {"jobid", "jobstate", "endtime", "proccnt"} <= pairs.keys()
        lacks_end = "exitcode" not in pairs and " ExitCode=" in text.head[first_line]
        if may_be_cut and "jobid" in pairs and (lacks_end or not whole):
            raise log.truncated(number)
        if whole:
            yield number, [pairs.get(key, "") for key in _KEYS.values()]
        else:
            log.reject([number], "JobId, JobState, EndTime or ProcCnt is missing")


def _pairs(line: str) -> dict[str, str]:
    # The name is taken out first, so that `Name=a Partition=b` cannot change the partition.
    name = _NAME.search(line, 0, 5000)
    rest = line[: name.start()] + line[name.end(1) :] if name else line
    found = reversed(_PAIR.findall(rest))
    pairs = {key.lower(): "" if value in ("(null)", "unknown") else value for key, value in found}
    pairs["name"] = name[1].strip() if name else ""
    pairs["user"] = pairs.get("userid", "").partition("(")[0]
    if "arraytaskid" in pairs:
        pairs["jobid"] = f"{pairs.get('arrayjobid')}_{pairs['arraytaskid']}"
    elif "hetjoboffset" in pairs:
        pairs["jobid"] = f"{pairs.get('hetjobid')}+{pairs['hetjoboffset']}"
    return pairs
