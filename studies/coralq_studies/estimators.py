"""Estimators by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from coralq_predictor import Dcoral, Model, Oracle
from coralq_predictor.calibration import DEFAULT_QUANTILE, Calibration
from coralq_predictor.rules import RULES
from coralq_studies.names import check_names, fresh
from coralq_workloads import Estimator, Workload
from coralq_workloads.timeline import Listener

ESTIMATORS = (*RULES, "dcoral", "oracle")
EstimatorMaker: TypeAlias = str | Callable[[], Estimator]  # One of ESTIMATORS, `module:Class`, or a class.


@dataclass
class Estimators:
    """Makes a fresh estimator for each replay. `dcoral` gets this model, by default the shipped one."""

    model_folder: Path | None = None
    quantile: float = DEFAULT_QUANTILE

    def __post_init__(self) -> None:
        """Find a bad quantile or model now, and not after the first long replay."""
        Calibration(self.quantile)
        if self.model_folder:
            self.model  # noqa: B018

    @cached_property
    def model(self) -> Model:
        return Model(self.model_folder)

    @cached_property
    def model_id(self) -> str:
        return self.model.id

    def trained_on(self, workload: Workload) -> bool | None:
        """None when the estimates come from a model whose card is not at hand."""
        return self.model.trained_on(workload) if self.model_id == self.model.id else None

    def local(self, maker: EstimatorMaker, workload: Workload, quantile: float | None = None) -> Estimator:
        if not isinstance(maker, str) or ":" in maker:
            made: Estimator = fresh(maker, Estimator)
            return made
        check_names("estimator", [maker], ESTIMATORS, classes=True)
        if maker == "dcoral":
            return Dcoral(self.model, quantile=quantile or self.quantile)
        return Oracle(workload) if maker == "oracle" else RULES[maker]()

    @contextmanager
    def open(
        self, maker: EstimatorMaker, workload: Workload, quantile: float | None = None
    ) -> Iterator[Listener]:
        """An estimator for one replay. A subclass may take it from elsewhere, such as a daemon."""
        yield self.local(maker, workload, quantile)
