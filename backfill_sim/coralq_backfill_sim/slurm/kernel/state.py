"""The records that the kernel works on. Lists are linked through indexes, and end in NONE."""

from typing import NamedTuple, get_type_hints

import numpy as np

from coralq_backfill_sim.kernel.state import Records
from coralq_backfill_sim.modes import SiteFactor
from coralq_backfill_sim.slurm.records import Account, Applied, Booking, Limit, Option
from coralq_backfill_sim.slurm.setup import Rules
from coralq_workloads.timeline import Answers, Timeline

AT_EVENTS, AT_QUEUE, AT_PASSES = range(3)  # Where an instant goes on, after a pause for estimates.


def _record(*tuples: type, whole: str = "", real: str = "", flags: str = "") -> np.dtype[np.void]:
    """The fields of these named tuples, and then further ones by their type."""
    fields = [field for each in tuples for field in get_type_hints(each).items()]
    fields += [
        (name, kind) for names, kind in ((whole, int), (real, float), (flags, bool)) for name in names.split()
    ]
    return np.dtype(fields, align=True)


OPTION, LIMIT, BOOKING, APPLIED = _record(Option), _record(Limit), _record(Booking), _record(Applied)

MACHINE = _record(
    Rules,
    SiteFactor,
    # The used lengths of the lists in `State`; `points` is zero while the profile is out of date.
    whole="ending returning listed points grouped entered heaped open_count offered planned current logged "
    # How far the sorted inputs have been read, and the arrivals that have yet to join the queue.
    "arrived withdrawn edges_passed resets_passed joining "
    "free free_share running waiting preemptable most_options column stage stamp work awaited",
    real="now calculated_s horizon_s short_s last_short_s whole_s backfill_s priorities_s revision_s "
    # A forecast stops at `until_s`, or when the row `awaited` starts, and may round times (see `coarse_s`).
    "until_s coarseness",
    # `stuck`: no waiting job could start. `unsure`: that is not known. The next two say what is out of date.
    flags="changed stuck unsure factors_old open_old closing",
)

JOB = _record(
    whole="kind group next_sibling first_share nodes cpus gpus option",
    real="arrival_s since_s runtime_s withdraw_s start_s end_s planned_s planned_end_s",
    flags="waiting running preempted requeued placed",  # `placed`: it is running when it arrives.
)
# `position` is its place in `State.group_order`, and `first_entry` that of its first option in a pass.
GROUP = _record(whole="kind first last position first_entry", real="rank_s soft_s merit")
# A group in one partition, during a pass. `late`: its next job cannot start now. `beyond`: nor be planned.
ENTRY = _record(whole="group option reserved", flags="late beyond")
RUNNING = _record(whole="row size", real="start_s planned_end")

ACCOUNT = _record(
    Account,
    whole="first_child end_child running",
    real="usage rate correction total level effective factor",
    flags="tied",
)
COUNTER = _record(whole="used node_row", real="used_until")  # Its row in `jobs_on`, if it counts nodes.
TALLY = _record(whole="stamp count")  # A count that is zero unless its stamp is this pass's.

NODE = _record(
    whole="cpus memory gpus weight cpus_per_unit free_cpus free_memory free_gpus first_share first_plan",
    real="ready_s",  # While a job is planned: its earliest start on this node.
    flags="closed",
)
SHARE = _record(whole="node cpus memory gpus next_of_job next_on_node", real="end_s")  # On a node, by end.
PLAN = _record(whole="next", real="from_s until_s")  # On a node, by start.
OFFER = _record(whole="node cpus end", flags="tried taken")  # `end` and `tried` are of the stretch it begins.


class Queue(NamedTuple):
    jobs: Records  # JOB
    options: Records  # OPTION
    first_option: Records  # By kind.
    newest_group: Records  # By kind.
    groups: Records  # GROUP
    group_order: Records  # The first `grouped` are in use.
    entries: Records  # ENTRY
    order: Records  # A heap of the entries' next jobs.
    tallies: Records  # TALLY, a row for each thing that a pass counts.
    answers: Answers
    applied: Records  # APPLIED, by row, or empty.


class Events(NamedTuple):
    ends: Records  # A heap of rows,
    returns: Records  # as is this, of requeued jobs.
    withdrawals: Records  # Rows, in order.
    edges_s: Records
    joining: Records  # Rows.
    unrevised: Records  # By user.
    log: Timeline


class Accounting(NamedTuple):
    tree: Records  # ACCOUNT
    children: Records  # Each account's, in the order of the last ranking.
    stack: Records
    resets_s: Records
    limits: Records  # LIMIT
    counters: Records  # COUNTER
    jobs_on: Records  # By a counter's `node_row`, and node.
    preempts: Records
    preemptable: Records  # Running jobs, by class.


class Resources(NamedTuple):
    running: Records  # RUNNING. Ended jobs stay until it is tidied.
    bookings: Records  # BOOKING
    current: Records  # The bookings that are known and not over.
    profile: Records  # A pool's plan,
    probe: Records  # and the job that is sought a place in it.
    nodes: Records  # NODE
    node_sets: Records  # By set, partition or booking, and node: whether it belongs.
    partition_nodes: Records
    booked_nodes: Records
    open_nodes: Records  # Those with a free CPU.
    shares: Records  # SHARE
    plans: Records  # PLAN
    offers: Records  # OFFER
    best: Records  # A heap, to find the best few nodes.
    victims: Records  # Rows.


class State(NamedTuple):
    machines: Records  # MACHINE; there is one.
    queue: Queue
    events: Events
    accounting: Accounting
    resources: Resources
