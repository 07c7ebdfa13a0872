"""The names and order of the features.

A model's card lists the features that it was trained on, by name. So add features freely, but never change
what a name means: stored models depend on it.

A `ratio` is a past runtime over the new job's request, capped at 1, and `used` is a runtime over its own
request. Features relative to the request carry over between sites; the absolute ones place the class edges.
"""

import numpy as np

from coralq_predictor.classes import CLASS_COUNT

LOG_SCALE = 0.25  # Brings logarithms to about the range of the other features.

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
# `groups` defines `step` and `closest`.
PAST_GROUPS = (
    "user",
    "request",
    "similar",
    "size",
    "name",
    "step",
    "closest",
    "context",
    "site",
    "site_request",
)
USER, REQUEST, SIMILAR, SIZE, NAME, STEP, CLOSEST, CONTEXT, SITE, SITE_REQUEST = range(len(PAST_GROUPS))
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

# What the `closest` group shares with the job, and more of its runtimes than `PAST` has.
TRAITS = ("request", "size", "resources", "name", "step", "family", "array", "context")
MATCH_JOBS = 8
MATCH = np.dtype(
    [
        (name, "f4")
        for name in (
            "log_waited",  # Since the job's submission, when it is revised.
            "new_step",
            "log_count",
            "mean_ratio",
            "at_limit",
            "median_log_ratio",
            "repeats",  # The share that ran about as long as the one before.
            "low_ratio",  # The quartiles.
            "high_ratio",
            "real_ratio",  # The mean of the last few that did not end early.
        )
    ]
    + [("shares", "f4", (len(TRAITS),)), ("log_ratio", "f4", (MATCH_JOBS,))]
)

# Over the user's running jobs that have clearly outlived the similar finished ones: all, and those with the
# same request, size and step. One that runs as expected is no news, however many there are.
RUNNING_GROUPS = ("running", "running_alike")
RUNNING = np.dtype(
    [
        (name, "f4")
        for name in (
            "any",
            "log_count",
            "longest_ratio",  # Of the time that they have run so far.
            "longest_log_ratio",
            "mean_ratio",
            "mean_log_ratio",
            "log_longest_of_usual",  # Against the closest jobs' median.
            "outlived_share",  # Of the closest jobs, by the longest.
        )
    ]
)

# These mean something else at each site, so only a model that is fine-tuned there takes them. A label sets
# one of its few columns, chosen by its hash.
LOCAL = np.dtype(
    [(name, "f4") for name in ("log_nodes", "log_memory", "log_gpus", "in_array")]
    + [("queue", "f4", (8,)), ("qos", "f4", (8,)), ("user", "f4", (32,)), ("step", "f4", (16,))]
)

FEATURES = np.dtype(
    [
        ("job", JOB),
        ("active", ACTIVE, (len(ACTIVE_GROUPS),)),
        ("past", PAST, (len(PAST_GROUPS),)),
        ("recent", RECENT, (RECENT_JOBS,)),
        ("gaussier", GAUSSIER),
        ("match", MATCH),
        ("running", RUNNING, (len(RUNNING_GROUPS),)),
        ("local", LOCAL),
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
    *_names("match", MATCH),
    *(name for group in RUNNING_GROUPS for name in _names(group, RUNNING)),
    *_names("local", LOCAL),
)
# A job array distorts these: those of waiting jobs, of sums, and of other users' jobs. Only models of format
# version 1 take them, and they are computed only for such a model.
_CROWD = ("active", "context.", "site", "gaussier.", "job.log_request_of_largest", "job.log_size_of_largest")
CROWD_FEATURES = frozenset(name for name in FEATURE_NAMES if name.startswith(_CROWD))
LOCAL_FEATURES = tuple(_names("local", LOCAL))
TRAINED_FEATURES = tuple(name for name in FEATURE_NAMES if name not in {*CROWD_FEATURES, *LOCAL_FEATURES})
