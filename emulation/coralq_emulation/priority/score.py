"""The score. It takes numbers in the compiled simulator, and arrays everywhere else.

Sizes enter only as ratios, but for one logarithm with a weight of 1. So scaling every size changes no order.
"""

from typing import Any, NamedTuple

import numpy as np

# A coflow is scored again before its guessed flow size can have grown by this share, or, if it has long
# been waiting, after this share of its age.
_GROWTH = 0.3
_AGE_SHARE = 0.05
_MOST_LOG_RATIO = 3.0


class Sight(NamedTuple):
    """What is known of a coflow. Each field is a number, or an array with one for each coflow."""

    width: Any
    unfinished: Any
    busiest: Any  # Its unfinished flows at the port that has most.
    sent_bytes: Any
    finished_bytes: Any
    typical_bytes: Any  # The likely size of its flows, from finished coflows of a similar width,
    spread: Any  # and the standard deviation of that size's logarithm.
    most_rivals: Any  # The other coflows at its most crowded port,
    all_rivals: Any  # and summed over its ports.
    age_bytes: Any  # What a link has carried since it arrived.


class Weights(NamedTuple):
    """With the defaults, the score is the logarithm of unfinished flows × (bytes sent by each + a prior)."""

    prior: float = -1.0
    prior_by_spread: float = 0.0
    prior_once_sampled: float = 0.0
    unfinished: float = 1.0
    last_flows: float = 0.0
    concentration: float = 0.0
    share_left: float = 0.0
    share_done: float = 0.0
    root_share_done: float = 0.0
    sampled: float = 0.0
    sample: float = 0.0
    sample_by_share_done: float = 0.0
    typical_once_sampled: float = 0.0
    typical: float = 0.0
    typical_by_spread: float = 0.0
    spread: float = 0.0
    unsampled_width: float = 0.0
    unstarted: float = 0.0
    most_rivals: float = 0.0
    all_rivals: float = 0.0
    waiting: float = 0.0


UNTRAINED = Weights()


def log_ratio(size: Any, other: Any) -> Any:
    return np.minimum(np.maximum(np.log(np.maximum(size, 1e-9) / other), -_MOST_LOG_RATIO), _MOST_LOG_RATIO)


def score(weights: Weights, sight: Sight) -> tuple[Any, Any]:
    """Return the score, and the bytes that a link may carry before it is out of date."""
    finished = sight.width - sight.unfinished
    sampled = np.minimum(finished, 1.0)  # 1 once a flow has finished, and so shown its size.
    share_done, spread = finished / sight.width, np.minimum(sight.spread, _MOST_LOG_RATIO) - 1

    prior = np.exp(weights.prior + weights.prior_by_spread * spread + weights.prior_once_sampled * sampled)
    sent_by_each = np.maximum(sight.sent_bytes - sight.finished_bytes, 0.0) / sight.unfinished
    guess = sent_by_each + prior * sight.typical_bytes
    typical = log_ratio(sight.typical_bytes, guess)
    sample = log_ratio(sight.finished_bytes / np.maximum(finished, 1.0), guess)

    shape = (
        weights.unfinished * np.log(sight.unfinished)
        + weights.last_flows / sight.unfinished
        + weights.concentration * np.log(sight.busiest / np.sqrt(sight.unfinished))
    )
    with_sample = (
        weights.sampled
        + weights.share_left * np.log(sight.unfinished / sight.width)
        + weights.share_done * share_done
        + weights.root_share_done * np.sqrt(share_done)
        + (weights.sample + weights.sample_by_share_done * share_done) * sample
        + weights.typical_once_sampled * typical
    )
    without_sample = (
        (weights.typical + weights.typical_by_spread * spread) * typical
        + weights.spread * spread
        + weights.unsampled_width * np.log(sight.width) / _MOST_LOG_RATIO
        + weights.unstarted * (sight.sent_bytes == 0)
    )
    others = (
        weights.most_rivals * np.log(1 + sight.most_rivals)
        + weights.all_rivals * np.log(1 + sight.all_rivals)
        + weights.waiting * np.log(1 + sight.age_bytes / (sight.busiest * guess))
    )
    total = np.log(guess) + shape + sampled * with_sample + (1 - sampled) * without_sample + others
    return total, np.maximum(_GROWTH * sight.busiest * guess, _AGE_SHARE * sight.age_bytes)


def rule_score(sight: Sight) -> tuple[Any, Any]:
    """As `score`, for the control: unfinished flows × (bytes sent by each + the likely size of a flow).

    The sum is rounded down to a power of two, so that equal coflows do not take turns.
    """
    sent_by_each = np.maximum(sight.sent_bytes - sight.finished_bytes, 0.0) / sight.unfinished
    total = sight.unfinished * 2 ** np.floor(np.log2(sent_by_each + sight.typical_bytes))
    return total, score(UNTRAINED, sight)[1]
