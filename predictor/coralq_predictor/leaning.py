"""Leaning on a simple rule where it has lately been clearly better than the network, for one user.

The estimate then moves from the median towards the rule's answer, the further the larger its lead.
"""

import numpy as np

from coralq_common.compiling import inner_kernel
from coralq_predictor.segments import Record

RULE_COUNT = 3
LAST_SIMILAR, LAST_CLOSEST, REQUEST = range(RULE_COUNT)
_DECAY = 0.95  # For each job, so the errors are those of the last twenty or so.
_DOUBT_JOBS = 5  # With this many, half of a rule's lead is believed.
_MARGIN, _GAIN = 0.2, 1.5
_FULL_REACH = 0.4999


@inner_kernel
def score_rules(user: Record, receipt: Record, runtime: float) -> None:
    weight = 1 / np.sqrt(receipt.burst_jobs)
    decay = _DECAY**weight
    user.scored = decay * user.scored + weight
    user.network_error = decay * user.network_error + weight * abs(receipt.network - runtime)
    for rule in range(RULE_COUNT):
        user.rule_errors[rule] = decay * user.rule_errors[rule] + weight * abs(receipt.rules[rule] - runtime)


@inner_kernel
def leading_rule(user: Record) -> tuple[int, float]:
    """The best rule, and how far from the level 0.5 the estimate may go for it, if at all."""
    best = 0
    for rule in range(1, RULE_COUNT):
        if user.rule_errors[rule] < user.rule_errors[best]:
            best = rule
    if user.rule_errors[best] >= user.network_error:
        return best, 0.0
    lead = (1 - user.rule_errors[best] / user.network_error) * user.scored / (user.scored + _DOUBT_JOBS)
    return best, min(_GAIN * (lead - _MARGIN), _FULL_REACH)
