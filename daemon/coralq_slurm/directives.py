"""Reading the #SBATCH lines of a script."""

import re
import shlex
from collections.abc import Iterator

_LONG_NAMES = {
    "A": "account",
    "a": "array",
    "b": "begin",
    "C": "constraint",
    "c": "cpus-per-task",
    "D": "chdir",
    "d": "dependency",
    "e": "error",
    "G": "gpus",
    "H": "hold",
    "i": "input",
    "J": "job-name",
    "k": "no-kill",
    "L": "licenses",
    "M": "clusters",
    "m": "distribution",
    "N": "nodes",
    "n": "ntasks",
    "O": "overcommit",
    "o": "output",
    "p": "partition",
    "q": "qos",
    "s": "oversubscribe",
    "t": "time",
    "w": "nodelist",
    "x": "exclude",
}
# A `#` starts a comment, unless it is quoted or escaped.
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"\\]|\\.|"[^"]*"|'[^']*')*""")


def directives(script: str) -> Iterator[tuple[str, str | None]]:
    """Yield each option's long name and its value. Like sbatch, stop at the first command."""
    for line in script.split("\n"):
        if line.strip() and not line.lstrip().startswith("#"):
            return
        if line.startswith("#SBATCH") and (text := _BEFORE_COMMENT.match(line, len("#SBATCH"))):
            words = shlex.split(text[0])
            if words in (["hetjob"], ["packjob"]):  # What follows describes another component.
                return
            yield from _options([word for word in words if word != "="])


def _options(words: list[str]) -> Iterator[tuple[str, str | None]]:
    while words:
        word = words.pop(0)
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
        elif word.startswith("-"):
            name, value = _LONG_NAMES.get(word[1:2], word[1:2]), word[2:].removeprefix("=")
        else:
            continue
        if not value and words and not words[0].startswith("-"):
            value = words.pop(0).removeprefix("=")
        yield name, value or None
