"""`coralq coflow emulate`, as a user runs it."""

import csv
import json
import os
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

import pytest

from coralq_cli.private_daemon import private_daemon
from coralq_emulation import Coflow, read_trace
from coralq_emulation.testbed.settings import FRAME_BYTES, PAYLOAD_BYTES, Settings

POLICY = Path(__file__).parents[1] / "emulation/fixtures/version-1"
RATE = Settings(link_mbit=10).payload_bytes_per_s
SLOW = ("--link-mbit", 10)


def test_the_default_comparison_with_every_output(mininet, coralq, trace_file, tmp_path):
    coflows = [Coflow(1, 0, [0, 1], [1, 2], 100_000), Coflow(2, 0.05, [0], [2], 20_000)]
    trace = trace_file(3, *coflows, name="<script>.txt")
    report, cct, saved = (tmp_path / name for name in ("report.html", "cct.csv", "saved.txt"))
    outputs = ("--report", report, "--cct", cct, "--save-trace", saved)
    done = coralq("coflow", "emulate", trace, "--repeats", 2, *outputs)

    names = ["fair", "aalo", "static", "mdrl", "progress", "learned"]
    order = [line.split()[4].rstrip(",") for line in done.stderr.splitlines() if line.startswith("Run ")]
    assert order == [*names, *names[1:], "fair"]
    assert all(f"\n{name} " in done.stdout for name in names)
    assert "Simulated" in done.stdout and "Q9" in done.stdout
    rows = list(csv.DictReader(cct.read_text().splitlines()))
    assert len(rows) == 6 * 2 * 2
    assert all(float(row["cct_s"]) > 0 and float(row["simulated_cct_s"]) > 0 for row in rows)
    assert read_trace(saved).total_bytes == 420_000
    page = report.read_text()
    assert page.count("<img") == 4 and "&lt;script&gt;" in page and "<script>" not in page


def test_bytes_move_down_the_bands_at_the_daemons_thresholds(mininet, emulate, trace_file, tmp_path):
    # A copy of an actor that can only answer with these thresholds, which nothing else knows.
    expected = [RATE * seconds for seconds in (0.4, 0.9, 1.5, 10, 20, 30, 40, 50, 60)]
    card = json.loads((POLICY / "card.json").read_text())
    card["action"] |= {"centre": [size / (RATE * 0.05) for size in expected], "reach_decades": 1e-9}
    (tmp_path / "card.json").write_text(json.dumps(card))
    (tmp_path / "actor.onnx").write_bytes((POLICY / "actor.onnx").read_bytes())
    growing = Coflow(1, 0, [0], [1], RATE * 1.9)

    with private_daemon(f"--coflow-policy={tmp_path}") as address:
        flags = ("--policy", "mdrl", "--server", address, "--repeats", 2)
        result = emulate(trace_file(2, growing), *SLOW, *flags).finish()

    assert result["status"] == "ok"
    overshoots = []
    for run in result["runs"][0]["repeats"]:
        assert (run["received_bytes"], run["missed_steps"]) == (growing.total_bytes, 0)
        assert all(c["thresholds_bytes"] == pytest.approx(expected) for c in run["threshold_changes"])
        assert [change["queue"] for change in run["queue_changes"]] == [1, 2, 3]
        for counters in (run["host_band_bytes"], run["switch_band_bytes"]):
            assert counters[5:] == [0] * 6
            passed = accumulate(size * PAYLOAD_BYTES / FRAME_BYTES for size in counters[1:4])
            overshoots.append([size - threshold for size, threshold in zip(passed, expected, strict=False)])
    # Demotion is never early. It is late by what is in flight, and on a busy machine by a little more.
    for at_threshold in zip(*overshoots, strict=True):
        assert 0 <= min(at_threshold) < RATE * 0.1


def test_a_dead_daemon_leaves_the_last_thresholds_in_force(mininet, emulate, trace_file):
    trace = trace_file(2, Coflow(1, 0, [0], [1], RATE * 1.5))
    with ExitStack() as daemon:
        address = daemon.enter_context(private_daemon())
        emulation = emulate(trace, *SLOW, "--policy", "mdrl", "--server", address, "--repeats", 3)
        emulation.wait_for("Run 1 of 3")
    result = emulation.finish()

    first, _, last = result["runs"][0]["repeats"]
    assert emulation.stderr.count("keeping the last thresholds") == 1
    assert any("gave no thresholds" in note for note in result["notes"])
    assert first["missed_steps"] == 0 < last["missed_steps"]
    assert len(last["threshold_changes"]) == 1 and last["received_bytes"] == result["total_bytes"]


def test_two_runs_at_once_and_one_of_them_without_root(mininet, emulate, trace_file):
    # In this user namespace, the command is user 1000 and has no capability, but can read the same files.
    as_user = ("unshare", "--map-user=1000", "--map-group=1000") if os.geteuid() == 0 else ()
    large = trace_file(40, *(Coflow(n, 100 * n, range(n, 40), range(20), 2**26) for n in range(10)))
    builtin = emulate(*SLOW, "--hosts", 3, "--policy", "fair", "--repeats", 2, prefix=as_user)
    builtin.wait_for("Calibration")
    scaled = emulate(large, *SLOW, "--duration", 1, "--policy", "aalo", "--repeats", 1)

    first, second = builtin.finish(), scaled.finish()
    for result in (first, second):
        assert result["runs"][0]["repeats"][0]["received_bytes"] == result["total_bytes"]
    assert first["synthetic"] and len(first["coflows"]) == 40
    assert "port p is on host p mod 6" in scaled.stderr and "sizes and thresholds ×" in scaled.stderr
    thresholds = second["runs"][0]["repeats"][0]["threshold_changes"][0]["thresholds_bytes"]
    assert thresholds[0] == pytest.approx(10 * 2**20 * second["scaling"]["size_factor"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--policy", "sebf"], "not a policy of the testbed"),
        (["--hosts", "1"], "Give 2 to 64"),
        (["--link-mbit", "nan"], "The link rate"),
        (["--qdisc", "fq"], "auto, prio or htb"),
        (["--step", "0"], "--step 0"),
        (["--duration", "5"], "scales a TRACE"),
        (["--no-kvm"], "Add --vm"),
        (["--model", "absent"], "card.json"),
        (["--cct", "same", "--report", "same"], "another output"),
        (["--vm", "--no-kvm", "--kernel", "absent"], "dpkg-deb --extract"),
        (["--thresholds", "2,1"], "increasing order"),
        (["--server", "unix:absent.sock"], "absent.sock"),
    ],
)
def test_bad_input_gets_one_message(mininet, coralq, tmp_path, flags, words):
    done = coralq("coflow", "emulate", "--json", *flags, expect=2, cwd=tmp_path)
    assert words in done.stderr and not done.stdout


def test_a_long_trace_is_not_run_unscaled(coralq, trace_file):
    trace = trace_file(2, Coflow(1, 0, [0], [1], 2**40))
    assert "--duration above 0" in coralq("coflow", "emulate", trace, "--duration", 0, expect=2).stderr


def test_missing_programs_are_named_with_their_packages(coralq, tmp_path):
    bare = {**os.environ, "PATH": str(tmp_path)}
    refusal = coralq("coflow", "emulate", expect=2, env=bare).stderr
    assert "mnexec" in refusal and "package mininet" in refusal and "package util-linux" in refusal

    (tmp_path / "coralq.toml").touch()
    with private_daemon() as address:
        flags = ("--config", tmp_path / "coralq.toml", "--server", address)
        doctor = json.loads(coralq("doctor", "--json", *flags, env=bare).stdout)
    cures = {check["name"]: check["cure"] for check in doctor["checks"] if check["section"] == "Testbed"}
    assert "mininet" in cures["mnexec"] and "qemu-system-x86" in cures["qemu-system-x86_64"]
