"""Structured logs: one JSON object a line, or plain text on a terminal."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime

_logger = logging.getLogger("coralq")


def log(event: str, message: str, level: int = logging.INFO, **fields: object) -> None:
    """`event` is a stable name to filter by, and `message` is for people."""
    _logger.log(level, "%s", message, extra={"fields": {"event": event, **fields}})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            **getattr(record, "fields", {"event": record.name}),
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("%(levelname)s %(message)s") if sys.stderr.isatty() else _JsonLines()
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.raiseExceptions = False  # The log may be on the disk that is full.
    _logger.setLevel(logging.INFO)


class Problems:
    """What is wrong now, by part of the daemon. Each is logged when it begins, changes and ends."""

    def __init__(self) -> None:
        self._open: dict[str, str] = {}
        self._lock = threading.Lock()

    def set(self, part: str, message: str | None) -> bool:
        """Record a problem, or with None its end. Return whether this is news."""
        with self._lock:
            if self._open.get(part) == message:
                return False
            if message is None:
                del self._open[part]
            else:
                self._open[part] = message
        if message is None:
            log("recovered", f"The problem with the {part} is over.", part=part)
        else:
            log("problem", message, logging.ERROR, part=part)
        return True

    def current(self) -> list[str]:
        with self._lock:
            return list(self._open.values())
