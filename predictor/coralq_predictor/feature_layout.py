"""The names and order of the features.

A model's card lists the features that it was trained on, by name. So add features freely, but never change
what a name means: stored models depend on it.

A `ratio` is a past runtime over the new job's request, capped at 1, and `used` is a runtime over its own
request. Features relative to the request carry over between sites; the absolute ones place the class edges.
"""

import numpy as np

from coralq_predictor.classes import CLASS_COUNT

JOB = np.dtype(
    [
        (name, "f4")
        for name in (
            "log_request",
            "log_size",
            "serial",
            "whole_hours",
            "whole_minutes",
            "log_request_change",  # Against the user's last finished job.
            "log_size_change",
            "log_request_of_largest",  # Against the longest request that the site saw lately.
            "log_size_of_largest",
        )
    ]
    + [("class_edge_ratio", "f4", (CLASS_COUNT - 1,))]
)

# Over the user's unfinished jobs: all of them, then those with the same request and size.
ACTIVE_GROUPS = ("active", "active_similar")
ACTIVE = np.dtype(
    [
        (name, "f4")
        for name in (
            "any",
            "log_queued",
            "log_running",
            "log_since_submit",
            "longest_ratio",  # Of the time that the running ones have run so far.
            "shortest_ratio",
            "longest_log_ratio",
            "shortest_log_ratio",
        )
    ]
)

# Over the latest finished jobs that resemble the new one. The `site` groups span all users, so their
# `ratio` is `used`. `context` is the same account, queue and request.
PAST_GROUPS = ("user", "request", "similar", "size", "name", "context", "site", "site_request")
USER, REQUEST, SIMILAR, SIZE, NAME, CONTEXT, SITE, SITE_REQUEST = range(len(PAST_GROUPS))
LAST_JOBS = 3
PAST = np.dtype(
    [
        (name, "f4")
        for name in (
            "any",
            "log_count",
            "log_since_end",
            "log_since_submit",
            "fast_ratio",
            "slow_ratio",
            "fast_log_ratio",
            "slow_log_ratio",
            "spread_log_ratio",
            "min_log_ratio",
            "max_ratio",
            "median_ratio",
            "slow_used",
            "slow_at_limit",
            "slow_instant",
            "slow_failed",
            "last_failed",
        )
    ]
    + [("last_ratio", "f4", (LAST_JOBS,)), ("last_log_ratio", "f4", (LAST_JOBS,))]
    + [("fast_class", "f4", (CLASS_COUNT,)), ("slow_class", "f4", (CLASS_COUNT,))]
)

# The user's last finished jobs, newest first, as a sequence.
RECENT_JOBS = 8
RECENT = np.dtype(
    [(name, "f4") for name in ("ratio", "log_ratio", "used", "same_request", "same_size", "log_since_end")]
)

# Those of Gaussier et al.'s history features (SC 2015) that the blocks above lack. Their time of day and of
# the week are left out: each log keeps its own clock, so neither would carry over to another site.
GAUSSIER = np.dtype(
    [
        (name, "f4")
        for name in (
            "mean_two_ratio",
            "mean_three_ratio",
            "mean_all_ratio",
            "log_mean_size",
            "log_size_of_mean",
            "log_mean_running_size",
            "log_occupied",
            "log_running_time_sum",
        )
    ]
)

FEATURES = np.dtype(
    [
        ("job", JOB),
        ("active", ACTIVE, (len(ACTIVE_GROUPS),)),
        ("past", PAST, (len(PAST_GROUPS),)),
        ("recent", RECENT, (RECENT_JOBS,)),
        ("gaussier", GAUSSIER),
    ]
)


def _names(prefix: str, block: np.dtype[np.void]) -> list[str]:
    names = []
    for name in block.names or ():
        shape = block[name].shape
        names += [f"{prefix}.{name}.{i}" for i in range(shape[0])] if shape else [f"{prefix}.{name}"]
    return names


FEATURE_NAMES = (
    *_names("job", JOB),
    *(name for group in ACTIVE_GROUPS for name in _names(group, ACTIVE)),
    *(name for group in PAST_GROUPS for name in _names(group, PAST)),
    *(name for age in range(RECENT_JOBS) for name in _names(f"recent.{age}", RECENT)),
    *_names("gaussier", GAUSSIER),
)
