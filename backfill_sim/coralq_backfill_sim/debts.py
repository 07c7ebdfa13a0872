"""What a user loses of `priority` mode's boost when their jobs outrun the estimates that earned it.

A job's boost is the shortness that its estimate has beyond its request's. Once the job has run for
`TOLERANCE` times that estimate, its processor-seconds count as taken, in proportion to the boost. The user's
loss is what they took as a share of all that they ran, and moves their later estimates towards their
requests. So nobody ranks worse than they would with no learning at all.

A job is judged by its estimate before any loss. Otherwise a user who kept on would be forgiven at intervals.
The daemon and the replay both keep a `Debts`.
"""

import heapq
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from coralq_backfill_sim.modes import SiteFactor, merit

TOLERANCE = 4.0
FREE_SHARE = 0.05  # Honest estimates are wrong too. Up to this share nothing is lost,
WHOLE_SHARE = 0.25  # and from this one, all that learning gives.
USE_HALF_LIFE_S = 7 * 86400.0
DEBT_HALF_LIFE_S = USE_HALF_LIFE_S / 2  # So the share halves each week, even for a user who runs nothing.
_LEAST_USE = 3600.0  # In processor-seconds. A few minutes are too little to judge a user by.
_SHORTNESS = SiteFactor(size_weight=0.0, power=2.0)


@dataclass(slots=True)
class _Run:
    account: "_Account"
    processors: float
    taking: float = 0.0
    has_ended: bool = False


@dataclass(slots=True)
class _Account:
    """One user's processor-seconds up to `time_s`, and the rates at which their running jobs add to them."""

    time_s: float
    used: float = 0.0
    taken: float = 0.0
    using: float = 0.0
    taking: float = 0.0
    # A heap of (when a job will have outrun its estimate, a tie-break, the job, its rate from then).
    overruns: list[tuple[float, int, _Run, float]] = field(default_factory=list)

    def advance(self, time_s: float) -> None:
        while self.overruns and self.overruns[0][0] <= time_s:
            since_s, _, run, taking = heapq.heappop(self.overruns)
            if not run.has_ended:
                self._accrue(since_s)
                run.taking = taking
                self.taking += taking
        self._accrue(time_s)

    def _accrue(self, time_s: float) -> None:
        if (span_s := time_s - self.time_s) > 0:
            self.used = _decayed(self.used, self.using, span_s, USE_HALF_LIFE_S)
            self.taken = _decayed(self.taken, self.taking, span_s, DEBT_HALF_LIFE_S)
            self.time_s = time_s


def _decayed(amount: float, rate: float, span_s: float, half_life_s: float) -> float:
    """An amount that decays while it grows at a steady rate."""
    lifetime_s = half_life_s / math.log(2)
    return amount + (amount - rate * lifetime_s) * math.expm1(-span_s / lifetime_s)


def after_loss_s(rank_s: float, request_s: float, loss_percent: int) -> float:
    """What a job ranks by, after its user's loss."""
    if not loss_percent or rank_s >= request_s:
        return rank_s
    rank_s = max(rank_s, 1.0)
    return rank_s * math.pow(request_s / rank_s, loss_percent / 100)


class Debts:
    """`saved` is what `save` gave. Jobs that ran then must be started again, and count from that time on."""

    def __init__(self, saved: Mapping[str, Sequence[float]] | None = None) -> None:
        self._accounts = {
            user: _Account(at_s, used, taken) for user, (at_s, used, taken) in (saved or {}).items()
        }
        self._runs: dict[Hashable, _Run] = {}
        self._order = count()

    def started(
        self, job: Hashable, user: str, time_s: float, processors: float, rank_s: float, request_s: float
    ) -> None:
        self.ended(job, time_s)
        account = self._accounts.get(user) or self._accounts.setdefault(user, _Account(time_s))
        account.advance(time_s)
        account.using += processors
        run = self._runs[job] = _Run(account, processors)
        if (allowed_s := TOLERANCE * max(rank_s, 1.0)) < request_s:
            boost = merit(_SHORTNESS, rank_s, 1, 1) - merit(_SHORTNESS, request_s, 1, 1)
            heapq.heappush(account.overruns, (time_s + allowed_s, next(self._order), run, processors * boost))

    def ended(self, job: Hashable, time_s: float) -> None:
        if run := self._runs.pop(job, None):
            account = run.account
            account.advance(time_s)
            run.has_ended = True
            account.using -= run.processors
            account.taking = account.taking - run.taking if account.using else 0.0

    def loss_percent(self, user: str, time_s: float) -> int:
        """From 0, for a user who keeps all of the boost, to 100."""
        if not (account := self._accounts.get(user)):
            return 0
        account.advance(time_s)
        share = account.taken / (account.used + _LEAST_USE)
        return min(max(round(100 * (share - FREE_SHARE) / (WHOLE_SHARE - FREE_SHARE)), 0), 100)

    def save(self, time_s: float) -> dict[str, list[float]]:
        """Plain numbers by user. Users who have run nothing for months are forgotten."""
        for account in self._accounts.values():
            account.advance(time_s)
        self._accounts = {user: each for user, each in self._accounts.items() if each.using or each.used >= 1}
        return {user: [each.time_s, each.used, each.taken] for user, each in self._accounts.items()}
