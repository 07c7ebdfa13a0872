"""Judging the serving model, and refitting a candidate. Needs the `train` extra."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from coralq_predictor.learning.outcome import Outcome, Trial
from coralq_predictor.learning.schedule import FEWEST_JUDGED_JOBS, Timing
from coralq_predictor.training.examples import MOST_EXAMPLES, Examples, ends_of, thinned
from coralq_predictor.training.fit import fit, importance
from coralq_predictor.training.network import Network
from coralq_predictor.training.settings import Settings
from coralq_predictor.training.validation import validate
from coralq_workloads.table import Workload

RECIPE = Settings(batch_size=256, learning_rate=7e-4, coral_weight=0, steps=400)
_EPOCHS = 6
_HELD_BACK_SHARE, _FEWEST_HELD_BACK, _MOST_JUDGED = 0.1, 100, 2000
_HALF_LIVES = 3  # Over the examples, so that the oldest weighs an eighth of the latest.


@dataclass(frozen=True)
class EndedExamples:
    """Examples in the order of their ends, with bursts thinned so that no array decides a trial."""

    examples: Examples
    end_s: NDArray[np.float64]

    @classmethod
    def of(cls, workload: Workload, crowd: bool, rows: NDArray[np.int64] | None = None) -> "EndedExamples":
        """By default, of as many of the latest jobs as a refit uses."""
        end_s = ends_of(workload)
        chosen = thinned(workload) if rows is None else rows
        chosen = chosen[np.argsort(end_s[chosen], kind="stable")][-MOST_EXAMPLES if rows is None else 0 :]
        return cls(Examples.of(workload, chosen, crowd=crowd), end_s[chosen])

    def until(self, now_s: float) -> "EndedExamples":
        stop = int(np.searchsorted(self.end_s, now_s, side="right"))
        known = slice(max(stop - MOST_EXAMPLES, 0), stop)
        return EndedExamples(self.examples[known], self.end_s[known])

    def count_since(self, time_s: float) -> int:
        return len(self.end_s) - int(np.searchsorted(self.end_s, time_s, side="right"))


def review(
    known: EndedExamples, networks: list[Network], timing: Timing, refit: bool
) -> tuple[Outcome, Network | None]:
    """`networks` are as in `Outcome.applied`. Return what was found, and the candidate if it won.

    The candidate starts from the base, so that no bad spell leaves a lasting mark. It is tried on the latest
    jobs, which it did not train on, and which ended after the last refit.
    """
    outcome, examples = Outcome(), known.examples
    served = min(known.count_since(timing.serving_since_s), _MOST_JUDGED)
    if len(networks) > 1 and served >= FEWEST_JUDGED_JOBS:
        outcome = Outcome(_trial(networks[-1], networks[-2], examples[-served:]))
    held_back = min(max(int(_HELD_BACK_SHARE * len(examples)), _FEWEST_HELD_BACK), _MOST_JUDGED)
    held_back = min(held_back, known.count_since(timing.refitted_s), len(examples) // 2)
    if not refit or held_back < _FEWEST_HELD_BACK:
        return outcome, None
    candidate = fine_tuned(networks[0], examples[:-held_back])
    serving = outcome.applied(networks, None)[-1]
    outcome = replace(outcome, candidate=_trial(candidate, serving, examples[-held_back:]))
    return outcome, candidate if outcome.promoted else None


def fine_tuned(base: Network, examples: Examples) -> Network:
    """Later examples count for more."""
    weights = importance(examples) * 2 ** np.linspace(-_HALF_LIVES, 0, len(examples))
    return fit(
        [examples],
        None,
        replace(RECIPE, steps=steps_for(len(examples))),
        base.for_one_site(),
        weights=[weights],
    )


def steps_for(examples: int) -> int:
    return min(_EPOCHS * examples // RECIPE.batch_size + 1, RECIPE.steps)


def _trial(network: Network, rival: Network, examples: Examples) -> Trial:
    ours, theirs = validate(network, examples), validate(rival, examples)
    return Trial(len(examples), ours.mae_s, theirs.mae_s, ours.loss, theirs.loss)
