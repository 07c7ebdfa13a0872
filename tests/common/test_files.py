import pytest

from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path, check_outputs, check_writable, spreadsheet_text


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


def test_a_file_that_may_be_written_but_not_replaced_is_refused_early(tmp_path, monkeypatch):
    (tmp_path / "out.csv").touch()
    check_writable(tmp_path / "out.csv")
    monkeypatch.setattr("os.access", lambda path, _: not path.is_dir())  # Root could write anywhere.
    check_writable("/dev/null")
    with pytest.raises(CoralQError, match="may not write"):
        check_writable(tmp_path / "out.csv")


def test_a_dash_makes_no_file_of_that_name():
    with pytest.raises(CoralQError, match="file name"):
        check_writable("-")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["out", "logs/../out"], "another output"),
        (["logs/one"], "being read"),
        (["link"], "being read"),
        (["x" * 300], "name too long"),
        (["loop"], "cannot write there"),
    ],
)
def test_an_output_that_would_fail_or_lose_a_file_is_refused(tmp_path, outputs, message):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/one").touch()
    (tmp_path / "link").symlink_to("logs/one")
    (tmp_path / "loop").symlink_to("loop")
    check_outputs([tmp_path / "out", None, tmp_path / "logs/new"], [tmp_path / "logs", None])
    with pytest.raises(CoralQError, match=message):
        check_outputs([tmp_path / name for name in outputs], [tmp_path / "logs"])
