"""A scheduler of your own, compared with EASY and with itself without learning.

python smallest_area.py [LOG]
coralq replay LOG --policy smallest_area:SmallestArea --estimator dcoral --report report.html
"""

import sys

from coralq_backfill_sim import ActiveJob, Backfill, SchedulerState
from coralq_cli.reports.replay import write_report
from coralq_studies import Variant, check_scheduler, compare
from coralq_workloads import read_log, synthetic_log


class SmallestArea(Backfill):
    """The job that is expected to use least goes first, but none passes one that has waited a day."""

    def order(self, state: SchedulerState) -> list[ActiveJob]:
        def area(each: ActiveJob) -> float:
            overdue = state.now_s - each.job.submit_s > 86400
            return 0 if overdue else each.estimate.rank_s * each.processors

        return sorted(state.queue, key=area)


if __name__ == "__main__":
    check_scheduler(SmallestArea)
    log = read_log(sys.argv[1]) if sys.argv[1:] else synthetic_log(1000)
    comparison = compare(log, [Variant(SmallestArea, "dcoral")])
    for variant in comparison.metrics:  # The baseline, the control and ours.
        print(variant.label, comparison.range(variant, "mean_bounded_slowdown"))
    print(write_report(comparison, "report.html"))
