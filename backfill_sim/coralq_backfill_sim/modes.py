"""What each of the daemon's modes does to a job. The daemon and the replays all call these functions.

They are plain arithmetic, which the kernels compile as it stands.
"""

import math
from typing import Literal, NamedTuple, TypeAlias, get_args

Mode: TypeAlias = Literal["advisory", "priority", "soft-limit"]
MODES: tuple[Mode, ...] = get_args(Mode)

SHORTEST_S = 10.0  # All jobs this short rank alike,
LONGEST_S = 86400.0  # and in `priority` mode so do all jobs this long.


class SiteFactor(NamedTuple):
    """The shape of `priority` mode's site factor."""

    strength: float = 3.0  # The most that a job can gain, as a multiple of `factor_scale`.
    size_weight: float = 0.6  # What being small is worth, where being short is worth 1.
    power: float = 2.0  # Above 1, it keeps most of the gain for the very shortest jobs.
    patience_s: float = 10 * 86400.0  # After this wait, any job has the whole gain.


def delay_s(window_s: float, rank_s: float) -> float:
    """How much later than it came a job ranks: nothing for the shortest, and the window for one of a day."""
    return window_s * math.log(max(rank_s, SHORTEST_S) / SHORTEST_S) / math.log(LONGEST_S / SHORTEST_S)


def window_points(points_per_second: float, window_s: float, rank_s: float) -> int:
    """The site factor that gives a job its head start within the window, priced as ageing."""
    return round(points_per_second * (window_s - delay_s(window_s, min(rank_s, LONGEST_S))))


def factor_scale(weight_fair_share: float, weight_age: float) -> float:
    """The points by which the site's own priority sets equal jobs apart."""
    return max(weight_fair_share, weight_age)


def merit(shape: SiteFactor, rank_s: float, size: float, machine: float) -> float:
    """From 0, for a job that holds the whole machine for a day, to 1."""
    short = 1.0 - delay_s(1.0, min(rank_s, LONGEST_S))
    small = 1.0 - math.log(min(size, machine)) / math.log(machine) if machine > 1 else 1.0
    return (math.pow(short, shape.power) + shape.size_weight * small) / (1.0 + shape.size_weight)


def merit_points(shape: SiteFactor, scale: float, job_merit: float, waited_s: float) -> int:
    """The site factor of a job. It grows with waiting, so that nobody starves."""
    patience_used = min(1.0, waited_s / shape.patience_s)
    return round(shape.strength * scale * (job_merit + (1.0 - job_merit) * patience_used))


def soft_limit_s(upper_s: float, limit_s: float) -> float:
    """Slurm's soft limit, in whole minutes. It is the hard limit where it would be no shorter."""
    return min(60.0 * max(1, math.ceil(min(upper_s, limit_s) / 60)), limit_s)
