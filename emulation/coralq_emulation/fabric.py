"""The switch that a trace runs on."""

from dataclasses import dataclass

from coralq_common.errors import CoralQError
from coralq_emulation.units import PAPER_LINK_BYTES_PER_S, PAPER_STEP_S

FABRIC_MODELS = ("physical", "coflowsim")

# Learning needs thousands of runs, and only the order of their results.
LEARNING_SLACK = 0.02


@dataclass(frozen=True)
class Fabric:
    """A non-blocking switch, each of whose ports sends and receives at `link_bytes_per_s`.

    Thresholds are chosen every `step_s`. Where the model shares out a finished flow's bandwidth again, that
    may wait for `slack` times the coflow's age: 0 is exact, and more is faster.
    """

    model: str = "physical"
    link_bytes_per_s: float = PAPER_LINK_BYTES_PER_S
    step_s: float = PAPER_STEP_S
    slack: float = 0.0005

    def __post_init__(self) -> None:
        if self.model not in FABRIC_MODELS:
            raise CoralQError(f"{self.model!r} is not a fabric model. Choose {' or '.join(FABRIC_MODELS)}.")
        if not 1 <= self.link_bytes_per_s <= 1e15:
            raise CoralQError(f"The link rate is {self.link_bytes_per_s:g} bytes/s. Give 1 to 1e15.")
        if not 0.001 <= self.step_s <= 1e9:
            raise CoralQError(f"The step is {self.step_s:g} s. Give 0.001 to 1e9.")
        if not 0 <= self.slack <= 1:
            raise CoralQError(f"The slack is {self.slack:g}. Give a share from 0 to 1.")

    @property
    def step_bytes(self) -> float:
        """What one link carries in one step."""
        return self.link_bytes_per_s * self.step_s
