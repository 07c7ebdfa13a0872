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
from coralq_workloads.table import Workload
from coralq_workloads.timeline import recorded_timeline

FEWEST_JOBS = 200
MOST_EXAMPLES = 100_000  # Of one log, which bounds the memory of training.


@dataclass(frozen=True)
class Examples:
    """In order of submission."""

    features: NDArray[np.float32]  # (jobs, features)
    request_s: NDArray[np.float64]
    runtime_s: NDArray[np.float64]

    @classmethod
    def of(cls, workload: Workload, rows: NDArray[np.int64] | None = None) -> Self:
        """Every job fills the history, and `rows` become examples: by default, an even spread of them."""
        rows = spread(np.arange(len(workload))) if rows is None else rows
        features = np.empty((len(rows), len(FEATURE_NAMES)), np.float32)
        history, describer, timeline = History(), Describer(), recorded_timeline(workload)
        jobs, told, seen = history.encode_log(workload), 0, 0
        while told < len(timeline):
            told, count = describer.describe(history, jobs, timeline, told, len(timeline))
            wanted = slice(*np.searchsorted(rows, [seen, seen + count]))
            features[wanted] = describer.features[rows[wanted] - seen]
            seen += count
        request_s = workload.jobs["request_s"].to_numpy(float)
        return cls(features, request_s[rows], workload.clipped_runtime_s[rows])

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


def unlabelled_features(workload: Workload, finished: int | None = None) -> NDArray[np.float32]:
    """The features of a log's unfinished jobs and of its first `finished` others, by default all."""
    unfinished = workload.unfinished.assign(runtime_s=0.0, wait_s=0.0)  # So they leave the history at once.
    jobs = pd.concat([workload.jobs, unfinished], ignore_index=True).sort_values("submit_s", kind="stable")
    wanted = (jobs.index >= len(workload)) | (jobs.index < (len(workload) if finished is None else finished))
    return Examples.of(replace(workload, jobs=jobs), spread(np.flatnonzero(wanted))).features


def require_enough(log: Workload, jobs: int, fewest: int = FEWEST_JOBS) -> None:
    if not jobs:
        log.require_jobs()
    if jobs < fewest:
        raise CoralQError(
            f"{log.name}: {jobs:,} usable jobs are too few to train on; it takes {fewest:,}. "
            "Export a longer period, or use the shipped model, which needs no training."
        )
