import csv
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from coralq_cli.coflow.app import app
from coralq_cli.coflow.options import parse_thresholds
from coralq_cli.private_daemon import private_daemon
from coralq_daemon.coflow_service import CoflowService
from coralq_emulation import read_trace
from coralq_emulation.mdrl.settings import PRESETS
from coralq_emulation.policies import POLICY_NAMES
from coralq_workloads import CoralQError

POLICY = Path(__file__).parents[1] / "emulation/fixtures/version-1"


def coflow(*arguments):
    """Run a command in this process, which saves loading the compiled kernels and torch again."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("coflow") / "<b>trace.txt"
    coflow("generate", path, "--ports", 20, "--coflows", 60)
    return path


def test_simulate_compares_every_policy_as_json_csv_and_html(coralq, trace, tmp_path):
    report, table = tmp_path / "report.html", tmp_path / "cct.csv"
    summary = json.loads(
        coralq("coflow", "simulate", trace, "--json", "--report", report, "--cct", table).stdout
    )
    runs = {run["policy"]: run for run in summary["runs"]}
    assert tuple(runs) == POLICY_NAMES
    assert runs["fair"]["normalised_mean_cct"] == runs["fair"]["mean_cct_s"] / runs["mdrl"]["mean_cct_s"]
    by_bin = sum(
        summary["bins"][name]["coflows"] * part["mean_cct_s"] for name, part in runs["aalo"]["bins"].items()
    )
    assert by_bin / 60 == pytest.approx(runs["aalo"]["mean_cct_s"])
    rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row["policy"] == "sebf"]
    assert sum(float(row["cct_s"]) for row in rows) / 60 == pytest.approx(runs["sebf"]["mean_cct_s"])
    page = report.read_text()
    assert page.count("<img") == 3 and "&lt;b&gt;trace.txt" in page and "<b>" not in page


def test_a_generated_trace_is_labelled_and_no_other_is(trace, tmp_path):
    assert coflow("simulate", trace, "--policy", "aalo", "--json")["synthetic"]
    assert "synthetic" in coflow("simulate", trace, "--policy", "aalo") and "synthetic" in coflow(
        "inspect", trace
    )
    assert [int(field) for field in trace.read_text().splitlines()[0].split(" ")] == [20, 60]
    (tmp_path / "sheet.txt").write_text("2\t1\t\t\t\t\n1\t0\t1\t0\t1\t1:1.0\n")
    assert not coflow("inspect", tmp_path / "sheet.txt", "--json")["synthetic"]


def test_static_with_aalo_s_thresholds_is_aalo(trace):
    thresholds = "10,100MB,1000,1e4,1e5,1e6,1e7,1e8,1e9"
    aalo, static = coflow("simulate", trace, "--policy", "aalo", "--thresholds", thresholds, "--json")["runs"]
    assert (static["policy"], static["mean_cct_s"]) == ("static", aalo["mean_cct_s"])


def test_thresholds_take_units():
    assert parse_thresholds("512B, 1kB,2,1.5 GiB,1t", "--thresholds") == (
        512,
        2**10,
        2**21,
        1.5 * 2**30,
        2**40,
    )


def test_the_daemon_serves_the_policy_that_it_is_given(trace):
    with private_daemon("--coflow-policy", str(POLICY)) as address:
        served = coflow("simulate", trace, "--policy", "mdrl", "--server", address, "--json")
    assert served == coflow("simulate", trace, "--policy", "mdrl", "--model", POLICY, "--json")
    assert served != coflow("simulate", trace, "--policy", "mdrl", "--json")


def test_bad_input_exits_with_2(coralq, trace, tmp_path):
    (tmp_path / "bad.txt").write_text("2 1\n1 0 1 0 1 5:1.0\n")
    for arguments, message in [
        ([tmp_path / "bad.txt"], "bad.txt, line 2: reducer port 5 is out of range"),
        ([trace, "--thresholds", "100,10"], "Threshold 2 (10 MB) is not above threshold 1 (100 MB)"),
        ([trace, "--model", tmp_path], "card.json: cannot read it"),
        ([trace, "--server", f"unix:{tmp_path}/none.sock"], "No daemon answers"),
    ]:
        done = coralq("coflow", "simulate", *arguments, "--json", expect=2)
        assert message in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulate", "TRACE", "--policy", "best"], "not a coflow policy"),
        (["simulate", "TRACE", "--fabric", "ideal"], "not a fabric model"),
        (["simulate", "TRACE", "--link-mbit", "nan"], "link rate"),
        (["simulate", "TRACE", "--thresholds", "1,x"], "threshold 2 is 'x'"),
        (["simulate", "TRACE", "--progress-thresholds", POLICY / "static.json"], "not tuned for `progress`"),
        (["simulate", "TRACE", "--cct", "TRACE"], "being read"),
        (["simulate", "TRACE", "--cct", "OUT", "--report", "OUT"], "another output"),
        (["generate", "TRACE", "--perturb", "TRACE"], "being read"),
        (["generate", "OUT", "--perturb", "TRACE", "--coflows", "3"], "keeps its original's"),
        (["simulate", "TRACE", "--link-mbit", "0.0001", "--step", "0.01"], "choose a longer step"),
        (["generate", "OUT", "--ports", "9000"], "fewer ports"),
        (["generate", "OUT", "--load", "0"], "more than 0"),
        (["generate", "OUT", "--ports", "10000", "--coflows", "1000000"], "100,000,000 flows"),
        (["generate", "OUT", "--scale", "0"], "The factor is 0"),
        (["simulate"], "Give a TRACE"),
        (["simulate", "TRACE", "--step", "1e-12"], "The step is"),
        (["simulate", "TRACE", "--kind", "best"], "not a kind"),
        (["simulate", "TRACE", "absent.txt", "--cct", "OUT"], "absent.txt: cannot read it"),
        (
            ["simulate", "TRACE", "--seeds", "2", "--baseline", "rule", "--cct", "OUT"],
            "not among the policies",
        ),
        (["simulate", "TRACE", "--policy", "absent:Mine"], "No module named 'absent'"),
        (["train", "--out", "OUT", "--policy", "learned", "--steps", "5"], "learned takes --generations"),
        (["train", "--out", "OUT", "--resume"], "no run to resume"),
        (["train", "--out", "OUT", "--algorithm", "ppo"], "'ddpg' or 'td3'"),
        (["train", "--out", "OUT", "--thresholds", "1,2"], "needs all 9"),
        (["train", "--out", "TRACE"], "Choose another folder"),
    ],
)
def test_mistakes_are_explained_and_nothing_is_written(trace, tmp_path, arguments, message):
    before = trace.read_bytes()
    with pytest.raises(CoralQError, match=message):
        coflow(*({"TRACE": trace, "OUT": tmp_path / "out"}.get(word, word) for word in arguments))
    assert trace.read_bytes() == before and not list(tmp_path.iterdir())


def test_generate_writes_variants_and_inspect_reports_their_bins(trace, tmp_path):
    written = coflow("generate", tmp_path / "copy.gz", "--perturb", trace, "--skew", 0.5, "--json")
    assert written["bins"] == coflow("inspect", tmp_path / "copy.gz", "--json")["bins"]
    assert "LW (long, wide)" in coflow("generate", tmp_path / "light.txt", "--light-tail", trace)
    assert read_trace(tmp_path / "light.txt").total_bytes > read_trace(trace).total_bytes


def test_generate_sets_the_kind_the_scale_the_load_and_the_ports(trace, tmp_path):
    def facts(*flags):
        return coflow("generate", tmp_path / "out.txt", *flags, "--json")

    copy, moved = facts("--perturb", trace), facts("--perturb", trace, "--ports", 8)
    assert (moved["ports"], moved["flows"], moved["load"]) == (8, copy["flows"], pytest.approx(copy["load"]))
    small = facts("--perturb", trace, "--load", 0.9, "--scale", 0.01)
    assert (small["load"], small["total_bytes"]) == pytest.approx((0.9, copy["total_bytes"] / 100), rel=1e-3)
    light = ("--kind", "light", "--ports", 4, "--coflows", 40)
    assert facts(*light, "--shift", 100)["total_bytes"] > 20 * facts(*light)["total_bytes"]


def test_many_traces_are_paired_in_json_csv_and_html(trace, tmp_path):
    report, table = tmp_path / "report.html", tmp_path / "cct.csv"
    flags = (trace, "--seeds", 3, "--policy", "sebf", "--policy", "aalo")
    summary = coflow("simulate", *flags, "--cct", table, "--report", report, "--json")
    sebf, aalo = summary["runs"]
    assert (summary["baseline"], aalo["speedup"]) == ("aalo", 1)
    assert sebf["speedup"] > 1 > sebf["speedup_error"] > 0
    coflow("generate", tmp_path / "copy.txt", "--perturb", trace, "--seed", 2)
    (alone,) = coflow("simulate", tmp_path / "copy.txt", "--policy", "sebf", "--json")["runs"]
    assert alone["mean_cct_s"] == pytest.approx(sebf["mean_cct_by_trace_s"][1])
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert len(rows) == 3 * 2 * 60 and rows[-1]["trace"] == "<b>trace.txt, seed 3"
    assert "&lt;b&gt;trace.txt, seed 3" in report.read_text() and "<b>" not in report.read_text()
    assert f"{sebf['speedup']:.3f} ± " in coflow("simulate", *flags)


def test_a_class_of_one_s_own_runs_by_name(trace, tmp_path, monkeypatch):
    (tmp_path / "my_orders.py").write_text(
        "class Oldest:\n    def order(self, snapshot):\n        return [c.id for c in snapshot.coflows]\n"
        "class Broken:\n    def order(self, snapshot):\n        return 1 / 0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    flags = (
        "--policy",
        "my_orders:Oldest",
        "--policy",
        "fifo",
        "--slack",
        0,
        "--report",
        tmp_path / "r.html",
    )
    own, fifo = coflow("simulate", trace, *flags, "--json")["runs"]
    assert (own["policy"], own["mean_cct_s"]) == ("my_orders:Oldest", pytest.approx(fifo["mean_cct_s"]))
    with pytest.raises(CoralQError, match=r"ZeroDivisionError.*my_orders.py, line 6"):
        coflow("simulate", trace, "--policy", "my_orders:Broken")


def test_train_writes_a_learned_priority_that_simulate_and_the_daemon_take(trace, tmp_path):
    flags = (trace, "--policy", "learned", "--generations", 2, "--no-perturb", "--out", tmp_path)
    trained = coflow("train", *flags, "--json")
    aalo, own = coflow("simulate", trace, "--policy", "aalo", "--model", tmp_path, "--slack", 0.02, "--json")[
        "runs"
    ]
    assert own["policy"] == "learned" and own["trained_on_trace"]
    assert aalo["mean_cct_s"] / own["mean_cct_s"] == pytest.approx(trained["speedup_over_aalo"])
    served = CoflowService(tmp_path).GetCoflowPolicy(None, None)
    assert list(served.order_trained_on) == [read_trace(trace).fingerprint()]
    assert read_trace(trace).fingerprint() not in served.trained_on
    with pytest.raises(CoralQError, match="Choose a new folder"):
        coflow("train", *flags)


def test_searched_thresholds_are_labelled_on_their_training_trace(trace, tmp_path):
    out = tmp_path / "found.json"
    found = coflow("search", trace, "--out", out, "--generations", 2, "--no-perturb", "--slack", 0, "--json")
    flags = [trace, "--policy", "aalo", "--thresholds", out, "--slack", 0]
    aalo, static = coflow("simulate", *flags, "--json")["runs"]
    assert aalo["mean_cct_s"] / static["mean_cct_s"] == pytest.approx(found["speedup_over_aalo"])
    assert "training trace of static" in coflow("simulate", *flags)


def test_train_warns_of_too_few_steps_and_its_seed_reaches_the_search(trace, tmp_path, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    def searched(name, *flags):
        arguments = ["train", trace, "--out", tmp_path / name, "--steps", 400, *flags]
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert result.exit_code == 130 and "the actor will stay as it starts" in result.stderr
        return (tmp_path / name / "static.json").read_text()

    monkeypatch.setattr("coralq_emulation.mdrl.training.train", stop)
    assert searched("set", "--set", "seed=1") == searched("flag", "--seed", 1) != searched("default")


def test_thresholds_from_a_search_are_neither_overwritten_nor_resumed_on_other_traces(trace, tmp_path):
    static = shutil.copy(POLICY / "static.json", tmp_path)
    with pytest.raises(CoralQError, match="being read"):
        coflow("simulate", trace, "--thresholds", static, "--cct", static)
    with pytest.raises(CoralQError, match="differs in traces"):
        coflow("train", trace, "--out", tmp_path, "--resume")


def test_train_writes_a_policy_and_a_curve_and_resumes(trace, tmp_path):
    out = tmp_path / "policy"
    flags = [
        trace,
        "--out",
        out,
        "--no-perturb",
        "--set",
        "checkpoint_steps=64",
        "--set",
        "critic_only_steps=0",
    ]
    first = coflow("train", *flags, "--steps", 64, "--json")
    with pytest.raises(CoralQError, match="Add `resume=`"):
        coflow("train", *flags, "--steps", 128)
    second = coflow("train", *flags, "--steps", 128, "--resume", "--json")
    assert second["curve"][:1] == first["curve"] and second["curve"][1]["steps"] == 128
    assert (out / "learning-curve.png").read_bytes().startswith(b"\x89PNG")
    (run,) = coflow("simulate", trace, "--policy", "mdrl", "--model", out, "--json")["runs"]
    assert run["trained_on_trace"]
    settings = json.loads((out / "card.json").read_text())["training"]["settings"]
    assert settings["noise"] == PRESETS["unvaried"].noise != PRESETS["default"].noise


@pytest.mark.parametrize(("speedup", "warned"), [(1.1, True), (1.29, False)])
def test_train_warns_when_the_agent_loses_to_fixed_thresholds(trace, tmp_path, monkeypatch, speedup, warned):
    record = SimpleNamespace(
        best=SimpleNamespace(speedup_over_aalo=speedup, steps=1), static_speedup_over_aalo=1.3
    )
    monkeypatch.setattr("coralq_emulation.mdrl.training.train", lambda *_: record)
    arguments = ["train", trace, "--out", tmp_path / "out", "--thresholds", "1,2,3,4,5,6,7,8,9"]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0 and ("does worse than the fixed" in result.stderr) == warned
