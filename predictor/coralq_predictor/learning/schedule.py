"""When to look at the serving model's record, and when to refit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

DEFAULT_INTERVAL_S = 6 * 3600.0
FEWEST_JOBS = 500
FEWEST_JUDGED_JOBS = 200
_GROWTH, _MOST_NEW_JOBS = 0.2, 20_000
_LONGEST_REST_S = 60 * 86400
_REVIEWS_PER_REFIT = 4


@dataclass
class Timing:
    """When each last happened, by the clock of the jobs' ends."""

    reviewed_s: float = 0.0
    refitted_s: float = 0.0
    serving_since_s: float = 0.0

    def due(
        self,
        now_s: float,
        interval_s: float,
        jobs: int,
        ended_since: Callable[[float, int], int],
        refitted: bool,
    ) -> Literal["refit", "review"] | None:
        """`jobs` have ended in all, and `ended_since(time_s, most)` counts up to `most` of the later ones.

        `refitted` is whether a refitted model serves, since no other is ever rolled back.
        """
        if now_s - self.reviewed_s < interval_s:
            return None
        enough = min(max(int(_GROWTH * jobs), FEWEST_JOBS), _MOST_NEW_JOBS)
        to_refit = FEWEST_JOBS if now_s - self.refitted_s >= _LONGEST_REST_S else enough
        if ended_since(self.refitted_s, to_refit) >= to_refit:
            return "refit"
        to_review = max(enough // _REVIEWS_PER_REFIT, FEWEST_JUDGED_JOBS)
        return "review" if refitted and ended_since(self.reviewed_s, to_review) >= to_review else None
