"""The page of `coralq replay --report`."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from coralq_cli.reports.replay import wording, write_report
from coralq_cli.reports.replay.timelines import mean_level
from coralq_studies import Variant, compare
from coralq_workloads import Workload, synthetic_log

HOSTILE = "<script>=cmd()$\\x$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] * bool(data.strip())


def study_of(workload, *runs, repeats=1, window_s=None):
    return compare(workload, runs, repeats=repeats, window_s=window_s)


@pytest.fixture
def three_jobs():
    """On one processor, boost lets c's ten minutes pass b's two hours."""
    times = {"submit_s": [0, 100, 200], "runtime_s": [3600, 7200, 660], "request_s": [3600, 7200, 660]}
    return Workload.from_table(
        times | {"processors": 1, "user": ["a", "b", "c"], "wait_s": [0, 3500, 10_600]}, 1
    )


def test_the_standard_report(coralq, tmp_path):
    jobs = synthetic_log(400, processors=32).jobs.assign(
        name=HOSTILE, user=lambda jobs: HOSTILE + jobs["user"]
    )
    jobs.assign(wait_s=60, submit_s=jobs["submit_s"] + 1.7e9).to_csv(log := tmp_path / "<b>.csv", index=False)
    done = coralq(
        "replay", log, "--processors", 32, "--report", tmp_path / "r.html", "--repeats", 2, "--json"
    )
    result, page = json.loads(done.stdout), Page(tmp_path / "r.html")
    opening = page.texts[page.texts.index("What would change on <b>.csv") + 1 :][:2]
    assert opening == [result["fidelity"]["message"], result["answer"]] and "with --site" in opening[0]
    assert len(re.findall(r"\.( |$)", result["answer"])) == 2
    assert "boost with DCORAL's estimates" in result["answer"]
    assert "boost alone" in result["answer"]
    assert f"{result['runs'][0]['mean_bounded_slowdown']:,.1f}" in page.texts
    sections = [
        "Requests against runtimes",
        "The policies",
        "Waits by job size and length",
        "Who gains and who loses",
    ]
    sections += ["Utilisation and queue length", "A busy stretch", "How far to trust the replay"]
    assert [text for text in page.texts if text in sections] == sections
    assert any(text.startswith("fair share") for text in page.texts)
    assert HOSTILE in page.texts
    assert not page.tags & {"script", "link", "iframe"}
    assert len(page.addresses) == 13
    assert all(address.startswith("data:image/png") for address in page.addresses)


def test_the_answer_for_a_case_worked_by_hand(three_jobs):
    study = study_of(three_jobs, Variant("boost", "request"), window_s=3600)
    # Slowdowns go from 1, 1.49 and 17.06 to 1, 1.58 and 6.15.
    assert wording.answer(study) == (
        "In this model, against EASY backfilling, boost with users' own requests would cut the mean slowdown "
        "by 55%, and "
        "the mean wait would fall from 78.3 min to 42.0 min. As for the cost, 33% of jobs would start over "
        "10 minutes later, the longest wait would fall from 2.9 h to 1.2 h, and wide jobs' mean wait would "
        "fall from 78.3 min to 42.0 min."
    )


def test_a_lucky_longest_wait_is_shown_beside_the_worst(three_jobs):
    study = study_of(three_jobs, Variant("boost", "request"), repeats=2)
    study.metrics[study.subject][1] = replace(study.metrics[study.subject][1], max_wait_s=36_000)
    assert "(10.0 h in the worst replay)" in wording.answer(study)


def test_a_loss_is_called_a_loss_and_a_tie_a_tie(three_jobs):
    assert "would raise the mean slowdown" in wording.answer(
        study_of(synthetic_log(500), Variant("fcfs", "request"))
    )
    assert "no clear difference" in wording.answer(
        study_of(three_jobs, Variant("fcfs", "request"), repeats=2)
    )
    assert "nothing to gain" in wording.answer(
        study_of(replace(three_jobs, processors=3), Variant("sjbf", "oracle"))
    )


def test_one_job_and_nothing_to_compare(tmp_path):
    write_report(compare(synthetic_log(1), [Variant()]), tmp_path / "r.html")
    shown = " ".join(Page(tmp_path / "r.html").texts)
    for words in ("Nothing else was replayed", "This log is synthetic", "records no waits"):
        assert words in shown


def test_mean_level():
    begin_s, end_s, weights = np.array([[0.0, 5], [10, 15], [2, 4]])
    assert mean_level(begin_s, end_s, weights, np.array([0.0, 10, 20, 30])).tolist() == [4, 2, 0]
