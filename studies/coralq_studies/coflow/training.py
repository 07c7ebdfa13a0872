"""What a training run needs first: a folder that it may use, and the fixed thresholds that it is to beat."""

from collections.abc import Callable
from pathlib import Path

from coralq_common.cards import write_document
from coralq_common.errors import CoralQError, option
from coralq_common.files import check_writable
from coralq_emulation.curriculum import Curriculum
from coralq_emulation.fabric import Fabric
from coralq_emulation.mdrl.actor import CARD_FILE
from coralq_emulation.mdrl.settings import Settings
from coralq_emulation.priority.sources import PRIORITY_FILE
from coralq_emulation.shipped import SHIPPED
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.thresholds import THRESHOLDS
from coralq_emulation.tuned import load_tuned
from coralq_studies.coflow.lineup import Vector, fixed_source

_STATIC_FILE = "static.json"
_CHECKPOINT_FILE = "checkpoint.npz"
_STEPS_PER_GENERATION = 200


def prepare_folder(folder: Path, policy: str, resume: bool) -> None:
    """Make the folder. Refuse one where training `policy` would overwrite an earlier run."""
    try:
        if resume and not folder.is_dir():
            raise CoralQError(
                f"{folder}: there is no run to resume. Check the name, or leave out {option('resume')}."
            )
        folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir()}
    except OSError as error:
        raise CoralQError(f"{folder}: cannot use it: {error.strerror}. Choose another folder.") from error
    if policy == "learned":
        if PRIORITY_FILE in names:
            raise CoralQError(f"{folder}: it holds a finished `learned` policy. Choose a new folder.")
    elif CARD_FILE in names and _CHECKPOINT_FILE not in names:
        raise CoralQError(f"{folder}: it holds a model, and no checkpoint to resume. Choose a new folder.")
    elif not resume and names & {_CHECKPOINT_FILE, _STATIC_FILE}:
        raise CoralQError(
            f"{folder}: it holds an earlier run. Add {option('resume')}, or choose a new folder."
        )
    check_writable(folder / CARD_FILE)


def given_thresholds(vector: Vector, fabric: Fabric) -> tuple[float, ...]:
    sizes = fixed_source("static", vector).thresholds(Snapshot((), 1, fabric.link_bytes_per_s, fabric.step_s))
    if len(sizes) != THRESHOLDS:
        raise CoralQError(f"{option('thresholds')}: there are {len(sizes)}. Training needs all {THRESHOLDS}.")
    return tuple(sizes)


def searched_thresholds(
    folder: Path,
    curriculum: Curriculum,
    fabric: Fabric,
    settings: Settings,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[float, ...]:
    """Search, unless the folder has the result, or the traffic is that for which `single` was found."""
    from coralq_emulation.search import GENERATIONS, search_thresholds  # numba takes a while to load.

    path = SHIPPED / "single.json" if curriculum.is_mixed else folder / _STATIC_FILE
    if not path.exists():
        # A short trial run should not wait for a long search.
        generations = min(GENERATIONS, settings.steps // _STEPS_PER_GENERATION)
        tuned = search_thresholds(
            curriculum, fabric, generations=generations, seed=settings.seed, progress=progress
        )
        write_document(path, tuned)
    tuned = load_tuned(path)
    if not curriculum.is_mixed and tuned.trained_on != curriculum.fingerprints():
        raise CoralQError(
            f"{path}: that run differs in traces. Repeat its command, or train into a new folder."
        )
    return tuned.source(fabric.step_bytes).thresholds_bytes
