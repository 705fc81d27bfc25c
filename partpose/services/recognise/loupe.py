"""The loupe: an eye that looks at each hole, pocket and boss of a pose at full resolution, and says if it is as drawn.

A part that is not in the database has no alternative to lose to, and all the rest of it may match. Nor is a pose proved
by ruling out its twins: the feature that decides must be seen, unless the part itself hides it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from partpose.services.geometry.camera import Lens
from partpose.services.geometry.solver import dot, rotate
from partpose.services.geometry.views import likeness
from partpose.services.jit import kernel
from partpose.services.model.drawing import Shape, draw
from partpose.services.model.features import RADIUS, UNIT, Features
from partpose.services.model.framing import centre_greys, squashed
from partpose.services.model.sameness import same_place
from partpose.services.model.template import FACING
from partpose.services.recognise.eye import eye_for

SIDE, MAPS = 32, 8
ON_PART, FACES, RELIEF, IN_VIEW, MEASURED, GAP, HEIGHT, GREY = range(MAPS)
SIGNED = (), (), ()  # no map turns its sign: that shadows are dark tells a pocket from a boss
CUES = "pixel", "tolerance", "facing", "depth", "picture"  # the first two over the feature's radius and unit
REACH, MARGIN_PX = 2.0, 2.0  # radii and pixels, from the middle of a patch to its side
LEAST_RADIUS_PX, LEAST_FACING = 2.0, 0.35
COVERED = 0.5  # of the way round a rim that the part itself may hide
CONFIRMED, REFUTED = 4.0, -5.0  # log odds. Views from one side, as a pair's are, confirm little more than one does
UNLIKE = "One of its holes, pockets or bosses is not as drawn: this is a similar part, or it lies another way round."
UNSEEN = "The hole, pocket or boss that tells which way round it lies is hidden, or does not show clearly."
NO_DEPTH = np.zeros((0, 0), np.float32)


class Lookout(NamedTuple):
    """A pose as one camera sees it."""

    depth: np.ndarray  # (H, W) float32, or NO_DEPTH
    levels: np.ndarray  # a `Picture`'s
    lens: Lens
    T: np.ndarray
    close: float  # the tolerance of depth


def doubt(model: Any, lookouts: Sequence[Lookout], tolerance: float) -> str | None:
    """Why a pose's features keep it from being accepted."""
    features: Features = model.features
    odds, shown = odds_of(features.shape, features.rims, lookouts)
    if (odds < REFUTED).any():
        return UNLIKE
    repeats = likeness(np.array([lookout.T for lookout in lookouts])).sum(axis=1).mean()
    for twin, deciding in zip(features.twins, features.deciding, strict=True):
        if shown[deciding].any():
            lead = odds[deciding & shown].max()
        else:  # they face away, so the twin's must be seen to be missing
            turned = [lookout._replace(T=lookout.T @ twin) for lookout in lookouts]
            lead = -odds_of(features.shape, features.rims[deciding], turned)[0].min()
        if lead < CONFIRMED * repeats and not same_place(model.probes, twin, np.eye(4), tolerance / 2):
            return UNSEEN
    return None


def odds_of(shape: Shape, rims: np.ndarray, lookouts: Sequence[Lookout]) -> tuple[np.ndarray, np.ndarray]:
    """(F,) log odds that each feature is as drawn, and (F,) booleans: the part shows it to some camera."""
    odds, shown = np.zeros(len(rims)), np.zeros(len(rims), bool)
    for lookout in lookouts:
        rows, maps, cues = patches(lookout, shape, rims)
        odds[rows] += eye_for("features")(maps, cues)[:, 0]
        shown[rows] = True
    return odds, shown


@kernel
def patches(lookout: Lookout, shape: Shape, rims: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (N,) rims that the part shows to this camera, their (N, SIDE, SIDE, MAPS) maps, and their (N, CUES)."""
    T, (fx, fy, _, _), normals, count = lookout.T, lookout.lens, rims[:, 3:6], 0
    rows, cues = np.empty(len(rims), np.int64), np.empty((len(rims), len(CUES)))
    maps = np.empty((len(rims), SIDE, SIDE, MAPS), np.float32)
    for i in range(len(rims)):
        (x, y, z), normal, radius = rotate(T, rims, i), rotate(T, normals, i), rims[i, RADIUS]
        x, y, z = x + T[0, 3], y + T[1, 3], max(z + T[2, 3], 1e-3)
        facing, pixel = -dot(normal, (x, y, z)) / math.sqrt(x * x + y * y + z * z), z / fx
        if facing > LEAST_FACING and radius > LEAST_RADIUS_PX * pixel:
            zoom = SIDE / 2 / (REACH * radius / pixel + MARGIN_PX)
            lens = fx * zoom, fy * zoom, (SIDE - 1) / 2 - fx * zoom * x / z, (SIDE - 1) / 2 - fy * zoom * y / z
            if _fill(lookout, shape, lens, (x, y, z), normal, rims[i], maps[count]) < COVERED:
                rows[count], cues[count, 0], cues[count, 1] = i, pixel / radius, lookout.close / rims[i, UNIT]
                cues[count, 2], cues[count, 3], cues[count, 4] = facing, lookout.depth.size > 0, lookout.levels.size > 0
                count += 1
    return rows[:count], maps[:count], cues[:count]


@kernel
def _fill(
    lookout: Lookout, shape: Shape, lens: Lens, centre: tuple, normal: tuple, rim: np.ndarray, maps: np.ndarray
) -> float:
    """One patch's maps; heights are over the rim's plane. Returns how much of the rim the part's own bulk hides."""
    depth, levels, (fx, fy, cx, cy), T, close = lookout
    radius, unit = rim[RADIUS], rim[UNIT]
    drawing, level = draw(shape, T, lens, (0, 0, SIDE, SIDE)), dot(normal, centre)
    height, width = depth.shape if depth.size else levels.shape
    hidden, around = 0, 1e-9
    maps[:] = 0
    for v in range(SIDE):
        for u in range(SIDE):
            ray, cell, drawn = ((u - lens[2]) / lens[0], (v - lens[3]) / lens[1], 1.0), maps[v, u], drawing.depth[v, u]
            slope = min(dot(normal, ray), -0.1)
            on_plane = level / slope
            aside = math.sqrt(
                (ray[0] * on_plane - centre[0]) ** 2
                + (ray[1] * on_plane - centre[1]) ** 2
                + (on_plane - centre[2]) ** 2
            )
            if 1.1 * radius < aside < 1.5 * radius:
                hidden += drawn * slope - level > radius / 2
                around += 1
            cell[ON_PART], cell[FACES], cell[RELIEF] = drawn < np.inf, min(drawing.facing[v, u], 1), -1
            if drawn < np.inf:
                cell[RELIEF] = squashed(2 * (drawn * slope - level) / unit)
            x, y = ray[0] * fx + cx + 0.5, ray[1] * fy + cy + 0.5
            if not (0 <= x < width and 0 <= y < height):
                continue
            cell[IN_VIEW] = 1
            z = depth[int(y), int(x)] if depth.size else 0.0
            if z > 0:
                cell[MEASURED], cell[HEIGHT] = 1, squashed(2 * (z * slope - level) / unit)
                cell[GAP] = squashed((z - drawn) * max(cell[FACES], FACING) / close) if drawn < np.inf else 0
            if levels.size:
                cell[GREY] = levels[int(y), int(x)]
    centre_greys(maps[:, :, GREY])
    return hidden / around
