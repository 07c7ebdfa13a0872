"""The site's jobs in SQLite. `coralq_workloads.store_format` declares the tables."""

from coralq_daemon.store.opening import open_store
from coralq_daemon.store.reading import HistoryReader, Reader
from coralq_daemon.store.records import (
    BASICS,
    NO_DETAILS,
    Active,
    Applied,
    Changes,
    Ended,
    Score,
    Selection,
    StoreError,
)
from coralq_daemon.store.writing import SCORED_JOBS, Store
from coralq_workloads.store_format import FILE

__all__ = [
    "BASICS",
    "FILE",
    "NO_DETAILS",
    "SCORED_JOBS",
    "Active",
    "Applied",
    "Changes",
    "Ended",
    "HistoryReader",
    "Reader",
    "Score",
    "Selection",
    "Store",
    "StoreError",
    "open_store",
]
