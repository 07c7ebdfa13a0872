"""DCORAL for a caller that keeps its memory in a store, and brings back one user at a time.

Three things are stored. The jobs are ordinary events. A submitted job has a receipt, and a user has a track
record, both as bytes that mean nothing to the caller. Bytes that another release wrote may be ignored.
"""

from collections.abc import KeysView, Sequence

import numpy as np

from coralq_predictor import history
from coralq_predictor.calibration import RECEIPT, TRACK_RECORD
from coralq_predictor.dcoral import Dcoral
from coralq_workloads.estimator import Estimate, Event

_NO_RECORD = bytes(TRACK_RECORD.itemsize)


class RestorableDcoral(Dcoral):
    # How many of the latest jobs are worth restoring.
    USER_ENDS, SITE_ENDS = history.USER_MEMORY, history.SITE_MEMORY
    USER_ACTIVE = history.ACTIVE_MEMORY  # Running, and as many waiting.

    @property
    def users(self) -> KeysView[str]:
        """Those whom it holds."""
        return self.history.users

    @property
    def site_offset(self) -> float:
        """What calibration has learned of the site as a whole."""
        return self.calibration.offset

    @site_offset.setter
    def site_offset(self, offset: float) -> None:
        self.calibration.site["offset"] = offset

    def jobs_held(self, user: str) -> int:
        return self.history.count(user)

    def restore_site(self, ends: Sequence[Event]) -> None:
        self.history.reset_site(ends)

    def restore_user(self, user: str, events: Sequence[Event], track_record: bytes | None) -> None:
        """Bring back a user whom it does not hold, from the latest event of each job."""
        if events or track_record:
            self.history.learn(events, site=False)
            self._restore_record(user, track_record)

    def forget_user(self, user: str) -> None:
        if user in self.users:
            self._restore_record(user, None)
            self.history.forget(user)

    def resume(
        self, events: list[Event], receipts: dict[str, bytes], track_records: dict[str, bytes]
    ) -> list[Estimate]:
        """Like `process`, with the caller's receipts by id and track records by user, which it updates."""
        for _, _, job, _, _ in events:
            if len(receipts.get(job.job_id, b"")) != RECEIPT.itemsize:
                receipts.pop(job.job_id, None)
        users = {
            user: self._restore_record(user, track_records.get(user)) for user in {e.job.user for e in events}
        }
        estimates = self._process(events, receipts)
        for user, row in users.items():
            if (record := self.calibration.users[row].tobytes()) != _NO_RECORD:
                track_records[user] = record
        return estimates

    def _restore_record(self, user: str, record: bytes | None) -> int:
        row = self.history.remember(user) // history.USER_SEGMENTS
        self.calibration.cover(len(self.history.segments))
        usable = record if record and len(record) == TRACK_RECORD.itemsize else _NO_RECORD
        self.calibration.users[row : row + 1].view(np.uint8).data[:] = usable
        return row
