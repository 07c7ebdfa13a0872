"""When the two passes run."""

import math
from collections.abc import Iterator

from coralq_backfill_sim.seam import ActiveJob, Scheduler, SchedulerState
from coralq_backfill_sim.slurm.plain.controller import Controller
from coralq_backfill_sim.slurm.plain.passes import backfill_pass, main_pass
from coralq_backfill_sim.slurm.records import next_on_grid, on_grid
from coralq_backfill_sim.slurm.setup import Setup


class SlurmScheduler(Scheduler):
    """A short main pass follows each submission and each end.

    A whole main pass runs every sched_interval, and backfill every bf_interval, if anything has changed: a
    job, a reservation, the priorities or an estimate.
    """

    def __init__(self, setup: Setup) -> None:
        self.controller, self._rules = Controller(setup), setup.rules
        self._edges_s = [math.inf, *reversed(setup.edges_s)]
        self._short_s = self._whole_s = self._backfill_s = self._priorities_s = self._revision_s = math.inf
        self._last_short_s = -math.inf
        self._unrevised: set[int] = set()  # Users who have had a job end.

    def schedule(self, state: SchedulerState) -> Iterator[ActiveJob]:
        rules, now_s = self._rules, state.now_s
        if self._take_events(state):
            self._whole_s = next_on_grid(rules.origin_s, rules.sched_interval_s, now_s)
            self._backfill_s = next_on_grid(rules.origin_s, rules.bf_interval_s, now_s)
        waiting = len(self.controller.queue)
        if min(self._short_s, self._whole_s) <= now_s:
            yield from main_pass(self.controller, state, whole=self._whole_s <= now_s)
        if self._backfill_s <= now_s and rules.backfill:
            yield from backfill_pass(self.controller, state)
        self._set_timers(state, started=len(self.controller.queue) < waiting)

    def _take_events(self, state: SchedulerState) -> bool:
        """Return whether anything changed."""
        rules, now_s, controller = self._rules, state.now_s, self.controller
        controller.fair_share.advance(now_s)
        users = {controller.end(job, now_s).option.user for job in state.ended}
        for job in state.arrived:
            controller.arrive(job, now_s)
        for job in state.withdrawn:
            controller.queue.remove(job)
        if state.ended or state.arrived:
            self._short_s = min(self._short_s, max(now_s, self._last_short_s + rules.batch_sched_delay_s))
        changed = bool(state.ended or state.arrived or state.withdrawn) or self._priorities_s <= now_s
        while self._edges_s[-1] <= now_s:
            changed, _ = True, self._edges_s.pop()
        if users and rules.live and not rules.soft_limits:
            self._unrevised |= users
            self._revision_s = next_on_grid(rules.origin_s, rules.revision_interval_s, now_s)
        if self._revision_s <= now_s:
            for siblings in controller.queue.of_users(self._unrevised):
                state.revise(siblings.jobs[0])
                controller.queue.adopt_revision(siblings)
                changed = True
            self._unrevised, self._revision_s = set(), math.inf
        return changed

    def _set_timers(self, state: SchedulerState, started: bool) -> None:
        rules, now_s, queue = self._rules, state.now_s, self.controller.queue

        def following(step_s: float) -> float:
            return on_grid(rules.origin_s, step_s, now_s) + step_s

        if self._short_s <= now_s:
            self._short_s, self._last_short_s = math.inf, now_s
        if started or self._whole_s <= now_s:
            self._whole_s = following(rules.sched_interval_s) if started else math.inf
        if started or self._backfill_s <= now_s:
            self._backfill_s = following(rules.bf_interval_s) if started else math.inf
        self._priorities_s = following(rules.calc_period_s) if queue and self.controller.runs else math.inf
        due_s = min(self._short_s, self._revision_s)
        if queue:
            due_s = min(due_s, self._whole_s, self._backfill_s, self._priorities_s, self._edges_s[-1])
        if due_s < math.inf:
            state.wake_at(due_s)
