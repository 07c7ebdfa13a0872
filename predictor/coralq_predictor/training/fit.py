"""The training loop."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from coralq_predictor.classes import CLASS_COUNT, classes_of, possible_classes
from coralq_predictor.training.examples import Examples
from coralq_predictor.training.losses import coral_loss, ramp
from coralq_predictor.training.network import Network
from coralq_predictor.training.settings import Settings

Progress = Callable[[int, int], None]


def fit(
    sources: Sequence[Examples],
    target: NDArray[np.float32] | None,
    settings: Settings,
    progress: Progress | None = None,
) -> Network:
    """Learn from the sources' labels, and align the bottleneck with the target's unlabelled features.

    Every source gives an equal share of each batch. With no target, each source in turn is aligned with
    the whole batch, which asks for features that look the same on any site.
    """
    torch.manual_seed(settings.seed)
    random = np.random.default_rng(settings.seed)
    network = Network().train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, total_steps=settings.steps + 20, pct_start=0.1
    )
    share = max(settings.batch_size // len(sources), 2)
    for step in range(settings.steps):
        batch = _joined([source[random.integers(len(source), size=share)] for source in sources])
        embedding = network.embed(torch.from_numpy(batch.features))
        loss = _label_loss(network.head(embedding), batch)
        if settings.coral_weight and (target is not None or len(sources) > 1):
            if target is None:
                other = embedding.split(share)[step % len(sources)]
            else:
                other = network.embed(torch.from_numpy(target[random.integers(len(target), size=len(batch))]))
            loss = loss + ramp(step / settings.steps) * settings.coral_weight * coral_loss(embedding, other)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        rates.step()
        if progress:
            progress(step + 1, settings.steps)
    return network.eval()


def _joined(parts: Sequence[Examples]) -> Examples:
    return Examples(
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.request_s for part in parts]),
        np.concatenate([part.runtime_s for part in parts]),
    )


def _label_loss(logits: Tensor, batch: Examples) -> Tensor:
    bin_logits, class_logits = logits[:, :-CLASS_COUNT], logits[:, -CLASS_COUNT:]
    class_logits = class_logits.masked_fill(~torch.from_numpy(possible_classes(batch.request_s)), -torch.inf)
    classes = torch.from_numpy(classes_of(batch.request_s, batch.runtime_s))
    return cross_entropy(bin_logits, torch.from_numpy(batch.bins)) + cross_entropy(class_logits, classes)
