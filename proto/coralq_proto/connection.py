"""What every client has."""

from typing import Self

from coralq_proto.channel import open_channel


class Connection:
    """A channel to the daemon at `address`, which closes at the end of a `with` block."""

    def __init__(self, address: str, timeout_s: float) -> None:
        self.address, self._timeout_s = address, timeout_s
        self._channel = open_channel(address)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
