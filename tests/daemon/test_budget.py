import time

import pytest

from coralq_daemon.scheduler.budget import Budget, Cancelled


def test_no_interval_holds_more_calls_than_allowed_even_if_they_fail():
    budget, times = Budget(3, 1, 0.05), []
    for _ in range(10):
        with pytest.raises(OSError, match="down"), budget.dumps.call():
            times.append(time.monotonic())
            raise OSError("down")
    assert min(later - earlier for earlier, later in zip(times, times[3:], strict=False)) >= 0.05


def test_a_cancelled_budget_neither_waits_nor_calls():
    budget = Budget(1, 1, 3600)
    with budget.dumps.call():
        budget.cancel.set()
    for allowance in (budget.dumps, budget.updates):
        with pytest.raises(Cancelled), allowance.call():
            pytest.fail("the call was made")
