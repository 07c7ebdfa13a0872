"""What jobs asked for and what they got: CPUs, nodes, memory and GPUs, as totals over their nodes."""

import math
import re
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coralq_workloads.readers.schema import Column, Schema, normal
from coralq_workloads.readers.values import UNREADABLE, Floats, Numbers, each_distinct

_COUNTS = ("cpus", "nodes", "gpus", "allocated_cpus", "allocated_nodes")
_LISTED = ("cpu", "node", "mem", "gpu")
_MEMORY = re.compile(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgtp])i?)?b?([nc]?)")
_PER_CPU_FLAG = 2**31  # Some versions of sacct print it as part of the amount.
_whole_number = Numbers("whole").number


class Resources:
    """Reads one batch. A job takes each value from the first of its role's columns that has one."""

    def __init__(self, columns: dict[int, pa.StringArray], count: int, schema: Schema) -> None:
        self._columns, self._count, self._roles = columns, count, schema.roles
        self._read: dict[int, Floats] = {}

    def details(self, numbers: Numbers) -> dict[str, Any]:
        """The job table's columns that the log has. Junk in them is unknown, and costs no row."""
        found: dict[str, Any] = {}
        for role in (*_COUNTS, "memory_mib", "priority", "nice"):
            if role in self._roles:
                found[role] = self.amounts(role, numbers, found)
        if lists := [self._columns[each.at] for each in self._roles.get("gpus", ()) if each.resource]:
            types = (_gpu_types(cells) for cells in lists if np.any(found["gpus"] > 0))
            found["gpu_type"] = pc.coalesce(*types, pa.repeat("", self._count))
        return found

    def amounts(self, role: str, numbers: Numbers, totals: dict[str, Floats]) -> Floats:
        """`totals` has the jobs' CPUs and nodes, for what is given for each of them."""
        values = np.full(self._count, np.nan)
        for rank, column in enumerate(self._roles[role]):
            # A request for no GPU is an answer. Other zeros are sacct's way not to know.
            if (wanted := np.isnan(values) | ((values == 0) & (role != "gpus"))).any():
                found = self._column(role, column, numbers, totals)
                junk_counts = role == "processors" and rank == 0
                values = np.where(wanted & ((found != UNREADABLE) | junk_counts), found, values)
        return values

    def _column(self, role: str, column: Column, numbers: Numbers, totals: dict[str, Floats]) -> Floats:
        cells = self._columns[column.at]
        if role == "memory_mib" and not column.resource:
            amount, per_node, per_cpu = each_distinct(cells, lambda text: _memory(text, column.unit)).T
            times = np.where(per_node, totals.get("nodes", 1), np.where(per_cpu, totals.get("cpus", 1), 1))
            return np.asarray(amount * times)
        if column.at not in self._read:
            listed = each_distinct(cells, lambda text: _listed(text)[0]) if column.resource else None
            self._read[column.at] = numbers.read(cells) if listed is None else listed
        if not column.resource:
            return self._read[column.at]
        per_node = normal(column.header) == "reqgres"
        return self._read[column.at][:, _LISTED.index(column.resource)] * (
            totals.get("nodes", 1) if per_node else 1
        )


def _gpu_types(cells: pa.StringArray) -> pa.StringArray:
    encoded = cells.dictionary_encode()
    types = [_listed(text)[1] for text in encoded.dictionary.to_pylist()]
    return pa.array(types, pa.string()).take(encoded.indices)


def _memory(text: str, unit_mib: float = 1) -> tuple[float, bool, bool]:
    """MiB, and whether that is for each node or for each CPU: `62.50G`, `4000Mn`, `2Gc`, PBS's `8gb`."""
    if not (match := _MEMORY.fullmatch(text.lower())):
        return math.nan, False, False
    amount = float(match[1]) * (1024.0 ** ("kmgtp".index(match[2]) - 1) if match[2] else unit_mib)
    flagged = amount >= _PER_CPU_FLAG and bool(match[3])
    return amount - _PER_CPU_FLAG * flagged, match[3] == "n" and not flagged, match[3] == "c" or flagged


@lru_cache(maxsize=1 << 14)
def _listed(text: str) -> tuple[list[float], str | None]:
    """The amounts of `_LISTED` and the GPUs' type, in `cpu=8,mem=4G,gres/gpu:a100=2` or in `gpu:a100:2`."""
    entries = text.split(",") if not text.endswith("+") else []  # Cut at the column's width.
    pairs = (entry.strip().removeprefix("gres/").replace("=", ":").rpartition(":") for entry in entries)
    amounts = {name: amount for name, _, amount in pairs}
    typed = {name[4:]: _whole_number(count) for name, count in amounts.items() if name.startswith("gpu:")}
    amounts = {name.lower(): amount for name, amount in amounts.items()}
    cpus, nodes, gpus = (_whole_number(amounts.get(name, "")) for name in ("cpu", "node", "gpu"))
    # Old versions leave both memory and GPUs out of a request, which is then silent about them.
    if "gpu" not in amounts and (typed or "mem" in amounts):
        gpus = sum(typed.values())
    gpu_type = None if math.isnan(gpus) else next(iter(typed)) if len(typed) == 1 else ""
    return [cpus, nodes, _memory(amounts.get("mem", ""))[0], gpus], gpu_type
