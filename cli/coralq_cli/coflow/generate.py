"""`coralq coflow generate`."""

import gzip
from pathlib import Path
from typing import Annotated

import typer

from coralq_cli.coflow.options import Seed
from coralq_cli.options import Json
from coralq_cli.output import print_json, print_table, say, warn
from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path, check_outputs


def generate(
    out: Annotated[Path, typer.Argument(metavar="OUT.txt", help="The file to write; .gz compresses it.")],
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
        int | None, typer.Option(min=1, max=10_000, help="The ports of a new trace. Default: 150.")
    ] = None,
    coflows: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="The coflows of a new trace. Default: 500.")
    ] = None,
    load: Annotated[
        float | None, typer.Option(help="The share of the fabric that the coflows fill. Default: 0.5.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write a heavy-tailed trace, or a variant of a given one.

    Example: coralq coflow generate trace.txt --coflows 300 --seed 1
    """
    from coralq_cli.coflow.trace_facts import bins_table, describe_trace, trace_summary
    from coralq_emulation.traces import generate as generators
    from coralq_emulation.traces.text import format_trace, read_trace

    original = light_tail or perturb
    if light_tail and perturb:
        raise CoralQError("Give --light-tail or --perturb. For both, run the command twice.")
    if original and (ports, coflows, load) != (None, None, None):
        raise CoralQError("--ports, --coflows and --load shape a new trace. A variant keeps its original's.")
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
        trace = generators.heavy_tailed_trace(
            seed, ports=ports or 150, coflows=coflows or 500, load=0.5 if load is None else load
        )
    if skew:
        trace = generators.skewed_trace(trace, seed, sigma=skew)
    content = format_trace(trace).encode()
    with atomic_path(out) as scratch:
        scratch.write_bytes(gzip.compress(content, mtime=0) if out.suffix == ".gz" else content)
    if as_json:
        print_json(trace_summary(str(out), trace))
    else:
        say(f"Wrote the synthetic trace {describe_trace(str(out), trace)}\n")
        print_table(*bins_table(trace))
