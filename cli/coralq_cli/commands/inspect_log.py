"""`coralq inspect`."""

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json
from coralq_cli.output import duration, print_json, say


@reads_logs
def inspect_log(log: Log, reader: LogReader, as_json: Json = False) -> None:
    """Say what a log holds, and which jobs were dropped and why.

    Example: coralq inspect site.swf.gz
    """
    from coralq_workloads.table import DROP_REASONS

    workload = reader.inspect(log)
    jobs = workload.jobs
    facts = {
        "log": workload.name,
        "format": workload.format,
        "jobs": len(jobs),
        "dropped": dict(workload.dropped),
        "processors": workload.processors,
        "users": jobs["user"].nunique(),
        "span_s": (span_s := float(jobs["submit_s"].max() - jobs["submit_s"].min()) if len(jobs) else 0.0),
        "runtime_sum_s": float(jobs["runtime_s"].sum()),
        "request_sum_s": float(jobs["request_s"].sum()),
        "overran_request": int((jobs["runtime_s"] > jobs["request_s"]).sum()),
        "credit": workload.credit,
        "synthetic": workload.synthetic,
    }
    if as_json:
        print_json(facts)
        return
    say(f"{workload.name}: {workload.format}{', synthetic' * workload.synthetic}")
    say(f"Usable jobs: {len(jobs):,}, from {facts['users']:,} users over {duration(span_s)}")
    say(f"Processors: {workload.processors or 'unknown; give --processors to replay'}")
    if len(jobs):
        used = workload.clipped_runtime_s.sum() / jobs["request_s"].sum()
        say(f"Jobs used {used:.0%} of the time that they requested; {facts['overran_request']:,} overran it")
    say(f"Dropped: {sum(workload.dropped.values()):,}")
    for reason, count in workload.dropped.items():
        say(f"  {count:,} {reason} ({DROP_REASONS[reason]})")
    if workload.credit:
        say(f"Credit: {workload.credit}")
