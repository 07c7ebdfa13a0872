"""The process on each host that sends and receives its flows, one TCP connection each.

A connection carries the flow's number and size, and then that many bytes. From the coordinator come
`start`, a list of [flow, receiving host, bytes], and `steer`, a list of [flow, queue, rate limit or null].
To it go `delivered`, a list of [flow, bytes acknowledged], `finished`, a list of [flow, bytes received,
time], and `error`. All hosts share one monotonic clock.
"""

import fcntl
import json
import os
import resource
import select
import socket
import struct
import sys
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from coralq_emulation.testbed.channel import Channel, Message, RunError, exchange
from coralq_emulation.testbed.inside.bands import type_of_service
from coralq_emulation.testbed.settings import PAYLOAD_BYTES, Settings

PORT = 5001
HEADER = struct.Struct("!QQ")

_TICK_S = 0.005
_READ_BYTES = 32_768
_ZEROS = memoryview(bytes(1 << 20))


@dataclass
class _Outgoing:
    flow: int
    socket: socket.socket
    size: int
    unwritten: int
    connected: bool = False
    queue: int = 0
    limit_bytes_per_s: float | None = None
    allowance: float = 0.0
    delivered: int = 0


@dataclass
class _Incoming:
    socket: socket.socket
    header: bytes = b""
    received: int = 0


class Agent:
    def __init__(self, coordinator: Channel, settings: Settings, addresses: Sequence[str], host: int) -> None:
        self._coordinator, self._addresses = coordinator, addresses
        # What a socket has taken cannot be held back, so it gets only a few ticks' worth. This also keeps the
        # queues short, as a data centre's transport would.
        self._buffer_bytes = max(32_768, round(settings.payload_bytes_per_s * _TICK_S))
        self._scratch = bytearray(len(_ZEROS))
        self._by_flow: dict[int, _Outgoing] = {}
        self._outgoing: dict[int, _Outgoing] = {}  # By file descriptor, like `_incoming`.
        self._incoming: dict[int, _Incoming] = {}
        self._finished: list[tuple[int, int, float]] = []
        self._listener = _tcp_socket()
        self._listener.bind((addresses[host], PORT))
        self._listener.listen(4096)
        self._epoll = select.epoll()
        self._epoll.register(self._listener, select.EPOLLIN)
        self._epoll.register(coordinator.read_fd, select.EPOLLIN)

    def serve(self) -> None:
        self._coordinator.send({"ready": True})
        last_tick = time.monotonic()
        while not self._coordinator.ended:
            busy = self._outgoing or self._coordinator.unsent
            timeout_s = max(last_tick + _TICK_S - time.monotonic(), 0) if busy else None
            for descriptor, events in self._epoll.poll(timeout_s):
                self._handle(descriptor, events)
            while self._coordinator.inbox:
                self._obey(self._coordinator.inbox.popleft())
            if self._finished:
                self._coordinator.send({"finished": self._finished})
                self._finished = []
            if (now := time.monotonic()) >= last_tick + _TICK_S:
                self._tick(now - last_tick)
                last_tick = now

    def _handle(self, descriptor: int, events: int) -> None:
        if descriptor in self._incoming:
            self._receive(self._incoming[descriptor])
        elif descriptor in self._outgoing:
            self._advance(self._outgoing[descriptor], events)
        elif descriptor == self._listener.fileno():
            self._accept()
        else:
            self._coordinator.read()

    def _obey(self, order: Message) -> None:
        for flow, host, size in order.get("start", ()):
            self._connect(flow, host, size)
        for flow, queue, limit in order.get("steer", ()):
            if outgoing := self._by_flow.get(flow):
                outgoing.queue, outgoing.limit_bytes_per_s = queue, limit
                if outgoing.connected:
                    self._apply_steering(outgoing)

    def _tick(self, elapsed_s: float) -> None:
        """Let the limited flows write their share, and report what the receivers have acknowledged."""
        news = []
        for outgoing in self._outgoing.values():
            if not outgoing.connected:
                continue
            if outgoing.limit_bytes_per_s and outgoing.unwritten:
                most = outgoing.limit_bytes_per_s * 2 * _TICK_S + PAYLOAD_BYTES
                outgoing.allowance = min(outgoing.allowance + outgoing.limit_bytes_per_s * elapsed_s, most)
                if packets := int(outgoing.allowance // PAYLOAD_BYTES):
                    outgoing.allowance -= self._write(outgoing, packets * PAYLOAD_BYTES)
            written = outgoing.size - outgoing.unwritten
            if outgoing.delivered < written:
                (queued,) = struct.unpack("i", fcntl.ioctl(outgoing.socket, termios.TIOCOUTQ, bytes(4)))
                if written - queued > outgoing.delivered:
                    outgoing.delivered = written - queued
                    news.append((outgoing.flow, outgoing.delivered))
        if news:
            self._coordinator.send({"delivered": news})
        self._coordinator.flush()

    def _connect(self, flow: int, host: int, size: int) -> None:
        connection = _tcp_socket()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")  # The default may be BBR.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, self._buffer_bytes)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, self._buffer_bytes)
        with suppress(BlockingIOError):
            connection.connect((self._addresses[host], PORT))
        self._epoll.register(connection, select.EPOLLOUT)
        self._outgoing[connection.fileno()] = self._by_flow[flow] = _Outgoing(flow, connection, size, size)

    def _advance(self, outgoing: _Outgoing, events: int) -> None:
        if events & select.EPOLLERR:
            code = outgoing.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            raise OSError(code, os.strerror(code))
        if events & select.EPOLLIN:  # The receiver has closed. Until then, the socket may need demoting.
            del self._outgoing[outgoing.socket.fileno()], self._by_flow[outgoing.flow]
            outgoing.socket.close()
            return
        if not outgoing.connected:
            # Marking only now leaves the handshake in the top band.
            outgoing.connected = True
            self._apply_steering(outgoing)
            outgoing.socket.send(HEADER.pack(outgoing.flow, outgoing.size), socket.MSG_MORE)
        if outgoing.limit_bytes_per_s is None:
            self._write(outgoing, self._buffer_bytes // 2)

    def _apply_steering(self, outgoing: _Outgoing) -> None:
        outgoing.socket.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, type_of_service(outgoing.queue))
        free = outgoing.unwritten and outgoing.limit_bytes_per_s is None
        self._epoll.modify(outgoing.socket, select.EPOLLIN | (select.EPOLLOUT if free else 0))

    def _write(self, outgoing: _Outgoing, most: int) -> int:
        try:
            written = outgoing.socket.send(_ZEROS[: min(most, outgoing.unwritten)])
        except BlockingIOError:
            return 0
        outgoing.unwritten -= written
        if not outgoing.unwritten:
            outgoing.socket.shutdown(socket.SHUT_WR)
            self._epoll.modify(outgoing.socket, select.EPOLLIN)
        return written

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        connection.setblocking(False)
        # Waking for every packet would cost more CPU than all the rest. The end of a flow wakes at once.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _READ_BYTES)
        self._incoming[connection.fileno()] = _Incoming(connection)
        self._epoll.register(connection, select.EPOLLIN)

    def _receive(self, incoming: _Incoming) -> None:
        try:
            count = incoming.socket.recv_into(self._scratch)
        except BlockingIOError:
            return
        if count:
            incoming.header += self._scratch[: min(count, HEADER.size - len(incoming.header))]
            incoming.received += count
            return
        if len(incoming.header) < HEADER.size:
            raise RunError("a connection ended before it named its flow")
        flow, size = HEADER.unpack(incoming.header)
        received = incoming.received - HEADER.size
        if received != size:
            raise RunError(f"a flow of {size:,} bytes ended after {received:,}")
        self._finished.append((flow, received, time.monotonic()))
        del self._incoming[incoming.socket.fileno()]
        incoming.socket.close()


def _tcp_socket() -> socket.socket:
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)


def main() -> None:
    plan, host = json.loads(sys.argv[1]), int(sys.argv[2])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    coordinator = Channel(0, 1)
    try:
        Agent(coordinator, Settings(**plan["settings"]), plan["addresses"], host).serve()
    except (OSError, RunError) as error:
        coordinator.send({"error": str(error)})
        # Ending now would reset this host's connections, and other hosts might report that first.
        while not coordinator.ended:
            exchange([coordinator], 60)


if __name__ == "__main__":
    main()
