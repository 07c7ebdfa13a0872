"""A sample of the live forecasts, with what became of their jobs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from coralq_common.errors import CoralQError
from coralq_common.files import atomic_path
from coralq_studies.starts.blend import ENTRY, Record, Waits
from coralq_studies.starts.ledger import Ledger, WaitScore

FORMAT_VERSION = 1
_KEPT = np.dtype([("entry", ENTRY), ("job_id", "U32"), ("forecast_s", "f8"), ("upper_s", "f8")])
_MOST_ENTRIES = 4000


class TrackRecord:
    def __init__(self) -> None:
        self._kept = np.zeros(0, _KEPT)

    @classmethod
    def load(cls, path: Path) -> "TrackRecord":
        record = cls()
        try:
            with np.load(path) as stored:
                if (version := int(stored["format_version"])) > FORMAT_VERSION:
                    raise CoralQError(
                        f"{path}: its format is version {version}. Upgrade CoralQ, or delete it."
                    )
                record._kept = stored["forecasts"].astype(_KEPT, casting="equiv")
        except FileNotFoundError:
            pass
        except (OSError, ValueError, TypeError, KeyError, EOFError, BadZipFile) as error:
            raise CoralQError(
                f"{path}: it is damaged. Delete it; forecasts are then calibrated anew."
            ) from error
        return record

    def save(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            np.savez_compressed(scratch, format_version=FORMAT_VERSION, forecasts=self._kept)

    @property
    def entries(self) -> Record:
        return self._kept["entry"]

    def add(self, job_ids: Sequence[str], entries: Record, given: Waits) -> None:
        new = np.zeros(len(entries), _KEPT)
        new["entry"], new["job_id"], (new["forecast_s"], new["upper_s"]) = entries, job_ids, given
        new["entry"]["start_s"] = new["entry"]["end_s"] = np.inf
        self._kept = np.concatenate([self._kept, new])[-_MOST_ENTRIES:]

    def settle(self, ledger: Ledger, rows: Mapping[str, int]) -> None:
        """Note the starts. Of a job that was lost from sight or queued anew, nothing more is learned."""
        entries = self.entries
        for at in np.flatnonzero(np.isinf(entries["start_s"]) & np.isinf(entries["end_s"])):
            row, made_s = rows.get(self._kept["job_id"][at]), entries["made_s"][at]
            if row is None or ledger["arrival_s"][row] > made_s:
                entries["end_s"][at] = made_s
            else:
                entries["start_s"][at], entries["end_s"][at] = ledger["start_s"][row], ledger["end_s"][row]

    def score(self, now_s: float) -> tuple[int, WaitScore | None]:
        """Over the jobs that have started, and those that are already past their bound."""
        entries = self.entries
        wait_s = np.minimum(np.minimum(entries["start_s"], entries["end_s"]), now_s) - entries["made_s"]
        known = np.isfinite(entries["start_s"]) | (wait_s > self._kept["upper_s"])
        kept = self._kept[known]
        return len(kept), WaitScore.of(wait_s[known], kept["forecast_s"], kept["upper_s"]) if len(
            kept
        ) else None
