import pytest

from coralq_workloads.errors import CoralQError
from coralq_workloads.files import atomic_path, spreadsheet_text


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_an_unwritable_place_is_named(tmp_path):
    with pytest.raises(CoralQError, match="missing"), atomic_path(tmp_path / "missing" / "x") as scratch:
        scratch.write_text("new")


def test_formulas_become_text():
    assert [spreadsheet_text(text) for text in ("=cmd()", "@x", "job")] == ["'=cmd()", "'@x", "job"]
