"""A log as training examples: each job's features as of its submission, and what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_predictor.classes import classes_of
from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_predictor.features import Describer
from coralq_predictor.history import History
from coralq_predictor.segments import Records
from coralq_workloads.table import Workload
from coralq_workloads.timeline import EVENT, REVISED, STARTED, SUBMITTED, Timeline, recorded_timeline

Rows = NDArray[np.int64]

FEWEST_JOBS = 200
MOST_EXAMPLES = 100_000  # Of one log, which bounds the memory of training.
_WHOLE_BURST_JOBS = 8
_REVISED_SHARE, _SHORTEST_REVISED_WAIT_S = 0.25, 60


@dataclass(frozen=True)
class Examples:
    features: NDArray[np.float32]  # (jobs, features)
    request_s: NDArray[np.float64]
    runtime_s: NDArray[np.float64]

    @classmethod
    def of(
        cls, workload: Workload, rows: Rows | None = None, *, crowd: bool = True, revised: bool = False
    ) -> Self:
        """Every job fills the history, and `rows` become examples, in that order: by default, an even spread.

        `crowd` is `Describer`'s. With `revised`, some jobs are described as they wait, as `revise` would.
        """
        rows = spread(np.arange(len(workload))) if rows is None else rows
        history, describer = History(), Describer()
        jobs, timeline = _events(workload, history)
        submissions = np.flatnonzero(timeline["kind"] == SUBMITTED)  # In the order of the rows.
        timeline, asked = _with_revisions(workload, timeline, submissions[rows], revised)
        if not crowd:  # Nothing else reads the waiting jobs.
            needed = (timeline["kind"] != SUBMITTED) | (asked >= 0)
            timeline, asked = timeline[needed], asked[needed]
        asked = asked[np.isin(timeline["kind"], (SUBMITTED, REVISED))]
        features, told, seen = np.empty((len(rows), len(FEATURE_NAMES)), np.float32), 0, 0
        while seen < len(asked):
            told, count = describer.describe(history, jobs, timeline, told, len(timeline), crowd)
            wanted = np.flatnonzero(asked[seen : seen + count] >= 0)
            features[asked[seen + wanted]] = describer.features[wanted]
            seen += count
        request_s = workload.jobs["request_s"].to_numpy(float)
        return cls(features, request_s[rows], workload.clipped_runtime_s[rows])

    @classmethod
    def for_training(cls, workload: Workload) -> Self:
        return cls.of(workload, spread(thinned(workload)), crowd=False, revised=True)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> Self:
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.request_s for part in parts]),
            np.concatenate([part.runtime_s for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.request_s)

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> Self:
        return type(self)(self.features[rows], self.request_s[rows], self.runtime_s[rows])

    @property
    def classes(self) -> NDArray[np.int64]:
        return classes_of(self.request_s, self.runtime_s)


def spread(rows: NDArray[np.int64], most: int = MOST_EXAMPLES) -> NDArray[np.int64]:
    """At most `most` of the rows, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(np.int64)]


def thinned(workload: Workload) -> Rows:
    """The rows, but of a user's many submissions in one hour only about the square root."""
    table = workload.jobs
    earlier = table.groupby([table["user"], table["submit_s"] // 3600], sort=False).cumcount().to_numpy()
    before, after = (np.sqrt(4 * _WHOLE_BURST_JOBS * count).astype(int) for count in (earlier, earlier + 1))
    return np.flatnonzero(after > before)


def ends_of(workload: Workload) -> NDArray[np.float64]:
    table = workload.jobs
    return (table["submit_s"] + table["wait_s"].fillna(0) + table["runtime_s"]).to_numpy(float)


def unlabelled_features(workload: Workload, finished: int | None = None) -> NDArray[np.float32]:
    """The features of a log's unfinished jobs and of its first `finished` others, by default all."""
    unfinished = workload.unfinished.assign(runtime_s=0.0, wait_s=0.0)  # So they leave the history at once.
    jobs = pd.concat([workload.jobs, unfinished], ignore_index=True).sort_values("submit_s", kind="stable")
    wanted = (jobs.index >= len(workload)) | (jobs.index < (len(workload) if finished is None else finished))
    return Examples.of(
        replace(workload, jobs=jobs, unfinished=jobs[:0]), spread(np.flatnonzero(wanted))
    ).features


def require_enough(log: Workload, jobs: int, fewest: int = FEWEST_JOBS) -> None:
    if not jobs:
        log.require_jobs()
    if jobs < fewest:
        raise CoralQError(
            f"{log.name}: {jobs:,} usable jobs are too few to train on; it takes {fewest:,}. "
            "Export a longer period, or use the shipped model, which needs no training."
        )


def _events(workload: Workload, history: History) -> tuple[Records, Timeline]:
    """The recorded timeline, and the starts of the jobs that still ran when the log was taken."""
    jobs, timeline = history.encode_log(workload), recorded_timeline(workload)
    running = workload.unfinished.dropna(subset="wait_s")
    if len(running):
        starts = np.empty(len(running), EVENT)
        starts["kind"], starts["row"] = STARTED, len(jobs) + np.arange(len(running))
        starts["time"] = running["submit_s"] + running["wait_s"]
        jobs = np.concatenate([jobs, history.encode_log(replace(workload, jobs=running))])
        timeline = np.concatenate([timeline, starts])
        timeline = timeline[np.argsort(timeline["time"], kind="stable")]
    return jobs, timeline


def _with_revisions(
    workload: Workload, timeline: Timeline, submissions: Rows, revised: bool
) -> tuple[Timeline, Rows]:
    """Return the timeline, and for each of its events the example that it makes, or -1."""
    asked = np.full(len(timeline), -1)
    asked[submissions] = np.arange(len(submissions))
    if not revised:
        return timeline, asked
    random, wait_s = (
        np.random.default_rng(0),
        workload.jobs["wait_s"].to_numpy(float)[timeline["row"][submissions]],
    )
    later = np.flatnonzero(
        (wait_s >= _SHORTEST_REVISED_WAIT_S) & (random.random(len(wait_s)) < _REVISED_SHARE)
    )
    revisions = timeline[submissions[later]]
    revisions["kind"] = REVISED
    revisions["time"] += wait_s[later] * random.random(len(later))
    asked[submissions[later]] = -1
    timeline, asked = np.concatenate([timeline, revisions]), np.concatenate([asked, later])
    order = np.argsort(timeline["time"], kind="stable")
    return timeline[order], asked[order]
