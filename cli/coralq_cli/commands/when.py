"""`coralq when`."""

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coralq_cli.options import Json, Server
from coralq_cli.output import print_json, print_table, say, warn
from coralq_common.errors import CoralQError

if TYPE_CHECKING:
    from coralq_proto.v1.starts_pb2 import StartForecast

_JOB_ID = re.compile(r"[0-9]+([_+][0-9\[\],:%-]+)?")
_STALE_S = 300
_MOST_SHOWN = 20
_NOT_SBATCHS = ("job", "user", "show_all", "server", "as_json")


def _sbatch(metavar: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help="As for sbatch.")


def when(
    context: typer.Context,
    job: Annotated[str | None, typer.Argument(help="A waiting job's id, or a script to try.")] = None,
    user: Annotated[
        str, typer.Option("--user", "-u", metavar="U", help="Another user, for administrators.")
    ] = "",
    show_all: Annotated[bool, typer.Option("--all", help=f"List more than {_MOST_SHOWN} jobs.")] = False,
    time: Annotated[str | None, _sbatch("LIMIT", "--time", "-t")] = None,
    partition: Annotated[str | None, _sbatch("P", "--partition", "-p")] = None,
    nodes: Annotated[str | None, _sbatch("N", "--nodes", "-N")] = None,
    ntasks: Annotated[str | None, _sbatch("N", "--ntasks", "-n")] = None,
    ntasks_per_node: Annotated[str | None, _sbatch("N")] = None,
    cpus_per_task: Annotated[str | None, _sbatch("N", "--cpus-per-task", "-c")] = None,
    cpus_per_gpu: Annotated[str | None, _sbatch("N")] = None,
    mem: Annotated[str | None, _sbatch("SIZE", "--mem")] = None,
    mem_per_cpu: Annotated[str | None, _sbatch("SIZE")] = None,
    mem_per_gpu: Annotated[str | None, _sbatch("SIZE")] = None,
    gpus: Annotated[str | None, _sbatch("[TYPE:]N", "--gpus", "-G")] = None,
    gpus_per_node: Annotated[str | None, _sbatch("[TYPE:]N")] = None,
    gpus_per_task: Annotated[str | None, _sbatch("[TYPE:]N")] = None,
    gres: Annotated[str | None, _sbatch("LIST")] = None,
    constraint: Annotated[str | None, _sbatch("LIST", "--constraint", "-C")] = None,
    account: Annotated[str | None, _sbatch("A", "--account", "-A")] = None,
    qos: Annotated[str | None, _sbatch("Q", "--qos", "-q")] = None,
    reservation: Annotated[str | None, _sbatch("NAME")] = None,
    job_name: Annotated[str | None, _sbatch("NAME", "--job-name", "-J")] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Say when your waiting jobs will start, and why they wait.

    Given a script or sbatch's flags, it answers for a job that is not submitted yet.

    Example: coralq when --time 4:00:00 --nodes 2
    """
    from coralq_cli import sbatch_flags
    from coralq_proto import Job, StartClient

    given = {name: value for name, value in context.params.items() if name not in _NOT_SBATCHS}
    flags = {name.replace("_", "-"): value for name, value in given.items() if value is not None}
    if job and not _JOB_ID.fullmatch(job):
        flags, job = sbatch_flags.flags_of_script(Path(job)) | flags, None
    if job and flags:
        raise CoralQError(
            f"Give job {job} or sbatch's flags, not both. Flags describe a job not yet submitted."
        )
    fields = sbatch_flags.job_fields(flags)
    if ignored := sbatch_flags.ignored(flags):
        warn(f"The forecast takes no account of {', '.join(ignored)}.")
    with StartClient(server) as client:
        if flags:
            tried = client.try_jobs([Job(user=user, **fields)], alternatives=True)
            jobs, others, age_s = tried.jobs, list(tried.alternatives), tried.age_s
        else:
            listed = client.starts(user=user, job_id=job or "")
            jobs, others, age_s = listed.jobs, [], listed.age_s
    if age_s > _STALE_S:
        warn(f"This forecast is {_span(age_s)} old, so the queue may have changed.")
    if as_json:
        facts = [_facts(each, age_s) for each in jobs]
        more = {"alternatives": [_facts(each, age_s) for each in others]} if flags else {}
        print_json((facts[0] if flags or job else {}) | {"jobs": facts, "age_s": age_s} | more)
        return
    for each in jobs if show_all else jobs[:_MOST_SHOWN]:
        _print_job(each, age_s)
    if len(jobs) > _MOST_SHOWN and not show_all:
        say(f"And {len(jobs) - _MOST_SHOWN:,} more, which start later. --all lists them.")
    if not jobs:
        say(f"{f'{user} has' if user else 'You have'} no waiting jobs.")
    if others:
        _print_alternatives(jobs[0], others, age_s)
    say(f"This is from the queue of {_span(age_s)} ago.")


def _waits_s(job: "StartForecast", age_s: float) -> tuple[float, float] | None:
    """From now. A job that is only tried has not been waiting since the queue was read."""
    passed_s = age_s if job.job_id else 0
    return (
        (max(job.forecast_s - passed_s, 0), max(job.upper_s - passed_s, 0))
        if job.HasField("upper_s")
        else None
    )


def _facts(job: "StartForecast", age_s: float) -> dict[str, Any]:
    forecast_s, upper_s = _waits_s(job, age_s) or (None, None)
    fields = {field.name: getattr(job, field.name) for field in job.DESCRIPTOR.fields}
    return fields | {"forecast_s": forecast_s, "upper_s": upper_s}


def _print_job(job: "StartForecast", age_s: float) -> None:
    name = job.name.replace("\n", "\\n")
    which = (
        f"Job {job.job_id} ({name})"
        if job.job_id
        else f"Such a job in {job.queue}, with {_span(job.request_s)},"
    )
    if waits_s := _waits_s(job, age_s):
        say(f"{which} should start {_start(waits_s[0])}; 9 in 10 start {_bound(waits_s[1])}.")
    else:
        say(f"{which} has no start in sight.")
    say(f"  {job.reason}\n")


def _print_alternatives(job: "StartForecast", others: list["StartForecast"], age_s: float) -> None:
    rows = [
        [
            f"--partition {each.queue}" if each.queue != job.queue else f"--time {each.request_s // 60:.0f}",
            _start(waits_s[0]),
            _bound(waits_s[1]),
        ]
        for each in others
        if (waits_s := _waits_s(each, age_s))
    ]
    print_table(["With", "It should start", "9 in 10 start"], rows, text_columns=3)
    say("")


def _start(wait_s: float) -> str:
    return "at once" if wait_s < 90 else f"in about {_span(wait_s)} ({_clock(wait_s)})"


def _bound(wait_s: float) -> str:
    return f"within {_span(max(wait_s, 120))}"


def _clock(wait_s: float) -> str:
    form = "%H:%M" if wait_s < 12 * 3600 else "%a %H:%M" if wait_s < 6 * 86400 else "%d %b"
    return time.strftime(form, time.localtime(time.time() + wait_s))


def _span(seconds: float) -> str:
    """No more digits than a forecast deserves."""
    for unit, size, below in (("s", 1, 60), ("min", 60, 5400), ("h", 3600, 172_800)):
        if seconds < below:
            return f"{seconds / size:.2g} {unit}"
    return f"{seconds / 86400:.0f} days"
