"""From all of a log's finished jobs to the ones asked for, on a machine of known size."""

from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coralq_common.errors import CoralQError, option
from coralq_workloads.limits import MAX_DURATION_S, MAX_PROCESSORS, MAX_TIME_S
from coralq_workloads.readers.options import Options
from coralq_workloads.table import DATED_FROM_S

_LONGEST_HOLD_S = 365 * 86_400  # Where no start bounds it.


def in_partitions(
    jobs: pd.DataFrame, options: Options, numbers: Mapping[str, str], name: str
) -> NDArray[np.bool_]:
    """`numbers` gives SWF's number for each name in its header."""
    labels = jobs["partition"] if (jobs["partition"] != "").any() else jobs["queue"]
    names, present = {number: label for label, number in numbers.items()}, labels[labels != ""].value_counts()
    wanted = [options.partitions] if isinstance(options.partitions, str) else options.partitions
    for each in wanted:
        if each not in present and numbers.get(each) not in present:
            listed = ", ".join(f"{names.get(str(label), label)} ({n:,})" for label, n in present[:30].items())
            cure = f"It has: {listed}" if listed else f"It has none, so leave out {option('partitions')}"
            raise CoralQError(f"{name}: no job ran in the partition {each!r}. {cure}.")
    return labels.isin([*wanted, *filter(None, map(numbers.get, wanted))]).to_numpy()


def in_dates(
    unix_s: NDArray[np.float64], options: Options, zone: ZoneInfo | None, name: str
) -> NDArray[np.bool_]:
    """A job with no time is left in, to be dropped for that."""
    since = _unix_s(options.since, zone, "since") if options.since else -np.inf
    until = _unix_s(options.until, zone, "until") if options.until else np.inf
    if since >= until:
        raise CoralQError(f"{option('since', options.since)} is not before {option('until', options.until)}.")
    both = f"{option('since')} and {option('until')}"
    known = unix_s[(unix_s >= 0) & (unix_s <= MAX_TIME_S)]
    if len(known) and known.max() < DATED_FROM_S:
        raise CoralQError(f"{name}: its times are not dates, so leave out {both}.")
    if len(known) and not ((known >= since) & (known < until)).any():
        first, last = (
            f"{datetime.fromtimestamp(time, zone):%Y-%m-%d}" for time in (known.min(), known.max())
        )
        raise CoralQError(f"{name}: no job is within {both}. The log runs from {first} to {last}.")
    return ~((unix_s < since) | (unix_s >= until))


def _unix_s(text: str, zone: ZoneInfo | None, name: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError) as error:
        raise CoralQError(f"{option(name, text)}: write it like 2024-01-31 or 2024-01-31T08:00.") from error


def arriving_when_eligible(jobs: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """A held or dependent job joins the queue when it may start. Count those moved by over a minute."""
    delay_s = jobs["eligible_s"] - jobs["submit_s"]
    delay_s = delay_s.where((delay_s > 0) & (delay_s <= jobs["wait_s"].fillna(_LONGEST_HOLD_S)), 0)
    moved = jobs.assign(submit_s=jobs["submit_s"] + delay_s, wait_s=jobs["wait_s"] - delay_s)
    return moved, int(((delay_s > 60) & (jobs["runtime_s"] > 0)).sum())


def peak_in_use(jobs: pd.DataFrame, *, zero_waits_are_real: bool) -> int | None:
    """The most processors that the log shows at work at once. None when it does not say when jobs ran."""
    submit_s, wait_s, runtime_s, size = (
        jobs[name].to_numpy() for name in ("submit_s", "wait_s", "runtime_s", "processors")
    )
    ran = (runtime_s > 0) & (runtime_s <= MAX_DURATION_S) & (size > 0) & (size <= MAX_PROCESSORS)
    timed = ran & (wait_s >= 0) & (wait_s <= MAX_DURATION_S) & (submit_s >= 0) & (submit_s <= MAX_TIME_S)
    if timed.sum() <= ran.sum() / 2 or not (zero_waits_are_real or wait_s[timed].any()):
        return None
    start_s, held = (submit_s + wait_s)[timed], np.ceil(size[timed])
    order = np.argsort(np.concatenate([start_s + runtime_s[timed], start_s]), kind="stable")  # Ends first.
    peak = np.concatenate([-held, held])[order].cumsum().max()
    return int(min(max(peak, np.ceil(size[ran].max())), MAX_PROCESSORS))
