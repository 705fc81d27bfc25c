"""What the images say for and against a fitted pose, as lengths of edge in pixels over both images."""

from typing import NamedTuple

import numpy as np

from partpose.services.jit import kernel
from partpose.services.stereo.edges import NX, NY, SHARPNESS, STRENGTH, X, Y
from partpose.services.stereo.fitting import Fit
from partpose.services.stereo.likelihood import TRUNCATION
from partpose.services.stereo.projection import (
    DEPTH,
    GROUP,
    GROUPS_PER_FEATURE,
    NU,
    NV,
    OUTLINE,
    SAMPLE,
    Eye,
    U,
    V,
    Wire,
)
from partpose.services.stereo.stencils import (
    BEHIND,
    IN_FRONT,
    NOBODY,
    ON_SURFACE,
    OUTSIDE,
    UNPLACED,
    Stencil,
    surrounded,
)
from partpose.services.stereo.wireframe import BEND, CONCAVE_WORTH

FULL_STRENGTH = 12.0  # in standard deviations of the noise: a fainter stray edge may be shading, and counts for less
INNER_WORTH = 0.6  # an edge within the outline has the part on both sides, which may well shade alike
EXCUSE = 0.65  # of a missing edge that something unknown may cover
FAINT_FEATURE_PX = 30.0  # features shorter than this, over both images, often fail to show
STRAIGHT_ON = 0.975  # cosine
LEAST_OVERRUN, MOST_OVERRUN = 5, 40  # points
OCCLUDER_POINTS = 3  # of every fourth


class Tally(NamedTuple):
    """Of the wireframe's own edges."""

    found: float
    missing_outline: float
    missing_inside: float  # weighed by how likely they are to show
    excused: float  # missing, but near the edge of something unknown in front
    features_found: float  # as a share, each feature counting by the root of its length, so that small holes matter
    weakest_way: float  # the share found of the edges that face the way with the least
    weaker_image: float  # the share found there
    strain: float  # the mean cost of the shifts under their prior
    scatter: float  # the mean miss after shifting, in pixels


class Strays(NamedTuple):
    """Of the image's edges, the left one standing for both."""

    on_surface: float  # inside the outline and not the part's own
    behind: float
    unplaced: float
    overrun: float  # going straight on where the part's edge ends
    borrowed: float  # the part's own, but claimed by another too


@kernel
def tally(wire: Wire, fit: Fit, pixels: np.ndarray, stencil: Stencil, occluders: np.ndarray, reach: float) -> Tally:
    """`occluders` is (N, 3): x, y and depth of edge points in front, which may hide what lies within `reach` pixels."""
    rows, samples, costs, split = fit.rows, wire.samples, fit.costs, fit.split
    features, sides = np.zeros((len(wire.features), 2)), np.zeros((2, 2))
    ways, (outer, beneath) = np.zeros((8, 2)), _surroundings(fit, len(samples), stencil, occluders, reach)
    found = outline = creases = excused = strain = scatter = 0.0
    for n in range(len(rows)):
        hit = pixels[n] * min(1.5 * (1 - costs[n] / TRUNCATION), 1.0)
        sample = int(rows[n, SAMPLE])
        lacking = (pixels[n] - hit) * (CONCAVE_WORTH if samples[sample, BEND] < 0 else 1.0)
        if beneath[sample]:
            excused, lacking = excused + lacking, lacking * (1 - EXCUSE)
        if outer[sample]:
            outline += lacking
        else:
            lacking *= INNER_WORTH
            creases += lacking
        if hit > 0:
            found, scatter = found + hit, scatter + hit * abs(fit.misses[n])
            strain += hit * np.log(1 + (fit.shifts[n] / fit.sigmas[n]) ** 2 / 3)
        feature, side = int(rows[n, GROUP]) // GROUPS_PER_FEATURE, int(n >= split)
        features[feature, 0], features[feature, 1] = features[feature, 0] + hit, features[feature, 1] + hit + lacking
        sides[side, 0], sides[side, 1] = sides[side, 0] + hit, sides[side, 1] + hit + lacking
        for way in range(8):
            facing = (rows[n, NU] * _WAYS[way, 0] + rows[n, NV] * _WAYS[way, 1]) ** 4
            ways[way, 0], ways[way, 1] = ways[way, 0] + facing * hit, ways[way, 1] + facing * (hit + lacking)
    some = every = 1e-9
    for feature in range(len(features)):
        root = np.sqrt(features[feature, 1] + FAINT_FEATURE_PX)
        some, every = some + features[feature, 0] / root, every + features[feature, 1] / root
    weakest = weaker = 1.0
    for way in range(8):
        weakest = min(weakest, ways[way, 0] / (ways[way, 1] + 10))
        weaker = min(weaker, sides[way % 2, 0] / (sides[way % 2, 1] + 10))
    total = max(found, 1.0)
    return Tally(found, outline, creases, excused, some / every, weakest, weaker, strain / total, scatter / total)


@kernel
def _surroundings(
    fit: Fit, samples: int, stencil: Stencil, occluders: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each sample, by the left image: whether it is on the outer outline, and whether it may be covered."""
    rows, outer, beneath = fit.rows, np.zeros(samples, np.bool_), np.zeros(samples, np.bool_)
    for n in range(fit.split):
        sample, near = int(rows[n, SAMPLE]), 0
        outer[sample] = rows[n, OUTLINE] != 0 and not surrounded(stencil, rows[n, U], rows[n, V])
        if fit.costs[n] == TRUNCATION:
            for i in range(len(occluders)):
                gap = (occluders[i, 0] - rows[n, U]) ** 2 + (occluders[i, 1] - rows[n, V]) ** 2
                near += (gap < reach * reach) & (occluders[i, 2] < rows[n, DEPTH])
        beneath[sample] = near >= OCCLUDER_POINTS
    return outer, beneath


_WAYS = np.column_stack([np.cos(np.arange(8) * np.pi / 8), np.sin(np.arange(8) * np.pi / 8)])


@kernel
def strays(
    eye: Eye, depths: np.ndarray, explained: np.ndarray, places: np.ndarray, claims: np.ndarray, own: int
) -> tuple[Strays, np.ndarray]:
    """The left image's edges that a part does not account for, and (N, 3) some of those in front of it."""
    points, lengths, overrun, borrowed = eye.points, np.zeros(OUTSIDE), 0, 0
    occluders, count = np.empty((len(points) // 4 + 1, 3), np.float32), 0
    for i in range(len(points)):
        claimed = claims[i] != NOBODY and claims[i] != own
        if explained[i]:
            borrowed += claimed
            for step in (-1, 1):
                if 4 <= i < len(points) - 4 and not explained[i + step] and explained[i - 4 * step]:
                    overrun += _run_on(points, explained, i, step)
        elif places[i] != OUTSIDE and (places[i] == BEHIND or not claimed):
            lengths[places[i]] += 2 * min(points[i, STRENGTH] / FULL_STRENGTH, 1.0) * points[i, SHARPNESS]
            if places[i] == IN_FRONT and i % 4 == 0:
                occluders[count, 0], occluders[count, 1], occluders[count, 2] = points[i, X], points[i, Y], depths[i]
                count += 1
    return Strays(lengths[ON_SURFACE], lengths[BEHIND], lengths[UNPLACED], 2.0 * overrun, 2.0 * borrowed), occluders[
        :count
    ]


@kernel
def _run_on(points: np.ndarray, explained: np.ndarray, end: int, step: int) -> int:
    """How many unexplained points carry an edge straight on from its last explained one."""
    nx, ny, i = points[end - 4 * step, NX], points[end - 4 * step, NY], end + step
    while 0 <= i < len(points) and abs(i - end) <= MOST_OVERRUN and not explained[i]:
        joined = abs(points[i, X] - points[i - step, X]) + abs(points[i, Y] - points[i - step, Y]) < 4
        if not joined or points[i, NX] * nx + points[i, NY] * ny < STRAIGHT_ON:
            break
        i += step
    return abs(i - end) - 1 if abs(i - end) > LEAST_OVERRUN else 0
