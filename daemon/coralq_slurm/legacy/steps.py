"""The steps of running jobs, as dicts."""

from coralq_slurm import values
from coralq_slurm.commands import new_delimiter, rows_of, run, split_columns
from coralq_slurm.controller import host_names
from coralq_slurm.legacy.base import Fields, as_value_error

_COLUMNS = (
    "JobID",
    "StepID",
    "StepName",
    "StepState",
    "UserID",
    "Partition",
    "Nodes",
    "NumCPUs",
    "NumTasks",
    "StartTime",
)
_NAMED_STEPS = {"batch": -5, "extern": -4, "interactive": -6}  # libslurm's ids, read as signed numbers.


class jobstep:
    def __init__(self) -> None:
        self._last: dict[int, dict[int, Fields]] = {}

    def get(self) -> dict[int, dict[int, Fields]]:
        """Steps by job id, then by step id."""
        delimiter = new_delimiter()
        layout = ",".join(f"{column}:{delimiter}" for column in _COLUMNS)
        with as_value_error():
            output = run("squeue", "--all", "--steps", "--noheader", f"--Format={layout}")
            table = split_columns(output, delimiter, _COLUMNS)
        self._last = {}
        for row in rows_of(table):
            name = row["StepID"].rpartition(".")[2].partition("+")[0]
            step_id = _NAMED_STEPS.get(name, values.integer(name))
            if step_id is not None:  # A step that waits for resources has no id yet.
                self._last.setdefault(int(row["JobID"]), {})[step_id] = {
                    "step_id_str": row["StepID"],
                    "name": row["StepName"],
                    "state": row["StepState"],
                    "user_id": values.integer(row["UserID"]),
                    "partition": row["Partition"],
                    "nodes": row["Nodes"],
                    "num_cpus": values.count(row["NumCPUs"]),
                    "num_tasks": values.count(row["NumTasks"]),
                    "start_time": values.timestamp(row["StartTime"]) or 0,
                }
        return self._last

    def layout(self, JobID: int = 0, StepID: int = 0) -> Fields:
        """A step's nodes and how many tasks it has, or nothing if there is no such step."""
        step = self._last.get(JobID, {}).get(StepID) or self.get().get(JobID, {}).get(StepID)
        if step is None:
            return {}
        with as_value_error():
            count = len(host_names(step["nodes"]))
        return {"node_list": step["nodes"], "node_cnt": count, "task_cnt": step["num_tasks"]}
