"""Estimators by name, wired to a model or a daemon."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coralq_predictor import Dcoral, Model, Oracle
from coralq_predictor.calibration import DEFAULT_QUANTILE, Calibration
from coralq_predictor.rules import RULES
from coralq_workloads import CoralQError, Estimator, Workload
from coralq_workloads.timeline import Listener

if TYPE_CHECKING:
    from coralq_proto import Client

ESTIMATORS = (*RULES, "dcoral", "oracle")


def check_names(kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise CoralQError(f"There is no {kind} named {name!r}. Choose from {', '.join(known)}.")


@dataclass
class Estimators:
    """Makes a fresh estimator for each run. With `server`, DCORAL runs in that daemon."""

    model_folder: Path | None = None
    quantile: float = DEFAULT_QUANTILE
    server: str | None = None

    def __post_init__(self) -> None:
        """Find a bad quantile, model or daemon now, and not after the first long run."""
        Calibration(self.quantile)
        if (self.server or self.model_folder) and self.model_id != self.model.id and self.model_folder:
            raise CoralQError(
                f"The daemon at {self.server} serves {self.model_id}, not {self.model_folder}. "
                "Leave out --model, or give it to `coralq serve`."
            )

    @cached_property
    def model(self) -> Model:
        return Model(self.model_folder)

    @cached_property
    def model_id(self) -> str:
        if self.server is None:
            return self.model.id
        with self._client() as client:
            return client.status().model_id

    def trained_on(self, workload: Workload) -> bool | None:
        """None when the daemon serves a model whose card is not at hand."""
        return self.model.trained_on(workload) if self.model_id == self.model.id else None

    def local(self, name: str, workload: Workload) -> Estimator:
        if name == "dcoral":
            return Dcoral(self.model, quantile=self.quantile)
        return Oracle(workload) if name == "oracle" else RULES[name]()

    @contextmanager
    def open(self, name: str, workload: Workload) -> Iterator[Listener]:
        if name == "dcoral" and self.server:
            with self._client(timeout_s=30) as client, client.replay(quantile=self.quantile) as scope:
                yield scope
        else:
            yield self.local(name, workload)

    def _client(self, **options: Any) -> "Client":
        from coralq_proto import Client  # Only now, because most runs need no gRPC.

        return Client(self.server, **options)
