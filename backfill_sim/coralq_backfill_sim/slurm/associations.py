"""A site's accounts and users as one tree, to which a log's unknown users are added."""

from collections import defaultdict
from typing import Any

from coralq_backfill_sim.site.model import Association, Site
from coralq_backfill_sim.slurm.records import NONE, Account

_ROOT = "root"


class Associations:
    """`all[number]` is an association, and `parents[number]` the number of the account above it."""

    def __init__(self, site: Site) -> None:
        self.all: list[Association] = []
        self.parents: list[int] = []
        self._numbers: dict[tuple[str, str, str], int] = {}
        self._accounts = {each.account: each for each in site.associations if not each.user}
        self._first_account: dict[str, str] = {}
        self._add(self._accounts.get(_ROOT, Association(_ROOT)), NONE)
        for each in site.associations:
            account = self._account(each.account)
            if each.user and (each.account, each.user, each.partition) not in self._numbers:
                self._add(each, account)
                self._first_account.setdefault(each.user, each.account)
        self._flat = not site.associations
        self.added_users: set[str] = set()

    def of(self, user: str, account: str, partition: str) -> int:
        """A job's association. On a site that lists none, every user stands directly under root."""
        user = user or "(unknown)"
        account = _ROOT if self._flat else account or self._first_account.get(user, _ROOT)
        for key in ((account, user, partition), (account, user, "")):
            if key in self._numbers:
                return self._numbers[key]
        if not self._flat:
            self.added_users.add(user)
        return self._add(Association(account, user), self._account(account))

    def upwards(self, number: int) -> list[int]:
        """This association, and the accounts above it up to root."""
        chain = [number]
        while self.parents[chain[-1]] != NONE:
            chain.append(self.parents[chain[-1]])
        return chain

    def inherited(self, number: int, field: str) -> Any:
        values = (getattr(self.all[each], field) for each in self.upwards(number))
        return next((value for value in values if value not in (None, "")), None)

    def tree(self) -> list[Account]:
        """The children of an account with Fairshare=parent count as children of its parent."""
        parents = [NONE]
        for parent in self.parents[1:]:
            parents.append(parents[parent] if parent and self.all[parent].shares is None else parent)
        of_siblings: dict[int, float] = defaultdict(float)
        for each, parent in zip(self.all, parents, strict=True):
            of_siblings[parent] += each.shares or 0
        tree = [Account(NONE, False, 1.0, False, 1.0, 1.0)]
        for each, parent in zip(self.all[1:], parents[1:], strict=True):
            share = 1.0 if each.shares is None else each.shares / (of_siblings[parent] or 1)
            of_all = share * tree[parent].share_of_all
            tree.append(
                Account(parent, bool(each.user), each.shares or 0.0, each.shares is None, share, of_all)
            )
        return tree

    def _account(self, name: str) -> int:
        missing: dict[str, Association] = {}
        while (name, "", "") not in self._numbers:
            if name in missing:  # Its parents form a circle.
                name = _ROOT
            else:
                missing[name] = self._accounts.get(name, Association(name))
                name = missing[name].parent or _ROOT
        number = self._numbers[name, "", ""]
        for account in reversed(missing.values()):
            number = self._add(account, number)
        return number

    def _add(self, association: Association, parent: int) -> int:
        self._numbers[association.account, association.user, association.partition] = len(self.all)
        self.all.append(association)
        self.parents.append(parent)
        return len(self.all) - 1
