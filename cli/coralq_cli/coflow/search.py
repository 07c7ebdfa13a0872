"""`coralq coflow search`."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.coflow import options
from coralq_cli.options import Json
from coralq_cli.output import print_json, progress_bar, say, warn
from coralq_common.errors import CoralQError
from coralq_common.files import check_outputs
from coralq_emulation.fabric import LEARNING_SLACK, Fabric
from coralq_emulation.units import MB


def search(
    out: Annotated[Path, typer.Option(metavar="OUT.json", help="The file to write.")],
    trace_files: options.TrainingTraces = None,
    policy: Annotated[str, typer.Option(metavar="P", help="static or progress.")] = "static",
    generations: Annotated[
        int, typer.Option(min=0, max=1_000_000, help="Each one simulates a trace six times.")
    ] = 200,
    family: Annotated[
        bool,
        typer.Option("--family", help="With no TRACE, learn from made-up traffic of every kind and scale."),
    ] = False,
    perturb: options.Perturb = True,
    fabric_model: options.FabricModel = "physical",
    link_mbit: options.LinkMbit = options.PAPER_LINK_MBIT,
    step: options.Step = Fabric.step_s,
    slack: options.Slack = LEARNING_SLACK,
    seed: options.Seed = 0,
    as_json: Json = False,
) -> None:
    """Find the fixed thresholds with the lowest mean CCT.

    Give the file to simulate, emulate or train. With the defaults, it takes some minutes.

    Example: coralq coflow search trace.txt --out thresholds.json
    """
    from coralq_common.cards import write_document
    from coralq_emulation.curriculum import Curriculum
    from coralq_emulation.search import search_thresholds
    from coralq_emulation.traces.text import read_trace
    from coralq_emulation.traces.traffic import long_family_trace

    if policy not in ("static", "progress"):
        raise CoralQError(f"--policy {policy}: only static and progress have fixed thresholds to search for.")
    if out.suffix != ".json":
        raise CoralQError(f"{out}: --thresholds knows a file by its ending. Give a name that ends in .json.")
    if family and trace_files:
        raise CoralQError("--family is made-up traffic. Give it or TRACE, not both.")
    check_outputs([out], trace_files or [])
    fabric = options.make_fabric(fabric_model, link_mbit, step, slack)
    curriculum = Curriculum([read_trace(path, warn) for path in trace_files or []], perturb)
    if family:
        curriculum = Curriculum(generator=long_family_trace)
    with progress_bar("Searching") as progress:
        tuned = search_thresholds(
            curriculum,
            fabric,
            "sent" if policy == "static" else "progress",
            generations=generations,
            seed=seed,
            progress=progress,
        )
    write_document(out, tuned)
    if as_json:
        print_json({"file": str(out), "synthetic": curriculum.is_synthetic, **tuned.model_dump()})
    else:
        say(f"Thresholds in MB: {','.join(f'{size / MB:.4g}' for size in tuned.thresholds_bytes)}")
        say(f"Speed-up over Aalo on {curriculum.describe_validation()}: {tuned.speedup_over_aalo:.2f}×")
        say(f"Wrote {out}")
