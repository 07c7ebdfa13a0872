"""Boosted trees that learn a site's waits.

Which jobs are examples, and when the trees are fitted anew, depends only on the ledger up to that point.
"""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import xgboost

from coralq_studies.starts.features import Features, features_of
from coralq_studies.starts.kernel.queue import BY_ARRIVAL, BY_FAIR_SHARE, PLANS
from coralq_studies.starts.ledger import COVERAGE, Floats, Ledger, Questions, Rows, scaled

_FIRST_FIT, _GROWTH = 100, 1.1  # Trees are fitted when the ledger has so many jobs, and as it grows by this.
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 80, 40_000
_THINNING_JOBS, _THINNING_QUEUE = 30_000, 500  # With each so many, one more job in a row is passed over.
_FURTHEST_LAG = 3000
_BINS = 48
_SETTINGS = {
    "objective": "reg:quantileerror",
    "nthread": 1,
    "max_bin": _BINS,
    "max_depth": 6,
    "eta": 0.1,
    "colsample_bytree": 0.35,
    "min_child_weight": 20,
}
_ROUNDS = {0.5: 80, COVERAGE: 40}


def fit_points() -> Iterator[int]:
    """How many jobs the ledger has at each fit."""
    jobs = _FIRST_FIT
    while True:
        yield jobs
        jobs = max(int(jobs * _GROWTH), jobs + _FIRST_FIT)


def last_fit_point(jobs: int) -> int:
    return max(takewhile(lambda point: point <= jobs, fit_points()), default=0)


def example_rows(ledger: Ledger, first: int = 0) -> Rows:
    """A long log and a long queue are thinned, which bounds the cost."""
    rows = np.arange(first, len(ledger))
    crowd = rows - np.searchsorted(np.sort(ledger["end_s"]), ledger["arrival_s"][rows])
    every = 1 + rows // _THINNING_JOBS + np.maximum(crowd, 0) // _THINNING_QUEUE
    return first + np.flatnonzero(rows % every == 0)


class Trees:
    """With too few examples, they answer with the rough plans."""

    def __init__(
        self, features: Features, waits_s: Floats, weights: Floats, *, control: bool = False
    ) -> None:
        """A `control` sees no plans, and gives no bound."""
        self._first_column, self._boosters = PLANS * control, []
        if len(waits_s) >= _FEWEST_EXAMPLES:
            # Among many equal waits, a quantile's gradient would point nowhere.
            targets = scaled(waits_s) + np.random.default_rng(0).normal(0, 0.05, len(waits_s))
            examples = xgboost.QuantileDMatrix(
                features[:, self._first_column :], targets, weight=weights, max_bin=_BINS, nthread=1
            )
            self._boosters = [
                xgboost.train(_SETTINGS | {"quantile_alpha": level}, examples, _ROUNDS[level])
                for level in list(_ROUNDS)[: 1 if control else 2]
            ]

    @property
    def fitted(self) -> bool:
        return bool(self._boosters)

    def answer(self, features: Features) -> Floats:
        """(questions, 2): the likely wait and its bound, as `scaled` gives them."""
        if not self.fitted or not len(features):
            return np.sort(scaled(np.nan_to_num(features[:, [BY_FAIR_SHARE, BY_ARRIVAL]])).astype(float))
        answers = [each.inplace_predict(features[:, self._first_column :]) for each in self._boosters]
        return np.column_stack([answers[0], np.max(answers, axis=0)]).clip(min=0).astype(float)


class Examples:
    """Jobs as they arrived, and as they had waited for a while. They grow with the ledger."""

    def __init__(self) -> None:
        self._parts: list[tuple[Questions, Features]] = []
        self._seen = 0

    def trees(self, ledger: Ledger, jobs: int, *, control: bool = False) -> Trees:
        """Fit trees to what was known when the last of the first `jobs` arrived."""
        self.extend(ledger)
        questions = Questions.joined([each for each, _ in self._parts])
        start_s = ledger["start_s"][questions.row]
        known = (questions.known <= jobs) & (start_s < ledger["arrival_s"][jobs - 1])
        chosen = np.flatnonzero(known)[-_MOST_EXAMPLES:]
        features = np.concatenate([each for _, each in self._parts])[chosen]
        weights = _burst_weights(ledger["user"][questions.row[chosen]], questions.now_s[chosen])
        return Trees(features, (start_s - questions.now_s)[chosen], weights, control=control)

    def extend(self, ledger: Ledger) -> None:
        if self._seen < len(ledger):
            questions = _with_earlier_jobs(ledger, example_rows(ledger, self._seen))
            self._parts.append((questions, features_of(ledger, questions)))
            self._seen = len(ledger)


def _with_earlier_jobs(ledger: Ledger, rows: Rows) -> Questions:
    """Ask about each job on its arrival, and then at times about an earlier one that still waits."""
    arrivals = Questions.on_arrival(ledger, rows)
    lags = _FURTHEST_LAG ** (rows * (np.sqrt(5) - 1) / 2 % 1)  # Evenly spread, in the logarithm.
    earlier = np.maximum(rows - lags.astype(np.int64), 0)
    waits = (np.minimum(ledger["start_s"], ledger["end_s"])[earlier] > arrivals.now_s) & (earlier < rows)
    both = Questions.joined([arrivals, arrivals._replace(row=earlier).only(waits)])
    return both.only(np.argsort(both.known, kind="stable"))


def _burst_weights(users: Rows, times_s: Floats) -> Floats:
    """The jobs of one user in one hour share their fate, so together they teach less than as many others."""
    _, bursts, sizes = np.unique(users + 1j * (times_s // 3600), return_inverse=True, return_counts=True)
    weights = sizes[bursts] ** -0.5
    return np.asarray(weights * len(weights) / max(weights.sum(), 1), float)
