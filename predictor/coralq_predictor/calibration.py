"""Keeping the upper quantile's coverage as a site drifts: adaptive conformal inference (Gibbs and Candès).

The distribution is read at a level that rises after each miss, and sinks a little after each hit. The two
balance when the share of hits is the quantile. The level's logit is shifted by the site's offset and by the
user's own. In the site's, each user counts for about one job a day, however many they submit. In the user's,
a job counts for less the more came just before it, since the tasks of an array hit or miss together.
"""

import numpy as np

from coralq_common.compiling import inner_kernel
from coralq_common.errors import CoralQError
from coralq_predictor.history import USER_SEGMENTS
from coralq_predictor.leaning import RULE_COUNT
from coralq_predictor.segments import Record

DEFAULT_QUANTILE = 0.9
_SITE_STEP, _USER_STEP = 0.01, 0.15
_LOWEST_OFFSET, _HIGHEST_OFFSET = -2.0, 4.0
_BURST_S, _DAY_S = 3600.0, 86400.0
_BURST_POWER = 0.75

SITE = np.dtype([(name, "f8") for name in ("quantile", "offset", "site_step", "user_step")])
# The daemon stores the next two as bytes. Any change to one must change its size, by which it is recognised.
TRACK_RECORD = np.dtype(  # A user's.
    [(name, "<f8") for name in ("offset", "last_submit", "burst_jobs", "day_jobs", "scored", "network_error")]
    + [("rule_errors", "<f8", (RULE_COUNT,))]
)
RECEIPT = np.dtype(  # What a job's end is compared with. All zero if its submission was not seen.
    [(name, "<f8") for name in ("upper", "burst_jobs", "day_jobs", "network")]
    + [("rules", "<f8", (RULE_COUNT,))]
)


class Calibration:
    """`users` has a track record for each user of a history, at the user's segment ÷ `USER_SEGMENTS`."""

    def __init__(self, quantile: float = DEFAULT_QUANTILE, offset: float = 0.0) -> None:
        if not 0 < quantile < 1:
            raise CoralQError(f"The quantile must lie between 0 and 1, such as 0.9, not {quantile}.")
        self.site = np.array([(quantile, offset, _SITE_STEP, _USER_STEP)], SITE)
        self.users = np.zeros(0, TRACK_RECORD)

    @property
    def offset(self) -> float:
        return float(self.site["offset"][0])

    def cover(self, segments: int) -> None:
        """Have a track record for every user of a history with so many segments."""
        if (missing := segments // USER_SEGMENTS - len(self.users)) > 0:
            self.users = np.concatenate([self.users, np.zeros(missing, TRACK_RECORD)])


@inner_kernel
def level(site: Record, user: Record) -> float:
    return float(1 / (1 + (1 - site.quantile) / site.quantile * np.exp(-site.offset - user.offset)))


@inner_kernel
def count_submission(user: Record, time: float, receipt: Record) -> None:
    gap, user.last_submit = abs(time - user.last_submit), time
    receipt.burst_jobs = user.burst_jobs = 1 + user.burst_jobs * np.exp(-gap / _BURST_S)
    receipt.day_jobs = user.day_jobs = 1 + user.day_jobs * np.exp(-gap / _DAY_S)


@inner_kernel
def calibrate(site: Record, user: Record, receipt: Record, runtime: float) -> None:
    """The weights are fixed at submission. By the order of ends, they would favour hits, which end first."""
    surprise = (runtime > receipt.upper) - (1 - site.quantile)
    site.offset = _bounded(site.offset + site.site_step * surprise / receipt.day_jobs)
    user.offset = _bounded(user.offset + site.user_step * surprise / receipt.burst_jobs**_BURST_POWER)


@inner_kernel
def _bounded(offset: float) -> float:
    return min(max(offset, _LOWEST_OFFSET), _HIGHEST_OFFSET)
