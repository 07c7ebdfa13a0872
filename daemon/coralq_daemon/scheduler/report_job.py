"""What the PrologSlurmctld and EpilogSlurmctld scripts run: a plain gRPC client that reports one job.

python -m coralq_daemon.scheduler.report_job start|end JOB_ID
"""

import sys
import time

from coralq_daemon.scheduler import slurm_jobs
from coralq_daemon.scheduler.queued_job import load_jobs
from coralq_proto.channel import default_address, explain_failures, open_channel
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_proto.v1.runtime_pb2_grpc import RuntimeServiceStub
from coralq_slurm import controller

_TIMEOUT_S = 5
_LOOKS = 15


def events_for(moment: str, job_id: int) -> list[pb.Event]:
    """Slurm gives these scripts neither the limit nor the times, so they come from squeue."""
    for _ in range(_LOOKS):
        job = next((job for job in load_jobs(f"--jobs={job_id}") if job.id == job_id), None)
        if job is None or job.time_limit is None or job.state in slurm_jobs.WAITING_STATES:
            break
        if moment == "start":
            name = controller.full_id(job)
            return [slurm_jobs.submission(job, name), slurm_jobs.start(job, name)]
        if job.state in slurm_jobs.FINAL_STATES:
            return [slurm_jobs.end(job, job.time_limit)]
        time.sleep(1)  # COMPLETING hides how the job ended.
    return []


def main(moment: str, job_id: str) -> None:
    request, address = pb.ReportRequest(events=events_for(moment, int(job_id))), default_address()
    with open_channel(address) as channel, explain_failures(address):
        RuntimeServiceStub(channel).Report(request, timeout=_TIMEOUT_S)


if __name__ == "__main__":
    main(*sys.argv[1:])
