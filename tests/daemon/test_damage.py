"""A damaged store, backups, and restoring."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from coralq_daemon.store import FILE, StoreError
from coralq_daemon.store.backup import back_up, restore
from coralq_deploy.cluster import wait_for
from coralq_proto import Job
from coralq_workloads import CoralQError, read_log
from daemon_fixtures import Daemon, folder  # noqa: F401
from site_fixtures import end, history, recalled, send, site_in

USERS, JOBS, PAGE = 20, 200, 4096


def zero(path, pages):
    with path.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * PAGE)
            file.write(bytes(PAGE))


def pages_of(path, table):
    """The pages that hold the table's rows, in the order of its keys."""
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf' ORDER BY path"
        return [page for (page,) in connection.execute(query, [table])]


DAMAGE = {
    "eight pages of jobs": lambda path: zero(path, pages_of(path, "ended")[5:45:5]),
    "an index": lambda path: zero(path, pages_of(path, "ended_by_time")[-3:]),
    "the notes": lambda path: zero(path, pages_of(path, "notes")),
    "the first pages": lambda path: zero(path, range(1, 9)),
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "cut short": lambda path: os.truncate(path, path.stat().st_size - 4 * PAGE - 100),
    "cut to nothing": lambda path: os.truncate(path, 0),
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with site_in(state := tmp_path_factory.mktemp("sound")) as site:
        send(site, history(USERS, JOBS))
    return state


@pytest.fixture
def state(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "state")


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_and_every_user_gets_an_estimate(state, damage):
    DAMAGE[damage](state / FILE)
    before = (state / FILE).read_bytes()
    with site_in(state) as site:
        site.store.check_pages()
        known = [recalled(site, f"user{number}")[0] for number in range(USERS)]
        assert "the store is damaged" in site.problems()
        if damage in ("eight pages of jobs", "an index", "the notes"):
            assert sum(map(bool, known)) >= USERS - 4
        else:
            with pytest.raises(StoreError, match=r"Nothing was recorded.*damaged"):
                send(site, history())
    assert (state / FILE).read_bytes() == before


def test_an_estimate_that_meets_damage_reports_it(state):
    zero(state / FILE, pages_of(state / FILE, "ended")[1:2])
    with site_in(state) as site:
        for number in range(USERS):
            recalled(site, f"user{number}")
        assert "the store is damaged" in site.problems()
        assert send(site, [end("new", "zoe", 5000, 10)]).new_ends == 1


@pytest.mark.parametrize("mishap", ["emptied", "deleted", "replaced", "zeroed"])
def test_what_happens_to_the_file_while_the_daemon_runs_is_a_problem(state, sound, mishap):
    path, pages = state / FILE, pages_of(state / FILE, "ended_by_id")[:1]
    with site_in(state) as site:
        site.store.check_pages()
        assert not site.problems()
        if mishap == "zeroed":
            zero(path, pages)
            site.store.check_pages()
        elif mishap == "emptied":
            os.truncate(path, 0)
        else:
            path.unlink()
        if mishap == "replaced":
            shutil.copy(sound / FILE, path)
        site.status()
        assert "the store is damaged" in site.problems()
        recalled(site)


def test_a_store_moved_away_without_its_log_leaves_a_new_one_sound(state, tmp_path):
    with site_in(state) as site:
        send(site, [end("new", "zoe", 5000, 10)])
        crashed = shutil.copytree(state, tmp_path / "crashed")
    (crashed / FILE).unlink()
    with site_in(crashed) as site:
        site.store.check_pages()
        assert (site.status().finished_jobs, site.problems()) == (0, "")


def test_a_damaged_store_replaces_no_backup_and_a_damaged_backup_no_store(state, sound, tmp_path):
    copy = tmp_path / "copy"
    assert back_up(state, copy) == USERS * JOBS
    good = copy.read_bytes()
    DAMAGE["an index"](state / FILE)
    with pytest.raises(CoralQError, match="damaged"):
        back_up(state, copy)
    other = shutil.copytree(sound, tmp_path / "other")
    with pytest.raises(CoralQError, match="damaged"):
        restore(state / FILE, other)
    for target in (other / FILE, other / f"{FILE}-wal"):
        with pytest.raises(CoralQError, match="the store itself"):
            back_up(other, target)
    assert (copy.read_bytes(), copy.stat().st_mode & 0o777) == (good, 0o600)
    assert [file.read_bytes() for file in other.iterdir()] == [(sound / FILE).read_bytes()]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["copy", "other", "state"]


@pytest.mark.parametrize(
    ("damage", "least"),
    [("eight pages of jobs", 0.85), ("an index", 1), ("the notes", 1), ("cut short", 0.5)],
)
def test_salvage_keeps_what_can_be_read(state, damage, least):
    DAMAGE[damage](state / FILE)
    before = (state / FILE).read_bytes()
    jobs, kept = restore(state / FILE, state, salvage=True)
    assert jobs >= least * USERS * JOBS
    assert kept.read_bytes() == before
    assert set(read_log(state).jobs["runtime_s"]) == {6000}
    with site_in(state) as site:
        site.store.check_pages()
        assert (site.status().finished_jobs, site.problems()) == (jobs, "")
        assert send(site, [end("new", "user0", 5000, 10)]).new_ends == 1


def test_from_a_live_backup_through_damage_to_the_same_estimates(folder, coralq):  # noqa: F811
    probes = [
        Job(user=f"user{number}", request_s=7200, processors=1, submit_s=2e9) for number in range(USERS)
    ]
    path, copy = folder / "coralq-state" / FILE, folder / "copy"

    def doctor(expect):
        checks = json.loads(coralq("doctor", "--config", daemon.file, "--json", expect=expect).stdout)[
            "checks"
        ]
        return [check["status"] for check in checks if check["name"] == "store"]

    with Daemon(folder) as daemon:
        daemon.client.report(history(USERS, JOBS))
        before = daemon.client.estimate_batch(probes)
        coralq("backup", copy, "--config", daemon.file)
        assert "Stop it" in coralq("restore", copy, "--config", daemon.file, expect=2).stderr
        daemon.stop()
        DAMAGE["eight pages of jobs"](path)
        daemon.start()
        assert "damaged" in wait_for(lambda: daemon.client.status().problems, "the check")[0]
        assert len(daemon.client.estimate_batch(probes)) == USERS
        assert doctor(1) == ["fail"]
        daemon.stop()
        DAMAGE["cut to nothing"](path)
        assert "empty" in daemon.start().client.status().problems[0]
        assert daemon.client.estimate(probes[0]).similar_jobs == 0
        daemon.stop()
        coralq("restore", copy, "--state", path.parent)
        assert daemon.start().client.estimate_batch(probes) == before
        assert doctor(0) == ["ok"]
