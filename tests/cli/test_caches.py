import os
import stat

from coralq_cli.caches import ensure_caches


def test_a_user_who_can_write_nowhere_gets_a_private_cache(monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": "/nonexistent", "MPLCONFIGDIR": "theirs"})
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.F_OK and os.path.lexists(path))
    ensure_caches()
    assert stat.S_IMODE(os.lstat(os.environ["NUMBA_CACHE_DIR"]).st_mode) == 0o700
    assert os.environ["MPLCONFIGDIR"] == "theirs"


def test_a_writable_home_is_left_to_the_libraries(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path / "new")})
    ensure_caches()
    assert list(os.environ) == ["XDG_CACHE_HOME"]
