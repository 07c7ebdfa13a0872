"""Lists of hosts, which scontrol expands and folds."""

from coralq_slurm.commands import run
from coralq_slurm.legacy.base import as_value_error

_HOSTS_PER_CALL = 1000  # One argument holds at most 128 KiB.


def _show(form: str, hosts: str) -> list[str]:
    if hosts.startswith(("-", "/")):  # scontrol would take it for an option, or for a file to read.
        raise ValueError(f"{hosts!r} is not a list of hosts.")
    with as_value_error():
        return run("scontrol", "show", form, hosts).split() if hosts else []


def _folded(hosts: list[str], form: str = "hostlist") -> str:
    parts = (hosts[first : first + _HOSTS_PER_CALL] for first in range(0, len(hosts), _HOSTS_PER_CALL))
    ranges = [folded for part in parts for folded in _show(form, ",".join(part))]
    return ",".join(_show(form, ",".join(ranges)) if len(ranges) > 1 else ranges)


class hostlist:
    def __init__(self) -> None:
        self._hosts: list[str] | None = None

    def create(self, hostnames: str | None = None) -> bool:
        self._hosts = _show("hostnames", hostnames or "")
        return True

    def destroy(self) -> None:
        self._hosts = None

    def count(self) -> int:
        return -1 if self._hosts is None else len(self._hosts)

    def get_list(self) -> list[str] | None:
        return None if self._hosts is None else list(self._hosts)

    def get(self) -> str | None:
        """The list with ranges, such as `n[1-3]`."""
        return None if self._hosts is None else _folded(self._hosts)

    ranged_string = get

    def find(self, hostname: str) -> int:
        return self._hosts.index(hostname) if self._hosts and hostname in self._hosts else -1

    def pop(self) -> str | None:
        """Remove and return the first host."""
        return self._hosts.pop(0) if self._hosts else None

    shift = pop

    def push(self, hosts: str) -> int:
        """Append hosts, and return how many."""
        if self._hosts is None:
            return 0
        self._hosts += (added := _show("hostnames", hosts))
        return len(added)

    push_host = push

    def uniq(self) -> None:
        """Sort the hosts, and drop repeats."""
        if self._hosts:
            self._hosts = _show("hostnames", _folded(sorted(set(self._hosts)), "hostlistsorted"))
