"""`coralq coflow train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.coflow.options import (
    PAPER_LINK_MBIT,
    FabricModel,
    LinkMbit,
    Perturb,
    Seed,
    Slack,
    Step,
    TrainingTraces,
    make_fabric,
)
from coralq_cli.extras import require_extra
from coralq_cli.options import Json, pairs
from coralq_cli.output import print_json, progress_bar, say, warn
from coralq_emulation.fabric import LEARNING_SLACK, Fabric
from coralq_workloads.errors import CoralQError
from coralq_workloads.files import check_writable

if TYPE_CHECKING:
    from coralq_emulation.curriculum import Curriculum
    from coralq_emulation.mdrl.checkpoint import Record

_STATIC_FILE = "static.json"
_CURVE_FILE = "learning-curve.png"


def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The policy's folder.")],
    trace_files: TrainingTraces = None,
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="default, or paper for its settings.")
    ] = "default",
    algorithm: Annotated[str | None, typer.Option(metavar="NAME", help="ddpg (the default) or td3.")] = None,
    reward: Annotated[
        str | None, typer.Option(metavar="NAME", help="paper, exact or regret. Default: the preset's.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="How many steps to learn from. Default: the preset's.")
    ] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change any setting, such as gamma=0.95. Repeatable."
        ),
    ] = None,
    thresholds: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="The nine fixed thresholds to start from and to beat, as for simulate. "
            "Default: search for them first.",
        ),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in DIR.")] = False,
    perturb: Perturb = True,
    fabric_model: FabricModel = "physical",
    link_mbit: LinkMbit = PAPER_LINK_MBIT,
    step: Step = Fabric.step_s,
    slack: Slack = LEARNING_SLACK,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train M-DRL, and keep the checkpoint that does best on validation traces.

    Example: coralq coflow train trace.txt --out policy
    """
    require_extra("train", "torch", "gymnasium", "stable_baselines3", "onnx", "onnxscript")
    from coralq_emulation.curriculum import Curriculum
    from coralq_emulation.mdrl.settings import make_settings
    from coralq_emulation.traces.text import read_trace

    flags = {"algorithm": algorithm, "reward": reward, "steps": steps, "seed": seed}
    given = {name: value for name, value in flags.items() if value is not None}
    settings = make_settings(preset, {**given, **pairs(setting, "--set")})
    fabric = make_fabric(fabric_model, link_mbit, step, slack)
    curriculum = Curriculum([read_trace(path, warn) for path in trace_files or []], perturb)
    static_bytes = None if thresholds is None else _given_thresholds(thresholds, fabric)
    _prepare_folder(out, resume)
    if static_bytes is None:
        static_bytes = _searched_thresholds(out / _STATIC_FILE, curriculum, fabric, settings.steps, seed)

    from coralq_cli.reports.coflow_curve import write_learning_curve
    from coralq_emulation.mdrl import training

    def on_checkpoint(record: "Record") -> None:
        latest = record.curve[-1]
        warn(f"Step {latest.steps:,}: {latest.speedup_over_aalo:.3f}× over Aalo in validation")
        write_learning_curve(out / _CURVE_FILE, record)

    try:
        with progress_bar("Training") as progress:
            record = training.train(curriculum, fabric, settings, static_bytes, out, progress, on_checkpoint)
    except KeyboardInterrupt:
        warn("Interrupted. To go on from the last checkpoint, repeat the command with --resume.")
        raise typer.Exit(130) from None
    if as_json:
        print_json(
            {
                "model": str(out),
                "synthetic": not trace_files,
                "chosen_at_step": record.best.steps,
                "speedup_over_aalo": record.best.speedup_over_aalo,
                "static_speedup_over_aalo": record.static_speedup_over_aalo,
                "curve": [score.model_dump() for score in record.curve],
            }
        )
    else:
        say(
            f"Speed-up over Aalo on {curriculum.describe_validation()}: {record.best.speedup_over_aalo:.3f}× "
            f"at step {record.best.steps:,}, and {record.static_speedup_over_aalo:.3f}× for static."
        )
        say(f"Wrote the policy and {_CURVE_FILE} to {out}")


def _prepare_folder(folder: Path, resume: bool) -> None:
    try:
        if resume and not folder.is_dir():
            raise CoralQError(f"{folder}: there is no run to resume. Check the name, or leave out --resume.")
        folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir()}
    except OSError as error:
        raise CoralQError(f"{folder}: cannot use it: {error.strerror}. Choose another folder.") from error
    if "card.json" in names and "checkpoint.npz" not in names:
        raise CoralQError(f"{folder}: it holds a model, and no checkpoint to resume. Choose a new folder.")
    if not resume and names & {"checkpoint.npz", _STATIC_FILE}:
        raise CoralQError(f"{folder}: it holds an earlier run. Add --resume, or choose a new folder.")
    check_writable(folder / _CURVE_FILE)


def _given_thresholds(text: str, fabric: Fabric) -> tuple[float, ...]:
    from coralq_cli.coflow.lineup import fixed_thresholds
    from coralq_emulation.thresholds import THRESHOLDS

    sizes = fixed_thresholds("static", text, fabric)[0].thresholds_bytes
    if len(sizes) != THRESHOLDS:
        raise CoralQError(f"--thresholds: there are {len(sizes)}. Training needs all {THRESHOLDS}.")
    return sizes


def _searched_thresholds(
    path: Path, curriculum: "Curriculum", fabric: Fabric, steps: int, seed: int
) -> tuple[float, ...]:
    from coralq_emulation.documents import write_document
    from coralq_emulation.search import GENERATIONS, search_thresholds
    from coralq_emulation.tuned import load_tuned

    if not path.exists():
        generations = min(GENERATIONS, steps // 200)  # A short trial run should not wait for a long search.
        with progress_bar("Searching for fixed thresholds") as progress:
            tuned = search_thresholds(
                curriculum, fabric, generations=generations, seed=seed, progress=progress
            )
        write_document(path, tuned)
    return load_tuned(path).source(fabric.step_bytes).thresholds_bytes
