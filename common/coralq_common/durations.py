"""Durations as people type them."""

import re

from coralq_common.errors import CoralQError

_UNIT_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?)\s*(min|[smhdw])\s*"
_SLURM = re.compile(r"(?:(\d{1,12})-)?(\d{1,12}(?::\d{1,12}){0,2})", re.ASCII)


def slurm_seconds(text: str) -> int | None:
    """Read Slurm's `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`. Anything else gives None."""
    match = _SLURM.fullmatch(text)
    if not match:
        return None
    days, clock = match[1], match[2].split(":")
    units = (3600, 60, 1) if days or len(clock) == 3 else (60, 1)
    return int(days or 0) * 86400 + sum(int(part) * unit for part, unit in zip(clock, units, strict=False))


def parse_duration(text: str, bare_unit_s: float = 60) -> float:
    """Return the seconds in `48h`, `1h30m`, or any form of sbatch's --time, where a bare `90` is minutes."""
    cleaned = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", cleaned):
        return float(cleaned) * bare_unit_s
    if re.fullmatch(f"(?:{_PART})+", cleaned):
        return sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_PART, cleaned))
    if (seconds := slurm_seconds(cleaned)) is not None:
        return float(seconds)
    raise CoralQError(f"{text!r} is not a duration. Write it like 48h, 90m, 2:00:00 or 1-12:00:00.")
