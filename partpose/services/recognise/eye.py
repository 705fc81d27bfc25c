"""The judge's look at a sketch of a pose: a small convolutional network, fitted by `benchmarks.judge`.

Shares of a part cannot tell a bolt whose tip runs on from one with a few scattered misfits. Where they lie can.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partpose.services.jit import kernel

FOLDER = Path(__file__).parent  # of the weights
LIMITS = 0.025, 0.05, 0.1, 0.2  # of the diameter
LAYERS = (2, 2), (3, 1), (3, 2), (3, 1)  # each one's side and stride. An odd side is padded with zeros


class Eye(NamedTuple):
    """Each matrix has a row for each input, and last the biases."""

    layers: tuple[np.ndarray, ...]  # inputs by line, column and map
    bounds: np.ndarray  # (2, C) of the cues that the fit saw
    hidden: np.ndarray  # from the last maps' means, their maxima, and the roots of the cues
    output: np.ndarray

    def __call__(self, sketches: np.ndarray, cues: np.ndarray) -> np.ndarray:
        """(N, 5) log odds that each part is there, at this pose or a twin; and that it is within each of LIMITS."""
        return _answers(self, sketches, np.sqrt(np.clip(cues, *self.bounds)))


@cache
def eye_for(kind: str) -> Eye:
    with np.load(FOLDER / f"eye-{kind}.npz") as stored:
        *layers, bounds, hidden, output = (array.astype(np.float32) for array in stored.values())
    return Eye(tuple(layers), bounds, hidden, output)


def store(kind: str, eye: Eye) -> None:
    np.savez(FOLDER / f"eye-{kind}.npz", *eye.layers, *eye[1:])
    eye_for.cache_clear()


@kernel
def _answers(eye: Eye, sketches: np.ndarray, roots: np.ndarray) -> np.ndarray:
    answers, depth = np.empty((len(roots), eye.output.shape[1])), eye.layers[-1].shape[1]
    for index in range(len(roots)):
        maps = sketches[index]
        for k in range(len(LAYERS)):
            maps = convolved(maps, eye.layers[k], *LAYERS[k])
        inputs, places = np.zeros(len(eye.hidden), np.float32), maps.reshape(-1, depth)
        for place in places:
            for k in range(depth):
                inputs[k], inputs[depth + k] = inputs[k] + place[k] / len(places), max(inputs[depth + k], place[k])
        inputs[2 * depth : -1], inputs[-1] = roots[index], 1
        answers[index] = np.maximum(inputs @ eye.hidden, np.float32(0)) @ eye.output[:-1] + eye.output[-1]
    return answers


@kernel
def convolved(maps: np.ndarray, weights: np.ndarray, side: int, stride: int) -> np.ndarray:
    """One layer on (H, W, C) maps, as a product of matrices, and then its rectifier."""
    (height, width, depth), pad, flat = maps.shape, (side - 1) // 2, maps.ravel()
    lines, columns = height // stride, width // stride
    windows = np.zeros((lines * columns, len(weights) - 1), np.float32)
    for v in range(lines):
        for y in range(max(v * stride - pad, 0), min(v * stride - pad + side, height)):
            for u in range(columns):
                left, right = max(u * stride - pad, 0), min(u * stride - pad + side, width)
                source = flat[(y * width + left) * depth :]
                target = windows[v * columns + u, ((y - v * stride + pad) * side + left - u * stride + pad) * depth :]
                for k in range((right - left) * depth):
                    target[k] = source[k]
    sums = windows @ weights[:-1]
    for place in sums:
        for k in range(len(place)):
            total = place[k] + weights[-1, k]
            place[k] = total if total > 0 else np.float32(0)
    return sums.reshape(lines, columns, -1)
