"""`coralq coflow generate`."""

import gzip
from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.coflow.options import Seed
from coralq_cli.coflow.tables import bins_table
from coralq_cli.options import Json
from coralq_cli.output import print_json, print_table, say, warn
from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path, check_outputs


def generate(
    out: Annotated[Path, typer.Argument(metavar="OUT.txt", help="The file to write; .gz compresses it.")],
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A new trace's traffic: facebook-like (the default), lognormal, light, narrow-large, "
            "bimodal, pareto, incast, bursty or shifting.",
        ),
    ] = None,
    light_tail: Annotated[
        Path | None, typer.Option(metavar="TRACE", help="Make the paper's LightTail from this trace.")
    ] = None,
    perturb: Annotated[
        Path | None,
        typer.Option(metavar="TRACE", help="Copy this trace with its order shuffled and noise on its sizes."),
    ] = None,
    sigma: Annotated[
        float | None, typer.Option(help="The σ of --perturb's lognormal noise. Default: 0.5.")
    ] = None,
    skew: Annotated[
        float, typer.Option(metavar="SIGMA", help="Make the flows into each reducer unequal, by this σ.")
    ] = 0.0,
    ports: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="Default: 150, or the original's.")
    ] = None,
    coflows: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="The coflows of a new trace. Default: 500.")
    ] = None,
    load: Annotated[
        float | None,
        typer.Option(help="The share of the fabric that the coflows fill. Default: 0.5, or the original's."),
    ] = None,
    scale: Annotated[
        float | None, typer.Option(metavar="FACTOR", help="Multiply all sizes and times, at the same load.")
    ] = None,
    shift: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="The same, for only the second half of the coflows."),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write a trace of made-up traffic, or a variant of a given one.

    Example: coralq coflow generate trace.txt --coflows 300 --seed 1
    """
    from coralq_emulation.traces import generate as generators
    from coralq_emulation.traces import reshape
    from coralq_emulation.traces.text import format_trace, read_trace
    from coralq_emulation.traces.traffic import traffic_trace
    from coralq_studies.coflow.facts import TraceFacts

    original = light_tail or perturb
    if light_tail and perturb:
        raise CoralQError("Give --light-tail or --perturb. For both, run the command twice.")
    if original and (kind, coflows) != (None, None):
        raise CoralQError("--kind and --coflows shape a new trace. A variant keeps its original's.")
    if sigma is not None and not perturb:
        raise CoralQError("--sigma is the noise of --perturb. Give --perturb TRACE too.")
    check_outputs([out], [original])

    if light_tail:
        trace = generators.light_tail_trace(read_trace(light_tail, warn), seed)
    elif perturb:
        trace = generators.perturbed_trace(
            read_trace(perturb, warn), seed, sigma=0.5 if sigma is None else sigma
        )
    else:
        trace = traffic_trace(
            kind or "facebook-like",
            seed,
            ports=ports or 150,
            coflows=coflows or 500,
            load=0.5 if load is None else load,
        )
    if skew:
        trace = generators.skewed_trace(trace, seed, sigma=skew)
    if original and ports:
        load = reshape.offered_load(trace) if load is None else load
        trace = reshape.trace_on_ports(trace, ports, seed)
    if original and load is not None:
        trace = reshape.trace_at_load(trace, load)
    if shift is not None:
        trace = reshape.shifted_trace(trace, shift)
    if scale is not None:
        trace = reshape.scaled_trace(trace, scale)
    content, facts = format_trace(trace).encode(), TraceFacts.of(str(out), trace)
    with atomic_path(out) as scratch:
        scratch.write_bytes(gzip.compress(content, mtime=0) if out.suffix == ".gz" else content)
    if as_json:
        print_json(facts.summary())
    else:
        say(f"Wrote the synthetic trace {facts.describe()}\n")
        print_table(*bins_table(facts))
