import runpy
from pathlib import Path

place_tables = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "figures.py")["place_tables"]


def table(header, *values):
    return f"| {header} | Value |\n| --- | --- |\n" + "".join(f"| row | {value} |\n" for value in values)


def test_a_printed_table_replaces_its_namesake_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Text\n\n{table('A', 1, 2)}\nMore\n\n{table('B', 3)}")
    assert place_tables("Noise\n" + table("A", r"\1 µs"), [page]) == []
    assert page.read_text() == "Text\n\n" + table("A", r"\1 µs") + f"\nMore\n\n{table('B', 3)}"


def test_a_table_with_no_place_or_two_is_reported_and_not_written(tmp_path):
    page, text = tmp_path / "page.md", f"{table('A', 1)}\n{table('A', 2)}"
    page.write_text(text)
    problems = place_tables(f"{table('A', 9)}\n{table('C', 9)}", [page])
    assert [problem[0] for problem in problems] == ["2", "0"]
    assert page.read_text() == text
