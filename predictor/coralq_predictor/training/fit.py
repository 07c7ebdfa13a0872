"""The training loop."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss

from coralq_predictor.classes import CLASS_COUNT, possible_classes
from coralq_predictor.training.examples import Examples
from coralq_predictor.training.losses import (
    centre_loss,
    class_coral_loss,
    coral_loss,
    covariance,
    ramp,
    ranked_probability_loss,
)
from coralq_predictor.training.network import BOTTLENECK, Network
from coralq_predictor.training.settings import Settings

Progress = Callable[[int, int], None]
_WARM_UP = 0.1
_COVARIANCE_STEPS = 100  # The stored covariance is the mean over so many last steps.
_RANKED_WEIGHT = 20
_LOCAL_PACE = 20  # A site's own features begin with no weight, and have few steps in which to gain some.
_LONGEST_WEIGHED_REQUEST_S = 3 * 86400
_DRAWN_STEPS = 200  # Drawing by weight costs a pass over the examples, so it is done for many steps at once.


def fit(
    sources: Sequence[Examples],
    target: NDArray[np.float32] | None,
    settings: Settings,
    start: Network | None = None,
    progress: Progress | None = None,
    *,
    weights: Sequence[NDArray[np.float64]] | None = None,
    stored: bool = False,
) -> Network:
    """Learn from the sources' labels, and align the bottleneck with the target's unlabelled features.

    Every source gives an equal share of each batch, drawn by `weights`: by default, `importance`. With no
    target, each source in turn is aligned with the whole batch. A network to `start` from is changed in
    place. With `stored`, the target is aligned with the covariance that it kept from its first training.
    """
    torch.manual_seed(settings.seed)
    random, target_random = np.random.default_rng(settings.seed).spawn(2)
    network = (start or Network(settings.backbone)).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay, fused=True)
    local = network.local_weights()
    share = max(settings.batch_size // len(sources), 2)
    batches = _batches(sources, weights or [importance(source) for source in sources], share, random)
    for step, batch in zip(range(settings.steps), batches, strict=False):
        features, classes = network.select(batch.features), torch.from_numpy(batch.classes)
        embedding = network.embed(features)
        loss = label_losses(network, network.logits(embedding, features), batch).mean()
        if settings.centre_weight:
            loss = loss + settings.centre_weight * centre_loss(embedding, classes)
        if settings.coral_weight and (target is not None or len(sources) > 1):
            if target is None:
                other, other_classes = (
                    each.split(share)[step % len(sources)] for each in (embedding, classes)
                )
            else:
                chosen = network.select(target[target_random.integers(len(target), size=len(batch) // 2 + 1)])
                other = network.embed(chosen)
            if settings.alignment == "classes":
                if target is not None:  # Its classes are unknown, so the network's own stand in.
                    other_classes = network.logits(other, chosen)[:, -CLASS_COUNT:].argmax(1)
                gap = class_coral_loss(embedding, classes, other, other_classes)
            else:
                width = BOTTLENECK // 2 if settings.alignment == "part" else BOTTLENECK
                reference = network.source_covariance if stored else covariance(embedding)
                gap = coral_loss(reference[:width, :width], covariance(other[:, :width]))
            loss = loss + ramp(step / settings.steps) * settings.coral_weight * gap
        optimiser.param_groups[0]["lr"] = settings.learning_rate * _rate_share((step + 0.5) / settings.steps)
        optimiser.zero_grad()
        loss.backward()
        before = local.clone()
        optimiser.step()
        local += (_LOCAL_PACE - 1) * (local - before)
        if start is None and settings.steps - step <= _COVARIANCE_STEPS:
            network.source_covariance += covariance(embedding.detach()) / min(
                _COVARIANCE_STEPS, settings.steps
            )
        if progress:
            progress(step + 1, settings.steps)
    return network.eval()


def importance(examples: Examples) -> NDArray[np.float64]:
    """Between the MAE, which long requests decide, and backfilling, which needs the short ones."""
    return np.sqrt(np.minimum(examples.request_s, _LONGEST_WEIGHED_REQUEST_S))


def label_losses(network: Network, logits: Tensor, batch: Examples) -> Tensor:
    """For each job: two scores of the bins, and cross-entropy over the classes that its request allows."""
    ratios = batch.runtime_s / batch.request_s
    bins = torch.from_numpy((np.searchsorted(network.ratio_edges, ratios, side="right") - 1).clip(0))
    log_masses, widths = (
        logits[:, :-CLASS_COUNT].log_softmax(1),
        torch.tensor(np.diff(network.ratio_edges)).float(),
    )
    of_classes = logits[:, -CLASS_COUNT:].masked_fill(
        ~torch.from_numpy(possible_classes(batch.request_s)), -torch.inf
    )
    return (
        nll_loss(log_masses, bins, reduction="none")
        + _RANKED_WEIGHT * ranked_probability_loss(log_masses, bins, widths)
        + cross_entropy(of_classes, torch.from_numpy(batch.classes), reduction="none")
    )


def _batches(
    sources: Sequence[Examples],
    weights: Sequence[NDArray[np.float64]],
    share: int,
    random: np.random.Generator,
) -> Iterator[Examples]:
    while True:
        drawn = [random.choice(len(each), (_DRAWN_STEPS, share), p=each / each.sum()) for each in weights]
        for rows in zip(*drawn, strict=True):
            yield Examples.joined([source[each] for source, each in zip(sources, rows, strict=True)])


def _rate_share(progress: float) -> float:
    """A linear rise, then half a cosine down to zero."""
    return min(progress / _WARM_UP, float(1 + np.cos(np.pi * progress)) / 2)
