"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from coralq_workloads.errors import CoralQError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
ModelFolder = Annotated[
    Path | None,
    typer.Option("--model", metavar="DIR", help="A model from `coralq train`. Default: the shipped one."),
]
Quantile = Annotated[
    float, typer.Option(metavar="Q", help="The share of jobs that DCORAL's upper estimate should cover.")
]
Server = Annotated[
    str | None,
    typer.Option(
        metavar="ADDR",
        help="The daemon, as unix:PATH or HOST:PORT. Default: $CORALQ_SERVER, else its default.",
    ),
]


def pairs(values: list[str] | None, flag: str) -> dict[str, str]:
    """Read a repeated KEY=VALUE option."""
    for value in values or []:
        if "=" not in value:
            raise CoralQError(f"{flag} {value}: write it as KEY=VALUE.")
    return dict(value.split("=", 1) for value in values or [])
