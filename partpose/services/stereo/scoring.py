"""From what the images show of a candidate to how likely it is to be there."""

from dataclasses import dataclass, field

import numpy as np

MISSING_COST = np.array([1.0, 0.6, 0.3])
STRAY_COST = np.array([0.7, 0.0, 2.0, 0.5])


@dataclass(frozen=True, eq=False)
class Evidence:
    """Lengths of edge in pixels, over both images."""

    found: np.ndarray = field(default_factory=lambda: np.zeros(3))  # of the outline, outside and inside creases
    missing: np.ndarray = field(default_factory=lambda: np.zeros(3))
    strays: np.ndarray = field(default_factory=lambda: np.zeros(4))
    covered: float = 0.0
    weaker_side: float = 0.0
    visible: float = 0.0

    @property
    def against(self) -> float:
        missing = self.missing @ MISSING_COST
        return float(max(missing - 0.5 * self.covered, 0.4 * missing) + min(self.strays @ STRAY_COST, self.strays[2] * 2 + 0.5 * self.found.sum()))

    @property
    def gain(self) -> float:
        return float(self.found.sum() - self.against)

    @property
    def score(self) -> float:
        share = self.found.sum() / (self.found.sum() + self.against + 100)
        return float(1 / (1 + np.exp(-25 * (share - 0.62 + 0.15 * (self.visible - 1)))))
