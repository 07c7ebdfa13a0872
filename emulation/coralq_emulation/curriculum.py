"""The traces that a search or a training run learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from coralq_emulation.traces.generate import heavy_tailed_trace, perturbed_trace
from coralq_emulation.traces.model import Trace

# Far above the seeds that people give `coralq coflow generate`, so that what they test on is unseen.
_VALIDATION_SEEDS = 1 << 40
_TRAINING_SEEDS = 1 << 41


@dataclass(frozen=True)
class Curriculum:
    """Endless perturbed copies of `originals`, or, if there are none, what `generator` makes of a seed.

    Without `perturb`, it is the originals themselves, both for training and for validation, as in the paper.
    """

    originals: Sequence[Trace] = ()
    perturb: bool = True
    generator: Callable[[int], Trace] = heavy_tailed_trace

    @property
    def is_fixed(self) -> bool:
        return bool(self.originals) and not self.perturb

    @property
    def is_mixed(self) -> bool:
        """Whether its traces may differ in kind and scale."""
        return not self.originals and self.generator is not heavy_tailed_trace

    @property
    def is_synthetic(self) -> bool:
        return all(trace.synthetic for trace in self.originals)

    def training_trace(self, seed: int, number: int) -> Trace:
        return self._trace(number, _TRAINING_SEEDS + (seed << 24) + number)

    def validation_traces(self, count: int) -> list[Trace]:
        if self.is_fixed:
            return list(self.originals)
        return [self._trace(number, _VALIDATION_SEEDS + number) for number in range(count)]

    def describe_validation(self) -> str:
        if not self.originals:
            return "synthetic validation traces"
        return "perturbed validation traces" if self.perturb else "the training traces themselves"

    def fingerprints(self) -> tuple[str, ...]:
        return tuple(trace.fingerprint() for trace in self.originals)

    def _trace(self, number: int, seed: int) -> Trace:
        if not self.originals:
            return self.generator(seed)
        original = self.originals[number % len(self.originals)]
        return perturbed_trace(original, seed) if self.perturb else original
