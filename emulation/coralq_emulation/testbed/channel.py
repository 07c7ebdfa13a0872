"""JSON messages, one a line, over a pair of pipes. Neither end ever blocks on the other."""

import json
import os
import select
from collections import deque
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]


class RunError(Exception):
    """The testbed could not finish what it was asked to do. The input may be fine."""


class Channel:
    def __init__(self, read_fd: int, write_fd: int) -> None:
        self.read_fd, self.write_fd = read_fd, write_fd
        os.set_blocking(read_fd, False)
        os.set_blocking(write_fd, False)
        self.inbox: deque[Message] = deque()
        self.ended = False
        self.unsent = bytearray()
        self._partial = b""

    def send(self, message: Message) -> None:
        self.unsent += json.dumps(message, separators=(",", ":")).encode() + b"\n"
        self.flush()

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: os.write(self.write_fd, self.unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # Reading will find the end, after any last words.
            self.unsent.clear()

    def read(self) -> None:
        """Move what has arrived to `inbox`."""
        try:
            data = os.read(self.read_fd, 1 << 16)
        except BlockingIOError:
            return
        self.ended = not data
        *lines, self._partial = (self._partial + data).split(b"\n")
        try:
            self.inbox.extend(json.loads(line) for line in lines if line)
        except ValueError:
            raise RunError("a process of the testbed broke off in the middle of a message.") from None


def exchange(channels: Sequence[Channel], timeout_s: float) -> None:
    """Wait until one of the channels can read or write, and do so."""
    poller = select.poll()
    for channel in channels:
        poller.register(channel.read_fd, select.POLLIN)
        if channel.unsent:
            poller.register(channel.write_fd, select.POLLOUT)
    ready = dict(poller.poll(min(max(timeout_s, 0), 60) * 1000))
    for channel in channels:
        if channel.write_fd in ready:
            channel.flush()
        if channel.read_fd in ready:
            channel.read()
