"""The whole job table as Parquet. What the header of an SWF log would say is JSON in the file's metadata."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path
from coralq_workloads.swf_writer import numbered
from coralq_workloads.table import UNITS, Workload

VERSION = 1
_KEY = b"coralq"
_FACTS = {
    "processors": int,
    "processors_inferred": bool,
    "size": str,
    "credit": str,
    "synthetic": bool,
    "timezone": str,
}
_NAMES = ("job_id", "user", "name", "account", "queue", "qos", "reservation", "array_id")
_FREE_TEXT = ("comment", "constraints", "node_list")


def write_parquet(workload: Workload, path: str | Path, *, anonymise: bool = False) -> None:
    """Write every column of the usable, the unstarted and the unfinished jobs, with times as Unix times.

    `anonymise` numbers the names in order of first appearance, and leaves out free text and the nodes' names.
    """
    twice = workload.unfinished["job_id"].isin(workload.unstarted["job_id"]) & (workload.format == "swf")
    parts = [workload.jobs, workload.unstarted, workload.unfinished[~twice].assign(state="unfinished")]
    jobs = pd.concat(parts, ignore_index=True).sort_values("submit_s", kind="stable")
    jobs["submit_s"] += workload.epoch_s
    if anonymise:
        numbers = {name: numbered(jobs[name], always=True).replace("-1", "") for name in _NAMES}
        jobs = jobs.assign(**numbers).drop(columns=list(_FREE_TEXT))
    facts = {name: kind(value) for name, kind in _FACTS.items() if (value := getattr(workload, name))}
    table = pa.Table.from_pandas(jobs, preserve_index=False)
    with atomic_path(path) as scratch:
        pq.write_table(
            table.replace_schema_metadata({_KEY: json.dumps({"version": VERSION} | facts)}), scratch
        )


def read_facts(schema: pa.Schema, name: str) -> dict[str, Any]:
    """What `write_parquet` noted, as fields of `Workload`. Nothing for a table from elsewhere."""
    if _KEY not in (schema.metadata or {}):
        return {}
    try:
        stored = json.loads(schema.metadata[_KEY])
        facts = {fact: kind(stored[fact]) for fact, kind in _FACTS.items() if fact in stored}
        known = stored["version"] == VERSION and facts["size"] in UNITS
    except (ValueError, TypeError, KeyError):
        known = False
    if not known:
        raise CoralQError(
            f"{name}: a newer CoralQ wrote it, or it is damaged. Upgrade, or convert the log again."
        )
    return facts
