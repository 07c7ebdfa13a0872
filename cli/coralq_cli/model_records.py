"""Showing the record of each model that a daemon has served or tried."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from coralq_cli.output import duration, print_table

if TYPE_CHECKING:
    from coralq_proto.v1.runtime_pb2 import ModelRecord


def record_fields(record: "ModelRecord") -> dict[str, Any]:
    fields = {
        name: getattr(record, name) for name in ("model_id", "refitted", "fate", "time_s", "scored_jobs")
    }
    fields |= {
        name: getattr(record, name) if record.scored_jobs else None for name in ("mae_s", "request_mae_s")
    }
    for name, trial in (("trial", record.trial), ("check", record.check)):
        figures = {"jobs": trial.jobs, "mae_s": trial.mae_s, "rival_mae_s": trial.rival_mae_s}
        fields[name] = figures if trial.jobs else None
    return fields


def print_records(records: Iterable["ModelRecord"]) -> None:
    rows = [
        [
            each.model_id or "a refit",
            each.fate,
            duration(max(time.time() - each.time_s, 0)),
            _against(each.trial.mae_s, each.trial.rival_mae_s),
            _against(each.check.mae_s, each.check.rival_mae_s),
            _against(each.mae_s, each.request_mae_s),
        ]
        for each in records
    ]
    headers = ["Trial MAE\n÷ rival's", "Later MAE\n÷ rival's", "Live MAE\n÷ requests'"]
    print_table(["Model", "Is", "For", *headers], rows)


def _against(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f}" if theirs else "-"
