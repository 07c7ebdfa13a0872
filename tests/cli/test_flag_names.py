import pytest

from coralq_cli.flag_names import with_flags
from coralq_common.errors import option


@pytest.mark.parametrize(
    ("cited", "flag"),
    [
        (option("processors"), "--processors"),
        (option("size", "nodes"), "--size nodes"),
        (option("default_request_s"), "--default-request"),
        (option("columns", {"request_s": "Limit:min"}), "--column request_s=Limit:min"),
        (option("partitions", ["a", "b"]), "--partition a --partition b"),
        (option("seed", 0), "--seed 0"),
        (option("infer", True), "--infer"),
    ],
)
def test_a_keyword_argument_is_printed_as_its_flag(cited, flag):
    assert "--" not in cited
    assert with_flags(f"Add {cited}, or {cited}.") == f"Add {flag}, or {flag}."


@pytest.mark.parametrize("text", ["Run `sacct -P`.", "Set `mode=boost now`.", "`a=__import__('os')`"])
def test_other_text_in_backquotes_stays(text):
    assert with_flags(text) == text
