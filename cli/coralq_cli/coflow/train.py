"""`coralq coflow train`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coralq_cli.coflow import options
from coralq_cli.extras import prepare_training
from coralq_cli.options import Json, pairs
from coralq_cli.output import print_json, progress_bar, say, warn
from coralq_common.errors import CoralQError
from coralq_emulation.fabric import LEARNING_SLACK, Fabric

if TYPE_CHECKING:
    from coralq_emulation.curriculum import Curriculum
    from coralq_emulation.mdrl.checkpoint import Record

_CURVE_FILE = "learning-curve.png"
_CLEAR_LOSS = 0.97  # Of the fixed thresholds' speed-up. Above it, the two tie.


def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The policy's folder.")],
    trace_files: options.TrainingTraces = None,
    policy: Annotated[str, typer.Option(metavar="P", help="mdrl or learned.")] = "mdrl",
    generations: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="For learned. Each simulates eight traces.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="adaptive, like the shipped mdrl; default, which corrects fixed thresholds; "
            "unvaried (the default with --no-perturb); or paper for its settings.",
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
    family: Annotated[
        bool,
        typer.Option(
            "--family", help="Learn mostly from made-up traffic of every kind, and from TRACE now and then."
        ),
    ] = False,
    perturb: options.Perturb = True,
    fabric_model: options.FabricModel = "physical",
    link_mbit: options.LinkMbit = options.PAPER_LINK_MBIT,
    step: options.Step = Fabric.step_s,
    slack: options.Slack = LEARNING_SLACK,
    seed: options.Seed = 0,
    as_json: Json = False,
) -> None:
    """Train M-DRL, or the priority of learned.

    M-DRL keeps the checkpoint that scores best in validation. With the defaults, it takes some minutes.

    Example: coralq coflow train trace.txt --out policy
    """
    from coralq_cli.coflow.policy_flags import parse_vector
    from coralq_emulation.curriculum import Curriculum
    from coralq_emulation.mdrl.settings import make_settings
    from coralq_emulation.traces.text import read_trace
    from coralq_emulation.traces.traffic import long_family_trace
    from coralq_studies.coflow.training import given_thresholds, prepare_folder, searched_thresholds

    if policy not in ("mdrl", "learned"):
        raise CoralQError(f"--policy {policy}: only mdrl and learned are trained.")
    if policy == "learned" and (preset or algorithm or reward or steps or setting or thresholds):
        raise CoralQError("learned takes --generations. Leave out the preset and the other settings of mdrl.")
    if policy == "mdrl":
        if generations:
            raise CoralQError("--generations is for --policy learned. For mdrl, give --steps.")
        prepare_training("gymnasium", "stable_baselines3", "onnx", "onnxscript")
    fabric = options.make_fabric(fabric_model, link_mbit, step, slack)
    curriculum = Curriculum(
        [read_trace(path, warn) for path in trace_files or []], perturb, also_generated=family
    )
    if policy == "learned":
        prepare_folder(out, policy, resume)
        _train_learned(out, curriculum, fabric, generations, seed, as_json)
        return

    flags = {"algorithm": algorithm, "reward": reward, "steps": steps, "seed": seed}
    given = {name: value for name, value in flags.items() if value is not None}
    preset = preset or ("adaptive" if family else "unvaried" if curriculum.is_fixed else "default")
    settings = make_settings(preset, {**given, **pairs(setting, "--set")})
    if settings.adaptive or family:
        curriculum = replace(curriculum, generator=long_family_trace)
    vector = parse_vector(thresholds, "--thresholds")
    static_bytes = None if vector is None else given_thresholds(vector, fabric)
    prepare_folder(out, policy, resume)
    if settings.steps <= settings.critic_only_steps:
        warn(
            f"Warning: only the critic learns in the first {settings.critic_only_steps:,} steps, so the "
            "actor will stay as it starts. Give more --steps, or --set critic_only_steps=N."
        )
    if static_bytes is None:
        with progress_bar("Finding fixed thresholds") as progress:
            static_bytes = searched_thresholds(out, curriculum, fabric, settings, progress)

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


def _train_learned(
    out: Path, curriculum: "Curriculum", fabric: Fabric, generations: int | None, seed: int, as_json: bool
) -> None:
    from coralq_common.cards import write_document
    from coralq_emulation.priority.sources import PRIORITY_FILE
    from coralq_emulation.priority.training import GENERATIONS, train_priority
    from coralq_emulation.traces.traffic import family_trace

    curriculum = replace(curriculum, generator=family_trace)
    with progress_bar("Training") as progress:
        learned = train_priority(
            curriculum, fabric, generations=generations or GENERATIONS, seed=seed, progress=progress
        )
    write_document(out / PRIORITY_FILE, learned)
    gains = {name: learned.training[f"validation_speedup_over_{name}"] for name in ("aalo", "rule", "sebf")}
    if as_json:
        speedups = {f"speedup_over_{name}": gain for name, gain in gains.items()}
        print_json({"model": str(out), "synthetic": curriculum.is_synthetic, **speedups})
    else:
        listed = ", ".join(f"{gain:.3f}× over {name}" for name, gain in gains.items())
        say(f"Speed-up on {curriculum.describe_validation()}: {listed}.")
        say(f"Wrote the policy to {out}")
