"""`coralq coflow train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.coflow import options
from coralq_cli.extras import prepare_training
from coralq_cli.options import Json, pairs
from coralq_cli.output import print_json, progress_bar, say, warn
from coralq_common.errors import CoralQError
from coralq_common.files import check_writable
from coralq_emulation.fabric import LEARNING_SLACK, Fabric

if TYPE_CHECKING:
    from coralq_emulation.curriculum import Curriculum
    from coralq_emulation.mdrl.checkpoint import Record
    from coralq_emulation.mdrl.settings import Settings

_STATIC_FILE = "static.json"
_CURVE_FILE = "learning-curve.png"
_STEPS_PER_GENERATION = 200
_CLEAR_LOSS = 0.97  # Of the fixed thresholds' speed-up. Above it, the two tie.


def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The policy's folder.")],
    trace_files: options.TrainingTraces = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="default, unvaried (the default with --no-perturb), or paper for its settings.",
        ),
    ] = None,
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
    perturb: options.Perturb = True,
    fabric_model: options.FabricModel = "physical",
    link_mbit: options.LinkMbit = options.PAPER_LINK_MBIT,
    step: options.Step = Fabric.step_s,
    slack: options.Slack = LEARNING_SLACK,
    seed: options.Seed = 0,
    as_json: Json = False,
) -> None:
    """Train M-DRL, and keep its best checkpoint.

    Checkpoints are scored on validation traces. With the defaults, it takes some minutes.

    Example: coralq coflow train trace.txt --out policy
    """
    prepare_training("gymnasium", "stable_baselines3", "onnx", "onnxscript")
    from coralq_emulation.curriculum import Curriculum
    from coralq_emulation.mdrl.settings import make_settings
    from coralq_emulation.traces.text import read_trace

    flags = {"algorithm": algorithm, "reward": reward, "steps": steps, "seed": seed}
    given = {name: value for name, value in flags.items() if value is not None}
    fabric = options.make_fabric(fabric_model, link_mbit, step, slack)
    curriculum = Curriculum([read_trace(path, warn) for path in trace_files or []], perturb)
    preset = preset or ("unvaried" if curriculum.is_fixed else "default")
    settings = make_settings(preset, {**given, **pairs(setting, "--set")})
    static_bytes = None if thresholds is None else _given_thresholds(thresholds, fabric)
    _prepare_folder(out, resume)
    if settings.steps <= settings.critic_only_steps:
        warn(
            f"Warning: only the critic learns in the first {settings.critic_only_steps:,} steps, so the "
            "actor will stay as it starts. Give more --steps, or --set critic_only_steps=N."
        )
    if static_bytes is None:
        static_bytes = _searched_thresholds(out / _STATIC_FILE, curriculum, fabric, settings)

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
    if record.best.speedup_over_aalo < _CLEAR_LOSS * record.static_speedup_over_aalo:
        warn(
            "Warning: the agent does worse than the fixed thresholds that it was to beat. "
            "Use those with --policy static, or train with another --seed."
        )
    if as_json:
        print_json(
            {
                "model": str(out),
                "synthetic": curriculum.is_synthetic,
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
    path: Path, curriculum: "Curriculum", fabric: Fabric, settings: "Settings"
) -> tuple[float, ...]:
    from coralq_common.cards import write_document
    from coralq_emulation.search import GENERATIONS, search_thresholds
    from coralq_emulation.tuned import load_tuned

    if not path.exists():
        # A short trial run should not wait for a long search.
        generations = min(GENERATIONS, settings.steps // _STEPS_PER_GENERATION)
        with progress_bar("Searching for fixed thresholds") as progress:
            tuned = search_thresholds(
                curriculum, fabric, generations=generations, seed=settings.seed, progress=progress
            )
        write_document(path, tuned)
    tuned = load_tuned(path)
    if tuned.trained_on != curriculum.fingerprints():
        raise CoralQError(
            f"{path}: that run differs in traces. Repeat its command, or train into a new folder."
        )
    return tuned.source(fabric.step_bytes).thresholds_bytes
