"""`coralq inspect`."""

from typing import TYPE_CHECKING, Any

from coralq_cli.log_options import Log, LogReader, reads_logs
from coralq_cli.options import Json
from coralq_cli.output import duration, print_json, say

if TYPE_CHECKING:
    from coralq_workloads import Workload

_QUEUES_SHOWN = 12


@reads_logs
def inspect_log(log: Log, reader: LogReader, as_json: Json = False) -> None:
    """Say what a log holds, and which jobs were dropped and why.

    Example: sacct -a -X -P -S now-30days -o ALL | coralq inspect -
    """
    workload = reader.inspect(log)
    if as_json:
        print_json(_facts(workload))
    else:
        _describe(workload, _facts(workload))


def _facts(workload: "Workload") -> dict[str, Any]:
    jobs = workload.jobs
    first_s, last_s = jobs["submit_s"].iloc[[0, -1]].tolist() if len(jobs) else (0.0, 0.0)
    first, last = (workload.local_time(time_s) if len(jobs) else None for time_s in (first_s, last_s))
    waits = jobs["wait_s"].dropna()
    return {
        "log": workload.name,
        "format": workload.format,
        "jobs": len(jobs),
        "dropped": dict(workload.dropped),
        "skipped": dict(workload.skipped),
        "processors": workload.processors,
        "processors_inferred": workload.processors_inferred,
        "size": workload.size,
        "users": jobs["user"][jobs["user"] != ""].nunique(),
        "queues": {name: count for name, count in jobs["queue"].value_counts().items() if name},
        "first_submit": first and f"{first:%Y-%m-%dT%H:%M:%S}",
        "last_submit": last and f"{last:%Y-%m-%dT%H:%M:%S}",
        "span_s": last_s - first_s,
        "runtime_sum_s": float(jobs["runtime_s"].sum()),
        "request_sum_s": float(jobs["request_s"].sum()),
        "recorded_mean_wait_s": float(waits.mean()) if len(waits) else None,
        "overran_request": int((jobs["runtime_s"] > jobs["request_s"]).sum()),
        "credit": workload.credit,
        "synthetic": workload.synthetic,
        "warnings": list(workload.warnings),
    }


def _describe(workload: "Workload", facts: dict[str, Any]) -> None:
    from coralq_workloads.table import DROP_REASONS, SKIP_REASONS

    say(f"{workload.name}: {workload.format}{', synthetic' * workload.synthetic}")
    say(f"Usable jobs: {len(workload):,}, from {facts['users']:,} users over {duration(facts['span_s'])}")
    if facts["first_submit"]:
        say(f"Submitted: {facts['first_submit']} to {facts['last_submit']}")
    if workload.processors:
        inferred = ", the peak in use" * workload.processors_inferred
        say(f"Machine: {workload.processors:,} {workload.unit}{inferred}")
    else:
        say("Machine: of unknown size; give --processors to replay")
    if queues := [f"{name} ({count:,})" for name, count in facts["queues"].items()]:
        say(f"Queues: {', '.join(queues[:_QUEUES_SHOWN])}{', ...' * (len(queues) > _QUEUES_SHOWN)}")
    if len(workload):
        used = workload.clipped_runtime_s.sum() / facts["request_sum_s"]
        say(f"Jobs used {used:.0%} of the time that they requested; {facts['overran_request']:,} overran it")
        say(f"Recorded mean wait: {duration(facts['recorded_mean_wait_s'])}")
    for title, counts in (("Dropped", workload.dropped), ("Other rows", workload.skipped)):
        say(f"{title}: {sum(counts.values()):,}")
        for reason, count in counts.items():
            say(f"  {count:,} {reason} ({(DROP_REASONS | SKIP_REASONS)[reason]})")
    if workload.credit:
        say(f"Credit: {workload.credit}")
