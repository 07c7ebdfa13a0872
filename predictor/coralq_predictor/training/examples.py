"""A log as training examples: each job's features as of its submission, and what became of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_predictor.features import describe_and_learn
from coralq_predictor.history import History
from coralq_workloads.table import Workload
from coralq_workloads.timeline import recorded_events

# Even in the logarithm for small ratios, even in the ratio above a tenth, and finer next to the limit.
RATIO_EDGES = np.round(
    [*np.geomspace(1e-5, 0.1, 25)[:-1], *np.linspace(0.1, 0.95, 35), 0.97, 0.985, 0.995, 1.0], 9
)
MOST_EXAMPLES = 100_000  # Of one log, which bounds the memory of training.


@dataclass(frozen=True)
class Examples:
    """In order of submission."""

    features: NDArray[np.float32]  # (jobs, features)
    request_s: NDArray[np.float64]
    runtime_s: NDArray[np.float64]

    @classmethod
    def of(cls, workload: Workload, most: int | None = MOST_EXAMPLES) -> Self:
        """Every job fills the history, and at most `most`, evenly spread, become examples."""
        workload.require_jobs()
        rows = (
            np.linspace(0, len(workload) - 1, min(len(workload), most or len(workload))).round().astype(int)
        )
        features = np.empty((len(rows), len(FEATURE_NAMES)), np.float32)
        history, seen = History(), 0
        for events in recorded_events(workload):
            batch = describe_and_learn(history, events).features
            wanted = slice(*np.searchsorted(rows, [seen, seen + len(batch)]))
            features[wanted] = batch[rows[wanted] - seen]
            seen += len(batch)
        return cls(
            features, workload.jobs["request_s"].to_numpy(float)[rows], workload.clipped_runtime_s[rows]
        )

    def __len__(self) -> int:
        return len(self.request_s)

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> Self:
        return type(self)(self.features[rows], self.request_s[rows], self.runtime_s[rows])

    @property
    def bins(self) -> NDArray[np.int64]:
        """The last bin is running to the limit."""
        return np.maximum(np.searchsorted(RATIO_EDGES, self.runtime_s / self.request_s, side="right") - 1, 0)
