"""`coralq coflow inspect`."""

from coralq_cli.coflow.options import TraceFile
from coralq_cli.options import Json
from coralq_cli.output import print_json, print_table, say, warn


def inspect_trace(trace_file: TraceFile, as_json: Json = False) -> None:
    """Count a trace's coflows and bytes in the paper's four bins.

    Example: coralq coflow inspect FB2010-1Hr-150-0.txt
    """
    from coralq_cli.coflow.trace_facts import bins_table, describe_trace, synthetic_caveats, trace_summary
    from coralq_emulation.traces.text import read_trace

    trace = read_trace(trace_file, warn)
    if as_json:
        print_json(trace_summary(trace_file.name, trace))
    else:
        say(describe_trace(trace_file.name, trace) + "\n")
        print_table(*bins_table(trace))
        for note in synthetic_caveats(trace):
            say(f"\n{note}")
