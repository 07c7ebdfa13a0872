import pandas as pd
import pytest

from coralq_backfill_sim import replay
from coralq_predictor import LastTwo
from coralq_workloads import read_log


def share_of_equal_starts(data, log, name, *arguments, **options):
    workload = read_log(data / "reference" / f"{log}-first5000.swf")
    theirs = pd.read_csv(data / "reference" / f"{log}-first5000-pyss-{name}.csv", index_col="job_id")["start"]
    ours = replay(workload, *arguments, **options).start_s
    return (ours == theirs[workload.jobs["job_id"].astype(int)]).mean()


@pytest.mark.parametrize("log", ["kth", "ctc"])
def test_easy_gives_the_same_starts(data, log):
    assert share_of_equal_starts(data, log, "easy") >= 0.985


@pytest.mark.parametrize("log", ["kth", "ctc"])
def test_easy_plus_plus_gives_most_of_the_same_starts(data, log):
    # pyss schedules after every event, and here each difference feeds back through the estimates.
    assert share_of_equal_starts(data, log, "easypp", "sjbf", LastTwo(), overrun="steps") >= 0.8


@pytest.mark.parametrize(
    ("file", "wait_s", "slowdown"),
    [
        ("KTH-SP2-1996-2.1-cln", 6839.8, 92.62),
        ("CTC-SP2-1996-3.1-cln", 14272.6, 49.57),
        ("SDSC-BLUE-2000-4.2-cln", 7691.1, 36.53),
    ],
)
def test_easy_gives_the_same_means_on_whole_logs(data, file, wait_s, slowdown):
    metrics = replay(read_log(data / "swf" / f"{file}.swf.gz")).metrics()
    assert (metrics.mean_wait_s, metrics.mean_bounded_slowdown) == pytest.approx((wait_s, slowdown), rel=0.03)
