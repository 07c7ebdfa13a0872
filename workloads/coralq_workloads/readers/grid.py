"""Where a block's cells lie, found in one pass over its bytes. Only the columns asked for are copied."""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coralq_workloads.readers.header import SPACES

_STAND_IN = b"\x1f"  # For a separator of several bytes.


class Grid:
    """`widths` holds the number of cells in each line. Quotes mean nothing here."""

    def __init__(self, data: bytes, separator: str) -> None:
        mark = separator.encode()
        if separator == SPACES:
            data, mark = re.sub(rb"[ \t]+", _STAND_IN, re.sub(rb"(?m)^[ \t]+", b"", data)), _STAND_IN
            data = re.sub(rb"(?m)\x1f$", b"", data)
        elif len(mark) > 1:
            data, mark = data.replace(mark, _STAND_IN), _STAND_IN
        self._data = b"".join([b"\n", data, b"\n"])
        self._bytes = np.frombuffer(self._data, np.uint8)
        # A cell lies between two neighbouring walls.
        self._walls = np.flatnonzero((self._bytes == ord(mark)) | (self._bytes == ord("\n")))
        self._first_walls = np.flatnonzero(self._bytes.take(self._walls) == ord("\n"))
        self.widths = np.diff(self._first_walls)

    def columns(self, rows: NDArray[np.int64], positions: Iterable[int]) -> dict[int, pa.BinaryArray]:
        """The cells at some positions in some lines, which must be that wide."""
        # Arrow's strings lie end to end, so the walls become strings too, and every second one is a cell.
        bounds = np.empty(2 * len(self._walls), np.int32)
        bounds[0::2] = self._walls
        np.add(bounds[0::2], 1, out=bounds[1::2])
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(self._data)]
        walls_and_cells = pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)
        first_cells = 2 * self._first_walls[rows] + 1
        return {at: pc.take(walls_and_cells, first_cells + 2 * at, boundscheck=False) for at in positions}

    def start_with_digits(self, rows: NDArray[np.int64], at: int) -> bool:
        first = self._bytes.take(self._walls.take(self._first_walls.take(rows) + at) + 1)
        return bool(((first >= ord("0")) & (first <= ord("9"))).all())

    def line(self, row: int) -> list[bytes]:
        walls = self._walls[self._first_walls[row] : self._first_walls[row + 1] + 1].tolist()
        return [self._data[left + 1 : right].strip() for left, right in pairwise(walls)]
