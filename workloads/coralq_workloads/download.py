"""Downloading an archive log. A file reaches its place only after its checksum has matched."""

import hashlib
import http.client
import os
import urllib.request
from collections.abc import Callable
from pathlib import Path

from coralq_common.errors import CoralQError, option
from coralq_common.files import atomic_path
from coralq_workloads.public_logs import ArchiveLog

TIMEOUT_S = 30.0


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coralq"


def is_cached(log: ArchiveLog, path: Path) -> bool:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() == log.sha256
    except OSError:
        return False


def download(log: ArchiveLog, path: Path, mirror: str, progress: Callable[[int, int], None]) -> None:
    if not mirror.startswith(("https://", "http://", "file://")):
        raise CoralQError(
            f"{option('mirror', mirror)}: give an address that starts with https://, http:// or file://."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CoralQError(
            f"{path.parent}: cannot make it: {error.strerror}. Give another {option('cache')}."
        ) from error
    url, content = f"{mirror.rstrip('/')}/{log.path}", bytearray()
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_S) as response:
            while len(content) <= log.size_bytes and (chunk := response.read(1 << 16)):
                content += chunk
                progress(len(content), log.size_bytes)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise CoralQError(
            f"{url}: cannot download it: {getattr(error, 'reason', error)}. "
            f"Check the network and https_proxy, or download it elsewhere and copy it to {path}."
        ) from error
    if hashlib.sha256(content).hexdigest() != log.sha256:
        raise CoralQError(
            f"{url}: its SHA-256 is not {log.sha256}, so it was not kept. "
            f"The download was cut short or changed; try again, or give another {option('mirror')}."
        )
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
