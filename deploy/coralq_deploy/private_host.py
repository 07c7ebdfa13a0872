"""What the private clusters share: a folder, namespaces that end with this process, and a database."""

import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class PrivateHost(ABC):
    def __init__(self, prefix: str) -> None:
        # In /tmp, which the chroot shares, and which keeps the paths of sockets short.
        self.folder = Path(tempfile.mkdtemp(prefix=prefix, dir="/tmp"))
        self.work = self.folder / "work"
        self._namespaces: subprocess.Popen[str] | None = None
        self._enter: list[str] = []

    def __enter__(self) -> Self:
        try:
            self._make_folders()
            self._start()
        except BaseException as error:
            for log in self.folder.glob("*.log"):
                error.add_note(f"{log.name}: {log.read_text(errors='replace')[-1500:]}")
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._namespaces:
            self._namespaces.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)

    @abstractmethod
    def _start(self) -> None:
        """Write the files, make the namespaces, and start the daemons."""

    def _make_folders(self) -> None:
        self.folder.chmod(0o755)
        for name in ("bin", "state", "spool", "work"):
            (self.folder / name).mkdir()
        (self.folder / "database").mkdir(mode=0o700)  # It holds the socket of a server that asks no password.
        self.work.chmod(0o1777)

    def _unshare(self, kinds: Sequence[str], script: str, *arguments: str, **variables: str) -> list[str]:
        """Run `script` as the first process of new namespaces, and return the lines it prints before `ready`.

        The script must then wait for its input to close.
        """
        unshare = ["unshare", *kinds, "--fork", "--kill-child", "--mount-proc"]
        self._namespaces = first = subprocess.Popen(
            [*unshare, "bash", "-c", script, "bash", *arguments],
            env={"PATH": SYSTEM_PATH, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C in a shell on the cluster must not end the cluster.
        )
        lines: list[str] = []
        for line in first.stdout or ():
            if line == "ready\n":
                pid = Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().strip()
                self._enter = ["nsenter", f"--target={pid}", *kinds]
                return lines
            lines.append(line.strip())
        raise RuntimeError("the cluster's namespaces could not be made")

    def _database_commands(self) -> tuple[list[str], list[str], list[str]]:
        """Those that make MariaDB's files, run its server, and ask whether it is up."""
        options = [
            *("--no-defaults", f"--datadir={self.folder}/database", "--innodb-log-file-size=8M"),
            *("--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync", "--debug-no-sync"),
            f"--tmpdir={self.folder}",  # A server that starts deletes the temporary tables that it finds.
        ]
        socket = f"--socket={self.folder}/database/socket"
        server = ["--user=root", "--skip-grant-tables", "--bind-address=127.0.0.1"]
        return (
            ["mariadb-install-db", *options, "--skip-test-db"],
            ["mariadbd", *options, socket, *server, f"--log-error={self.folder}/database.log"],
            ["mariadb-admin", "--no-defaults", socket, "ping"],
        )
