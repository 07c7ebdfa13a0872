"""Who may preempt whom. A job's class is its partition or its QOS, whichever the site preempts by."""

from typing import NamedTuple

import numpy as np

from coralq_backfill_sim.site.model import Partition, Qos, Site
from coralq_backfill_sim.slurm.records import CANCEL, NEVER, REQUEUE


class Standing(NamedTuple):
    """`Option` describes these fields."""

    preempt_class: int
    preempt_level: int
    preempt_mode: int
    grace_s: float
    exempt_s: float


class PreemptionRules:
    """`table[a, b]` says whether class `a` preempts class `b`. The last class is that of an unknown QOS."""

    def __init__(self, site: Site, partitions: tuple[Partition, ...]) -> None:
        self._rules, self._partitions = site.preemption, partitions
        self._qos_classes = {qos.name: number for number, qos in enumerate(site.qos)}
        if site.preemption.by == "partition":
            tiers = np.array([each.priority_tier for each in partitions])
            self.table = tiers[:, None] > tiers
        elif site.preemption.by == "qos":
            names = [*self._qos_classes, None]
            rows = [[name in qos.preempts for name in names] for qos in site.qos]
            self.table = np.array([*rows, [False] * len(names)])
        else:
            self.table = np.zeros((1, 1), bool)
        self._depths = np.zeros(len(self.table), np.int64)  # The longest chain of classes below each.
        for _ in self.table:
            self._depths = (self.table * (self._depths + 1)).max(axis=1)
        self.table &= self._depths[:, None] > self._depths  # In a circle, which Slurm refuses, nobody does.

    def standing(self, partition: int, qos: Qos) -> Standing:
        rules, holder = self._rules, self._partitions[partition]
        if rules.by == "none":
            return Standing(0, 0, NEVER, 0.0, 0.0)
        if rules.by == "partition":
            own, level, mode, grace_s = partition, holder.priority_tier, holder.preempt_mode, holder.grace_s
        else:
            own = self._qos_classes.get(qos.name, len(self._qos_classes))
            level, mode, grace_s = qos.priority, qos.preempt_mode, qos.grace_s
        action = {"off": NEVER, "cancel": CANCEL, "requeue": REQUEUE if rules.requeue else CANCEL}
        exempt_s = rules.exempt_s if qos.preempt_exempt_s is None else qos.preempt_exempt_s
        return Standing(own, level, action[mode or rules.mode], grace_s, exempt_s)

    def precedence(self, standing: Standing) -> int:
        """Slurm puts a job ahead of those that it may preempt. Partitions' tiers do so anyway."""
        return int(self._depths[standing.preempt_class]) if self._rules.by == "qos" else 0
