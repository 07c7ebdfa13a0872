"""`coralq estimate`."""

from typing import Annotated

import typer

from coralq_cli.options import Json, Server
from coralq_cli.output import duration, print_json, say
from coralq_common.durations import parse_duration


def estimate(
    time: Annotated[str, typer.Option(metavar="LIMIT", help="The request, as for sbatch: 90 is minutes.")],
    user: Annotated[str | None, typer.Option(metavar="U", help="Who submits the job. Default: you.")] = None,
    processors: Annotated[int, typer.Option(metavar="N", min=1, help="The job's size.")] = 1,
    name: Annotated[str, typer.Option(help="The job's name.")] = "",
    account: Annotated[str, typer.Option(help="The job's account.")] = "",
    queue: Annotated[str, typer.Option(help="The job's queue or partition.")] = "",
    nodes: Annotated[int, typer.Option(metavar="N", min=0, help="Its nodes. 0 is unknown.")] = 0,
    cpus: Annotated[int, typer.Option(metavar="N", min=0, help="Its CPUs, over all nodes.")] = 0,
    memory_mib: Annotated[float, typer.Option(metavar="MIB", min=0, help="Its memory, over all nodes.")] = 0,
    gpus: Annotated[int, typer.Option(metavar="N", min=0, help="Its GPUs, over all nodes.")] = 0,
    gpu_type: Annotated[str, typer.Option(help="The type of those GPUs.")] = "",
    constraints: Annotated[str, typer.Option(help="The node features that it asks for.")] = "",
    qos: Annotated[str, typer.Option(help="Its QOS.")] = "",
    reservation: Annotated[str, typer.Option(help="Its reservation.")] = "",
    comment: Annotated[str, typer.Option(help="Its comment.")] = "",
    array_id: Annotated[str, typer.Option(metavar="ID", help="The array that it is a task of.")] = "",
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Ask a daemon how long a job will run.

    Example: coralq estimate --server unix:coralq.sock --user user1 --processors 8 --time 2:00:00
    """
    from coralq_proto import Client, Job
    from coralq_proto.login import own_name

    request_s = parse_duration(time)
    job = Job(
        user=own_name() if user is None else user,
        request_s=request_s,
        processors=processors,
        name=name,
        account=account,
        queue=queue,
        nodes=nodes,
        cpus=cpus,
        memory_mib=memory_mib,
        gpus=gpus,
        gpu_type=gpu_type,
        constraints=constraints,
        qos=qos,
        reservation=reservation,
        comment=comment,
        array_id=array_id,
    )
    with Client(server) as client:
        answer = client.estimate(job)
    if as_json:
        print_json({"request_s": request_s, **answer._asdict()})
        return
    say(f"About {duration(answer.estimate_s)} of the {duration(request_s)} requested.")
    say(f"{answer.quantile:.0%} of such jobs end within {duration(answer.upper_s)}.")
    if answer.similar_jobs:
        latest = ", ".join(map(duration, answer.similar_runtimes_s))
        jobs = f"{answer.similar_jobs:,} job{'s' * (answer.similar_jobs != 1)}"
        say(f"This user had {jobs} of this request and size. The latest ran {latest}.")
    else:
        say("The daemon knows no finished job of this user with this request and size.")
