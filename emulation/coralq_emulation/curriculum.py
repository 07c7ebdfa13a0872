"""The traces that a search or a training run learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from coralq_emulation.traces.generate import heavy_tailed_trace, perturbed_trace
from coralq_emulation.traces.model import Trace

# Far above the seeds that people give `coralq coflow generate`, so that what they test on is unseen.
_VALIDATION_SEEDS = 1 << 40
_TRAINING_SEEDS = 1 << 41
_ONE_ORIGINAL_IN = 12


@dataclass(frozen=True)
class Curriculum:
    """Endless perturbed copies of `originals`, or, if there are none, what `generator` makes of a seed.

    Without `perturb`, it is the originals themselves, both for training and for validation, as in the paper.
    With `also_generated`, they are one training trace in twelve, and the others and validation are generated.
    """

    originals: Sequence[Trace] = ()
    perturb: bool = True
    generator: Callable[[int], Trace] = heavy_tailed_trace
    also_generated: bool = False

    @property
    def is_generated(self) -> bool:
        return self.also_generated or not self.originals

    @property
    def is_fixed(self) -> bool:
        return not self.is_generated and not self.perturb

    @property
    def is_mixed(self) -> bool:
        """Whether its traces may differ in kind and scale."""
        return self.is_generated and self.generator is not heavy_tailed_trace

    @property
    def is_synthetic(self) -> bool:
        return all(trace.synthetic for trace in self.originals)

    def training_trace(self, seed: int, number: int) -> Trace:
        seed = _TRAINING_SEEDS + (seed << 24) + number
        if self.also_generated and self.originals and number % _ONE_ORIGINAL_IN == 0:
            return self._original(number // _ONE_ORIGINAL_IN, seed)
        return self._trace(number, seed)

    def validation_traces(self, count: int) -> list[Trace]:
        if self.is_fixed:
            return list(self.originals)
        return [self._trace(number, _VALIDATION_SEEDS + number) for number in range(count)]

    def describe_validation(self) -> str:
        if self.is_generated:
            return "synthetic validation traces"
        return "perturbed validation traces" if self.perturb else "the training traces themselves"

    def fingerprints(self) -> tuple[str, ...]:
        return tuple(trace.fingerprint() for trace in self.originals)

    def _trace(self, number: int, seed: int) -> Trace:
        return self.generator(seed) if self.is_generated else self._original(number, seed)

    def _original(self, number: int, seed: int) -> Trace:
        original = self.originals[number % len(self.originals)]
        return perturbed_trace(original, seed) if self.perturb else original
