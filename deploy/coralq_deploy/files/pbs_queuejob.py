"""CoralQ's queuejob hook for PBS Pro and OpenPBS. It needs Python 3.6 and the standard library.

    qmgr -c "create hook coralq event=queuejob"
    qmgr -c "import hook coralq application/x-python default @FOLDER@/pbs_queuejob.py"

PBS rejects a job when its hook raises or times out. So this one waits for the daemon no longer than
DEADLINE_S, does not ask again for RETRY_AFTER_S after a failure, and on any failure accepts the job
unchanged.
"""

import contextlib
import socket
import sys
import time
import types
from urllib.parse import quote

import pbs

SOCKET_PATH = "@HOOK_SOCKET@"
DEADLINE_S = 0.05
RETRY_AFTER_S = 10
LONGEST_REPLY = 512
LONGEST_TEXT = 200
VARIABLE = "CORALQ_ESTIMATE_S"

# PBS runs this file afresh for each job, but keeps its interpreter.
memory = sys.modules.setdefault("coralq_hook_memory", types.ModuleType("coralq_hook_memory"))


def processors(resources):
    """Count the processors in `2:ncpus=8+1:ncpus=4`, or in the older `2:ppn=8`."""
    chunks = resources["select"] or resources["nodes"]
    if not chunks:
        return int(resources["ncpus"] or 1)
    total = 0
    for chunk in str(chunks).split("+"):
        parts = chunk.split(":")
        sizes = [part.partition("=")[2] for part in parts if part.startswith(("ncpus=", "ppn="))]
        total += (int(parts[0]) if parts[0].isdigit() else 1) * (int(sizes[0]) if sizes else 1)
    return max(total, 1)


def ask(fields):
    parts = [
        "{}={}".format(key, quote(str(value).encode("utf-8", "replace")[:LONGEST_TEXT]))
        for key, value in fields.items()
        if value
    ]
    deadline = time.monotonic() + DEADLINE_S
    with socket.socket(socket.AF_UNIX) as connection:

        def in_time_left(action, argument):
            connection.settimeout(max(deadline - time.monotonic(), 0))
            return action(argument)

        in_time_left(connection.connect, SOCKET_PATH)
        in_time_left(connection.sendall, "\t".join(["coralq1", *parts]).encode() + b"\n")
        reply = b""
        while not reply.endswith(b"\n"):
            received = in_time_left(connection.recv, LONGEST_REPLY)
            reply += received
            if not received or len(reply) > LONGEST_REPLY:
                raise ValueError("the reply is cut short or too long")
    greeting, *answers = reply.decode("ascii").rstrip("\n").split("\t")
    if greeting != "coralq1":
        raise ValueError("the reply is not CoralQ's")
    return dict(answer.split("=", 1) for answer in answers)


def takes_soft_limit(job, queue):
    """Not a job with its own soft limit, one that shrinks to fit, or one in a reservation's queue."""
    own = any(
        job.Resource_List[name] is not None for name in ("soft_walltime", "min_walltime", "max_walltime")
    )
    return not own and not (queue[:1] in ("R", "S", "M") and queue[1:].isdigit())


def advise(event):
    job = event.job
    walltime = int(job.Resource_List["walltime"] or 0)
    queue = str(job.queue or "").partition("@")[0]
    reply = ask(
        {
            "scheduler": "pbs",
            "user": event.requestor,
            "processors": processors(job.Resource_List),
            "limit_s": walltime,
            "queue": queue,
            "name": job.Job_Name,
            "account": job.Account_Name or job.project,
        }
    )
    if "estimate_s" not in reply:
        return
    estimate, soft_limit = int(reply["estimate_s"]), int(reply.get("soft_limit_s", 0))
    sets_limit = 0 < soft_limit < walltime and takes_soft_limit(job, queue)
    if sets_limit:
        job.Resource_List["soft_walltime"] = pbs.duration(soft_limit)
    try:
        job.Variable_List[VARIABLE] = str(estimate)
    except Exception:
        if sets_limit:
            job.Resource_List["soft_walltime"] = None
        raise


try:
    if time.monotonic() >= getattr(memory, "retry_at", 0):
        advise(pbs.event())
except Exception as error:
    memory.retry_at = time.monotonic() + RETRY_AFTER_S
    with contextlib.suppress(Exception):
        pbs.logmsg(pbs.LOG_WARNING, f"coralq: jobs are accepted unchanged for a while: {error!r}")
pbs.event().accept()
