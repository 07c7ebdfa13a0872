"""The arrays that the compiled kernels work on.

Coflows are numbered in order of arrival. An *endpoint* is one mapper or one reducer of one coflow. A coflow's
flows form a dense matrix, with one contiguous row for each reducer, so that the inner loops vectorise.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralq_emulation.traces.model import Trace

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Ports = NDArray[np.uint32]  # An unsigned index spares numba the check for a negative one.

# Stands for infinity, which fast-math code may not touch.
UNBOUNDED = 1e200
# Less than this is rounding error: of a flow, in bytes, and of a port, as a share of its capacity.
DUST_BYTES = 1e-3
DUST_SHARE = 1e-10

# How the active coflows are put in order.
FAIR, FIFO, SEBF, BYTES_SENT, PROGRESS, GIVEN_ORDER = range(6)
DISCIPLINES = {
    "fair": FAIR,
    "fifo": FIFO,
    "sebf": SEBF,
    "sent": BYTES_SENT,
    "progress": PROGRESS,
    "order": GIVEN_ORDER,
}


class Side(NamedTuple):
    """The sending or the receiving half of the switch."""

    first: Integers  # Coflow c has the endpoints first[c] to first[c + 1].
    port: Ports  # By endpoint.
    wanted: Ports  # Scratch: a list of the open ports that have flows to serve. The rest is by port.
    is_listed: NDArray[np.bool_]  # Scratch: all false, but while that list is made.
    free: Floats  # The rate that the plan has not yet given away.
    spare: Floats  # Scratch: `free`, less the flows that the other side holds back.
    load: Floats  # Scratch: the flows that share `spare`, or the bytes that wait here.
    level: Floats  # The most that one flow may get here. Its rate is the lower of its two levels.


class Flows(NamedTuple):
    remaining: Floats  # By flow.
    rate: Floats  # By flow; meaningful only in rows that are `moving`.
    row: Integers  # Reducer r has the flows row[r] to row[r + 1].
    live: Integers  # By reducer: its unfinished flows.
    moving: NDArray[np.bool_]  # By reducer: whether any of its flows has a rate.
    mapper_input: Floats  # Scratch, as long as the longest row.
    mapper_total: Floats  # Likewise.


class Coflows(NamedTuple):
    arrival_s: Floats
    finish_s: Floats  # UNBOUNDED until it finishes.
    width: Integers
    live: Integers
    sent: Floats
    queue: Integers
    rank: Floats  # A lower rank is served first,
    ticket: Integers  # and then a lower ticket.
    rate: Floats  # The sum over its flows, at the last plan.
    first_end_s: Floats  # From the last plan until one of its flows ends,
    last_end_s: Floats  # and until all have.


class State(NamedTuple):
    send: Side
    receive: Side
    flows: Flows
    coflows: Coflows
    active: Integers  # Its first `clock.active` entries are the active coflows, in order of service.
    ended: Integers  # Its first `clock.ended` entries are the finished coflows, in the order that they ended.
    pilots: NDArray[Any]  # Its first `clock.pilots` records, of the type PILOT, are the pilot flows.
    thresholds: Floats  # By queue: the key at which a coflow leaves it. UNBOUNDED for the last queue.
    clock: NDArray[Any]  # One record of the type CLOCK.
    discipline: int
    capacity: float  # Bytes per second at each port.
    credit_bytes: float
    slack: float


CLOCK = np.dtype(
    [
        ("now_s", "f8"),
        ("next_plan_s", "f8"),
        ("arrived", "i8"),
        ("active", "i8"),
        ("ended", "i8"),
        ("tickets", "i8"),
        ("pilots", "i8"),
        ("ahead_of_pilots", "i8"),  # How many coflows are served before the pilot flows.
        ("pauses", "i8"),  # Whether to stop when a coflow arrives or ends, or a pilot flow ends.
    ]
)
# `mapper` and `reducer` are endpoints.
PILOT = np.dtype([("coflow", "i8"), ("mapper", "i8"), ("reducer", "i8"), ("flow", "i8"), ("rate", "f8")])


def _offsets(lengths: Sequence[int] | Integers) -> Integers:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def make_side(ports_by_coflow: Sequence[Integers]) -> Side:
    # Only the ports in use get an entry, so a fabric may have any number of them.
    used, port = np.unique(np.concatenate(ports_by_coflow), return_inverse=True)
    first = _offsets([ports.size for ports in ports_by_coflow])
    wanted, is_listed = np.zeros(used.size, dtype=np.uint32), np.zeros(used.size, dtype=np.bool_)
    return Side(first, port.astype(np.uint32), wanted, is_listed, *(np.zeros(used.size) for _ in range(4)))


def make_flows(trace: Trace) -> Flows:
    remaining = np.concatenate([coflow.flow_bytes.ravel() for coflow in trace.coflows], dtype=np.float64)
    mappers = [coflow.mappers.size for coflow in trace.coflows]
    row = _offsets(np.repeat(mappers, [coflow.reducers.size for coflow in trace.coflows]))
    return Flows(
        remaining=remaining,
        rate=np.zeros(remaining.size),
        row=row,
        live=np.add.reduceat(remaining > 0, row[:-1], dtype=np.int64),
        moving=np.zeros(row.size - 1, dtype=np.bool_),
        mapper_input=np.zeros(max(mappers)),
        mapper_total=np.zeros(max(mappers)),
    )


def make_coflows(arrival_s: Floats, width: Integers) -> Coflows:
    count = arrival_s.size
    return Coflows(
        arrival_s=arrival_s,
        finish_s=np.full(count, UNBOUNDED),
        width=width,
        live=width.copy(),
        sent=np.zeros(count),
        queue=np.zeros(count, dtype=np.int64),
        rank=np.zeros(count),
        ticket=np.zeros(count, dtype=np.int64),
        rate=np.zeros(count),
        first_end_s=np.zeros(count),
        last_end_s=np.zeros(count),
    )
