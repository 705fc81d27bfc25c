"""From a candidate's evidence to how likely it is to be there."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partpose.services.stereo.evidence import Strays, Tally

# For each cue the least that it may weigh, in log-odds, and its weight. `benchmarks.stereo_score` fits the weights on
# simulated scenes of random parts and strangers; the floors keep what real scenes need and those seldom test.
CUES = {
    "length": (4.0, 4.00),
    "missing_outline": (-1.0, -1.00),
    "missing_inside": (-1.0, -1.00),
    "excused": (-0.5, -12.07),
    "features_found": (1.0, 12.82),
    "weakest_way": (1.0, 10.58),
    "weaker_image": (1.0, 1.00),
    "strain": (-1.0, -1.00),
    "scatter": (-1.0, -2.90),
    "on_surface": (-3.0, -5.56),
    "behind": (-6.0, -6.00),
    "unplaced": (-2.0, -2.00),
    "overrun": (-4.0, -4.66),
    "borrowed": (-2.0, -2.00),
    "in_view": (1.5, 1.50),
    "clutter": (-12.0, -12.00),
    "patterned": (2.5, 2.50),
    "constant": (0.0, -14.18),
}
WEIGHTS = np.array([weight for _, weight in CUES.values()])
# In the gain, against a pixel of edge found: edges fail to show, and shadows add some, so neither counts in full
MISSING_WORTH, STRAY_WORTH, BORROWED_WORTH, STRAIN_WORTH = 0.65, 0.6, 0.5, 0.15
AMPLE_PX = 900.0  # less edge than this turns up by chance in clutter, the more so the less it is
PAD_PX = 50.0  # added to every length that others are measured against: a few pixels prove nothing


@dataclass(frozen=True, eq=False)
class Evidence:
    own: Tally
    strays: Strays
    in_view: float  # the share of its edges that neither the image's border nor another part hides
    printed: bool  # its faces carry a pattern, which lies on them in both images
    clutter: float  # other edge points per pixel around it: the more, the more of its own are found by chance
    mirrored: bool = False  # its mirror image fits clearly better

    @property
    def missing(self) -> float:
        return self.own.missing_outline + self.own.missing_inside

    @property
    def shown(self) -> float:
        """The share of its edges in view that the images show."""
        return self.own.found / max(self.own.found + self.missing, 1)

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
            min(math.log(found / AMPLE_PX), 0.0),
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
            self.clutter * plain,
            self.printed,
            1.0,
        ]

    @cached_property
    def score(self) -> float:
        return 0.0 if self.mirrored else 1 / (1 + math.exp(-float(WEIGHTS @ self.cues)))

    @cached_property
    def gain(self) -> float:
        """Pixels of edge that it explains, less those that speak against it: what decides between two that conflict."""
        own, strays = self.own, self.strays
        lacking = MISSING_WORTH * (own.missing_outline + own.missing_inside) + STRAY_WORTH * self.stray + strays.behind
        found = own.found - self.strain - BORROWED_WORTH * strays.borrowed
        return found - lacking + (strays.on_surface if self.printed else -strays.overrun)
