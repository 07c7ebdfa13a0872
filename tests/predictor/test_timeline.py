import numpy as np
import pytest

from coralq_predictor import Dcoral, LastSimilar, evaluate
from coralq_workloads import Estimate, Estimator, Job, synthetic_log
from coralq_workloads import timeline as line


class OneByOne(Dcoral):
    def follow_timeline(self, workload, timeline, answers):
        return None


def eventful_timeline(workload):
    """Every job is revised before it starts, every third starts twice, and every seventh is withdrawn."""
    events = []
    for kind, time_s, row in line.recorded_timeline(workload).tolist():
        if kind == line.STARTED:
            events += [(line.REVISED, time_s, row)] + [(kind, time_s, row)] * (row % 3 == 0)
        events.append((line.WITHDRAWN if kind == line.FINISHED and row % 7 == 0 else kind, time_s, row))
    return np.array(events, line.EVENT)


def answers_of(estimator, workload, timeline):
    tell, answers = line.follow(estimator, workload, timeline, range(4))
    for first in range(0, len(timeline), 100):
        tell(first, min(first + 100, len(timeline)))
    return answers


def test_revisions_and_withdrawals_reach_a_plain_estimator_in_order():
    class Notes(Estimator):
        def estimate(self, job):
            return Estimate.point(1)

        def revise(self, job, time_s, start_s=None):
            heard.append(("revise", time_s))
            return Estimate.point(2)

        def started(self, job, time_s):
            heard.append(("started", time_s))

        def finished(self, job, time_s, runtime_s, state=""):
            heard.append(("finished", runtime_s))

    heard = []
    kinds = (line.SUBMITTED, line.STARTED, line.REVISED, line.STARTED, line.WITHDRAWN)
    timeline = np.array([(kind, time_s, 0) for time_s, kind in enumerate(kinds)], line.EVENT)
    assert answers_of(Notes(), synthetic_log(10), timeline)[0, line.UPPER] == 2
    assert heard == [("started", 1), ("revise", 2), ("started", 3), ("finished", 0)]


def test_arrays_and_objects_give_the_same_revised_answers():
    workload = synthetic_log(400)
    timeline = eventful_timeline(workload)
    quick, plain = (answers_of(kind(), workload, timeline) for kind in (Dcoral, OneByOne))
    assert quick[:, line.RANK] == pytest.approx(plain[:, line.RANK], abs=1)


def test_by_default_an_outlived_estimate_gives_way_to_the_request():
    estimator, job = LastSimilar(), Job("1", "ann", 0, 3600, 1)
    estimator.finished(job, 100, 100)
    assert estimator.revise(job, 5000).estimate_s == 100
    assert estimator.revise(job, 5000, start_s=4950).estimate_s == 100
    assert estimator.revise(job, 5000, start_s=4900)[:3] == (3600, 3600, 3600)


def test_following_a_log_writes_nothing_onto_the_estimator():
    estimator = LastSimilar()
    before = set(vars(estimator))
    evaluate(synthetic_log(100), estimator)
    assert set(vars(estimator)) == before
