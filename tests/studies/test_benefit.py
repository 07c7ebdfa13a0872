"""`coralq benefit`, on a history whose counterfactual can be worked out by hand."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from coralq_daemon.logs import Problems
from coralq_daemon.scheduler.marks import Mark
from coralq_daemon.settings import Settings
from coralq_daemon.site import Site
from coralq_daemon.store import Applied, open_store
from coralq_predictor import Model
from coralq_proto.messages import add_events
from coralq_proto.v1 import runtime_pb2 as pb
from coralq_studies import benefit_of
from coralq_studies.applied import factors_of, with_applied
from coralq_workloads import CoralQError, Event, Job, Workload, read_log
from released_interface import run

BEGIN_S, WAVE_S, WAVES_OFF, WAVES_ON = 1_700_000_000, 20_000, 3, 8
CONF = "PriorityWeightAge=10000\nNodeName=n1 CPUs=1\nPartitionName=main Nodes=n1 Default=YES\n"


def history(brief_factors=(5000, 5000), changed_after_s=0):
    """In each wave a long job runs, and then another and a brief one wait. A factor lets the brief one pass.

    Yields each job, its start, its runtime, its first and last factor, and when that changed.
    """
    for wave in range(WAVES_OFF + WAVES_ON):
        at_s, on = BEGIN_S + wave * WAVE_S, wave >= WAVES_OFF
        passes = on and changed_after_s < 3000 and brief_factors[1] > 1000
        for place, (name, submit_s, start_s, runtime_s) in enumerate(
            [
                ("running", 0, 0, 3600),
                ("long", 200, 3700 if passes else 3600, 7200),
                ("<b>brief", 400, 3600 if passes else 10_800, 100),
            ]
        ):
            job = Job(str(3 * wave + place + 1), name, at_s + submit_s, 7200, 1, account=name, queue="main")
            factors = (brief_factors if place == 2 else (10, 10)) if on else None
            yield job, at_s + start_s, runtime_s, factors, job.submit_s + changed_after_s


def write_store(folder, jobs):
    with open_store(folder) as store:
        site = Site(Model(), store, Settings(), Problems())
        for job, start_s, runtime_s, factors, changed_s in jobs:
            request = pb.ReportRequest()
            life = [("submitted", job.submit_s, job), ("started", start_s, job)]
            life.append(("finished", start_s + runtime_s, job, runtime_s, "completed"))
            add_events(request.events, [Event(*each) for each in life])
            site.report(request.events)
            for factor in factors or ():
                site.record_applied([Applied(job.job_id, job.submit_s, factor, since_s=changed_s)])
    return folder


def write_sacct(path, jobs, comments=True):
    def clock(time_s):
        return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%S}"

    lines = [
        "JobID|User|Account|Submit|Start|ElapsedRaw|TimelimitRaw|ReqCPUS|State" + "|AdminComment" * comments
    ]
    for job, start_s, runtime_s, factors, _ in jobs:
        first, last = factors or (None, None)
        mark = Mark(9, 9, factor=last, old_factor=7, first=None if first == last else first)
        cells = [job.job_id, job.user, job.account, clock(job.submit_s), clock(start_s), runtime_s, 120, 1]
        lines.append("|".join(map(str, [*cells, "COMPLETED", *[f"ours factor=3 {mark}"] * comments])))
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benefit")
    (folder / "slurm.conf").write_text(CONF)
    write_store(folder / "state", history())
    write_sacct(folder / "marked.txt", history())
    write_sacct(folder / "plain.txt", history(), comments=False)
    return folder


def test_the_difference_is_the_one_worked_out_by_hand(folder):
    found = benefit_of(read_log(folder / "state"), folder / "slurm.conf", store=folder / "state", repeats=4)
    assert (found.verdict, found.fidelity.verdict) == ("helped", "close")
    assert found.provenance.jobs == found.jobs_with_factor == 3 * WAVES_ON
    assert found.recorded.mean_wait_s == pytest.approx((3500 + 3200) / 3)
    assert found.ratio("mean_wait_s").median == pytest.approx((3500 + 3200) / (3400 + 10_400), abs=0.01)
    assert found.wait_saved_s.median == pytest.approx(WAVES_ON * 7100, rel=0.02)
    assert found.fidelity.log_error < 0.02 < found.fidelity_without.log_error
    assert [each.name for each in found.effects.losers] == ["long"]


@pytest.mark.parametrize(("changed_after_s", "verdict"), [(1000, "helped"), (5000, "unclear")])
def test_a_factor_counts_only_from_when_the_job_had_it(folder, tmp_path, changed_after_s, verdict):
    store = write_store(tmp_path, history((10, 5000), changed_after_s))
    found = benefit_of(read_log(store), folder / "slurm.conf", store=store, repeats=3)
    assert (found.verdict, found.fidelity.verdict) == (verdict, "close")


def test_a_mark_s_last_factor_is_no_hindsight_either(folder, tmp_path):
    path = write_sacct(tmp_path / "jobs.txt", history((10, 5000), 5000))
    log = read_log(path, columns={"comment": "AdminComment"})
    assert benefit_of(log, folder / "slurm.conf", repeats=3).verdict == "unclear"


def marked(rows, processors=1):
    names = ("submit_s", "wait_s", "runtime_s", "request_s", "processors", "comment")
    return Workload.from_table([dict(zip(names, row, strict=True)) for row in rows], processors)


def test_harm_is_called_harm(folder):
    wave = [(0, 0, 3600, "factor=1"), (200, 10_600, 100, "factor=1"), (400, 3200, 7200, "factor=5000")]
    rows = [
        (n * WAVE_S + at, *times, 7200, 1, f"coralq[{mark}]") for n in range(5) for at, *times, mark in wave
    ]
    found = benefit_of(marked(rows), folder / "slurm.conf", repeats=3)
    assert found.verdict == "harmed" and found.wait_saved_s.high < 0


def test_soft_limits_are_replayed_too(tmp_path):
    """The brief job fits before the wide one only by its soft limit."""
    (tmp_path / "slurm.conf").write_text("PriorityWeightAge=10000")
    wave = [(0, 0, 3600, 3600, 1, "coralq[time_min=59]"), (200, 3400, 3600, 3600, 2, "")]
    wave.append((400, 20, 100, 7200, 1, "coralq[time_min=5]"))
    rows = [(n * WAVE_S + at, *rest) for n in range(5) for at, *rest in wave]
    found = benefit_of(marked(rows, 2), tmp_path / "slurm.conf", repeats=3)
    assert (found.verdict, found.jobs_with_soft_limit, found.jobs_with_factor) == ("helped", 10, 0)
    assert found.with_coralq.wait_s[2::3].max() < 100 < 6000 < found.without.wait_s[2::3].min()


def test_a_factor_grows_as_those_of_the_long_waits_did_and_begins_with_the_mode():
    before = [(0, 0, 9, 9, 1, ""), (10, 990, 9, 9, 1, "coralq[factor=70]")]
    long = [(2000 + n, 50_000, 9, 9, 1, "coralq[factor=600 first=100]") for n in range(10)]
    unmarked, waiting, grown, *_ = factors_of(with_applied(marked(before + long), None))
    assert grown == (100, 100, 50_000, 0.01, 600)
    assert (unmarked.first, unmarked.later, unmarked.growth) == (0, 0, 0)
    assert (waiting.first, waiting.later_s, waiting.later + 990 * waiting.growth) == (0, 990, 70)


def test_a_recurring_id_takes_the_nearest_record_even_in_another_time_zone(folder, tmp_path):
    old = [
        (job._replace(submit_s=job.submit_s - 9e6), at_s - 9e6, ran_s, (1, 1), 0)
        for job, at_s, ran_s, *_ in history()
    ]
    store = write_store(tmp_path, [*old, *history()])
    log = read_log(folder / "plain.txt", timezone="Asia/Tokyo")
    assert with_applied(log, store).jobs["first"].tolist() == [0] * 3 * WAVES_OFF + [10, 10, 5000] * WAVES_ON
    with pytest.raises(CoralQError, match="belong together"):
        with_applied(replace(log, epoch_s=log.epoch_s + 9e6), store)


def test_the_store_the_marks_and_both_together_agree(folder, monkeypatch):
    def ratios(arguments):
        result = run(f"benefit {arguments} --site=slurm.conf --repeats=3")
        assert result["verdict"] == "helped" and result["answer"].startswith("CoralQ helped")
        return result["ratios"]

    monkeypatch.chdir(folder)
    assert ratios("state") == ratios("marked.txt") == ratios("plain.txt --store=state")


def test_a_poor_fit_comes_first_in_the_text_and_the_page_and_names_stay_text(coralq, folder, tmp_path):
    (tmp_path / "slurm.conf").write_text(CONF.replace("CPUs=1", "CPUs=2"))
    page = tmp_path / "benefit.html"
    done = coralq("benefit", folder / "state", "--site", tmp_path / "slurm.conf", "--report", page)
    assert done.stdout.startswith("Not a forecast") and "In this model" in done.stdout
    text = page.read_text()
    assert text.index("Not a forecast") < text.index("In this model") < text.index("replayed without")
    assert "&lt;b&gt;brief" in text and "<b>brief" not in text and not re.search("https?:", text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("state", "Add --site"),
        ("plain.txt --site slurm.conf", "does not say what CoralQ did"),
        ("marked.txt --site slurm.conf --until 2023-11-15T06:00 --timezone UTC", "Advisory mode changes no"),
        ("plain.txt --site slurm.conf --store absent", "there is no store there"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_the_cause(folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    with pytest.raises(CoralQError, match=message):
        run(f"benefit {arguments}")
