import pytest

from coralq_workloads import CoralQError, synthetic, synthetic_log


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"jobs": 10**12}, "at most 10,000,000 jobs"),
        ({"users": 10**12}, "at most 1,000,000 users"),
        ({"processors": 10**30}, "at most 2,147,483,647 processors"),
        ({"jobs": 50, "load": 1e-320}, "thousands of years"),
    ],
)
def test_past_a_limit_it_is_refused(asked, message):
    with pytest.raises(CoralQError, match=message):
        synthetic_log(**asked)


def test_a_log_made_in_parts_is_the_same(monkeypatch):
    whole = synthetic_log(500).jobs
    monkeypatch.setattr(synthetic, "_JOBS_PER_PART", 37)
    assert len(whole) == 500 and synthetic_log(500).jobs.equals(whole)
