"""The `ff` network for a few jobs at a time, compiled.

A replay or a daemon asks about one or two jobs at once, and onnxruntime spends ten times longer on such a
call than on its arithmetic. This follows `training.network`, and `Model` checks it against the ONNX file.
"""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from coralq_common.compiling import inner_kernel, unchecked
from coralq_predictor.classes import CLASS_COUNT
from coralq_predictor.feature_layout import FEATURE_NAMES
from coralq_predictor.head import COPY_WIDTH, Head, bin_shapes
from coralq_workloads.compiling import entry_kernel

Floats = NDArray[np.float32]
Columns = NDArray[np.int64]

_VECTOR_COLUMNS = 32  # Columns beyond a multiple of this would be summed one by one.
_ZERO, _ONE, _STEEPNESS = np.float32(0), np.float32(1), np.float32(1 / COPY_WIDTH)


class DenseNetwork:
    def __init__(self, weights: bytes, columns: Columns, ratio_edges: Sequence[float], head: Head) -> None:
        """`columns` are the features that it takes. Raises KeyError or ValueError for unfit weights."""
        with np.load(io.BytesIO(weights), allow_pickle=False) as arrays:
            # A layer has a row for each input, and the bias as its last.
            narrow, second, last = (
                np.vstack([arrays[f"{name}.weight"].T, arrays[f"{name}.bias"]]).astype(np.float32, order="C")
                for name in ("backbone.0", "bottleneck.1", "head")
            )
        first = np.zeros((len(FEATURE_NAMES) + 1, narrow.shape[1]), np.float32)
        first[[*columns, -1]] = narrow
        outputs = len(ratio_edges) + CLASS_COUNT + sum(map(len, head))
        if (len(second) - 1, len(last) - 1, outputs) != (first.shape[1], second.shape[1], last.shape[1]):
            raise ValueError("the layers do not fit together")
        last = np.pad(last, ((0, 0), (0, -last.shape[1] % _VECTOR_COLUMNS)))
        gated = (head.ratios, [f"{name}.0" for name in head.classes], head.log_ratios)
        ratios, classes, log_ratios = (
            np.array([FEATURE_NAMES.index(name) for name in names], np.int64) for names in gated
        )
        self._parts = (first, second, last, bin_shapes(ratio_edges), ratios, classes, log_ratios)
        self._forward = unchecked(_forward, *self._parts, first)

    def logits(self, features: Floats) -> Floats:
        if features.shape[1:] != (len(FEATURE_NAMES),):
            raise ValueError(f"Expected {len(FEATURE_NAMES)} features a job, not {features.shape[1:]}.")
        return self._forward(*self._parts, np.ascontiguousarray(features, np.float32))


@entry_kernel
def _forward(
    first: Floats,
    second: Floats,
    head: Floats,
    bins: Floats,
    ratios: Columns,
    classes: Columns,
    log_ratios: Columns,
    features: Floats,
) -> Floats:
    logits = np.empty((len(features), bins.shape[1] + CLASS_COUNT), np.float32)
    hidden, embedding = np.empty(first.shape[1], np.float32), np.empty(second.shape[1], np.float32)
    out, used = np.empty(head.shape[1], np.float32), np.empty(len(first) + len(second) + len(head), np.uint32)
    for job in range(len(features)):
        _layer(first, features[job], np.float32(-np.inf), used, hidden)
        _layer(second, hidden, _ZERO, used, embedding)
        _layer(head, embedding, _ZERO, used, out)
        _copy_from_earlier_jobs(features[job], bins, ratios, classes, log_ratios, out)
        for column in range(logits.shape[1]):
            logits[job, column] = out[column]
    return logits


@inner_kernel
def _layer(weights: Floats, inputs: Floats, floor: np.float32, used: NDArray[np.uint32], out: Floats) -> None:
    """Skips the inputs that are zero or below `floor`, which are most. A floor of zero is a ReLU."""
    count = 0
    for row in range(len(inputs)):
        used[count] = row
        count += (inputs[row] != 0) & (inputs[row] > floor)
    for column in range(len(out)):
        out[column] = weights[len(inputs), column]
    for at in range(0, count - 3, 4):  # Four rows at once spare three loads and stores of `out`.
        a, b, c, d = used[at], used[at + 1], used[at + 2], used[at + 3]
        of_a, of_b, of_c, of_d = inputs[a], inputs[b], inputs[c], inputs[d]
        for column in range(len(out)):
            out[column] += (of_a * weights[a, column] + of_b * weights[b, column]) + (
                of_c * weights[c, column] + of_d * weights[d, column]
            )
    for at in range(count - count % 4, count):
        row, value = used[at], inputs[used[at]]
        for column in range(len(out)):
            out[column] += value * weights[row, column]


@inner_kernel
def _copy_from_earlier_jobs(
    features: Floats, bins: Floats, ratios: Columns, classes: Columns, log_ratios: Columns, out: Floats
) -> None:
    """`out` holds the bins, the classes, and then the gates."""
    roots, middles, steepness = bins[0], bins[1], bins[2]
    gates = len(roots) + CLASS_COUNT
    for copied in range(len(ratios)):
        gate, root = out[gates + copied], np.sqrt(features[ratios[copied]])
        if root > 0:
            for each in range(len(roots)):
                out[each] += gate * max(_ONE - abs(root - roots[each]) * _STEEPNESS, _ZERO)
    gates += len(ratios)
    for copied in range(len(classes)):
        for each in range(CLASS_COUNT):
            out[len(roots) + each] += out[gates + copied] * features[classes[copied] + each]
    gates += len(classes)
    for copied in range(len(log_ratios)):
        gate, log_ratio = out[gates + copied], features[log_ratios[copied]]
        for each in range(len(middles)):
            out[each] += gate * max(_ONE - abs(log_ratio - middles[each]) * steepness[each], _ZERO)
