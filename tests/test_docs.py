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


def commands(command=None, words=("coralq",)):
    command = command or typer.main.get_command(app)
    yield " ".join(words), command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*words, name))


def test_every_command_has_an_example():
    assert [name for name, command in commands() if name not in command.help.partition("Example")[2]] == []


def test_the_flags_in_examples_exist():
    known = dict(commands())
    pages = [page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]]
    text = "\n".join([*pages, *(command.help for command in known.values())])
    lines = re.findall(r"(coralq (?:coflow )?[a-z-]+)( [^`#|;&\n]*)", text)
    assert len(lines) > 50
    for name, arguments in lines:
        if name in known:
            flags = {flag for each in known[name].params for flag in (*each.opts, *each.secondary_opts)}
            assert set(re.findall(r"(?<= )--[a-z-]+", arguments)) <= flags, name + arguments
