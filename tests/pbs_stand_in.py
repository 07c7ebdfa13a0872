"""A stand-in for a PBS server, which no distribution packages. Its rules are OpenPBS's.

`Server` runs hooks as PBS does, with a `pbs` module of its own. Run as a script, this file is qselect, qstat
and qalter over the jobs that `Server.commands` saved.
"""

import ast
import json
import os
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

QUEUEJOB, MODIFYJOB = 1, 2
TIMES = ("walltime", "soft_walltime", "min_walltime", "max_walltime")


class Rejected(Exception):
    """qsub or qalter fails."""


class Duration(int):
    """Like `pbs.duration`: seconds, which print as a clock."""

    def __str__(self):
        return f"{self // 3600:02}:{self // 60 % 60:02}:{self % 60:02}"


class Resources(dict):
    """Unset resources read as None. Setting one to None unsets it."""

    def __init__(self, given=()):
        super().__init__(
            {k: Duration(v) if k in TIMES else v for k, v in dict(given).items() if v is not None}
        )

    def __missing__(self, name):
        return None


class Queue:
    def __init__(self, name, minimum=(), maximum=(), default=(), routes=None):
        self.name, self.route_destinations = name, routes
        self.resources_min, self.resources_max = Resources(minimum), Resources(maximum)
        self.resources_default = Resources(default)

    def __str__(self):
        return self.name

    def admits(self, resources):
        return all(
            (self.resources_min[name] or 0)
            <= resources[name]
            <= (self.resources_max[name] or resources[name])
            for name in TIMES
            if resources[name] is not None
        )


class Job(SimpleNamespace):
    @property
    def Variable_List(self):
        if not isinstance(self.variables, dict):
            self.variables.decode()
        return self.variables


class Server:
    def __init__(self, *queues, default=()):
        self.queues = {queue.name: queue for queue in queues or [Queue("workq")]}
        self.default_queue = next(iter(self.queues.values()))
        self.resources_default, self.resources_max = Resources(default), Resources()
        self.hooks, self.jobs, self.log = {}, {}, []

    def queue(self, name):
        return self.queues.get(name)

    def add_hook(self, name, source, order=1, events="queuejob"):
        self.hooks[name] = SimpleNamespace(source=source, order=order, events=events)

    def save_hooks(self, folder):
        """Write server_priv/hooks, where only what differs from a default stands."""
        folder.mkdir(exist_ok=True)
        for name, hook in self.hooks.items():
            (folder / f"{name}.PY").write_text(hook.source)
            order = f"order={hook.order}\n" * (hook.order != 1)
            (folder / f"{name}.new").write_text(f"hook_name={name}\nevent={hook.events}\n{order}")
            (folder / f"{name}.new").replace(folder / f"{name}.HK")

    def qsub(self, queue="", variables=None, **resources):
        """Return the queued job. `variables` may be bytes, as of an environment that is not UTF-8."""
        job = Job(
            Resource_List=Resources({"walltime": 3600, "select": "2:ncpus=3+ncpus=2", **resources}),
            variables={} if variables is None else variables,
            queue=self.queue(queue) or queue,  # Empty unless the user named one.
            Job_Name="a\tb\n\udcff",
            Account_Name=None,
            project=None,
            job_state="Q",
        )
        if self._run_hooks("queuejob", type=QUEUEJOB, job=job) and isinstance(job.variables, bytes):
            job.variables = {}
        job.queue = self._route(queue or self.default_queue.name, job.Resource_List)
        for defaults in (job.queue.resources_default, self.resources_default, job.queue.resources_max):
            job.Resource_List = Resources(defaults | Resources(job.Resource_List))
        _check(job.Resource_List)
        self.jobs[f"{len(self.jobs)}.head"] = job
        return job

    def qalter(self, job, **resources):
        """Change a job as its user, who may not touch soft_walltime. A hook may."""
        if "soft_walltime" in resources:
            raise Rejected("Cannot set attribute, read only or insufficient permission")
        asked = Job(Resource_List=Resources(resources), variables={})
        self._run_hooks("modifyjob", type=MODIFYJOB, job=asked, job_o=job)
        changed = Resources(job.Resource_List | asked.Resource_List)
        _check(changed)
        if not job.queue.admits(changed):
            raise Rejected("Job violates queue and/or server resource limits")
        job.Resource_List = changed

    def _route(self, name, resources):
        queue = self.queue(name) or (Queue(name) if "@" in name else None)
        if queue is None or not queue.admits(resources):
            raise Rejected("Unknown queue, or the job violates its resource limits")
        for destination in queue.route_destinations.split(",") if queue.route_destinations else ():
            with suppress(Rejected):
                return self._route(destination, resources)
        if queue.route_destinations:
            raise Rejected("Job rejected by all possible destinations")
        return queue

    def _run_hooks(self, event_name, **fields):
        event = SimpleNamespace(requestor="ada", accept=sys.exit, **fields)
        pbs = SimpleNamespace(
            event=lambda: event,
            server=lambda: self,
            duration=Duration,
            logmsg=lambda level, text: self.log.append(text),
            LOG_WARNING=0,
            QUEUEJOB=QUEUEJOB,
            MODIFYJOB=MODIFYJOB,
        )
        hooks = [hook for hook in self.hooks.values() if event_name in hook.events.split(",")]
        for hook in sorted(hooks, key=lambda hook: hook.order):
            code = compile(ast.parse(hook.source, feature_version=(3, 6)), "hook", "exec")
            sys.modules["pbs"] = pbs
            try:
                with suppress(SystemExit):
                    exec(code, {"__name__": "__main__"})
            except Exception as error:
                raise Rejected("request rejected as filter hook encountered an exception") from error
            finally:
                del sys.modules["pbs"]
        return hooks

    @contextmanager
    def commands(self, folder):
        """Make PBS's commands the only ones on PATH, and afterwards take in what they changed."""
        folder.mkdir(exist_ok=True)
        for name in ("qselect", "qstat", "qalter"):
            (folder / name).write_text(
                f'#!/bin/sh\nexec {sys.executable} -S {__file__} {folder}/jobs {name} "$@"'
            )
            (folder / name).chmod(0o755)
        shown = {
            job_id: {
                "job_state": job.job_state,
                "Resource_List": {name: str(value) for name, value in job.Resource_List.items()},
                "Variable_List": {k: int(v) if v.isdigit() else v for k, v in job.variables.items()},
            }
            for job_id, job in self.jobs.items()
        }
        (folder / "jobs").write_text(json.dumps(shown))
        with patch.dict(os.environ, PATH=str(folder)):
            yield
        for job_id, job in json.loads((folder / "jobs").read_text()).items():
            if "soft_walltime" not in job["Resource_List"]:
                self.jobs[job_id].Resource_List.pop("soft_walltime", None)


def _check(resources):
    soft_limit = resources["soft_walltime"]
    if soft_limit is not None and resources["min_walltime"] is not None:
        raise Rejected("soft_walltime is not supported with Shrink to Fit jobs")
    if soft_limit is not None and soft_limit > (resources["walltime"] or soft_limit):
        raise Rejected("Illegal attribute or resource value")


def _command(file, name, *arguments):
    """Here a job in state F is one that ends just after qselect has named it."""
    jobs = json.loads(Path(file).read_text())
    match name, *arguments:
        case "qselect", "-l", "soft_walltime.gt.0":
            print(
                *(job_id for job_id, job in jobs.items() if "soft_walltime" in job["Resource_List"]), sep="\n"
            )
        case "qstat", "-f", "-F", "json", *ids:
            live = {job_id: jobs[job_id] for job_id in ids if jobs[job_id]["job_state"] != "F"}
            print(
                json.dumps({"Jobs": live} if live else {}).replace("\\\\", "\\")
            )  # Old versions do not escape.
            sys.exit(
                "\n".join(f"qstat: Unknown Job Id {job_id}" for job_id in ids if job_id not in live) or 0
            )
        case "qalter", "-l", "soft_walltime=", job_id:
            if jobs[job_id]["job_state"] == "T":
                sys.exit(f"qalter: Request invalid for state of job {job_id}")
            del jobs[job_id]["Resource_List"]["soft_walltime"]
            Path(file).write_text(json.dumps(jobs))
        case _:
            sys.exit(f"usage: {name}")


if __name__ == "__main__":
    _command(*sys.argv[1:])
