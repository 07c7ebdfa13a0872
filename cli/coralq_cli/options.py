"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coralq_common.errors import CoralQError

if TYPE_CHECKING:
    from coralq_studies import Estimators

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
        help="The daemon, as unix:PATH, HOST:PORT or login:FILE. Default: $CORALQ_SERVER, else the site's.",
    ),
]
Steps = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=1_000_000, help="How many batches to train on.")
]
CoralWeight = Annotated[
    float | None, typer.Option(metavar="W", help="The CORAL loss's weight. Default: 0.1.")
]
CentreWeight = Annotated[
    float | None, typer.Option(metavar="W", help="The centre loss's weight. Default: 0.")
]


def estimators_for(model: Path | None, quantile: float, server: str | None = None) -> "Estimators":
    """What --model, --quantile and --server stand for."""
    if server:  # Imported only now, because most runs need no gRPC.
        from coralq_daemon.served_estimators import ServedEstimators

        return ServedEstimators(model, quantile, server)
    from coralq_studies import Estimators

    return Estimators(model, quantile)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set, so that the others keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def pairs(values: list[str] | None, flag: str) -> dict[str, str]:
    """Read a repeated KEY=VALUE option."""
    for value in values or []:
        if "=" not in value:
            raise CoralQError(f"{flag} {value}: write it as KEY=VALUE.")
    return dict(value.split("=", 1) for value in values or [])
