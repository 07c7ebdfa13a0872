"""Finding one good vector of thresholds: the control that a learned policy has to beat.

A grid of geometric ladders gives the start, and the thresholds then move in log space. With endless traces,
each generation of an evolution strategy runs on a new one, so the vector fits the kind of traffic and not one
sample of it. On fixed traces the cost is exact but full of plateaus, which suits hill climbing.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from coralq_common.errors import CoralQError
from coralq_emulation.curriculum import Curriculum
from coralq_emulation.fabric import LEARNING_SLACK, Fabric
from coralq_emulation.policies import Policy, named_policy
from coralq_emulation.running import simulate
from coralq_emulation.thresholds import THRESHOLDS, FixedThresholds, rising
from coralq_emulation.traces.model import Trace
from coralq_emulation.tuned import TunedThresholds

GENERATIONS = 200
MOST_GENERATIONS = 1_000_000

_PAIRS = 3  # A generation has twice as many candidates.
_NOISE_DECADES = 0.12
_LEARNING_RATE = 0.35
_LONGEST_MOVE_DECADES = 0.1
_JUMP_DECADES = (0.1, 0.4, 1.5)
_VALIDATION_TRACES = 10
_MIXED_VALIDATION_TRACES = 40

Decades = NDArray[np.float64]
Cost = Callable[[Decades, Sequence[Trace]], float]


def search_thresholds(
    curriculum: Curriculum,
    fabric: Fabric | None = None,
    discipline: Literal["sent", "progress"] = "sent",
    *,
    generations: int = GENERATIONS,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> TunedThresholds:
    """The fixed thresholds with the lowest mean CCT on the curriculum's traces."""
    fabric = fabric or Fabric(slack=LEARNING_SLACK)

    def policy_cost(policy: Policy, traces: Sequence[Trace]) -> float:
        return float(np.mean([np.log(simulate(trace, policy, fabric).mean_cct_s) for trace in traces]))

    def cost(decades: Decades, traces: Sequence[Trace]) -> float:
        return policy_cost(Policy("candidate", FixedThresholds(rising(10**decades)), discipline), traces)

    def counted() -> Iterator[int]:
        for generation in range(generations):
            yield generation
            progress(generation + 1, generations)

    if not 0 <= generations <= MOST_GENERATIONS:
        raise CoralQError(f"There are {generations:,} generations. Give 0 to {MOST_GENERATIONS:,}.")
    is_mixed = curriculum.is_mixed
    validation = curriculum.validation_traces(_MIXED_VALIDATION_TRACES if is_mixed else _VALIDATION_TRACES)
    ladders = _wide_ladders(validation) if is_mixed else _ladders(validation[0])
    start = min(ladders, key=lambda ladder: cost(ladder, validation))
    random = np.random.default_rng(seed)
    if curriculum.is_fixed:
        best = _climb(start, cost, validation, counted(), random)
    else:
        schedule = ((curriculum.training_trace(seed, n), 1 - n / generations) for n in counted())
        best = _evolve(start, cost, schedule, random)
    return TunedThresholds(
        format_version=TunedThresholds.NEWEST_VERSION,
        discipline=discipline,
        thresholds_bytes=rising(10**best),
        step_bytes=fabric.step_bytes,
        trained_on=curriculum.fingerprints(),
        speedup_over_aalo=np.exp(policy_cost(named_policy("aalo"), validation) - cost(best, validation)),
    )


def _ladders(trace: Trace) -> list[Decades]:
    """Geometric ladders whose top rung is near the size of the trace's largest coflows."""
    sizes = np.sort([float(coflow.total_bytes) for coflow in trace.coflows])
    # Half of the trace's bytes are in coflows of this size or more.
    large = np.log10(sizes[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)])
    rungs = np.arange(1 - THRESHOLDS, 1)
    return [large + top + rungs * gap for top in (-0.3, 0.0, 0.3) for gap in (0.3, 0.45, 0.6)]


def _wide_ladders(traces: Sequence[Trace]) -> list[Decades]:
    """Geometric ladders around the median size, for traces whose scales differ."""
    middle = np.log10(np.median([float(coflow.total_bytes) for trace in traces for coflow in trace.coflows]))
    rungs = np.arange(THRESHOLDS) - THRESHOLDS // 2
    return [middle + up + rungs * gap for up in (0.5, 1.2) for gap in (0.5, 0.7, 0.9)]


def _evolve(
    start: Decades, cost: Cost, schedule: Iterable[tuple[Trace, float]], random: np.random.Generator
) -> Decades:
    """`schedule` gives each generation's trace, and its share of the learning rate."""
    path = [start]
    for trace, rate_share in schedule:
        slope = np.zeros(THRESHOLDS)
        for noise in random.standard_normal((_PAIRS, THRESHOLDS)):
            above, below = (cost(path[-1] + sign * _NOISE_DECADES * noise, [trace]) for sign in (1, -1))
            slope += noise * (above - below) / (2 * _NOISE_DECADES * _PAIRS)
        move = _LEARNING_RATE * rate_share * slope
        path.append(np.sort(path[-1] - np.clip(move, -_LONGEST_MOVE_DECADES, _LONGEST_MOVE_DECADES)))
    last_quarter: Decades = np.mean(path[-(len(path) // 4 + 1) :], axis=0)
    return last_quarter


def _climb(
    start: Decades,
    cost: Cost,
    traces: Sequence[Trace],
    generations: Iterable[int],
    random: np.random.Generator,
) -> Decades:
    best, lowest = start, cost(start, traces)
    for _ in generations:
        for _ in range(2 * _PAIRS):
            candidate = best.copy()
            moved = random.integers(THRESHOLDS, size=random.integers(1, 4))
            candidate[moved] += random.normal(0, random.choice(_JUMP_DECADES), moved.size)
            if (candidate_cost := cost(candidate, traces)) < lowest:
                best, lowest = np.sort(candidate), candidate_cost
    return best
