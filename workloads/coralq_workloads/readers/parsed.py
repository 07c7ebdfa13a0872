"""What every reader returns."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass
class ParsedLog:
    """Every readable row in the job table's columns, usable or not."""

    format: str
    table: pd.DataFrame
    malformed_lines: list[int] = field(default_factory=list)
    processors: int | None = None
    credit: str = ""
    synthetic: bool = False
    epoch_s: float = 0.0
