"""A backfill simulator that replays job logs in closed loop with a runtime estimator."""

from coralq_backfill_sim.jitter import jittered
from coralq_backfill_sim.schedule import Metrics, Schedule
from coralq_backfill_sim.simulator import OVERRUN_RULES, POLICIES, replay

__all__ = ["OVERRUN_RULES", "POLICIES", "Metrics", "Schedule", "jittered", "replay"]
