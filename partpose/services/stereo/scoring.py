"""From a candidate's evidence to how likely it is to be there."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partpose.services.stereo.evidence import Strays, Tally

# For each cue the least that it may weigh, in log-odds, and its weight. `benchmarks.stereo_score` fits the weights on
# simulated scenes of random parts and strangers; the floors keep what real scenes need and those seldom test.
CUES = {
    "length": (0.7, 1.88),
    "missing_outline": (-1.0, -1.30),
    "missing_inside": (-1.0, -2.23),
    "excused": (-0.5, -18.35),
    "features_found": (1.0, 13.97),
    "weakest_way": (1.0, 12.38),
    "weaker_image": (1.0, 1.22),
    "strain": (-1.0, -1.00),
    "scatter": (-1.0, -8.56),
    "on_surface": (-3.0, -8.34),
    "behind": (-6.0, -7.00),
    "unplaced": (-2.0, -3.84),
    "overrun": (-4.0, -4.00),
    "borrowed": (-2.0, -2.00),
    "in_view": (1.5, 1.50),
    "patterned": (2.5, 2.50),
    "constant": (0.0, -15.39),
}
WEIGHTS = np.array([weight for _, weight in CUES.values()])
STRAIN_WORTH = 0.15
PAD_PX = 50.0  # added to every length that others are measured against: a few pixels prove nothing


@dataclass(frozen=True, eq=False)
class Evidence:
    own: Tally
    strays: Strays
    in_view: float  # the share of its edges that neither the image's border nor another part hides
    printed: bool  # its faces carry a pattern, which lies on them in both images

    @property
    def missing(self) -> float:
        return self.own.missing_outline + self.own.missing_inside

    @property
    def stray(self) -> float:
        return self.strays.behind + (0 if self.printed else self.strays.on_surface + self.strays.unplaced)

    @property
    def strain(self) -> float:
        """What the shifts cost, as a length of edge."""
        return STRAIN_WORTH * self.own.strain * self.own.found

    @cached_property
    def cues(self) -> list[float]:
        own, strays, plain = self.own, self.strays, not self.printed
        expected, found = own.found + self.missing + PAD_PX, own.found + PAD_PX
        against = (
            strays.on_surface * plain,
            strays.behind,
            strays.unplaced * plain,
            strays.overrun * plain,
            strays.borrowed,
        )
        return [
            min(math.log(found / 1000), 1.0),
            own.missing_outline / expected,
            own.missing_inside / expected,
            own.excused / expected,
            own.features_found,
            own.weakest_way,
            own.weaker_image,
            own.strain,
            own.scatter,
            *(length / (length + found) for length in against),
            self.in_view,
            self.printed,
            1.0,
        ]

    @cached_property
    def score(self) -> float:
        return 1 / (1 + math.exp(-float(WEIGHTS @ self.cues)))

    @cached_property
    def gain(self) -> float:
        """Pixels of edge that it explains, less those that speak against it: what decides between two that conflict."""
        own, strays = self.own, self.strays
        lacking = 0.7 * own.missing_outline + 0.6 * own.missing_inside
        found = own.found - self.strain - 0.5 * strays.borrowed + self.printed * strays.on_surface
        return found - lacking - 0.6 * self.stray - strays.behind - strays.overrun * (not self.printed)
