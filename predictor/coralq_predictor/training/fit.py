"""The training loop."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from coralq_predictor.classes import CLASS_COUNT, possible_classes
from coralq_predictor.training.examples import Examples
from coralq_predictor.training.losses import centre_loss, coral_loss, covariance, ramp
from coralq_predictor.training.network import Network
from coralq_predictor.training.settings import Settings

Progress = Callable[[int, int], None]
_WARM_UP = 0.1
_COVARIANCE_STEPS = 100  # The stored covariance is the mean over so many last steps.


def fit(
    sources: Sequence[Examples],
    target: NDArray[np.float32] | None,
    settings: Settings,
    start: Network | None = None,
    progress: Progress | None = None,
) -> Network:
    """Learn from the sources' labels, and align the bottleneck with the target's unlabelled features.

    Every source gives an equal share of each batch. With no target, each source in turn is aligned with the
    whole batch. A network to `start` from is changed in place, and the target is aligned with the logs that
    it was first trained on, through their stored covariance.
    """
    torch.manual_seed(settings.seed)
    random, target_random = np.random.default_rng(settings.seed).spawn(2)
    network = (start or Network(settings.backbone)).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay, fused=True)
    share = max(settings.batch_size // len(sources), 2)
    for step in range(settings.steps):
        batch = Examples.joined([source[random.integers(len(source), size=share)] for source in sources])
        features = network.select(batch.features)
        embedding = network.embed(features)
        loss = label_loss(network, network.logits(embedding, features), batch)
        if settings.centre_weight:
            loss = loss + settings.centre_weight * centre_loss(embedding, torch.from_numpy(batch.classes))
        if settings.coral_weight and (target is not None or len(sources) > 1):
            if target is None:
                other = embedding.split(share)[step % len(sources)]
            else:
                rows = target_random.integers(len(target), size=len(batch) // 2 + 1)
                other = network.embed(network.select(target[rows]))
            gap = coral_loss(network.source_covariance if start else covariance(embedding), covariance(other))
            loss = loss + ramp(step / settings.steps) * settings.coral_weight * gap
        optimiser.param_groups[0]["lr"] = settings.learning_rate * _rate_share((step + 0.5) / settings.steps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if start is None and settings.steps - step <= _COVARIANCE_STEPS:
            network.source_covariance += covariance(embedding.detach()) / min(
                _COVARIANCE_STEPS, settings.steps
            )
        if progress:
            progress(step + 1, settings.steps)
    return network.eval()


def label_loss(network: Network, logits: Tensor, batch: Examples) -> Tensor:
    """Cross-entropy over the runtime's bins, plus that over the classes that the request allows."""
    bins = np.searchsorted(network.ratio_edges, batch.runtime_s / batch.request_s, side="right") - 1
    impossible = ~torch.from_numpy(possible_classes(batch.request_s))
    return cross_entropy(logits[:, :-CLASS_COUNT], torch.from_numpy(bins.clip(0))) + cross_entropy(
        logits[:, -CLASS_COUNT:].masked_fill(impossible, -torch.inf), torch.from_numpy(batch.classes)
    )


def _rate_share(progress: float) -> float:
    """A linear rise, then half a cosine down to zero."""
    return min(progress / _WARM_UP, float(1 + np.cos(np.pi * progress)) / 2)
