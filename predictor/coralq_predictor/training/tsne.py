"""A t-SNE picture of the bottleneck, with and without alignment."""

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from coralq_predictor.training.examples import Examples, spread
from coralq_predictor.training.losses import coral_loss, covariance
from coralq_predictor.training.transfer import Study, Task

_POINTS = 800  # Of the sources, and as many of the target.


def tsne_figure(study: Study, task: Task, backbone: str, seed: int, names: tuple[str, str]) -> Figure:
    """`names` label the sources and the target."""

    def sample(log: int, most: int) -> Examples:
        return study.examples[log][spread(np.arange(len(study.examples[log])), most)]

    source = Examples.joined([sample(log, _POINTS // len(task.sources)) for log in task.sources])
    features = np.concatenate([source.features, sample(task.target, _POINTS).features])
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    panels = {"Without alignment": backbone, "With CORAL": f"dcoral-{backbone}"}
    for axes, (title, method) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        network = study.network(method, task, seed)
        with torch.no_grad():
            embedding = network.embed(network.select(features))
        gap = coral_loss(covariance(embedding[: len(source)]), covariance(embedding[len(source) :]))
        points = TSNE(random_state=seed, max_iter=500).fit_transform(embedding.numpy())
        parts = np.split(points, [len(source)])
        dots = [axes.scatter(*part.T, s=7, alpha=0.6, linewidths=0) for part in parts]
        axes.set(title=f"{title} (CORAL distance {gap:.2g})", xticks=[], yticks=[])
    labels = [name.replace("$", r"\$") for name in (f"Source: {names[0]}", f"Target: {names[1]}")]
    figure.legend(dots, labels, loc="outside lower center", ncols=2, markerscale=3, frameon=False)
    return figure
