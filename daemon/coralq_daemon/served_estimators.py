"""`--server`: DCORAL's estimates come from a daemon."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from coralq_proto import Client
from coralq_studies.estimators import EstimatorMaker, Estimators
from coralq_workloads import CoralQError, Workload
from coralq_workloads.timeline import Listener


@dataclass
class ServedEstimators(Estimators):
    server: str = ""

    def __post_init__(self) -> None:
        """Find an absent daemon now, and not after the first long replay."""
        super().__post_init__()
        if self.model_id != self.model.id and self.model_folder:
            raise CoralQError(
                f"The daemon at {self.server} serves {self.model_id}, not {self.model_folder}. "
                "Leave out --model, or give it to `coralq serve`."
            )

    @cached_property
    def model_id(self) -> str:
        with Client(self.server) as client:
            return client.status().model_id

    @contextmanager
    def open(
        self, maker: EstimatorMaker, workload: Workload, quantile: float | None = None
    ) -> Iterator[Listener]:
        if maker != "dcoral":
            yield self.local(maker, workload, quantile)
            return
        with (
            Client(self.server, timeout_s=30) as client,
            client.replay(quantile=quantile or self.quantile) as scope,
        ):
            yield scope
