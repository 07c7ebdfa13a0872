import pytest

from coralq_slurm import RPCError
from coralq_slurm.commands import column_batches, new_delimiter, split_columns

NAMES = ["id", "name", "comment"]
ROWS = [("1", "plain", ""), ("2", "\n3", "a|b"), ("30", "", "ends in a line\n"), ("4", "|", "x" * 90)]
DELIMITER = new_delimiter()
TEXT = "".join("".join(value + DELIMITER for value in row) + "\n" for row in ROWS)


def test_batches_of_any_size_hold_the_same_rows():
    for characters in range(len(TEXT) + 2):
        batches = list(column_batches(TEXT, DELIMITER, NAMES, characters))
        assert [row for batch in batches for row in zip(*batch.values(), strict=True)] == ROWS


def test_a_long_output_comes_in_several_batches():
    batches = column_batches(TEXT * 100, DELIMITER, NAMES, len(TEXT))
    assert max(len(batch["id"]) for batch in batches) <= len(ROWS) + 1


def test_no_output_is_no_rows():
    assert split_columns("", DELIMITER, NAMES) == {name: [] for name in NAMES}


@pytest.mark.parametrize("characters", [10, 10_000])
@pytest.mark.parametrize("tail", ["5", f"5{DELIMITER}"], ids=["in a value", "after a value"])
def test_a_row_that_is_cut_short_is_refused(tail, characters):
    with pytest.raises(RPCError, match="3 columns"):
        list(column_batches(TEXT + tail, DELIMITER, NAMES, characters))
