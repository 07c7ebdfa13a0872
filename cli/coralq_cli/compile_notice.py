"""Telling the user why a command's first run is slow."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from coralq_cli.output import warn


class _Notice(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            warn("Compiling the simulator, which can take a minute or two. Later runs use the cached code.")

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def compile_notice() -> Iterator[None]:
    """Say so, once, if a kernel has to be compiled."""
    with event.install_listener("numba:compile", _Notice()):
        yield
