"""The socket for hooks that run under a scheduler's locks, where starting a gRPC client would take too long.

A connection carries one line each way, and the daemon then closes it. A line is `coralq1` and then, after a
tab each, `key=value` fields; a request's values are percent-encoded. Either side ignores keys that it does
not know. A reply with no fields means: leave the job alone. Asking records nothing.
"""

import logging
import shutil
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote

from coralq_common.errors import CoralQError
from coralq_daemon import metrics
from coralq_daemon.access import creating_with_mode, prepare_socket
from coralq_daemon.core import Core
from coralq_daemon.line_server import serving_lines
from coralq_daemon.logs import log
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import soft_limit_minutes
from coralq_daemon.wire import MAX_TEXT, check_job, usable_details
from coralq_proto.messages import DETAILS
from coralq_slurm import values
from coralq_workloads.estimator import Estimate, Job

GREETING = "coralq1"
_BACKLOG = 128
_LONGEST_VALUE = 12 * MAX_TEXT  # A character is up to four bytes, each spelled as three.
_LATENCY = metrics.LATENCY.labels("hook")

Reply = dict[str, object]


def answer(core: Core, line: bytes) -> bytes:
    greeting, *parts = line.decode(errors="replace").rstrip("\n").split("\t")
    if greeting != GREETING:
        raise ValueError(f"a request must begin with {GREETING}")
    request = {
        key: unquote(value[:_LONGEST_VALUE]) for key, _, value in (part.partition("=") for part in parts)
    }
    advisers = {"slurm": _advise_slurm, "slurm-update": _soft_limit_of, "pbs": _advise_pbs}
    advise = advisers.get(request.get("scheduler", ""))
    reply = advise(core, request) if advise and not core.control.paused else {}
    return "\t".join([GREETING, *(f"{key}={value}" for key, value in reply.items())]).encode() + b"\n"


def _advise_slurm(core: Core, request: Mapping[str, str]) -> Reply:
    return _mark_and_factor(core, request) | _hint(core, request)


def _hint(core: Core, request: Mapping[str, str]) -> Reply:
    if core.hints is None:
        return {}
    cluster = core.control.policy.cluster
    queue = ",".join(cluster.partitions_of(request.get("queue")))
    limit_min = int(request.get("limit_min", 0)) or cluster.default_limit(queue)
    return core.hints.take(_job(request, limit_min * 60, queue)) if limit_min else {}


def _mark_and_factor(core: Core, request: Mapping[str, str]) -> Reply:
    policy = core.control.policy
    if not policy.comments:  # The job has no id yet, so only the follower can record a change to it.
        if policy.mode_for(request.get("queue")) != "advisory":
            core.control.wake.set()
        return {}
    queue = ",".join(policy.cluster.partitions_of(request.get("queue")))
    asked_min = int(request.get("limit_min", 0)) or None
    limit_min = asked_min or policy.cluster.default_limit(queue)
    if limit_min is None:
        return {}
    estimate, mode = _estimate(core, request, limit_min * 60, queue), policy.mode_for(queue)
    mark = Mark(round(estimate.estimate_s), round(estimate.upper_s), asked_min)
    if mode == "priority":
        base = int(request.get("site_factor", 0))
        loss = core.losses.percent(values.integer(request.get("user_id")), time.time())
        size = policy.cluster.size_of(
            queue, *(values.integer(request.get(key)) for key in ("processors", "nodes"))
        )
        mark = policy.priced(mark, estimate.rank_s, limit_min, loss, base, size)
        return {"factor": mark.factor, "mark": mark}
    if mode == "soft-limit":
        core.control.wake.set()  # Only the follower sees all that makes a soft limit unsafe.
    return {"mark": mark}


def _soft_limit_of(core: Core, request: Mapping[str, str]) -> Reply:
    mark = core.control.soft_limits.get(int(request["job_id"]))
    return {"time_min": mark.time_min} if mark else {}


def _advise_pbs(core: Core, request: Mapping[str, str]) -> Reply:
    limit_s, queue = int(request.get("limit_s", 0)), request.get("queue", "")
    if not limit_s:
        return {}
    estimate = _estimate(core, request, limit_s, queue)
    reply: Reply = {"estimate_s": round(estimate.estimate_s)}
    if core.settings.scheduler == "pbs" and core.control.policy.mode_for(queue) == "soft-limit":
        minutes = soft_limit_minutes(estimate.upper_s, limit_s / 60)
        reply |= {"soft_limit_s": minutes * 60} if minutes else {}
    return reply


def _estimate(core: Core, request: Mapping[str, str], request_s: int, queue: str) -> Estimate:
    return core.site.estimate(_job(request, request_s, queue))


def _job(request: Mapping[str, str], request_s: int, queue: str) -> Job:
    job = Job(
        job_id="",
        user=request.get("user") or values.user_name(int(request["user_id"])),
        submit_s=time.time(),
        request_s=float(request_s),
        processors=int(request.get("processors", 1)),
        name=request.get("name", "")[:MAX_TEXT],
        account=request.get("account", "")[:MAX_TEXT],
        queue=queue[:MAX_TEXT],
        **dict(zip(DETAILS, usable_details(_detail(request, name) for name in DETAILS), strict=True)),
    )
    return check_job(job)


def _detail(request: Mapping[str, str], name: str) -> str | float | None:
    text = request.get(name)
    try:
        return float(text) if text and Job.__annotations__[name] is not str else text
    except ValueError:
        return None


def _reply(core: Core, line: bytes) -> bytes:
    try:
        if not line.endswith(b"\n"):
            raise ValueError("the request is cut short, too long or too slow")
        return answer(core, line)
    except Exception as error:
        metrics.FALLBACKS.labels("hook").inc()
        log("hook_failed", f"A hook got no answer: {error!r:.500}", logging.WARNING)
        return f"{GREETING}\n".encode()  # One odd job must not make the hook give up on the jobs after it.


@contextmanager
def serving_hooks(core: Core, path: Path) -> Iterator[None]:
    """Answer during the block."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        try:
            prepare_socket(path)
            with creating_with_mode(0o600):
                listener.bind(str(path))
            stack.callback(path.unlink, missing_ok=True)
            if core.settings.hook_group:
                shutil.chown(path, group=core.settings.hook_group)
                path.chmod(0o660)
            listener.listen(_BACKLOG)
        except (OSError, LookupError) as error:
            raise CoralQError(
                f"{path}: cannot listen there: {error}. Check hook_socket and hook_group."
            ) from error
        with serving_lines(listener, lambda line: _reply(core, line), _LATENCY.observe):
            yield
