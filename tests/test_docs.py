import importlib
import re
from pathlib import Path

import pytest

from released_interface import commands

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs" / "python.md").read_text()
EXAMPLES = re.findall(r"```python\n((?s:.*?))```", API)
PUBLIC = re.findall(r"^\| `(coralq_[\w.]+)` \| (.+) \|$", API, re.MULTILINE)


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_examples_run_and_their_own_checks_hold(code, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


def test_the_documented_names_are_the_exported_ones():
    assert len(PUBLIC) >= 6
    for package, names in PUBLIC:
        assert set(re.findall(r"`(\w+)`", names)) == set(importlib.import_module(package).__all__), package


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), f"{page.name}: {file}"
            if section:
                headings = re.findall(r"(?m)^#+ (.+)", target.read_text().lower())
                anchors = {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}
                assert section in anchors, f"{page.name}: {file}#{section}"


def test_every_command_has_an_example():
    assert [name for name, command in commands() if name not in command.help.partition("Example")[2]] == []


def mistakes(text):
    """The calls in a text that name no command, or a flag that their command lacks."""
    known, wrong = dict(commands()), []
    for call in re.findall(r"(?<![\w/.=:-])(?<!hook )coralq(?: (?!coralq )[^ `#|;&\n]+)+", text):
        name, *words = call.split()
        while hasattr(known.get(name), "commands") and words and re.match("[a-z]", words[0]):
            name += " " + words.pop(0).rstrip(".,:")
        flags = {"--help"}
        for each in known[name].params if name in known else ():
            flags |= {*each.opts, *each.secondary_opts}
        if name not in known or not set(re.findall(r"(?<= )--[a-z-]+", call)) <= flags:
            wrong.append(call)
    return wrong


def test_the_commands_and_flags_in_examples_exist():
    pages = [page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]]
    text = "\n".join([*pages, *(command.help for _, command in commands())])
    assert text.count("coralq replay ") > 5
    assert mistakes(text) == []


@pytest.mark.parametrize(
    "call", ["coralq repaly LOG", "coralq coflow simluate", "coralq replay LOG --polcy easy"]
)
def test_a_misspelt_command_or_flag_is_found(call):
    assert mistakes(f"Run `coralq coflow simulate t --policy aalo`, then `{call}`.") == [call]
