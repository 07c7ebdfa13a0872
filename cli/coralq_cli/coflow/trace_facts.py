"""What a trace holds, as JSON, as a sentence and as a table."""

from dataclasses import asdict
from typing import Any

from coralq_cli.coflow.tables import Table
from coralq_emulation.traces.bins import bin_table
from coralq_emulation.traces.model import Trace
from coralq_emulation.units import MB


def synthetic_caveats(trace: Trace) -> list[str]:
    return ["This trace is synthetic, so the figures say nothing about a real site."] * trace.synthetic


def trace_summary(name: str, trace: Trace) -> dict[str, Any]:
    return {
        "trace": name,
        "synthetic": trace.synthetic,
        "ports": trace.ports,
        "coflows": len(trace.coflows),
        "flows": sum(coflow.width for coflow in trace.coflows),
        "total_bytes": trace.total_bytes,
        "last_arrival_s": trace.coflows[-1].arrival_s,
        "bins": {label: asdict(share) for label, share in bin_table(trace).items()},
    }


def describe_trace(name: str, trace: Trace) -> str:
    flows, total_mb = sum(coflow.width for coflow in trace.coflows), trace.total_bytes / MB
    size = f"{total_mb:,.0f}" if total_mb >= 100 else f"{total_mb:.3g}"
    return f"{name}: {len(trace.coflows):,} coflows, {flows:,} flows and {size} MB on {trace.ports:,} ports"


def bins_table(trace: Trace) -> Table:
    names = {"SN": "short, narrow", "LN": "long, narrow", "SW": "short, wide", "LW": "long, wide"}
    rows = [
        [
            f"{label} ({names[label]})",
            f"{share.coflows:,}",
            f"{share.coflow_share:.0%}",
            f"{share.byte_share:.2%}",
        ]
        for label, share in bin_table(trace).items()
    ]
    return Table(["Bin", "Coflows", "Of coflows", "Of bytes"], rows)
