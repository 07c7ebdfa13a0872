"""Finding one good vector of thresholds: the control that a learned policy has to beat.

A grid of geometric ladders gives the start. An evolution strategy then moves each threshold in log space.
Every generation runs on a new trace, so the vector fits the kind of traffic and not one sample of it.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from coralq_emulation.curriculum import Curriculum
from coralq_emulation.documents import FORMAT_VERSION
from coralq_emulation.fabric import Fabric
from coralq_emulation.policies import Policy, named_policy
from coralq_emulation.simulator.simulation import simulate
from coralq_emulation.thresholds import THRESHOLDS, FixedThresholds, rising
from coralq_emulation.traces.model import Trace
from coralq_emulation.tuned import TunedThresholds

GENERATIONS = 200

_PAIRS = 3  # Mirrored pairs of candidates in a generation.
_NOISE_DECADES = 0.12
_LEARNING_RATE = 0.35
_LONGEST_MOVE_DECADES = 0.1
_VALIDATION_TRACES = 10

Decades = NDArray[np.float64]


def search_thresholds(
    curriculum: Curriculum,
    fabric: Fabric,
    discipline: Literal["sent", "progress"] = "sent",
    *,
    generations: int = GENERATIONS,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> TunedThresholds:
    def cost(policy: Policy, traces: Sequence[Trace]) -> float:
        return float(np.mean([np.log(simulate(trace, policy, fabric).mean_cct_s) for trace in traces]))

    def vector_cost(decades: Decades, traces: Sequence[Trace]) -> float:
        return cost(Policy("candidate", FixedThresholds(rising(10**decades)), discipline), traces)

    validation = curriculum.validation_traces(_VALIDATION_TRACES)
    start = min(_ladders(validation[0]), key=lambda ladder: vector_cost(ladder, validation))
    random = np.random.default_rng(seed)
    path = [start]
    for generation in range(generations):
        trace = [curriculum.training_trace(seed, generation)]
        slope = np.zeros(THRESHOLDS)
        for noise in random.standard_normal((_PAIRS, THRESHOLDS)):
            above, below = (vector_cost(path[-1] + sign * _NOISE_DECADES * noise, trace) for sign in (1, -1))
            slope += noise * (above - below) / (2 * _NOISE_DECADES * _PAIRS)
        move = _LEARNING_RATE * (1 - generation / generations) * slope
        path.append(np.sort(path[-1] - np.clip(move, -_LONGEST_MOVE_DECADES, _LONGEST_MOVE_DECADES)))
        progress(generation + 1, generations)

    best = np.mean(path[-(len(path) // 4 + 1) :], axis=0)
    return TunedThresholds(
        format_version=FORMAT_VERSION,
        discipline=discipline,
        thresholds_bytes=rising(10**best),
        step_bytes=fabric.step_bytes,
        trained_on=curriculum.fingerprints(),
        speedup_over_aalo=np.exp(cost(named_policy("aalo"), validation) - vector_cost(best, validation)),
    )


def _ladders(trace: Trace) -> list[Decades]:
    """Geometric ladders whose top rung is near the size of the trace's largest coflows."""
    sizes = np.sort([float(coflow.total_bytes) for coflow in trace.coflows])
    # Half of the trace's bytes are in coflows of this size or more.
    large = np.log10(sizes[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)])
    rungs = np.arange(1 - THRESHOLDS, 1)
    return [large + top + rungs * gap for top in (-0.3, 0.0, 0.3) for gap in (0.3, 0.45, 0.6)]
