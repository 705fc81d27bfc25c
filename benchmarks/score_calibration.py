"""Whether the score that a user is given is the chance that the pose is right.

    python -m benchmarks.score_calibration SET[:depth,picture,stereo] ...

Every pose that a search lists with a score of 0.05 or more counts, in every frame, not told. It is right if it claims
an instance as `benchmarks.score` defines that, so a second pose on one part is wrong. Only a pose on a part that the
set marks as unlabelled is left out. Use sets that the judge was not fitted on, such as a new `benchmarks.fresh`.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.bop import Estimate, Frame, Part
from benchmarks.markdown import print_table
from benchmarks.offline import Trained
from benchmarks.score import MATCH_LIMIT, PICK_LIMIT, claim
from benchmarks.sets import open_trained, set_parser
from partpose.services import engine
from partpose.services.results import Search

BANDS = 0.05, 0.3, 0.5, 0.7, 0.9, 0.97, 1.0


class Outcome(NamedTuple):
    score: float
    found: bool  # within MATCH_LIMIT
    exact: bool  # within PICK_LIMIT


def outcomes(part: Part, number: int, frame: Frame, estimates: list[Estimate]) -> Iterator[Outcome]:
    """Of one part's poses in one frame."""
    ranked = sorted((e for e in estimates if e.part == number), key=lambda e: -e.score)
    instances = [instance for instance in frame.instances if instance.part == number]
    errors = [[min(part.mssd(e.T_camera_part, T) for T in i.poses) for i in instances] for e in ranked]
    shares = np.reshape(errors, (len(ranked), len(instances))) / part.diameter
    found, exact = (claim(shares, limit).values() for limit in (MATCH_LIMIT, PICK_LIMIT))
    for row, estimate in enumerate(ranked):
        if (shares[row] < MATCH_LIMIT).any() or not frame.is_unlabelled(part.middle(estimate.T_camera_part)):
            yield Outcome(estimate.score, row in found, row in exact)


def measure(trained: Trained) -> Iterator[Outcome]:
    for frame in trained.dataset.frames:
        findings = engine.recognise(trained.read(frame), list(trained.models.values()), Search(min_score=BANDS[0]))
        for number, part in trained.dataset.parts.items():
            yield from outcomes(part, number, frame, trained.estimates(frame, findings))


def bands(judged: list[Outcome]) -> Iterator[dict[str, object]]:
    titles = "Mean score", f"Within {MATCH_LIMIT:.0%} of the diameter", f"Within {PICK_LIMIT:.0%}"
    for low, high in pairwise(BANDS):
        if inside := [each for each in judged if low <= each.score and (each.score < high or high == BANDS[-1])]:
            means = {title: f"{mean:.3f}" for title, mean in zip(titles, np.mean(inside, axis=0), strict=True)}
            yield {"Score": f"{low:g} to {high:g}", "Poses": len(inside), **means}


def main() -> None:
    parser = set_parser(__doc__)
    parser.add_argument("sets", nargs="+", metavar="SET")
    options, judged = parser.parse_args(), []
    for given in options.sets:
        folder, _, modes = given.partition(":")
        for mode in (modes or "depth").split(","):
            judged += measure(open_trained(folder, options, mode))
    print_table("The reported score", list(bands(judged)))


if __name__ == "__main__":
    main()
