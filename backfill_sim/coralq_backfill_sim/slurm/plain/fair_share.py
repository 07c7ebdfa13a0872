"""Each association's decayed usage, and the fair-share factor that follows from it."""

import math
from collections.abc import Sequence
from itertools import pairwise

from coralq_backfill_sim.slurm.records import Account
from coralq_backfill_sim.slurm.setup import Setup


class FairShare:
    """Like Slurm, it brings usage and factors up to date once in each PriorityCalcPeriod."""

    def __init__(self, setup: Setup) -> None:
        rules, tree = setup.rules, setup.tree
        self._rules, self._tree, self._resets_s = rules, tree, sorted(setup.resets_s, reverse=True)
        self.calculated_s = rules.origin_s
        self._usage = list(setup.usage)
        self._rate = [0.0] * len(tree)  # What the running jobs are billed for a second,
        self._correction = [0.0] * len(tree)  # and what that misses of this period, by their starts and ends.
        self._running = [0] * len(tree)
        self._factors: list[float] = []

    def advance(self, now_s: float) -> None:
        period_s = self._rules.calc_period_s
        while self.calculated_s + period_s <= now_s:
            self.calculated_s += period_s
            kept = self._rules.decay
            while self._resets_s and self._resets_s[-1] <= self.calculated_s:
                kept = 0.0 * self._resets_s.pop()
            parts = zip(self._usage, self._rate, self._correction, strict=True)
            self._usage = [max(usage + rate * period_s + more, 0.0) * kept for usage, rate, more in parts]
            self._correction, self._factors = [0.0] * len(self._tree), []

    def charge(self, association: int, rate: float, jobs: int, now_s: float) -> None:
        """A job that is billed at this rate starts (`jobs` is 1) or ends (−1)."""
        self._running[association] += jobs
        self._rate[association] = self._rate[association] + jobs * rate if self._running[association] else 0.0
        self._correction[association] -= jobs * rate * (now_s - self.calculated_s)

    def factor(self, association: int) -> float:
        if not self._factors:
            rank = fair_tree_factors if self._rules.fair_tree else classic_factors
            self._factors = rank(self._tree, self._usage, self._rules.dampening)
        return self._factors[association]


def fair_tree_factors(tree: list[Account], own_usage: Sequence[float], _: float = 1.0) -> list[float]:
    """Walk the tree depth first, the least served first, and give each user their rank ÷ the users.

    What ties with its elder sibling begins at the rank of the user before it. Slurm's manual says that tied
    accounts are merged, but its code does this.
    """
    usage, children = _with_children(tree, own_usage), _children(tree)
    levels = [_level(account, used) for account, used in zip(tree, usage, strict=True)]
    users = sum(account.is_user for account in tree)
    factors, rank, untied_rank = [0.0] * len(tree), users, users
    stack = [(0, False)]
    while stack:
        number, tied = stack.pop()
        if tree[number].is_user:
            rank = rank if tied else untied_rank
            factors[number], untied_rank = rank / users, untied_rank - 1
        ordered = sorted(children[number], key=lambda each: (-levels[each], not tree[each].is_user))
        ties = [tied, *(levels[a] == levels[b] for a, b in pairwise(ordered))]
        stack += reversed(list(zip(ordered, ties, strict=False)))
    return factors


def classic_factors(tree: list[Account], own_usage: Sequence[float], dampening: float = 1.0) -> list[float]:
    """2 to the power of −(effective usage ÷ share), where effective usage leans towards the parent's."""
    usage, effective, factors = _with_children(tree, own_usage), [1.0], [0.0]
    for account, used in zip(tree[1:], usage[1:], strict=True):
        own = used / usage[0] if usage[0] else 0.0
        effective.append(
            own + (effective[account.parent] - own) * account.share_of_siblings if account.parent else own
        )
        share = account.share_of_all
        factors.append(math.pow(2.0, -effective[-1] / share / dampening) if share else 0.0)
    return factors


def _level(account: Account, usage: float) -> float:
    if account.as_parent:
        return math.inf
    return (account.shares / usage if usage else math.inf) if account.shares else 0.0


def _with_children(tree: list[Account], own_usage: Sequence[float]) -> list[float]:
    usage = list(own_usage)
    for number in range(len(tree) - 1, 0, -1):
        usage[tree[number].parent] += usage[number]
    return usage


def _children(tree: list[Account]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in tree]
    for number, account in enumerate(tree[1:], 1):
        if account.is_user or not account.as_parent:
            children[account.parent].append(number)
    return children
