"""What each source of poses, and HCF, contribute on a BOP-layout folder, measured with it off; and the MRF's funnel.

    python -m benchmarks.range_sources SET

Times are the engine's alone, without HTTP. A verification is any refinement of a pose, rough or close, in the search
or among a part's rivals.
"""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.ablations import only_source, refinements, without_hcf
from benchmarks.markdown import print_table
from benchmarks.offline import Trained
from benchmarks.score import Figures, score
from benchmarks.sets import open_trained, set_parser
from partpose.services.results import Findings

FACES, VOTES = partial(only_source, "faces"), partial(only_source, "votes")
VARIANTS = {
    "Both sources": (),
    "Both, without HCF": (without_hcf,),
    "Planar faces alone": (FACES,),
    "Planar faces alone, without HCF": (FACES, without_hcf),
    "Voting alone": (VOTES,),
}
FUNNEL = {
    "Regions": "regions",
    "Possible matches": "possible_matches",
    "Kept": "hypotheses",
    "Left on": "matches_on",
    "Cliques": "cliques",
}


class Run(NamedTuple):
    """Of the frames that hold a known part."""

    answers: list[Findings]
    figures: Figures
    aligned: int
    fitted: int

    @classmethod
    def of(cls, trained: Trained, told: bool) -> Run:
        frames = [frame for frame in trained.dataset.frames if frame.counts]
        with refinements() as batches:
            answers = [trained.recognise(frame, told) for frame in frames]
        estimates = [e for frame, found in zip(frames, answers, strict=True) for e in trained.estimates(frame, found)]
        return cls(answers, score(trained.dataset, estimates), sum(batches["aligned"]), sum(batches["fitted"]))

    @property
    def parts(self) -> int:
        return sum(len(findings.detections) for findings in self.answers)

    @property
    def verifications_a_part(self) -> float:
        return (self.aligned + self.fitted) / max(self.parts, 1)

    @property
    def ms(self) -> float:
        """The median, frames without a pose included."""
        return float(np.median([sum(findings.timings_ms.values()) for findings in self.answers]))

    def funnel(self) -> dict[str, float]:
        totals = {title: sum(found.stats.get(name, 0) for found in self.answers) for title, name in FUNNEL.items()}
        totals |= {"Aligned roughly": self.aligned, "Fitted closely": self.fitted, "Parts found": self.parts}
        means = {title: total / len(self.answers) for title, total in totals.items()}
        return means | {"Verifications a part": self.verifications_a_part}


def main() -> None:
    parser = set_parser(__doc__)
    parser.add_argument("set")
    options = parser.parse_args()
    trained, rows, funnels = open_trained(options.set, options), [], []
    trained.recognise(trained.dataset.frames[0])  # loads the kernels
    for name, ablations in VARIANTS.items():
        with ExitStack() as stack:
            for ablation in ablations:
                stack.enter_context(ablation())
            told, untold = Run.of(trained, told=True), Run.of(trained, told=False)
        row = {"Sources": name, "AR, told": str(told.figures["AR"]), "Told, ms": told.ms}
        rows.append(row | {"Recall, not told": str(untold.figures["recall"]), "Not told, ms": untold.ms})
        if FACES in ablations:
            funnels.append({"Sources": name} | untold.funnel())
    print_table("Sources of poses", rows)
    print_table("The funnel, not told: the mean of a frame", funnels)


if __name__ == "__main__":
    main()
