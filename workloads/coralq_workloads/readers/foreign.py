"""Output of other schedulers and commands, known only so that a refusal can name it."""

import re

from coralq_common.errors import option

THROUGH_A_TABLE = (
    "Write the jobs as a CSV or Parquet table with the columns submit_s, wait_s, runtime_s, request_s, "
    f"processors and user, or name its own columns with {option('columns')}."
)
_SIGNS = {
    "LSF's accounting or listing": r'^"(JOB|EVENT|MBD)_[A-Z_\d]+" "|"COMMAND" *: *"b(jobs|acct|hist)"'
    r"|^JOBID +USER +(STAT|JOB_NAME) |^Job <\d+[^>]*>, |^Accounting information about jobs",
    "Grid Engine's accounting or listing": r"^(\d+:acct:)?([^:\s]+:){4}[^:\n]*:\d+:[^:\n]*:-?\d+(:[\d.]+){5}:"
    r'|^qname +\S+ *\nhostname |"qname" *:|^job-ID +prior |<JB_job_number>',
    "Flux's list of jobs": r'"t_(submit|inactive)" *:|^ *JOBID +(QUEUE +)?USER +NAME +ST +NTASKS',
    "the output of PBS's qstat": r'"(pbs_version|pbs_server|Job_Owner)" *:|^Job Id: \d|<Job_Id>'
    r"|^Job [Ii][Dd] +(Name +User|Username +Queue) ",
    "HTCondor's history": r'^ClusterId = \d|"ClusterId" *:',
}


def foreign_refusal(head: str) -> str | None:
    """What the first lines of a file that could not be read are, and the way in."""
    for what, sign in _SIGNS.items():
        if re.search(sign, head, re.MULTILINE):
            own = "Give the server's logs in server_priv/accounting, if you can. " * ("PBS" in what)
            return f"this is {what}, which CoralQ does not read. {own}{THROUGH_A_TABLE}"
    return None
