"""CoralQ's hook for PBS Pro and OpenPBS. It needs Python 3.6 and the standard library.

    qmgr -c "create hook coralq event='queuejob,modifyjob',order=1000"
    qmgr -c "import hook coralq application/x-python default @FOLDER@/pbs_queuejob.py"

It must run last: if a later hook lowers walltime below soft_walltime, PBS rejects the job.

PBS also rejects a job when its hook raises or times out. So this one waits for the daemon no longer than
DEADLINE_S, does not ask again for RETRY_AFTER_S after a failure, and on any failure accepts the job
unchanged.
"""

import contextlib
import re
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
ESTIMATE = "CORALQ_ESTIMATE_S"
SOFT_LIMIT = "CORALQ_SOFT_WALLTIME_S"  # What this hook set, or 0. It tells that from a site's own.
SOFT_RESOURCES = ("soft_walltime", "min_walltime", "max_walltime")  # PBS takes none with shrink-to-fit.

# PBS runs this file afresh for each job, but keeps its interpreter.
memory = sys.modules.setdefault("coralq_hook_memory", types.ModuleType("coralq_hook_memory"))


def mebibytes(size):
    """Read PBS's `4gb`. A word is 8 bytes."""
    match = re.fullmatch(r"(\d+)([kmgtp]?)([bw]?)", str(size).lower())
    if not match:
        return 0
    return int(match[1]) * 1024 ** " kmgtp".index(match[2] or " ") * (8 if match[3] == "w" else 1) / 2**20


def size_of(resources):
    """Add up `2:ncpus=8:mem=4gb+1:ncpus=4:ngpus=1`, the older `2:ppn=8`, or the whole job's resources."""
    nodes = cpus = gpus = memory_mib = 0
    for chunk in filter(None, str(resources["select"] or resources["nodes"] or "").split("+")):
        parts = chunk.partition("#")[0].split(":")
        each = dict(part.split("=", 1) for part in parts if "=" in part)
        count = int(parts[0]) if parts[0].isdigit() else 1
        nodes += count
        cpus += count * int(each.get("ncpus", each.get("ppn", 1)))
        gpus += count * int(each.get("ngpus", 0))
        memory_mib += count * mebibytes(each.get("mem"))
    cpus = cpus or int(resources["ncpus"] or 1)
    with contextlib.suppress(Exception):  # Not every server knows ngpus.
        gpus = gpus or int(resources["ngpus"] or 0)
    memory_mib = memory_mib or mebibytes(resources["mem"])
    return {"processors": cpus, "cpus": cpus, "nodes": nodes or 1, "gpus": gpus, "memory_mib": memory_mib}


def exchange(request):
    deadline = time.monotonic() + DEADLINE_S
    with socket.socket(socket.AF_UNIX) as connection:

        def in_time_left(action, argument):
            connection.settimeout(max(deadline - time.monotonic(), 0))
            return action(argument)

        in_time_left(connection.connect, SOCKET_PATH)
        in_time_left(connection.sendall, request)
        reply = b""
        while not reply.endswith(b"\n"):
            received = in_time_left(connection.recv, LONGEST_REPLY)
            reply += received
            if not received or len(reply) > LONGEST_REPLY:
                raise ValueError("the reply is cut short or too long")
    return reply


def ask(fields):
    """Return the estimate, or None, and the soft limit. Only the daemon's failure makes the hook rest."""
    parts = [
        "{}={}".format(key, quote(str(value).encode("utf-8", "replace")[:LONGEST_TEXT]))
        for key, value in fields.items()
        if value
    ]
    try:
        reply = exchange("\t".join(["coralq1", *parts]).encode() + b"\n")
        greeting, *pairs = reply.decode("ascii").rstrip("\n").split("\t")
        if greeting != "coralq1":
            raise ValueError("the reply is not CoralQ's")
        answers = dict(pair.split("=", 1) for pair in pairs)
        if "estimate_s" not in answers:
            return None, 0
        return int(answers["estimate_s"]), int(answers.get("soft_limit_s", 0))
    except Exception as error:
        memory.retry_at = time.monotonic() + RETRY_AFTER_S
        warn(f"jobs are accepted unchanged for a while: {error!r}")
        return None, 0


def is_reservation(queue):
    return bool(re.fullmatch(r"[RSM]\d+", queue))


def queues_reached(server, first):
    """This queue, and all that it may route a job to. None if one is on another server, or unknown."""
    found, names = {}, [first]
    while names:
        name = names.pop()
        if name in found:
            continue
        queue = None if "@" in name else server.queue(name)
        if queue is None:
            return None
        found[name] = queue
        names += str(queue.route_destinations or "").replace(",", " ").split()
    return list(found.values())


def has_soft_resource(resources):
    return resources is not None and any(resources[name] is not None for name in SOFT_RESOURCES)


def safe_soft_limit(wanted, job, server, queue_name):
    """The soft limit that every queue on the job's way will take, or 0 if the job must have none."""
    if wanted <= 0 or has_soft_resource(job.Resource_List) or is_reservation(queue_name):
        return 0
    queues = queues_reached(server, queue_name)
    if queues is None:
        return 0
    # The site has chosen. Where there is no default, PBS uses the maximum as one.
    for place in (server, *queues):
        if has_soft_resource(place.resources_default) or has_soft_resource(place.resources_max):
            return 0
    minimums = [queue.resources_min["soft_walltime"] for queue in queues if queue.resources_min is not None]
    soft_limit = max([wanted, *(int(minimum or 0) for minimum in minimums)])
    return soft_limit if soft_limit < int(job.Resource_List["walltime"] or 0) else 0


def advise(event):
    job = event.job
    try:
        variables = job.Variable_List
    except Exception as error:
        # PBS could not decode it, and drops it whenever any queuejob hook is enabled.
        warn(f"a job of {event.requestor} has a variable that is not UTF-8, and loses them all: {error!r}")
        return
    server = pbs.server()
    # At submission the queue is empty unless the user named one.
    queue = str(job.queue or "").partition("@")[0] or str(server.default_queue or "")
    estimate, wanted = ask(
        {
            "scheduler": "pbs",
            "user": event.requestor,
            "limit_s": int(job.Resource_List["walltime"] or 0),
            "queue": queue,
            "reservation": is_reservation(queue) and queue,
            "name": job.Job_Name,
            "account": job.Account_Name or job.project,
            **size_of(job.Resource_List),
        }
    )
    if estimate is None:
        return
    soft_limit = safe_soft_limit(wanted, job, server, queue)
    # The record comes first, so that no soft limit is ever without it.
    variables[SOFT_LIMIT] = str(soft_limit)
    variables[ESTIMATE] = str(estimate)
    if soft_limit:
        job.Resource_List["soft_walltime"] = pbs.duration(soft_limit)


def is_ours(soft_limit, variables):
    """As in coralq_daemon.scheduler.pbs_jobs, which says why."""
    if SOFT_LIMIT in variables:
        return str(variables[SOFT_LIMIT]) == str(soft_limit)
    return ESTIMATE in variables and soft_limit % 60 == 0 and soft_limit >= int(variables[ESTIMATE])


def make_way(event):
    """Take our soft limit off where PBS would refuse a qalter for it. Users may not do so themselves."""
    asked, before = event.job.Resource_List, event.job_o
    soft_limit = int(before.Resource_List["soft_walltime"] or 0)
    if not soft_limit or asked["soft_walltime"] is not None:
        return
    lowered = asked["walltime"] and int(asked["walltime"]) < soft_limit
    if (lowered or asked["min_walltime"]) and is_ours(soft_limit, before.Variable_List):
        asked["soft_walltime"] = None


def warn(text):
    with contextlib.suppress(Exception):
        pbs.logmsg(pbs.LOG_WARNING, f"coralq: {text}")


try:
    if pbs.event().type == pbs.MODIFYJOB:
        make_way(pbs.event())
    elif time.monotonic() >= getattr(memory, "retry_at", 0):
        advise(pbs.event())
except Exception as error:
    warn(f"one job is accepted unchanged: {error!r}")
pbs.event().accept()
