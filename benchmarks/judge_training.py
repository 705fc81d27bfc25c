"""Fits one of the judge's networks to examples, with each cue's weights bound in sign."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from partpose.services.recognise.judge import Network, presence_of

HIDDEN = {"presence": 24, "lead": 12, "verdict": 12, "error": 8, "rough": 15, "aligned": 15}
# Of the weights, on inputs of unit spread.
DECAY = {"presence": 2e-5, "lead": 1e-5, "verdict": 2e-4, "error": 1e-4, "rough": 1e-5, "aligned": 1e-5}
PRIOR = 0.5  # and at least this much over the number of examples, but for a lead, whose few cues all matter
QUANTILE = 0.95
MOST_ROWS = 6000  # of one set
ROUNDS = 300
LEAST_OUTPUT = 0.5


def train(name: str, signs: Sequence[int], sets: Sequence[tuple[np.ndarray, np.ndarray, float]]) -> Network:
    """`sets` holds each data set's cues, answers and worth. A set also weighs by the root of its size."""
    rng = np.random.default_rng(0)
    kept = [rng.permutation(len(answers))[:MOST_ROWS] for _, answers, _ in sets]
    cues, answers = (np.concatenate([each[k][rows] for each, rows in zip(sets, kept, strict=True)]) for k in range(2))
    shares = np.concatenate(
        [np.full(len(rows), each[2] / len(rows) ** 0.5) for each, rows in zip(sets, kept, strict=True)]
    )
    shares = (shares / shares.sum()).astype(np.float32)
    flat, hidden = cues.reshape(-1, len(signs)), HIDDEN[name]
    decay = max(DECAY[name], PRIOR / len(answers) * (name != "lead"))
    network = Network(np.array([flat.min(axis=0), np.quantile(flat, 0.9995, axis=0)]), np.zeros(0), np.zeros(0))
    inputs = network.inputs(flat)
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.05
    inputs = np.column_stack([(inputs - mean) / spread, np.ones(len(inputs))]).astype(np.float32)
    sides = np.array([1, -1] if name == "lead" else [1], np.float32)  # a lead is one side's worth less the other's
    offsets = presence_of(cues) if name == "verdict" else 0.0
    shape = len(signs) + 1, hidden + 1

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, output = values[:-hidden].reshape(shape).astype(np.float32), values[-hidden:].astype(np.float32)
        sums = inputs @ weights
        units = np.tanh(sums[:, :-1])
        said = (sums[:, -1] + units @ output).reshape(-1, len(sides)) @ sides
        said += offsets
        if name == "error":  # the pinball loss, rounded off
            over = (said - answers) / 0.1
            costs, slopes = 0.1 * (np.logaddexp(0, over) - QUANTILE * over), expit(over) - QUANTILE
        else:
            costs, slopes = np.logaddexp(0, said) - answers * said, expit(said) - answers
        slopes = ((shares * slopes)[:, None] * sides).ravel().astype(np.float32)
        back = np.column_stack([(1 - units**2) * output, np.ones(len(units), np.float32)]) * slopes[:, None]
        decayed = values.copy()
        decayed[-hidden - shape[1] : -hidden] = 0
        gradient = np.append(inputs.T @ back, slopes @ units) + 2 * decay * decayed
        return float(shares @ costs + decay * decayed @ decayed), gradient

    each = np.append(np.repeat([*signs, 0], shape[1]), np.ones(hidden))
    start = rng.normal(0, 0.15, len(each))
    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in each]
    values = np.where(each == 0, start, each * np.abs(start))
    # A unit whose output once falls to 0 never learns again, so at first each is made to count.
    for limits in (bounds[:-hidden] + [(LEAST_OUTPUT, None)] * hidden, bounds):
        options = {"maxiter": ROUNDS, "ftol": 0, "gtol": 0}
        values = minimize(loss, values, jac=True, method="L-BFGS-B", bounds=limits, options=options).x
    weights = values[:-hidden].reshape(shape)
    weights[:-1] /= spread[:, None]
    weights[-1] -= mean @ weights[:-1]
    return network._replace(weights=weights, output=values[-hidden:])
