"""The hooks that a PBS server has installed, from its files beside the accounting folder.

qmgr would show the same, but needs a privileged port, which the daemon's unit denies it.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LAST_ORDER = 1000  # The highest that a site's hook may have.


class Hook(NamedTuple):
    name: str
    events: frozenset[str]
    order: int
    script: str

    @property
    def is_coralqs(self) -> bool:
        """By its script, since a site may give it any name."""
        return "coralq_hook_memory" in self.script


def hooks_folder(accounting: Path) -> Path:
    return accounting.parent / "hooks"


def submission_hooks(folder: Path) -> list[Hook]:
    """The site's enabled queuejob hooks. `NAME.HK` holds the attributes that differ from PBS's defaults."""
    hooks = []
    for file in sorted(path for path in folder.iterdir() if path.suffix == ".HK"):
        with suppress(FileNotFoundError):  # It has no script yet, or was deleted just now.
            lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
            given = {key: value for key, _, value in (line.partition("=") for line in lines)}
            events, order = frozenset(given.get("event", "").split(",")), given.get("order", "")
            enabled = given.get("enabled") != "false" and "pending_delete" not in given
            if enabled and given.get("type") != "pbs" and "queuejob" in events:
                script = file.with_suffix(".PY").read_text(encoding="utf-8", errors="replace")
                hooks.append(Hook(file.stem, events, int(order) if order.isdecimal() else 1, script))
    return hooks


def why_out_of_order(hooks: Sequence[Hook]) -> str | None:
    """Say which hooks may run after CoralQ's. Among equal orders PBS promises nothing."""
    for ours in (hook for hook in hooks if hook.is_coralqs):
        later = [hook for hook in hooks if hook.order >= ours.order and not hook.is_coralqs]
        if later:
            changes = [f"{hook.name} order={LAST_ORDER - 1}" for hook in later if hook.order >= LAST_ORDER]
            changes += [f"{ours.name} order={LAST_ORDER}"] * (ours.order < LAST_ORDER)
            commands = "; ".join(f'qmgr -c "set hook {change}"' for change in changes)
            return (
                f"Hook {', '.join(hook.name for hook in later)} may run after CoralQ's, and PBS rejects a "
                f"job whose walltime is then lowered below its soft limit. Run: {commands}"
            )
    return None
