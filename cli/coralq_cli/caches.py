"""Somewhere for numba and matplotlib to cache, for a user who can write neither the package nor a home."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def ensure_caches() -> None:
    """Child processes then share what is compiled. The folder is private, because it holds code."""
    home_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    nearest = next(path for path in (home_cache, *home_cache.absolute().parents) if os.access(path, os.F_OK))
    if os.access(nearest, os.W_OK):
        return
    names = ["MPLCONFIGDIR"] + ["NUMBA_CACHE_DIR"] * (not os.access(Path(__file__).parent, os.W_OK))
    if unset := [name for name in names if not os.environ.get(name)]:
        folder = tempfile.mkdtemp(prefix="coralq-cache-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ.update(dict.fromkeys(unset, folder))
