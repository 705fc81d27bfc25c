"""What surfaces are made of, as far as light can tell."""

from typing import NamedTuple

import numpy as np


class Finish(NamedTuple):
    """The defaults are a light, matt plastic."""

    albedo: float = 0.6  # the share of light that is scattered evenly
    mirror: float = 0.04  # the share that is mirrored
    roughness: float = 0.35  # the width of the mirrored lobe: GGX's alpha
    grain: float = 0.02  # radians by which tool marks or casting skin tilt the surface
    mottle: float = 0.03  # stains, as a share of the brightness
    rounding_mm: float = 0.4  # of edges that the mesh has sharp

    def varied(self, rng: np.random.Generator, spread: float) -> Finish:
        """This finish with every figure off by a factor of about 1 + `spread`."""
        return Finish(*(np.array(self) * rng.lognormal(0, spread, len(self))).tolist())


FINISHES = {
    "polished": Finish(0.012, 0.65, 0.09, 0.015, 0.05, 0.3),
    "turned": Finish(0.03, 0.6, 0.16, 0.025, 0.06, 0.3),
    "plated": Finish(0.07, 0.55, 0.27, 0.03, 0.1, 0.5),
    "blasted": Finish(0.25, 0.35, 0.45, 0.05, 0.05, 0.4),
    "forged": Finish(0.14, 0.12, 0.5, 0.1, 0.15, 1.3),
    "black": Finish(0.03, 0.04, 0.3, 0.02, 0.03, 0.6),
    "plastic": Finish(),
    "printed": Finish(0.4, 0.04, 0.25, 0.01, 0.45, 1.5),
}


def furniture(rng: np.random.Generator) -> tuple[Finish, Finish]:
    """A table and a plastic bin, each anything from dark to light."""
    table, box = np.exp(rng.uniform(np.log(0.05), np.log(0.55), 2))
    return Finish(table, 0, 0.5, 0.02, rng.uniform(0.01, 0.1), 0), Finish(box, 0.05, 0.2, 0.01, 0.05, 1.0)
