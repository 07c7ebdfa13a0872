"""Decayed usage, and the fair-share factors, which are computed only when a pass needs them."""

import math

import numpy as np

from coralq_backfill_sim.compiling import large_kernel
from coralq_backfill_sim.kernel.state import Record
from coralq_backfill_sim.slurm.kernel.state import Accounting
from coralq_common.compiling import inner_kernel


@inner_kernel
def advance_usage(machine: Record, accounting: Accounting) -> None:
    period_s = machine.calc_period_s
    while machine.calculated_s + period_s <= machine.now:
        machine.calculated_s += period_s
        kept = machine.decay
        while accounting.resets_s[machine.resets_passed] <= machine.calculated_s:
            kept = 0.0
            machine.resets_passed += 1
        if machine.weight_fair_share:
            for number in range(len(accounting.tree)):
                account = accounting.tree[number]
                account.usage = max(account.usage + account.rate * period_s + account.correction, 0.0) * kept
                account.correction = 0.0
            machine.factors_old = True


@inner_kernel
def charge(machine: Record, account: Record, rate: float, jobs: int) -> None:
    account.running += jobs
    account.rate = account.rate + jobs * rate if account.running else 0.0
    account.correction -= jobs * rate * (machine.now - machine.calculated_s)


@large_kernel
def update_factors(machine: Record, accounting: Accounting) -> None:
    tree, machine.factors_old = accounting.tree, False
    for number in range(len(tree)):
        tree[number].total = tree[number].usage
    for number in range(len(tree) - 1, 0, -1):
        tree[tree[number].parent].total += tree[number].total
    if machine.fair_tree:
        _rank_by_fair_tree(accounting)
        return
    for number in range(1, len(tree)):
        account = tree[number]
        account.effective = own = account.total / tree[0].total if tree[0].total else 0.0
        if account.parent:
            account.effective = own + (tree[account.parent].effective - own) * account.share_of_siblings
        if account.share_of_all:
            account.factor = math.pow(2.0, -account.effective / account.share_of_all / machine.dampening)


@inner_kernel
def _rank_by_fair_tree(accounting: Accounting) -> None:
    tree, children, stack, users = accounting.tree, accounting.children, accounting.stack, 0
    for number in range(len(tree)):
        account = tree[number]
        users += account.is_user
        account.level = account.shares / account.total if account.total else np.inf
        if account.as_parent or not account.shares:
            account.level = np.inf if account.as_parent else 0.0
    rank, untied_rank, stacked, stack[0] = users, users, 1, 0
    while stacked:
        stacked -= 1
        account = tree[stack[stacked]]
        if account.is_user:
            rank = rank if account.tied else untied_rank
            account.factor, untied_rank = rank / users, untied_rank - 1
        _sort_children(accounting, account)
        for position in range(account.end_child - 1, account.first_child - 1, -1):
            child = tree[children[position]]
            eldest = position == account.first_child
            child.tied = account.tied if eldest else child.level == tree[children[position - 1]].level
            stack[stacked] = children[position]
            stacked += 1


@inner_kernel
def _sort_children(accounting: Accounting, parent: Record) -> None:
    """An insertion sort, because their order changes little from one period to the next."""
    tree, children = accounting.tree, accounting.children
    for position in range(parent.first_child + 1, parent.end_child):
        child, slot = children[position], position
        while slot > parent.first_child and _before(
            tree[child], child, tree[children[slot - 1]], children[slot - 1]
        ):
            children[slot] = children[slot - 1]
            slot -= 1
        children[slot] = child


@inner_kernel
def _before(account: Record, number: int, other: Record, other_number: int) -> bool:
    if account.level != other.level:
        return bool(account.level > other.level)
    return bool(account.is_user if account.is_user != other.is_user else number < other_number)
