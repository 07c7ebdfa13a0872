"""`coralq coflow inspect`."""

from coralq_cli.coflow.options import TraceFile
from coralq_cli.coflow.tables import bins_table
from coralq_cli.options import Json
from coralq_cli.output import print_json, print_table, say, warn


def inspect_trace(trace_file: TraceFile, as_json: Json = False) -> None:
    """Count a trace's coflows and bytes in the paper's four bins.

    Example: coralq coflow inspect FB2010-1Hr-150-0.txt
    """
    from coralq_emulation.traces.text import read_trace
    from coralq_studies.coflow.facts import TraceFacts, caveats

    facts = TraceFacts.of(trace_file.name, read_trace(trace_file, warn))
    if as_json:
        print_json(facts.summary())
    else:
        load = "" if facts.load is None else f", a load of {facts.load:.2g} at the paper's link rate"
        say(f"{facts.describe()}{load}\n")
        print_table(*bins_table(facts))
        for note in caveats(facts.synthetic):
            say(f"\n{note}")
