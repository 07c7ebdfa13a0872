"""Finding the score's weights, by an antithetic evolution strategy.

Each generation tries a few random moves, both ways, each pair on a trace of its own. The difference in the
logarithm of mean CCT estimates the slope, which Adam follows. The result is the mean of the last third of the
path, so nothing is chosen by its score.
"""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from coralq_common.errors import CoralQError
from coralq_emulation.curriculum import Curriculum
from coralq_emulation.fabric import LEARNING_SLACK, Fabric
from coralq_emulation.history import Floats
from coralq_emulation.policies import Policy, named_policy
from coralq_emulation.priority.compiled import run_by_score
from coralq_emulation.priority.score import Weights
from coralq_emulation.priority.sources import MOST_WEIGHT, LearnedPriority
from coralq_emulation.running import simulate
from coralq_emulation.search import MOST_GENERATIONS
from coralq_emulation.simulator.simulation import Simulation
from coralq_emulation.traces.model import Trace
from coralq_emulation.traces.traffic import family_trace

GENERATIONS = 800

_PAIRS = 4
_NOISE = 0.15
_LEARNING_RATE = 0.04
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.99
_MOST_DIFFERENCE = 0.1  # One trace's luck moves the weights no more than a gain of 10% would.
_VALIDATION_TRACES = 20


def train_priority(
    curriculum: Curriculum | None = None,
    fabric: Fabric | None = None,
    *,
    generations: int = GENERATIONS,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> LearnedPriority:
    """Train `learned`, by default on made-up traffic of many kinds."""
    if not 1 <= generations <= MOST_GENERATIONS:
        raise CoralQError(f"There are {generations:,} generations. Give 1 to {MOST_GENERATIONS:,}.")
    curriculum = curriculum or Curriculum(generator=family_trace)
    fabric = fabric or Fabric(slack=LEARNING_SLACK)
    random = np.random.default_rng(seed)
    weights = np.array(Weights())
    momentum, squares, kept = np.zeros_like(weights), np.zeros_like(weights), []
    for done in range(1, generations + 1):
        slope = np.zeros_like(weights)
        for pair, move in enumerate(random.normal(0, _NOISE, (_PAIRS, weights.size))):
            trace = curriculum.training_trace(seed, done * _PAIRS + pair)
            difference = _cost(weights + move, trace, fabric) - _cost(weights - move, trace, fabric)
            slope += move * np.clip(difference, -_MOST_DIFFERENCE, _MOST_DIFFERENCE)
        momentum += (1 - _MOMENTUM) * (slope - momentum)
        squares += (1 - _SQUARES_MOMENTUM) * (slope**2 - squares)
        direction = momentum / (np.sqrt(squares / (1 - _SQUARES_MOMENTUM**done)) + 1e-12)
        rate = _LEARNING_RATE * (1 - 0.8 * done / generations)
        weights = np.clip(weights - rate * direction, -MOST_WEIGHT, MOST_WEIGHT)
        if 3 * done > 2 * generations:
            kept.append(weights)
        progress(done, generations)

    named = dict(zip(Weights._fields, np.mean(kept, axis=0).round(4).tolist(), strict=True))
    learned = LearnedPriority(format_version=1, weights=named, trained_on=curriculum.fingerprints())
    learned.training = {
        "synthetic": curriculum.is_synthetic,
        "fabric": asdict(fabric),
        "generations": generations,
        "seed": seed,
        **_validate(Policy("learned", learned), curriculum, fabric),
    }
    return learned


def _cost(weights: Floats, trace: Trace, fabric: Fabric) -> float:
    simulation = Simulation(trace, fabric, "order")
    run_by_score(simulation, Weights(*weights.tolist()))
    return float(np.log(simulation.elapsed_s().mean()))


def _validate(learned: Policy, curriculum: Curriculum, fabric: Fabric) -> dict[str, float]:
    traces = curriculum.validation_traces(_VALIDATION_TRACES)

    def cost(policy: Policy) -> float:
        return float(np.mean([np.log(simulate(trace, policy, fabric).mean_cct_s) for trace in traces]))

    own = cost(learned)
    return {
        f"validation_speedup_over_{name}": float(np.exp(cost(named_policy(name)) - own))
        for name in ("aalo", "rule", "sebf")
    }
