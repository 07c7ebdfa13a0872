"""Whether a researcher's class keeps the contract of a coflow policy."""

from collections.abc import Callable
from typing import Any

from coralq_common.errors import CoralQError
from coralq_emulation.fabric import Fabric
from coralq_emulation.policies import Policy
from coralq_emulation.snapshot import Snapshot
from coralq_emulation.thresholds import check_thresholds
from coralq_emulation.traces.model import Coflow, Trace
from coralq_emulation.traces.traffic import traffic_trace
from coralq_studies.coflow.lineup import PolicyLike, entrant_of

_MOST_CALLS = 100_000

# Ids that are not positions, a port listed twice, missing flows, a single byte, ties, and a long silence.
_AWKWARD = Trace(
    4,
    [
        Coflow(900, 0, [0, 0, 1], [2, 3], [[4e8, 0, 1e8], [0, 3e9, 2e8]]),
        Coflow(7, 0, [0], [2], 1),
        Coflow(0, 0.5, [1], [3], 2e8),
        Coflow(31, 0.5, [1], [3], 2e8),
        Coflow(5, 1e5, [3], [3], 1e6),
    ],
)


def check_coflow_policy(policy: PolicyLike) -> None:
    """Raise `CoralQError` at the first breach. `policy` is a source's class, or its `module:Class`.

    A source answers every snapshot validly, leaves it as it was, lets time pass, and decides the same on the
    same trace. A threshold source also answers when no coflow is active.
    """
    from coralq_emulation.running import simulate  # numba takes a while to load.

    name, make, _ = entrant_of(policy)
    if (first := make()).source is None:
        raise CoralQError(f"{name} is part of the simulator, and has no source to check.")
    if first.discipline != "order":
        empty = Snapshot((), ports=4)
        try:
            check_thresholds(_Watched(first.source).thresholds(empty))
        except CoralQError as error:
            raise CoralQError(f"Policy {name!r}, with no active coflow: {error}") from error
    for trace in (_AWKWARD, traffic_trace("lognormal", ports=6, coflows=30, load=0.9)):
        once, again = (
            simulate(trace, Policy(name, _Watched(each.source), each.discipline), Fabric(slack=0.02)).cct_s
            for each in (make(), make())
        )
        if (once != again).any():
            raise CoralQError(
                f"Policy {name!r}: two runs of one trace differ. Seed its random numbers, and keep its state "
                "in the instance, not in the class or the module."
            )


class _Watched:
    def __init__(self, source: Any) -> None:
        self._source, self._calls = source, 0
        self.at_arrivals = getattr(source, "at_arrivals", False)
        self.needs_flows = getattr(source, "needs_flows", True)

    def thresholds(self, snapshot: Snapshot, /) -> Any:
        return self._ask(self._source.thresholds, snapshot)

    def order(self, snapshot: Snapshot, /) -> Any:
        return self._ask(self._source.order, snapshot)

    def _ask(self, method: Callable[[Snapshot], Any], snapshot: Snapshot) -> Any:
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise CoralQError(f"it was asked {_MOST_CALLS:,} times on a small trace. Give a longer hold_s.")
        before = [(dict(coflow.senders), dict(coflow.receivers)) for coflow in snapshot.coflows]
        try:
            answer = method(snapshot)
        except CoralQError:
            raise
        except Exception as error:  # This is the user's code, which may raise anything.
            raise CoralQError(f"it raised {type(error).__name__}: {error}.") from error
        if before != [(coflow.senders, coflow.receivers) for coflow in snapshot.coflows]:
            raise CoralQError("it changed a coflow's ports, which later snapshots share. Change a copy.")
        return answer
