"""Options that several coflow commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.thresholds import check_thresholds
from coralq_emulation.units import BYTES_PER_MBIT, PAPER_LINK_BYTES_PER_S

PAPER_LINK_MBIT = PAPER_LINK_BYTES_PER_S / BYTES_PER_MBIT

TraceFile = Annotated[Path, typer.Argument(metavar="TRACE", help="A trace in the coflow-benchmark format.")]
TrainingTraces = Annotated[
    list[Path] | None,
    typer.Argument(metavar="TRACE", help="The traces to learn from. Default: made-up ones."),
]
Perturb = Annotated[
    bool, typer.Option(help="Learn from perturbed copies of the traces, or from the traces themselves.")
]
FabricModel = Annotated[
    str, typer.Option("--fabric", metavar="MODEL", help="physical, or coflowsim for the paper's model.")
]
LinkMbit = Annotated[float, typer.Option(metavar="RATE", help="Each port's rate, in Mbit/s.")]
Step = Annotated[
    float, typer.Option(metavar="SECONDS", help="The longest time between questions to a policy.")
]
Slack = Annotated[
    float,
    typer.Option(
        metavar="SHARE",
        help="How long a finished flow's bandwidth may idle, as a share of its coflow's age. 0 is exact.",
    ),
]
Thresholds = Annotated[
    str | None,
    typer.Option(
        metavar="LIST",
        help="static's thresholds, at the trace's own scale: up to nine rising sizes, such as 10,100,1GB (a "
        "bare number is in MB), or a .json file from `coralq coflow search`. Default: shipped ones.",
    ),
]
ProgressThresholds = Annotated[str | None, typer.Option(metavar="LIST", help="The same, for progress.")]
PolicyFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="mdrl or learned, from `coralq coflow train`. Default: the shipped ones."
    ),
]
Report = Annotated[Path | None, typer.Option(metavar="OUT.html", help="Write a report with plots.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]

_SIZE = re.compile(r"([\d.]+(?:e[+-]?\d+)?)\s*(?:([kmgtp])i?b?|(b))?", re.ASCII | re.IGNORECASE)
_UNITS = {letter: 1 << 10 * power for power, letter in enumerate("bkmgtp")}


def make_fabric(model: str, link_mbit: float, step_s: float, slack: float) -> Fabric:
    return Fabric(model, round(link_mbit * BYTES_PER_MBIT, 6), step_s, slack)


def parse_thresholds(text: str, flag: str) -> tuple[float, ...]:
    """Read a list such as `10,100,1GB`. A bare number is in MB."""
    sizes = []
    for position, item in enumerate(text.strip().removesuffix(",").split(","), start=1):
        try:
            sizes.append(_parse_size(item.strip()))
        except ValueError:
            raise CoralQError(
                f"{flag}: threshold {position} is {item.strip()!r}. Write sizes above 0 with commas between "
                "them, such as 10,100,1GB; a bare number is in MB."
            ) from None
    try:
        return check_thresholds(sizes)
    except CoralQError as error:
        raise CoralQError(f"{flag}: {error}") from None


def _parse_size(text: str) -> float:
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError(text)
    number, prefix, plain_bytes = match.groups()
    return float(number) * _UNITS[(prefix or plain_bytes or "m").lower()]
