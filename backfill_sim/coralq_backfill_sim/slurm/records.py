"""The numbers that both forms of the policy work on. Memory is in MiB, and times are on the log's clock."""

from typing import NamedTuple

NONE = -1
HIGHEST_PRIORITY = 2**32 - 1
JOBS, CPUS, MEMORY, NODES, GPUS, BILLING, PROCESSORS = range(7)  # What a limit counts.
BEST_FIT, LEAST_LOADED, LAST_NODE = range(3)  # How nodes of one weight are chosen.
NEVER, REQUEUE, CANCEL = range(3)  # What preemption does to a job.
VICTIM_SEARCHES = 3  # Slurm seeks victims so often, each time beginning with the most useful so far.
REQUEUE_DELAY_S = 120.0  # Slurm holds a requeued job until its old credential has expired.


class Option(NamedTuple):
    """A kind of job in one partition."""

    user: int
    association: int
    partition: int
    reservation: int  # The one that it runs in, or NONE.
    array: bool
    limit_s: float
    processors: int  # Its size as the log counts it. A pool knows nothing else.

    node_set: int
    nodes: int  # Zero for a job that takes any number of nodes.
    cpus: int  # On each node, for a job that needs the same on all. Otherwise zero,
    spread: int  # and this many in all, wherever they lie.
    memory: int  # On each node, or with a `spread` for each CPU.
    gpus: int  # On each node.
    whole: bool  # It shares no node.
    choice: int

    precedence: int  # Comes before priority: the right to preempt, a reservation, and PriorityTier.
    points: float  # The part of its priority that never changes.
    reserves: bool

    first_limit: int  # Its limits are `limits[first_limit:end_limit]`.
    end_limit: int
    least_cpus: int  # What it counts towards them, whichever nodes it gets.
    least_memory: int
    least_nodes: int
    least_gpus: int

    cpu_billing: float
    memory_billing: float
    node_billing: float
    gpu_billing: float
    bills_largest: bool
    usage_factor: float

    preempt_class: int  # Its row and column in the table of who preempts whom.
    preempt_level: int  # Those of a lower level are preempted first.
    preempt_mode: int
    grace_s: float
    exempt_s: float


class Limit(NamedTuple):
    counter: int  # The running jobs that count together.
    resource: int
    most: float  # Infinite where another limit overrides it, since the job still counts for the others.
    in_minutes: bool  # It caps the resource × the minutes that the jobs have left.


class Booking(NamedTuple):
    """A reservation or an outage."""

    start_s: float
    end_s: float
    known_s: float  # From when the scheduler knows of it.
    owner: int  # The reservation whose jobs may use it, or NONE.
    processors: int  # In a pool.


class Account(NamedTuple):
    """An association in the tree of shares. Root comes first, and parents before their children."""

    parent: int
    is_user: bool
    shares: float
    as_parent: bool  # Fairshare=parent.
    share_of_siblings: float
    share_of_all: float


class Applied(NamedTuple):
    """The site factor that a job really had: `first`, and after a wait of `later_s`, `later`."""

    first: float
    later: float
    later_s: float
    growth: float  # Either grows by this for each second of waiting,
    most: float  # up to this.


def applied_points(applied: Applied, waited_s: float) -> float:
    points = applied.later if waited_s >= applied.later_s else applied.first
    return min(points + applied.growth * waited_s, applied.most)


def stay_in_order(older: Applied, newer: Applied) -> bool:
    """Whether the factors of two jobs can never let the newer one overtake."""
    same = older.first == newer.first and older.later == newer.later and older.most == newer.most
    rising = older.later >= older.first and older.later_s == newer.later_s
    return same and older.growth == newer.growth >= 0 and (rising or older.later == older.first)


def billing(option: Option, cpus: int, memory: int, nodes: int, gpus: int) -> float:
    parts = (
        option.cpu_billing * cpus,
        option.memory_billing * memory,
        option.node_billing * nodes,
        option.gpu_billing * gpus,
    )
    return max(parts) if option.bills_largest else parts[0] + parts[1] + parts[2] + parts[3]


def amount(resource: int, option: Option, cpus: int, memory: int, nodes: int, gpus: int) -> int:
    """What a job with so much counts towards a limit."""
    if resource == BILLING:
        return int(billing(option, cpus, memory, nodes, gpus))
    return (1, cpus, memory, nodes, gpus, 0, option.processors)[resource]


def exceeds(limit: Limit, used: int, used_until: float, more: int, limit_s: float, now_s: float) -> bool:
    """`used_until` is the sum over the running jobs of their amount × the end of their time limit."""
    if limit.in_minutes:
        return used_until - used * now_s + more * limit_s > 60 * limit.most
    return more > 0 and used + more > limit.most


def offer(option: Option, cpus: int, free_cpus: int, free_memory: int, free_gpus: int) -> int:
    """The CPUs that a node of `cpus`, with so much free, has for this job. Zero if it cannot take part."""
    if (option.whole and free_cpus < cpus) or free_gpus < option.gpus:
        return 0
    if not option.spread:
        return free_cpus - free_cpus % option.cpus if free_memory >= option.memory else 0
    return min(free_cpus, free_memory // option.memory) if option.memory else free_cpus


def on_grid(origin_s: float, step_s: float, time_s: float) -> float:
    """The last time that is a whole number of steps from the origin, and not after `time_s`."""
    return origin_s + (time_s - origin_s) // step_s * step_s


def next_on_grid(origin_s: float, step_s: float, time_s: float) -> float:
    """The first such time that is not before `time_s`."""
    last_s = on_grid(origin_s, step_s, time_s)
    return last_s if last_s == time_s else last_s + step_s
