"""A server whose connections carry one line each way, and on which a silent client delays no other."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

LONGEST_LINE = 2**20
_BYTES_PER_READ = 65536
_PATIENCE_S, _TICK_S = 0.25, 0.02
_MOST_WAITING = 64  # Beyond this many unfinished lines, the oldest is given up.


@dataclass
class _Call:
    began: float
    line: bytes = b""


class _Server:
    def __init__(
        self, listener: socket.socket, reply: Callable[[bytes], bytes], took: Callable[[float], None]
    ) -> None:
        self._listener, self._reply, self._took = listener, reply, took
        self._selector = selectors.DefaultSelector()
        self._waiting: dict[socket.socket, _Call] = {}  # Oldest first.
        self.stop = threading.Event()

    def run(self) -> None:
        with self._selector:
            self._selector.register(self._listener, selectors.EVENT_READ)
            while not self.stop.is_set():
                if not self._waiting:  # As is usual, there is nothing else to watch.
                    self._accept()
                    continue
                ready = {key.fileobj for key, _ in self._selector.select(_TICK_S)}
                late = time.perf_counter() - _PATIENCE_S
                for connection, call in list(self._waiting.items()):
                    crowded = len(self._waiting) > _MOST_WAITING
                    if (connection in ready and _receive(connection, call)) or call.began < late or crowded:
                        self._selector.unregister(connection)
                        self._answer(connection, self._waiting.pop(connection))
                if self._listener in ready:
                    self._accept()
            for connection in self._waiting:
                connection.close()

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:  # The listener is shut down, or the daemon has no descriptor to spare.
            self.stop.wait(_TICK_S)
            return
        call = _Call(time.perf_counter())
        if _receive(connection, call):
            self._answer(connection, call)
        else:
            self._waiting[connection] = call
            self._selector.register(connection, selectors.EVENT_READ)

    def _answer(self, connection: socket.socket, call: _Call) -> None:
        with connection, suppress(OSError):  # The client waits until it closes, so all else comes after.
            connection.send(self._reply(call.line), socket.MSG_DONTWAIT)
        self._took(time.perf_counter() - call.began)


def _receive(connection: socket.socket, call: _Call) -> bool:
    """Take what has come, and return whether that is all there will be."""
    try:
        received = connection.recv(_BYTES_PER_READ, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False
    except OSError:
        return True
    call.line += received
    return not received or received.endswith(b"\n") or len(call.line) >= LONGEST_LINE


@contextmanager
def serving_lines(
    listener: socket.socket, reply: Callable[[bytes], bytes], took: Callable[[float], None]
) -> Iterator[None]:
    """Answer in one thread during the block, and tell `took` each call's seconds.

    `reply` must not raise. It also gets the lines that are cut short, too long or too slow, which do not end
    in a newline.
    """
    server = _Server(listener, reply, took)
    thread = threading.Thread(target=server.run, name="hooks", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stop.set()
        listener.shutdown(socket.SHUT_RDWR)  # This wakes `accept`.
        thread.join()
