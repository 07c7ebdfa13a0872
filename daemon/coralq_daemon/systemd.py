"""Telling systemd that the daemon serves, so that `systemctl start` returns only then."""

import logging
import os
import socket

from coralq_daemon.logs import log


def announce_ready() -> None:
    """Do nothing unless systemd has named its socket, in which `@` stands for the abstract namespace."""
    name = os.environ.get("NOTIFY_SOCKET")
    if not name:
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.sendto(b"READY=1", f"\0{name[1:]}" if name.startswith("@") else name)
    except OSError as error:
        log("not_announced", f"systemd could not be told that the daemon serves: {error}.", logging.WARNING)
