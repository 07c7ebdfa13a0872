"""`tune --site`, on sites whose best setting is known."""

import tomllib
from dataclasses import replace

import pytest

from coralq_backfill_sim import Metrics, SiteFactor, replay
from coralq_backfill_sim.site import read_site
from coralq_cli.tuning_advice import configuration, print_advice
from coralq_daemon.settings import Settings
from coralq_predictor import LastTwo
from coralq_studies import tune
from coralq_studies.choices import Choice, surely_gains
from coralq_studies.tuning import halves
from coralq_workloads import CoralQError, Workload, write_parquet
from released_interface import run

BY_AGE = "PriorityWeightAge=10000\n"
LOOSE = {"max_wait": "100x", "max_light_wait": "100x", "estimator": LastTwo, "seeds": 3}


def waves(honest, waves=10):
    """On one processor, the hour-long jobs of three users come just before another's brief ones.

    Only an `honest` request tells them apart.
    """
    wave = [(0, "heavy", 9000), *((200 + n, f"slow{n % 3}", 3600) for n in range(6))]
    wave += [(400 + n, "brief", 20) for n in range(13)]
    rows = [
        {
            "submit_s": number * 40_000 + at_s,
            "user": user,
            "runtime_s": runtime_s,
            "request_s": 60 + runtime_s if honest else 10_000,
            "processors": 1,
        }
        for number in range(waves)
        for at_s, user, runtime_s in wave
    ]
    return Workload.from_table(rows, 1)


@pytest.fixture
def conf(tmp_path):
    def write(text=BY_AGE):
        (tmp_path / "slurm.conf").write_text(text)
        return tmp_path / "slurm.conf"

    return write


def daemon_settings(tuning):
    return Settings.model_validate(tomllib.loads("\n".join(configuration(tuning, pbs=False)["settings"])))


def test_where_only_history_tells_short_jobs_the_learned_factor_is_chosen(conf):
    tuning = tune(waves(honest=False), site=conf(), modes=["priority"], **LOOSE)
    second = tuning.second_half
    assert (tuning.verdict, tuning.choice) == ("helps", tuning.best)
    assert second.control.choice == replace(tuning.choice, from_requests=True)
    assert second.control.verdict == "gain_did_not_hold"
    assert daemon_settings(tuning).factor == tuning.choice.factor
    searched = [each.factor for each in tuning.first_half.candidates if each.factor]
    assert all(len(set(values)) > 2 for values in zip(*searched, strict=True))


def test_the_test_s_figures_are_those_of_the_later_jobs_with_the_printed_lines(conf, capsys):
    log = waves(honest=True)
    tuning = tune(log, site=conf(), **LOOSE)
    assert tuning.verdict == "control_helps"
    lines = configuration(tuning, pbs=False)
    settings, site = daemon_settings(tuning), read_site(conf("\n".join([BY_AGE, *lines["slurm_conf"]])))
    assert settings.mode == "advisory" or settings.rank_by == "request"
    again = replay(halves(log)[1], "slurm", site=site, mode=settings.mode, factor=tuning.choice.factor)
    second = tuning.second_half
    chosen = next(
        each for each in (second.slurm_conf, second.control) if each and each.choice == tuning.choice
    )
    found = chosen.ranges["mean_bounded_slowdown"]
    assert found.low <= again.metrics().mean_bounded_slowdown <= found.high
    assert found.high < second.baseline["mean_bounded_slowdown"].low / 2
    print_advice(tuning, lines, log)
    assert "It needs no learned estimates" in " ".join(capsys.readouterr().out.split())


def test_a_change_to_slurm_conf_is_chosen_where_it_does_as_well(conf):
    """Without backfill, a job that needs both processors holds up brief ones that would fit."""
    wave = [(0, 9000, 1), (200, 600, 2), *((400 + n, 20, 1) for n in range(18))]
    rows = [
        {
            "submit_s": number * 20_000 + at_s,
            "runtime_s": runtime_s,
            "request_s": runtime_s,
            "processors": size,
        }
        for number in range(10)
        for at_s, runtime_s, size in wave
    ]
    tuning = tune(Workload.from_table(rows, 2), site=conf("SchedulerType=sched/builtin"), **LOOSE)
    assert (tuning.verdict, tuning.choice.mode) == ("control_helps", "advisory")
    assert tuning.second_half.learned.verdict == "helps"
    assert "PriorityWeightAge=10000" in tuning.best.changes
    assert any("only backfill uses them" in note for note in tuning.provenance.notes)
    assert configuration(tuning, pbs=False)["slurm_conf"]


@pytest.mark.parametrize("limit", [{"max_wait": "1h"}, {"max_light_wait": "1s"}])
def test_a_limit_rules_out_what_would_gain(conf, limit):
    tuning = tune(waves(honest=False), site=conf(), modes=["priority"], **LOOSE | limit)
    assert (tuning.verdict, tuning.choice) == ("over_limit", Choice())


def test_a_mode_that_the_daemon_would_refuse_is_not_tried(tmp_path):
    (tmp_path / "config.txt").write_text(
        "SLURM_VERSION = 22.05.8\nPriorityType = priority/multifactor\n"
        "PrioritySiteFactorPlugin = site_factor/ours\n"
    )
    tuning = tune(waves(honest=False), site=tmp_path, **LOOSE)
    assert {each.mode for each in tuning.first_half.candidates} == {"advisory"}
    assert sum("not tried" in note for note in tuning.provenance.notes) == 2


@pytest.mark.parametrize(
    ("ours", "sure"),
    [([70, 71, 72, 73, 99], True), ([70, 71, 72, 105, 106], False), ([97.5] * 5, False)],
)
def test_a_gain_must_be_both_sure_and_large_enough(ours, sure):
    def runs(slowdowns):
        return [Metrics(1, 0, 0, None, slowdown, 0, 0, 0) for slowdown in slowdowns]

    assert surely_gains(runs(ours), runs([98, 99, 100, 101, 102])) == sure


def test_only_a_close_fit_makes_a_recommendation(conf, tmp_path, capsys):
    log = waves(honest=False)
    wait_s = replay(log, "slurm", site=read_site(conf())).wait_s
    flags = ["--site", conf(), "--mode=priority", "--max-wait=9x", "--max-light-wait=9x", "--seeds=3"]
    write_parquet(replace(log, jobs=log.jobs.assign(wait_s=wait_s)), tmp_path / "close.parquet")
    result = run("tune", tmp_path / "close.parquet", *flags)
    assert result["fidelity"]["forecast"] and result["verdict"] == "helps"
    assert set(result["factor"]) == set(SiteFactor._fields)
    assert {"baseline", "control", "dcoral"} <= set(result["second_half"]["runs"])

    poor = tune(
        replace(log, jobs=log.jobs.assign(wait_s=wait_s / 5)), site=conf(), modes=["priority"], **LOOSE
    )
    print_advice(poor, configuration(poor, pbs=False), log)
    text = " ".join(capsys.readouterr().out.split())
    assert text.startswith("Not a forecast") and "no recommendation" in text and "Use these" not in text


def test_bad_limits_and_flags_name_their_cause(conf):
    with pytest.raises(CoralQError, match="max_light_wait='2'`: add a unit"):
        tune(waves(True), site=conf(), max_light_wait="2")
    with pytest.raises(CoralQError, match="adds to a site"):
        tune(waves(True), infer=True)
