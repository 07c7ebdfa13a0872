"""`coralq replay --site`, on sites that are small enough to work by hand."""

import json
import re

import pandas as pd
import pytest

from coralq_backfill_sim import replay
from coralq_backfill_sim.site import read_site
from coralq_cli.private_daemon import private_daemon
from coralq_cli.sweep.grid import cells_of, read_grid
from coralq_workloads import CoralQError, synthetic_log
from released_interface import run

CONF = """
ClusterName=small
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
TopologyPlugin=topology/tree
PriorityType=priority/multifactor
PriorityWeightAge=100
PriorityWeightFairShare=10000
Include nodes.conf
PartitionName=main Nodes=c[1-4] Default=YES
PartitionName=<b>debug Nodes=d1
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A site, and a log whose waits are that site's own. Its last job fits no node."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "slurm.conf").write_text(CONF)
    (folder / "nodes.conf").write_text("NodeName=c[1-4] CPUs=8\nNodeName=d1 CPUs=2\n")
    log = synthetic_log(300, processors=32, users=8, load=0.95)
    jobs = log.jobs.assign(
        account=log.jobs["user"].str[-1], queue="main", submit_s=log.jobs["submit_s"] + 1.7e9
    )
    jobs.loc[(jobs["processors"] == 1) & (jobs.index % 2 == 0), "queue"] = "<b>debug"
    jobs["wait_s"] = replay(log.from_table(jobs, 34), "slurm", site=read_site(folder / "slurm.conf")).wait_s
    too_wide = jobs.tail(1).assign(job_id="wide", processors=3, queue="<b>debug", wait_s=0)
    columns = [
        "job_id",
        "user",
        "account",
        "queue",
        "submit_s",
        "wait_s",
        "runtime_s",
        "request_s",
        "processors",
    ]
    pd.concat([jobs, too_wide])[columns].to_csv(folder / "jobs.csv", index=False)
    return folder


@pytest.fixture(autouse=True)
def there(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_the_site_gives_its_own_waits_back_and_one_pool_does_not():
    result = run("replay jobs.csv --site slurm.conf")
    (only,), fit = result["runs"], result["fidelity"]
    assert (only["policy"], only["mode"], only["jobs"], result["processors"]) == (
        "slurm",
        "advisory",
        300,
        34,
    )
    assert only["light_users_mean_wait_s"] > 0 and only["p99_wait_s"] <= only["max_wait_s"]
    assert (fit["verdict"], fit["forecast"], fit["log_error"], fit["order_agreement"]) == (
        "close",
        True,
        0,
        1,
    )
    assert [each["partition"] for each in fit["partitions"]] == ["main", "<b>debug"]
    assert "TopologyPlugin" in " ".join(result["not_modelled"])
    assert (result["dropped"], only["left_out"][0]["job_ids"]) == ({"cannot_run": 1}, ["wide"])
    assert any(note.startswith("Job wide is left out, because") for note in result["notes"])

    pool = run("replay jobs.csv --policy easy")
    assert not pool["fidelity"]["forecast"] and pool["fidelity"]["order_agreement"] < 0.9
    assert "2 partitions (main, <b>debug) are replayed as one pool" in pool["notes"][0]


def test_a_what_if_is_set_beside_the_site_as_it_is():
    result = run("replay jobs.csv --site slurm.conf --set nodes.c1=+4")
    (changed,), before, effects = result["runs"], result["baseline"], result["effects"]
    assert changed["mean_wait_s"] < 0.5 * before["mean_wait_s"] and result["fidelity"]["log_error"] == 0
    main, debug = effects["by_partition"]
    assert main["after_s"] < 0.5 * main["before_s"] and debug["name"] == "<b>debug"
    for grouping in ("by_partition", "by_account", "by_size"):
        total_s = sum(each["jobs"] * each["after_s"] for each in effects[grouping])
        assert total_s / 300 == pytest.approx(changed["mean_wait_s"])
    assert effects["by_usage"][0]["after_s"] == pytest.approx(changed["light_users_mean_wait_s"])


def test_more_nodes_leave_the_same_jobs_wide(tmp_path):
    result = run("replay jobs.csv --site slurm.conf --set nodes.c1=+4 --schedule", tmp_path / "starts.csv")
    starts = pd.read_csv(tmp_path / "starts.csv")
    wide_s = starts["wait_s"][starts["processors"] >= 34 / 4].mean()
    assert result["runs"][0]["wide_mean_wait_s"] == pytest.approx(wide_s, abs=0.01)


def test_a_change_that_moves_no_job_says_so():
    notes = run("replay jobs.csv --site slurm.conf --set qos.nromal.MaxJobsPU=1")["notes"]
    assert "every job starts just when it does without" in " ".join(notes)


def test_the_terminal_and_the_page_open_with_the_verdict_and_count_what_a_change_strands(coralq, tmp_path):
    flags = "--site slurm.conf --set nodes.c1=-3 --infer --repeats 2 --report".split()  # noqa: SIM905
    text = " ".join(coralq("replay", "jobs.csv", *flags, tmp_path / "r.html").stdout.split())
    page = (tmp_path / "r.html").read_text()
    assert text.index("fit to the log is") < 40 and page.index("fit to the log is") < page.index('"answer"')
    for words in (
        "are not of the same jobs",
        "Job wide is left out",
        "Inferred caps",
        "TopologyPlugin",
        "could not run at all",
        "from 5 nodes to 2",
    ):
        assert words in text and words in page
    assert re.search("light users.*partition main.*account .*processors: ", text)
    assert all(title in page for title in ("By partition", "By account", "Light against heavy users"))
    assert "&lt;b&gt;debug" in page and "<b>debug" not in page


def test_a_mode_gets_dcoral_and_its_control_here_or_through_the_daemon():
    line = "replay jobs.csv --site slurm.conf --mode priority --mode soft-limit"
    result = run(line)
    assert [(each["mode"], each["estimator"]) for each in result["runs"]] == [
        ("priority", "dcoral"),
        ("soft-limit", "dcoral"),
    ]
    assert (result["control"]["mode"], result["control"]["estimator"]) == ("priority", "request")
    assert (
        len({each["mean_wait_s"] for each in (result["baseline"], result["control"], *result["runs"])}) == 4
    )
    with private_daemon() as address:
        assert run(line, "--server", address)["runs"] == result["runs"]
    (idle,) = run("replay jobs.csv --site slurm.conf --mode priority --strength 0")["runs"]
    assert idle["mean_wait_s"] == pytest.approx(result["baseline"]["mean_wait_s"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set PriorityWeightAge=1", "--set needs a Slurm site"),
        ("--policy slurm", "--policy slurm needs a Slurm site"),
        ("--infer", "--infer needs a Slurm site"),
        ("--site absent.conf", "absent.conf"),
        ("--site slurm.conf --set nonsense", "nonsense"),
        ("--site slurm.conf --mode fast", "Choose from advisory"),
        ("--site slurm.conf --strength 2", "Add --mode priority"),
        ("--site slurm.conf --mode priority --strength nan", "give 0 to"),
        ("--site slurm.conf --mode priority --strength 1 --window 2h", "not both"),
        ("--site slurm.conf --policy easy --mode priority", "Add --policy slurm"),
        ("--site slurm.conf --report nodes.conf", "being read"),
    ],
)
def test_mistakes_are_explained(flags, message):
    with pytest.raises(CoralQError, match=message):
        run(f"replay jobs.csv {flags}")


def test_a_sweep_takes_the_same_axes_and_knows_the_site_s_files(coralq, folder, tmp_path):
    for name in ("slurm.conf", "nodes.conf", "jobs.csv"):
        (tmp_path / name).write_text((folder / name).read_text())
    (file := tmp_path / "grid.toml").write_text(
        '[replay]\nlogs = ["jobs.csv"]\n'
        'options = {site = "slurm.conf", infer = false, set = {"nodes.c1" = ["+0", "+4"]}}'
    )
    same, more = json.loads(coralq("sweep", file, "--json").stdout)["rows"]
    assert (more["policy"], more["set.nodes.c1"], more["fidelity"], more["jobs_left_out"]) == (
        "slurm",
        "+4",
        "close",
        1,
    )
    assert more["mean_wait_s"] < same["mean_wait_s"] == more["baseline_mean_wait_s"]
    (tmp_path / "nodes.conf").write_text("NodeName=c[1-4] CPUs=9\nNodeName=d1 CPUs=2\n")
    assert not any(cell.finished for cell in cells_of(read_grid(file), file, tmp_path / "grid-results"))
