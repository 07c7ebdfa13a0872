"""The flags that configure coflow policies."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from coralq_cli.coflow.options import parse_thresholds
from coralq_common.errors import CoralQError
from coralq_studies.coflow.lineup import Daemon, Lineup, Vector

_TESTBED_TIMEOUT_S = 2.0


@dataclass(frozen=True)
class PolicyFlags:
    """Thresholds are a list of sizes, or the name of a file."""

    thresholds: str | None
    progress_thresholds: str | None
    model: Path | None
    server: str | None

    def __post_init__(self) -> None:
        if self.model and self.server:
            raise CoralQError("Give --model or --server, not both: the daemon chooses its own policy.")

    def files(self) -> list[Path]:
        vectors = (self.thresholds, self.progress_thresholds)
        return [Path(vector) for vector in vectors if vector and vector.endswith(".json")]

    def lineup(self, connections: ExitStack) -> Lineup:
        def connect() -> Daemon:
            from coralq_proto import CoflowClient

            return connections.enter_context(CoflowClient(str(self.server)))

        return Lineup(
            parse_vector(self.thresholds, "--thresholds"),
            parse_vector(self.progress_thresholds, "--progress-thresholds"),
            self.model,
            cache(connect) if self.server else None,
        )

    def served_lineup(self, connections: ExitStack) -> Lineup:
        """For the testbed. Without --server, a private daemon starts when a policy first needs it."""

        def connect() -> Daemon:
            from coralq_cli.private_daemon import private_daemon
            from coralq_proto import CoflowClient

            flags = [f"--coflow-policy={self.model}"] if self.model else []
            address = self.server or connections.enter_context(private_daemon(*flags))
            return connections.enter_context(CoflowClient(address, timeout_s=_TESTBED_TIMEOUT_S))

        return replace(self.lineup(connections), connect=cache(connect))


def parse_vector(text: str | None, flag: str) -> Vector | None:
    if text is None:
        return None
    return Path(text) if text.endswith(".json") else parse_thresholds(text, flag)
