"""The poster's two tree baselines, on the same features as the networks.

Each is a classifier for the six classes, and a regressor for runtime ÷ request.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from xgboost import XGBClassifier, XGBRegressor

from coralq_predictor.feature_layout import FEATURE_NAMES, TRAINED_FEATURES
from coralq_predictor.training.examples import Examples, spread
from coralq_predictor.training.validation import Validation

_MOST_EXAMPLES = 100_000
_COLUMNS = [FEATURE_NAMES.index(name) for name in TRAINED_FEATURES]


def fit_trees(method: str, sources: Sequence[Examples], seed: int) -> Callable[[Examples], Validation]:
    """Train `random-forest` or `xgboost`, and return a function that scores it."""
    share = _MOST_EXAMPLES // len(sources)
    train = Examples.joined([source[spread(np.arange(len(source)), share)] for source in sources])
    common = {"random_state": seed, "n_jobs": torch.get_num_threads()}
    if method == "xgboost":
        boosting = {"max_depth": 6, "max_bin": 64, "colsample_bytree": 0.3, "min_child_weight": 10, **common}
        classifier = XGBClassifier(n_estimators=80, learning_rate=0.15, **boosting)
        regressor = XGBRegressor(
            n_estimators=300, learning_rate=0.05, objective="reg:absoluteerror", **boosting
        )
    else:
        forest = {"n_estimators": 100, "min_samples_leaf": 5, "max_features": "sqrt", "max_samples": 0.3}
        classifier = RandomForestClassifier(**forest, **common)
        regressor = RandomForestRegressor(**forest, **common)
    seen, labels = np.unique(train.classes, return_inverse=True)  # XGBoost wants no gaps between labels.
    classifier.fit(train.features[:, _COLUMNS], labels)
    regressor.fit(train.features[:, _COLUMNS], train.runtime_s / train.request_s)

    def score(examples: Examples) -> Validation:
        estimate_s = regressor.predict(examples.features[:, _COLUMNS]).clip(0, 1) * examples.request_s
        return Validation.of(
            examples, seen[classifier.predict(examples.features[:, _COLUMNS]).astype(int)], estimate_s
        )

    return score
