import importlib
import re
from pathlib import Path

import pytest
import typer

from coralq_cli.main import app

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs" / "python.md").read_text()
EXAMPLES = re.findall(r"## (.+)\n(?s:.*?)```python\n((?s:.*?))```", API)
PUBLIC = re.findall(r"^\| `(coralq_[\w.]+)` \| (.+) \|$", API, re.MULTILINE)


@pytest.mark.parametrize("number", range(3))
def test_the_examples_run_and_their_own_checks_hold(number, capsys):
    exec(EXAMPLES[number][1], {})
    assert capsys.readouterr().out


def test_the_documented_names_are_the_exported_ones():
    assert len(PUBLIC) == 6
    for package, names in PUBLIC:
        assert set(re.findall(r"`(\w+)`", names)) == set(importlib.import_module(package).__all__), package


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_every_command_has_an_example():
    def leaves(command):
        below = getattr(command, "commands", {})
        return [leaf for each in below.values() for leaf in leaves(each)] if below else [command]

    assert [each.name for each in leaves(typer.main.get_command(app)) if "Example" not in each.help] == []
