"""Reading a TOML file of settings, however an editor saved it."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from coralq_common.errors import CoralQError


def read_toml(path: Path, version: int, if_unreadable: str = "Check the path.") -> dict[str, Any]:
    """`version` is the newest format that the caller reads. A file need not name its own."""
    try:
        content = path.read_bytes()
        table = tomllib.loads(re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content))))
    except OSError as error:
        raise CoralQError(f"{path}: cannot read it: {error.strerror}. {if_unreadable}") from error
    except UnicodeDecodeError as error:
        raise CoralQError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise CoralQError(f"{path}: this is not TOML: {error}. Correct that line.") from error
    found = table.get("version", version)
    if found not in range(1, version + 1):
        newer = isinstance(found, int) and found > version
        cure = "Upgrade CoralQ." if newer else "Write a whole number from 1, with no quotes."
        raise CoralQError(f"{path}: version is {found!r}, and this CoralQ reads {version}. {cure}")
    return table
