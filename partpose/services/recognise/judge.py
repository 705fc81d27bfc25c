"""From cues to log odds: small networks, fitted by `benchmarks.judge`. `eye` has the one that looks at maps.

Their weights are bound in sign, so that more support never lowers an answer and more contradiction never raises it,
and each cue is held to the range that the fit saw.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from partpose.services.jit import inner, kernel

WEIGHTS = Path(__file__).with_name("weights.json")
KNEE = (
    0.01  # right and wrong poses part ways at small shares, so a cue enters by its root; but not at the very smallest
)


class Network(NamedTuple):
    bounds: np.ndarray  # (2, C)
    weights: np.ndarray  # (C + 1, H + 1): to each hidden unit, and last straight to the answer; the last row is biases
    output: np.ndarray  # (H,) not negative

    def inputs(self, cues: np.ndarray) -> np.ndarray:
        return np.sqrt(np.minimum(np.maximum(cues, self.bounds[0]), self.bounds[1]) + KNEE)

    def __call__(self, cues: np.ndarray) -> np.ndarray:
        """(...) for (..., C) cues."""
        return _answers(*self, cues.reshape(-1, cues.shape[-1]), False).reshape(cues.shape[:-1])

    def unless_blank(self, cues: np.ndarray) -> np.ndarray:
        """(N,) for (N, C) cues; minus infinity where the last of them is 0."""
        return _answers(*self, cues, True)


@kernel
def _answers(bounds: np.ndarray, weights: np.ndarray, output: np.ndarray, cues: np.ndarray, skip: bool) -> np.ndarray:
    answers, sums = np.full(len(cues), -np.inf), np.empty(weights.shape[1])
    for row in range(len(cues)):
        if skip and cues[row, -1] == 0:
            continue
        sums[:] = weights[-1]
        for k in range(cues.shape[1]):
            root = np.sqrt(min(max(cues[row, k], bounds[0, k]), bounds[1, k]) + KNEE)
            for unit in range(len(sums)):
                sums[unit] += root * weights[k, unit]
        total = sums[-1]
        for unit in range(len(output)):
            total += output[unit] * _tanh(sums[unit])
        answers[row] = total
    return answers


@inner
def _tanh(x: float) -> float:
    """Lambert's continued fraction, which is good to 0.0001 and, unlike the library's, runs on vector registers."""
    x = -4.9 if x < -4.9 else 4.9 if x > 4.9 else x
    y = x * x
    return x * (135135 + y * (17325 + y * (378 + y))) / (135135 + y * (62370 + y * (3150 + 28 * y)))


NONE = Network(np.zeros((2, 0)), np.zeros((1, 1)), np.zeros(0))


class Judge(NamedTuple):
    presence: Network  # is the part there, at this pose or at one that looks the same?
    lead: Network  # of two explanations of the same data, is it the first?
    verdict: Network  # what a closer look adds to that: is it this pose, or one of the rivals that are left?
    error: Network  # the logarithm of the error, in diameters, that 19 in 20 such poses stay within
    rough: Network = NONE  # for scans, from a glance at a rough pose: will a fit make a likely part of it?
    aligned: Network = NONE  # and at an aligned one

    def score(self, cues: np.ndarray) -> float:
        return float(expit(presence_of(cues) + self.verdict(cues)))

    def leads(self, cues: np.ndarray) -> np.ndarray:
        """(K,) log odds from (K, 2, C) cues. Exchanging the two turns the sign, and no evidence gives 0."""
        sides = self.lead(cues)
        return sides[:, 0] - sides[:, 1]


def presence_of(cues: np.ndarray) -> np.ndarray:
    """The log odds of presence, back from the first of a verdict's cues."""
    return 4 * logit(np.sqrt(cues[..., 0]))


@cache
def judge_for(kind: str) -> Judge:
    stored = json.loads(WEIGHTS.read_text())[kind]
    return Judge(**{name: Network(*map(np.array, fields.values())) for name, fields in stored.items()})
