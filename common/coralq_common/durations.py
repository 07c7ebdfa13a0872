"""Durations as people type them."""

import re

from coralq_common.errors import CoralQError

_UNIT_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?)\s*(min|[smhdw])\s*"


def parse_duration(text: str, bare_unit_s: float = 60) -> float:
    """Return the seconds in `48h`, `1h30m`, or any form of sbatch's --time, where a bare `90` is minutes."""
    cleaned = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", cleaned):
        return float(cleaned) * bare_unit_s
    if re.fullmatch(f"(?:{_PART})+", cleaned):
        return sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_PART, cleaned))
    if match := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", cleaned):
        days, clock = match[1], [int(part) for part in match[2].split(":")]
        units = (3600, 60, 1) if days is not None or len(clock) == 3 else (60, 1)
        return float(int(days or 0) * 86400 + sum(p * unit for p, unit in zip(clock, units, strict=False)))
    raise CoralQError(f"{text!r} is not a duration. Write it like 48h, 90m, 2:00:00 or 1-12:00:00.")
