"""A job's state, and what it says about the rest of its row."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coralq_workloads.readers.values import flags, plain

# A key is the job table's state, and then what else the word tells.
_STATES = {
    "completed": ("completed", "cd"),
    "failed": ("failed", "f", "out_of_memory", "oom"),
    "failed interrupted": ("node_fail", "nf", "boot_fail", "bf"),
    "cancelled": ("cancelled", "canceled", "ca", "deadline", "dl", "revoked", "rv"),
    "cancelled interrupted": ("preempted", "pr"),
    "timeout": ("timeout", "to"),
    "requeued": ("requeued", "rq", "requeue_hold", "requeue_fed", "special_exit", "resizing", "rs"),
    "unfinished pending": ("pending", "pd", "resv_del_hold"),
    "unfinished": (
        *("running", "r", "suspended", "s", "completing", "cg", "configuring", "cf"),
        *("stopped", "signaling", "stage_out", "unfinished"),
    ),
}
STATE_OF = {word: state for state, words in _STATES.items() for word in words}
_TABLE_STATE_OF = {word: state for word, state in STATE_OF.items() if len(word) > 3} | {
    "pass": "completed",
    "killed": "cancelled",
    "queued": "unfinished pending",
}


def states(cells: pa.StringArray, *, slurm: bool) -> tuple[pa.StringArray, pa.StringArray]:
    """Each cell's state, or an empty string, and its remark: `interrupted`, `pending` or none."""
    known = STATE_OF if slurm else _TABLE_STATE_OF

    def state(text: str) -> list[str]:
        word = re.split(r"[ ,.]", plain(text))[0]
        if word.endswith("+") and len(word) > 3:  # Cut at the column's width.
            word = next((whole for whole in known if whole.startswith(word[:-1])), "")
        return list(known.get(word, "").partition(" ")[::2])

    encoded = cells.dictionary_encode()
    names, remarks = (
        pa.array(each) for each in zip(*map(state, encoded.dictionary.to_pylist()), strict=True)
    )
    return names.take(encoded.indices), remarks.take(encoded.indices)


def apply_states(jobs: dict[str, Any], state: pa.Array, remark: pa.Array, *, knows_holds: bool) -> None:
    """Add the states to a batch, and clear what is recorded of a job that did not get that far."""
    unfinished, cancelled = (flags(pc.equal(state, each)) for each in ("unfinished", "cancelled"))
    pending, interrupted = (flags(pc.equal(remark, each)) for each in ("pending", "interrupted"))
    never_ran, lived_s = cancelled & ~(jobs["runtime_s"] > 0), jobs["end_s"] - jobs["submit_s"]
    gave_up = never_ran & np.isnan(jobs["wait_s"]) & (lived_s >= 0)
    jobs["wait_s"][gave_up], jobs["runtime_s"][gave_up] = lived_s[gave_up], 0
    jobs["wait_s"][pending] = jobs["runtime_s"][unfinished] = np.nan
    held = never_ran & np.isnan(jobs["eligible_s"]) & knows_holds  # To its end, so it was never in the queue.
    jobs["eligible_s"] = np.where(held, jobs["end_s"], jobs["eligible_s"])
    for role in jobs.keys() & {"allocated_cpus", "allocated_nodes"}:  # sacct shows the request there.
        jobs[role] = np.where(never_ran | pending, 0, jobs[role])
    if "node_list" in jobs and (none := pc.starts_with(jobs["node_list"], "None")).true_count:
        jobs["node_list"] = pc.if_else(none, "", jobs["node_list"])
    if (preempted := cancelled & interrupted).any():
        jobs["preempted"] = preempted.astype(float)
    jobs.update(state=state, interrupted=interrupted)
