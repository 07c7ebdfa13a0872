"""`make bounds` can fail: in that run, a kernel that reads past an array raises."""

import os
from pathlib import Path

import numpy as np
import pytest

from conftest import KERNEL_TESTS
from coralq_common.compiling import entry_kernel, inner_kernel


@inner_kernel
def _element(values, index):
    return values[index]


def _read(values, index):
    return _element(values, index)


@pytest.mark.kernels
def test_an_index_past_the_end_is_caught_in_freshly_compiled_code(request):
    if request.config.option.markexpr != "kernels":
        pytest.skip("this belongs to `make bounds`")
    read, first_half = entry_kernel(_read), np.arange(8)[:4]
    assert read(first_half, 3) == 3
    with pytest.raises(IndexError):
        read(first_half, 4)
    assert Path(read.stats.cache_path).is_relative_to(os.environ["NUMBA_CACHE_DIR"])
    assert not read.stats.cache_hits


def test_no_renamed_file_has_dropped_out_of_that_run():
    assert [place for place in KERNEL_TESTS if not (Path(__file__).parents[1] / place).exists()] == []
