"""The two places where cells run."""

import math
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from coralq_cli.sweep.cell import Cell
from coralq_cli.sweep.grid import SlurmSettings
from coralq_common.durations import parse_duration
from coralq_common.errors import CoralQError, require_extra
from coralq_common.files import write_text

_ARRAY_TASKS = 1000  # Slurm's default MaxArraySize.
_POLL_S = 1


def run_locally(cells: Sequence[Cell], jobs: int | None, progress: Callable[[int], None]) -> None:
    from joblib import Parallel, delayed

    # Threads are enough, because each only waits for a command.
    pool = Parallel(
        n_jobs=min(jobs, len(cells) or 1) if jobs else -1,
        prefer="threads",
        return_as="generator_unordered",
        batch_size=1,
    )
    for done, _ in enumerate(pool(delayed(cell.run)() for cell in cells), start=1):
        progress(done)


def require_slurm() -> None:
    require_extra("cluster", "submitit")
    if not shutil.which("sbatch"):
        raise CoralQError("sbatch is not on PATH. Run this on a cluster's login node, or leave out --slurm.")


def run_on_slurm(
    cells: Sequence[Cell],
    jobs: int | None,
    settings: SlurmSettings,
    logs: Path,
    progress: Callable[[int], None],
) -> None:
    import submitit

    executor = submitit.SlurmExecutor(logs)
    executor.update_parameters(
        job_name="coralq-sweep",
        time=max(1, math.ceil(parse_duration(settings.time) / 60)),
        array_parallelism=jobs or 256,
        use_srun=False,
        **settings.model_dump(exclude={"time"}, exclude_none=True),
    )
    tasks: list[submitit.Job[None]] = []
    try:
        for first in range(0, len(cells), _ARRAY_TASKS):
            tasks += executor.map_array(Cell.run, cells[first : first + _ARRAY_TASKS])
        while (done := sum(task.done() for task in tasks)) < len(tasks):
            progress(done)
            time.sleep(_POLL_S)
    except BaseException as error:
        for task in tasks:
            task.cancel(check=False)
        if isinstance(error, submitit.core.utils.FailedJobError):
            raise CoralQError(
                f"Slurm refused the sweep: {str(error).strip()} Check its [slurm] table."
            ) from error
        raise
    progress(done)
    for cell, task in zip(cells, tasks, strict=True):
        if not cell.finished and not cell.error_file.exists():
            cause = f"Slurm job {task.job_id} ended as {task.state}; see {task.paths.stderr}"
            write_text(cell.error_file, cause)
