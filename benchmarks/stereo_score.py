"""Fits the weights of the stereo score, on sets from `benchmarks.fresh`.

    python -m benchmarks.stereo_score SET [SET ...]

Every frame is searched twice: for its own set's parts, and for the next set's, to which all in it are strangers.
The fit is a logistic regression that keeps each cue above its floor. Paste its output into `stereo/scoring.py`.
"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.bop import Dataset
from benchmarks.stereo_sets import frame_pair, load_models
from partpose.services.engine import Model
from partpose.services.geometry.poses import invert
from partpose.services.observations import StereoPair
from partpose.services.results import Search
from partpose.services.stereo.scene import look
from partpose.services.stereo.scoring import CUES
from partpose.services.stereo.search import Pool
from partpose.services.stereo.selection import decide

RIGHT_WITHIN = 0.1  # of the diameter
MOST_NOISE = 5.0  # grey levels added to a frame: real cameras and dull light lose more edges than the simulator's
RIDGE = 0.01  # keeps the weights finite where a cue alone parts right from wrong


def examples(dataset: Dataset, own: dict[int, Model], others: dict[int, Model]) -> Iterator[list[float]]:
    """The cues of every chosen candidate, then whether it or one of its rivals is right."""
    for frame in dataset.frames:
        pair, rng = frame_pair(dataset, frame), np.random.default_rng(frame.key)
        noise = rng.uniform(0, MOST_NOISE)
        left, right = (
            np.rint(rng.normal(image, noise)).clip(0, 255).astype(np.uint8) for image in (pair.left, pair.right)
        )
        sight = look(StereoPair(left, right, pair.rig))
        for models in (own, others):
            numbers = {model.stereo: number for number, model in models.items() if model.stereo}
            pool = Pool(sight, list(numbers), Search())
            pool.fill()
            for best, rivals in decide(pool.candidates, pool.passed_over, sight, Search()):
                true = models is own and any(
                    dataset.parts[instance.part].mssd(found.T @ invert(own[instance.part].part.T_part_centred), truth)
                    < RIGHT_WITHIN * found.model.part.diameter
                    for found in (best, *rivals)
                    for instance in frame.instances
                    if instance.part == numbers[found.model]
                    for truth in instance.poses
                )
                yield [*best.evidence.cues, true]


def fit_weights(cues: np.ndarray, right: np.ndarray, floors: Sequence[float]) -> np.ndarray:
    """The last cue is the constant, which is free."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds, held = cues @ weights, np.append(weights[:-1], 0)
        value = np.logaddexp(0, odds).sum() - odds @ right + RIDGE * held @ held
        return value, cues.T @ (expit(odds) - right) + 2 * RIDGE * held

    bounds = [(floor, None) if floor > 0 else (None, floor) for floor in floors[:-1]] + [(None, None)]
    return minimize(loss, np.array(floors), jac=True, bounds=bounds).x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+")
    datasets = [Dataset(path) for path in parser.parse_args().sets]
    if len(datasets) < 2:
        parser.error("Name at least two sets.")
    models = [load_models(dataset) for dataset in datasets]
    rows = np.array(
        [row for job in zip(datasets, models, models[1:] + models[:1], strict=True) for row in examples(*job)]
    )
    weights = fit_weights(rows[:, :-1], rows[:, -1], [floor for floor, _ in CUES.values()])
    for (name, (floor, _)), weight in zip(CUES.items(), weights, strict=True):
        print(f'    "{name}": ({floor}, {weight:.2f}),')
    scores = expit(rows[:, :-1] @ weights)
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1.01)):
        within = rows[(scores >= low) & (scores < high), -1]
        print(f"score {low} to {min(high, 1)}: {int(within.sum())} of {len(within)} right")


if __name__ == "__main__":
    main()
