#!/bin/sh
# Reports a job's @MOMENT@ to CoralQ over gRPC. Name it as PrologSlurmctld or EpilogSlurmctld, or call it from
# yours, and restart slurmctld. It is optional: the daemon's follower learns the same at its next pass.
#
# A failing PrologSlurmctld requeues its job, and a slow one delays it. So the client runs detached, under a
# time limit, and this script always exits with 0 at once.

export PATH="@PATH@"
@IF_SLURM_CONF@export SLURM_CONF="@SLURM_CONF@"
export CORALQ_SERVER="unix:@RUN_FOLDER@/coralq.sock"
# Slurm kills this script's process group when it exits, so wait until the client has left that group.
setsid --wait sh -c '"$@" &' sh timeout --signal=KILL 30 \
    "@PYTHON@" -m coralq_daemon.scheduler.report_job @MOMENT@ "${SLURM_JOB_ID:-}" </dev/null >/dev/null 2>&1
exit 0
