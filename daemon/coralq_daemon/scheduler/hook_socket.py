"""The socket for hooks that run under a scheduler's locks, where starting a gRPC client would take too long.

A connection carries one line each way, and the daemon then closes it. A line is `coralq1` and then, after a
tab each, `key=value` fields; a request's values are percent-encoded. Either side ignores keys that it does
not know. A reply with no fields means: leave the job alone. Asking records nothing.
"""

import logging
import shutil
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from coralq_common.errors import CoralQError
from coralq_daemon import metrics
from coralq_daemon.access import creating_with_mode, prepare_socket
from coralq_daemon.core import Core
from coralq_daemon.logs import log
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.scheduler.modes import soft_limit_minutes
from coralq_daemon.wire import check_job
from coralq_slurm import values
from coralq_workloads.estimator import Estimate, Job

GREETING = "coralq1"
_LONGEST_REQUEST = 8192
_PATIENCE_S = 0.25
_BACKLOG = 128
_LATENCY = metrics.LATENCY.labels("hook")

Reply = dict[str, object]


def answer(core: Core, line: bytes) -> bytes:
    greeting, *parts = line.decode("ascii").rstrip("\n").split("\t")
    if greeting != GREETING:
        raise ValueError(f"a request must begin with {GREETING}")
    request = {key: unquote(value) for key, _, value in (part.partition("=") for part in parts)}
    advise = {"slurm": _advise_slurm, "pbs": _advise_pbs}.get(request.get("scheduler", ""))
    reply = advise(core, request) if advise and not core.control.paused else {}
    return "\t".join([GREETING, *(f"{key}={value}" for key, value in reply.items())]).encode() + b"\n"


def _advise_slurm(core: Core, request: Mapping[str, str]) -> Reply:
    policy = core.control.policy
    queue = ",".join(policy.cluster.partitions_of(request.get("queue")))
    asked_min = int(request.get("limit_min", 0)) or None
    limit_min = asked_min or policy.cluster.default_limit(queue)
    if limit_min is None:
        return {}
    estimate, mode = _estimate(core, request, limit_min * 60, queue), policy.mode_for(queue)
    reply: Reply = {}
    factor = base = None
    if mode == "priority":
        base = int(request.get("site_factor", 0))
        reply["factor"] = factor = policy.factor(estimate.rank_s, base)
    elif mode == "soft-limit":
        core.control.wake.set()  # Only the follower sees all that makes a soft limit unsafe.
    return reply | {
        "mark": Mark(round(estimate.estimate_s), round(estimate.upper_s), asked_min, factor, base)
    }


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
    job = Job(
        job_id="",
        user=request.get("user") or values.user_name(int(request["user_id"])),
        submit_s=time.time(),
        request_s=float(request_s),
        processors=int(request.get("processors", 1)),
        name=request.get("name", ""),
        account=request.get("account", ""),
        queue=queue,
    )
    return core.site.estimate(check_job(job))


def _read_line(connection: socket.socket) -> bytes:
    line, deadline = b"", time.monotonic() + _PATIENCE_S
    while not line.endswith(b"\n"):
        connection.settimeout(max(deadline - time.monotonic(), 0))
        received = connection.recv(_LONGEST_REQUEST)
        line += received
        if not received or len(line) > _LONGEST_REQUEST:
            raise ValueError("the request is cut short or too long")
    return line


def _answer_call(core: Core, connection: socket.socket) -> None:
    began = time.perf_counter()
    with connection:  # The hook waits until it closes, so all else comes after.
        try:
            connection.sendall(answer(core, _read_line(connection)))
        except Exception as error:
            metrics.FALLBACKS.labels("hook").inc()
            log("hook_failed", f"A hook got no answer: {error!r}", logging.WARNING)
            with suppress(OSError):  # One odd job must not make the hook give up on the jobs after it.
                connection.send(f"{GREETING}\n".encode())
    _LATENCY.observe(time.perf_counter() - began)


def _answer_calls(core: Core, listener: socket.socket, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            _answer_call(core, listener.accept()[0])
        except OSError:  # The listener is shut down, or the daemon has no descriptor to spare.
            stop.wait(_PATIENCE_S)


@contextmanager
def serving_hooks(core: Core, path: Path) -> Iterator[None]:
    """Answer during the block, one call at a time, as the schedulers make them."""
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
        stop = threading.Event()
        thread = threading.Thread(
            target=_answer_calls, args=[core, listener, stop], name="hooks", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            stop.set()
            listener.shutdown(socket.SHUT_RDWR)  # This wakes `accept`.
            thread.join()
