import json
from pathlib import Path

import pytest

from coralq_backfill_sim.site import read_site
from coralq_backfill_sim.site.model import Node, Reservation
from coralq_common import CoralQError


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_folder(folder):
    site = read_site(folder, timezone="UTC")
    assert site.nodes[1:] == (
        Node("c2", 8, 900, down=True),
        Node("g1", 4, 900, {"v100": 2, "t4": 1}, frozenset("ab"), weight=9),
    )
    assert [(p.name, p.qos, p.max_time_s) for p in site.partitions] == [
        ("cpu", "", None),
        ("all", "high", 86400),
    ]
    assert [(row.account, row.user, row.parent, row.shares, row.raw_usage) for row in site.associations] == [
        ("root", "", "", 1, 30),
        ("science", "", "root", 3, 30),
        ("optics", "", "science", 1, 30),
        ("optics", "ada", "", 2, 10),
        ("optics", "bo", "", 1, 20),
    ]
    assert site.reservations == (Reservation("repair", 1740996000, 1740999600, ("c1", "c2", "g1"), 20),)
    assert read_site(folder, timezone="Europe/Oslo").reservations[0].start_s == 1740996000 - 3600
    assert site.not_modelled == ("Gres=gpu of several types (node g1)",)
    assert site.warnings == ("Down or drained at the export, and replayed as up: c2.",)


def test_the_first_format_of_an_export_still_opens():
    site = read_site(Path(__file__).parent / "export-v1")
    assert site.version.startswith("24.11") and len(site.nodes) == 2 and site.warnings == ()
    assert [qos.name for qos in site.qos] == ["normal", "short"]
    assert [row.parent for row in site.associations if not row.user] == ["", "root", "science"]
    assert site.reservations[0].nodes == ("n2",)


def test_only_the_configuration_is_needed(folder):
    for path in folder.iterdir():
        if path.name != "config.txt":
            path.unlink()
    site = read_site(folder)
    assert (site.nodes, site.priority.weight_fair_share) == ((), 1000) and "one pool" in site.warnings[0]
    assert read_site(folder / "config.txt") == site


def test_either_file_gives_the_accounts(folder):
    whole = read_site(folder).associations
    shares = (folder / "shares.txt").read_text()
    (folder / "shares.txt").unlink()
    assert "parent of science, optics" in read_site(folder).warnings[-1]
    (folder / "shares.txt").write_text(shares)
    (folder / "associations.txt").unlink()
    assert [(r.parent, r.shares) for r in read_site(folder).associations] == [
        (r.parent, r.shares) for r in whole
    ]


def test_a_file_left_empty_by_a_failed_command_is_named(folder):
    (folder / "qos.txt").write_text("")
    assert "qos.txt is empty" in read_site(folder).warnings[0]


def test_priority_flags_that_scontrol_misprints(folder):
    edit(folder / "config.txt", "DefMemPerCPU", "PriorityFlags = NO_NORMAL_ALL\nDefMemPerCPU")
    assert "Copy PriorityFlags" in read_site(folder).warnings[0]
    (folder / "export.json").write_text('{"format_version": 1, "priority_flags": "NO_NORMAL_TRES"}')
    assert read_site(folder).priority.flags == {"no_normal_tres"}


def test_reservations_without_nodes_or_of_a_few_cores(folder):
    edit(folder / "reservations.txt", "cpu=20", "cpu=3")
    site = read_site(folder)
    assert (site.reservations[0].nodes, site.not_modelled[-1]) == ((), "CoreCnt (reservation repair)")
    (folder / "reservations.txt").write_text(
        "Cluster|Name|TRES|TimeStart|TimeEnd|UnusedWall|\ndemo|a|cpu=16|1000|2000|5.0|\ndemo|b||1000|2000|5.0|\n"
    )
    assert read_site(folder).reservations == (Reservation("a", 1000, 2000, (), 16),)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("config.txt", "= 1000", "= many", "line 7: .*must be a number"),
        ("config.txt", "ClusterName ", "slurm_load_ctl_conf error", "line 3: .*scontrol show config"),
        ("nodes.txt", "NodeName=c2", "odeName=c2", "line 2: .*show nodes"),
        ("nodes.txt", "CPUTot=4 ", "", "line 3: .*no CPUTot"),
        ("partitions.txt", "1-00:00:00", "x", "line 2: .*not a duration"),
        ("qos.txt", "|", "   ", "line 1: .*sacctmgr -P show qos"),
        ("qos.txt", "||2", "", "line 3: .*2 columns"),
        ("qos.txt", "cpu=8", "cpu=x", "line 2: .*not an amount"),
        ("associations.txt", "ada|2", "ada|two", "line 5: "),
        ("reservations.txt", "2025-03-03T11", "Ystday 11", "line 2: .*write the time"),
    ],
)
def test_a_broken_file_is_named_with_its_line(folder, name, old, new, message):
    edit(folder / name, old, new)
    with pytest.raises(CoralQError, match=f"{name}, {message}"):
        read_site(folder)


def test_accounts_in_a_circle(folder):
    (folder / "associations.txt").write_text("Account|User|Par Name\na||b\nb||a\n")
    with pytest.raises(CoralQError, match="line 2: the parents of a do not lead to root"):
        read_site(folder)


def test_a_newer_export_is_refused(folder):
    (folder / "export.json").write_text('{"format_version": 2}')
    with pytest.raises(CoralQError, match="newer CoralQ"):
        read_site(folder)


def test_inspect(folder, coralq):
    edit(folder / "config.txt", "(null)", "matlab:2")
    edit(folder / "partitions.txt", "=all ", "=a\x1b[2Jll ")
    facts = json.loads(coralq("site", "inspect", folder, "--set", "nodes.c1=+3", "--json").stdout)
    assert (facts["nodes"], facts["cpus"], facts["gpus"], facts["not_modelled"][0]) == (6, 44, 3, "Licenses")
    assert [partition["nodes"] for partition in facts["partitions"]] == [5, 6]
    done = coralq("site", "inspect", folder)
    assert (
        "c[1-2]" in done.stdout and "Not modelled:\n  Licenses" in done.stdout and "\x1b" not in done.stdout
    )
    assert "replayed as up" in done.stderr
    edit(folder / "qos.txt", "|10|", "|x|")
    assert "qos.txt, line 3" in coralq("site", "inspect", folder, expect=2).stderr


def test_export_away_from_a_cluster_or_over_other_files(folder, coralq):
    elsewhere = {"PATH": str(folder)}
    before = sorted(folder.iterdir())
    assert (
        "scontrol was not found" in coralq("site", "export", folder / "new", env=elsewhere, expect=2).stderr
    )
    assert "would be lost" in coralq("site", "export", folder, env=elsewhere, expect=2).stderr
    assert sorted(folder.iterdir()) == before
