import hashlib
import tracemalloc

import numpy as np
import pytest

from coralq_common.cards import MOST_PART_BYTES, Document, read_document, read_part
from coralq_common.errors import CoralQError


def test_each_kind_of_document_has_its_own_newest_version(tmp_path):
    class Newer(Document):
        NEWEST_VERSION = 2

    path = tmp_path / "card.json"
    path.write_text('{"format_version": 2}')
    assert read_document(path, Newer, "").format_version == 2
    with pytest.raises(CoralQError, match="reads up to 1"):
        read_document(path, Document, "")


def test_an_oversized_part_is_refused_unread(tmp_path):
    path = tmp_path / "model.onnx"
    with path.open("wb") as file:
        file.truncate(2**30)
    tracemalloc.start()
    with pytest.raises(CoralQError, match="more than 64 MiB"):
        read_part(path, "", "")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**20


def test_arrays_that_unpack_beyond_the_limit_are_refused(tmp_path):
    path = tmp_path / "weights.npz"
    np.savez_compressed(path, zeros=np.zeros(MOST_PART_BYTES + 1, np.uint8))
    with pytest.raises(CoralQError, match="more than 64 MiB"):
        read_part(path, hashlib.sha256(path.read_bytes()).hexdigest(), "")
