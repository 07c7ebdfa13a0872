"""Small made-up logs in every format, for the tests of readers and commands."""

import json
from datetime import UTC, datetime

import pandas as pd

from coralq_workloads import read_log

T0 = 1_710_410_400  # 2024-03-14T10:00:00 UTC
FIELDS = "JobID,User,Account,Partition,Submit,Start,End,Elapsed,Timelimit,AllocCPUS,State,JobName"
# id, user, partition, submit after T0, wait, runtime, request, processors, state, name
JOBS = [
    (101, "ann", "cpu", 0, 5, 600, 3600, 4, "COMPLETED", "relax"),
    (102, "bob", "gpu", 61, 30, 90_061, 172_800, 1024, "FAILED", "my run"),
    (103, "ann", "cpu", 125, 0, 7, 1800, 2, "CANCELLED", "résumé"),
    (104, "cy", "cpu", 86_400, 77, 3605, 3600, 8, "TIMEOUT", "scan"),
]


def stamp(unix_s):
    return f"{datetime.fromtimestamp(unix_s, UTC):%Y-%m-%dT%H:%M:%S}"


def clock(seconds):
    days = f"{seconds // 86400}-" if seconds >= 86400 else ""
    return f"{days}{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def sacct_row(job=JOBS[0], **changes):
    number, user, partition, submit, wait, runtime, request, size, state, name = job
    times = [stamp(T0 + at) for at in (submit, submit + wait, submit + wait + runtime)]
    cells = [number, user, "lab", partition, *times, clock(runtime), clock(request), size, state, name]
    return dict(zip(FIELDS.split(","), map(str, cells), strict=True)) | changes


def sacct(rows=None, separator="|", end="", header=True):
    rows = rows or [sacct_row(job) for job in JOBS]
    lines = [list(rows[0])] * header + [list(row.values()) for row in rows]
    return "".join(separator.join(line) + end + "\n" for line in lines)


def fixed_width(rows=None, header=True):
    """As sacct pads: by bytes, cutting text with `+`, and letting durations overflow."""
    rows = rows or [sacct_row(job) for job in JOBS]
    widths = {"JobID": 12, "User": 9, "Submit": 19, "Start": 19, "End": 19}

    def cell(name, value):
        width, data = widths.get(name, 10), value.encode()
        if len(data) > width and name not in ("Elapsed", "Timelimit"):
            data = data[: width - 1] + b"+"
        return (data.ljust(width) if name == "JobID" else data.rjust(width)).decode(errors="replace") + " "

    top = [{name: name[: widths.get(name, 10)] for name in rows[0]}]
    top += [{name: "-" * widths.get(name, 10) for name in rows[0]}]
    return "".join("".join(cell(*each) for each in row.items()) + "\n" for row in top * header + rows)


def json_job(job=JOBS[0], version=23.11):
    number, user, partition, submit, wait, runtime, request, size, state, name = job
    limit = request // 60 if version < 23 else {"set": True, "infinite": False, "number": request // 60}
    start = T0 + submit + wait
    times = {"submission": T0 + submit, "eligible": T0 + submit, "start": start, "end": start + runtime}
    return {
        "job_id": number,
        "user": user,
        "account": "lab",
        "partition": partition,
        "name": name,
        "state": {"current": [state] if version >= 23.11 else state},
        "time": times | {"elapsed": runtime, "limit": limit},
        "tres": {"allocated": [{"type": "cpu", "name": None, "count": size}]},
        "steps": [{"time": {"elapsed": 1}}],
    }


def sacct_json(jobs=None, version=23.11, indent=2):
    jobs = [json_job(job, version) for job in JOBS] if jobs is None else jobs
    return json.dumps({"meta": {"plugin": {}}, "jobs": jobs, "errors": []}, indent=indent) + "\n"


def jobcomp(jobs=JOBS):
    return "".join(
        f"JobId={number} UserId={user}(1001) GroupId=lab(100) Name={name} JobState={state} "
        f"Partition={partition} TimeLimit={request // 60} StartTime={stamp(T0 + submit + wait)} "
        f"EndTime={stamp(T0 + submit + wait + runtime)} NodeList=n1 NodeCnt=1 ProcCnt={size} WorkDir=/a b "
        f"Account=lab SubmitTime={stamp(T0 + submit)} DerivedExitCode=0:0 ExitCode=0:0 \n"
        for number, user, partition, submit, wait, runtime, request, size, state, name in jobs
    )


def pbs(jobs=JOBS):
    exits = {"COMPLETED": 0, "FAILED": 1, "CANCELLED": 271, "TIMEOUT": -29}
    return "".join(
        f"03/14/2024 10:00:00;Q;{number};queue={partition}\n"
        f'03/14/2024 11:00:00;E;{number};user={user} account="lab" jobname={name} queue={partition} '
        f"ctime={T0 + submit} etime={T0 + submit} start={T0 + submit + wait} Resource_List.ncpus={size} "
        f"Resource_List.walltime={request} end={T0 + submit + wait + runtime} Exit_status={exits[state]}\n"
        for number, user, partition, submit, wait, runtime, request, size, state, name in jobs
    )


def table(jobs=JOBS):
    """What every format must give, with Unix times."""
    names = "job_id user queue submit_s wait_s runtime_s request_s processors state name"
    frame = pd.DataFrame(jobs, columns=names.split()).assign(account="lab")
    frame = frame.assign(submit_s=frame["submit_s"] + T0, state=frame["state"].str.lower())
    return frame.astype({"job_id": "str"})


def csv_table(jobs=JOBS):
    return table(jobs).to_csv(index=False)


def swf(jobs=JOBS):
    return f"; UnixStartTime: {T0}\n; MaxProcs: 2048\n" + "".join(
        f"{number} {submit} {wait} {runtime} {size} -1 -1 {size} {request} -1 1 {len(user)} 1 -1 1 -1 -1 -1\n"
        for number, user, _, submit, wait, runtime, request, size, *_ in jobs
    )


def read(folder, content, name="log", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, **{"timezone": "UTC"} | options)


def assert_jobs(workload, jobs=JOBS, dropped=None):
    found = workload.jobs.assign(submit_s=workload.jobs["submit_s"] + workload.epoch_s)
    expected = table(jobs)
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, check_exact=True)
    assert workload.dropped == (dropped or {})


def said(workload):
    return "\n".join(workload.warnings)
