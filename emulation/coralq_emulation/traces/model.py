"""A trace is a fabric's number of ports, and the coflows that arrive at it."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coralq_common.errors import CoralQError

# Beyond these, a float no longer tells one byte, or one millisecond, from the next.
MAX_FLOW_BYTES = 2**50
MAX_ARRIVAL_S = 1e10
MAX_INTEGER = 2**63 - 1

# A flow takes about 32 bytes in a simulation. Every pair of a mapper and a reducer counts, even if empty.
MAX_FLOWS = 100_000_000
MAX_COFLOWS = 1_000_000


def check_size(coflows: int, flows: int = 0) -> None:
    """Refuse a trace past the limits, before anything of that size is made."""
    for count, most, what in ((coflows, MAX_COFLOWS, "coflows"), (flows, MAX_FLOWS, "flows")):
        if count > most:
            raise CoralQError(
                f"A trace may have {most:,} {what}, and this has {count:,} or more. "
                "Use fewer ports or fewer coflows."
            )


def _frozen_integers(values: ArrayLike) -> NDArray[np.int64]:
    array = np.array(values, dtype=np.int64)
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, init=False)
class Coflow:
    """One shuffle. It is complete when its last flow is.

    `flow_bytes[r, m]` goes from port `mappers[m]` to port `reducers[r]`; 0 means that there is no such flow.
    The constructor rounds sizes to whole bytes and broadcasts them, so one number makes all flows equal.
    """

    id: int
    arrival_s: float
    mappers: NDArray[np.int64]
    reducers: NDArray[np.int64]
    flow_bytes: NDArray[np.int64]

    def __init__(
        self, id: int, arrival_s: float, mappers: ArrayLike, reducers: ArrayLike, flow_bytes: ArrayLike
    ) -> None:
        senders, receivers = _frozen_integers(mappers), _frozen_integers(reducers)
        if senders.size * receivers.size > MAX_FLOWS:
            raise CoralQError(
                f"coflow {id}: {senders.size:,} mappers × {receivers.size:,} reducers are too many. "
                f"A trace may have {MAX_FLOWS:,} flows."
            )
        sizes = np.rint(np.asarray(flow_bytes, dtype=np.float64))
        if not 0 <= id <= MAX_INTEGER:
            raise CoralQError(f"coflow {id}: an id must be a whole number from 0 to 2**63 - 1.")
        if not 0 <= arrival_s <= MAX_ARRIVAL_S:
            raise CoralQError(f"coflow {id}: the arrival must be from 0 to {MAX_ARRIVAL_S:g} s.")
        if senders.ndim != 1 or receivers.ndim != 1 or not senders.size or not receivers.size:
            raise CoralQError(f"coflow {id}: give a list of mappers and a list of reducers, neither empty.")
        if not (sizes.size and sizes.min() >= 0 and 0 < sizes.max() <= MAX_FLOW_BYTES):
            raise CoralQError(f"coflow {id}: flows must have 0 to 2**50 bytes, and one of them more than 0.")
        matrix = np.empty((receivers.size, senders.size), dtype=np.int64)
        try:
            matrix[...] = sizes
        except ValueError:
            raise CoralQError(f"coflow {id}: give a row of sizes per reducer, a column per mapper.") from None
        matrix.flags.writeable = False
        object.__setattr__(self, "id", int(id))
        object.__setattr__(self, "arrival_s", float(arrival_s))
        object.__setattr__(self, "mappers", senders)
        object.__setattr__(self, "reducers", receivers)
        object.__setattr__(self, "flow_bytes", matrix)

    @property
    def width(self) -> int:
        """The number of flows."""
        return int(np.count_nonzero(self.flow_bytes))

    @property
    def total_bytes(self) -> int:
        return int(self.flow_bytes.sum(dtype=np.float64))

    @property
    def bottleneck_bytes(self) -> int:
        """The most that one port sends or receives. Over the link rate, it is the least possible CCT."""
        most = 0.0
        for ports, axis in ((self.mappers, 0), (self.reducers, 1)):
            loads = self.flow_bytes.sum(axis, dtype=np.float64)
            if len(set(ports.tolist())) < ports.size:
                loads = np.bincount(np.unique(ports, return_inverse=True)[1], loads)
            most = max(most, loads.max())
        return int(most)


@dataclass(frozen=True, eq=False, init=False)
class Trace:
    """Coflows on ports 0 to `ports` - 1. The constructor sorts them by arrival; ties keep their order.

    `synthetic` says that a generator made or changed it, so that results on it are labelled.
    """

    ports: int
    coflows: tuple[Coflow, ...]
    synthetic: bool

    def __init__(self, ports: int, coflows: Iterable[Coflow], *, synthetic: bool = False) -> None:
        listed, flows = [], 0
        for coflow in coflows:
            listed.append(coflow)
            flows += coflow.flow_bytes.size
            check_size(len(listed), flows)
        ordered = tuple(sorted(listed, key=lambda coflow: coflow.arrival_s))
        if not ordered:
            raise CoralQError("A trace needs at least one coflow.")
        if len({coflow.id for coflow in ordered}) < len(ordered):
            raise CoralQError("Two coflows of the trace have the same id. Give each its own.")
        for coflow in ordered:
            used = coflow.mappers.tolist() + coflow.reducers.tolist()
            if min(used) < 0 or max(used) >= ports:
                raise CoralQError(f"coflow {coflow.id}: its ports must be from 0 to {ports - 1}.")
        object.__setattr__(self, "ports", int(ports))
        object.__setattr__(self, "coflows", ordered)
        object.__setattr__(self, "synthetic", synthetic)

    @property
    def total_bytes(self) -> int:
        return sum(coflow.total_bytes for coflow in self.coflows)

    def fingerprint(self) -> str:
        """A hash of the content, by which a policy's card recognises the traces that it was trained on."""
        digest = hashlib.sha256(str(self.ports).encode())
        for coflow in self.coflows:
            digest.update(f"|{math.floor(coflow.arrival_s * 1000 + 0.5)}|{coflow.mappers.size}|".encode())
            for values in (coflow.mappers, coflow.reducers, coflow.flow_bytes):
                digest.update(np.ascontiguousarray(values, dtype="<i8").data)
        return digest.hexdigest()[:16]
