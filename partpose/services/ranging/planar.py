"""Poses from planar faces (Wheeler and Ikeuchi, section 3): match regions to faces in an MRF, and align its cliques."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partpose.services.geometry.solver import Vector, cross, dot
from partpose.services.jit import kernel
from partpose.services.matching.mrf import find_cliques, make_sites
from partpose.services.ranging.model import RangeModel
from partpose.services.ranging.priors import ANGLE_BINS, DISTANCE_BINS, LARGEST, Priors, likelihoods, relations
from partpose.services.ranging.regions import BEARINGS, Patches

BACKGROUND_DENSITY = 3.0**-4  # P(R|B): each of four lengths anywhere within a factor of twenty
MATCHES_PER_REGION = 12
MOST_REGIONS = 96  # the largest
HEIGHT_SLACK = 0.03  # of the diameter, in where one region lies over the plane of another
CROSSING = math.sin(math.radians(20))  # planes at a smaller angle count as parallel
WHOLE = 0.7  # a region with this share of its face's area is complete enough to be aligned by its outline alone
OUTLINE_MISS = 0.03  # of the diameter: the mean gap between outlines that may still be the same
MOST_TURNS = 6


class Hypotheses(NamedTuple):
    """One model's poses, the likeliest first."""

    model: RangeModel
    poses: np.ndarray  # (N, 4, 4)
    regions: np.ndarray  # (N, 3) the clique's regions, largest first, the first repeated where it has fewer


def hypothesise(regions: Patches, models: Sequence[RangeModel], stats: dict[str, int | float]) -> list[Hypotheses]:
    """`regions` are sorted by falling area. Adds the funnel's first steps to `stats`."""
    firsts = np.cumsum([0] + [len(model.priors.detected) for model in models])
    stats.update(possible_matches=len(regions.centres) * int(firsts[-1]), hypotheses=0, matches_on=0, cliques=0)
    if not stats["possible_matches"]:
        return []
    chances = np.hstack([likelihoods(model.priors, regions.sizes, model.diameter) for model in models])
    detected = np.concatenate([model.priors.detected for model in models])
    sites = make_sites(chances, detected, BACKGROUND_DENSITY, MATCHES_PER_REGION)
    owners = np.searchsorted(firsts, sites.features, side="right") - 1
    faces, present = sites.features - firsts[owners], np.unique(owners)
    angles, distances = relations(regions)
    supports = [np.zeros((0, 2), np.int64)]
    for owner in present:
        mine, model = np.flatnonzero(owners == owner), models[owner]
        found = _supports(
            sites.observed[mine],
            faces[mine],
            regions,
            angles,
            distances,
            model.priors,
            model.face_spans,
            model.diameter,
        )
        supports.append(mine[found])
    cliques = find_cliques(sites, np.concatenate(supports))
    stats.update(hypotheses=len(faces), matches_on=int(cliques.on.sum()), cliques=len(cliques.members))
    members = np.where(cliques.members < 0, cliques.members[:, :1], cliques.members)
    hypotheses = []
    for owner in present:
        mine, model = members[owners[members[:, 0]] == owner], models[owner]
        poses, sources = _align(sites.observed[mine], faces[mine], regions, model.faces, model.diameter)
        hypotheses.append(Hypotheses(model, poses, sites.observed[mine[sources]]))
    return hypotheses


@kernel
def _vector(rows: np.ndarray, index: int) -> Vector:
    return rows[index, 0], rows[index, 1], rows[index, 2]


@kernel
def _supports(
    observed: np.ndarray,
    faces: np.ndarray,
    regions: Patches,
    angles: np.ndarray,
    distances: np.ndarray,
    priors: Priors,
    spans: np.ndarray,
    diameter: float,
) -> np.ndarray:
    """(E, 2) the pairs of one model's matches whose regions relate as their faces were seen to: the N+ neighbours.

    Beyond the paper's three relations, each region must lie at a height over the other's plane that its face reaches.
    """
    pairs, slack, normals, centres = [(0, 0)], HEIGHT_SLACK * diameter, regions.axes[:, 2], regions.centres
    together, angle_shares, distance_shares = priors.together, priors.angles, priors.distances
    for a in range(len(faces)):
        for b in range(a + 1, len(faces)):
            r, s, f, g = observed[a], observed[b], faces[a], faces[b]
            far = int(distances[r, s] / (LARGEST * diameter) * DISTANCE_BINS)
            if r == s or far >= DISTANCE_BINS or together[f, g] == 0 or distance_shares[f, g, far] == 0:
                continue
            if angle_shares[f, g, min(int(angles[r, s] / np.pi * ANGLE_BINS), ANGLE_BINS - 1)] == 0:
                continue
            over, under = 0.0, 0.0
            for k in range(3):
                over += normals[r, k] * (centres[s, k] - centres[r, k])
                under += normals[s, k] * (centres[r, k] - centres[s, k])
            if (
                spans[f, g, 0] - slack < over < spans[f, g, 1] + slack
                and spans[g, f, 0] - slack < under < spans[g, f, 1] + slack
            ):
                pairs.append((a, b))
    return np.array(pairs)[1:]


@kernel
def _align(
    observed: np.ndarray, matched: np.ndarray, regions: Patches, faces: Patches, diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """Poses from (C, 3) cliques of regions and their faces, and the clique that gave each."""
    poses, sources, count = (
        np.zeros((MOST_TURNS * len(observed), 4, 4)),
        np.empty(MOST_TURNS * len(observed), np.int64),
        0,
    )
    seen, known = regions.axes[:, 2], faces.axes[:, 2]
    for c in range(len(observed)):
        rs, fs, before = observed[c], matched[c], count
        across = (
            cross(_vector(known, fs[0]), _vector(known, fs[1])),
            cross(_vector(known, fs[0]), _vector(known, fs[2])),
        )
        second = 1 if dot(across[0], across[0]) > CROSSING**2 else 2
        if rs[1] == rs[0]:
            count += _align_outline(regions, rs[0], faces, fs[0], diameter, poses[count:])
        elif dot(across[second - 1], across[second - 1]) > CROSSING**2:
            count += _align_planes(regions, rs, faces, fs, second, seen, known, diameter, poses[count:])
        sources[before:count] = c
    return poses[:count].copy(), sources[:count].copy()


@kernel
def _turn_onto(a: Vector, b: Vector, c: Vector, d: Vector, T: np.ndarray) -> None:
    """Set the rotation that takes the orthonormal pair (c, d) to (a, b)."""
    e, f = cross(a, b), cross(c, d)
    for i in range(3):
        for j in range(3):
            T[i, j] = a[i] * c[j] + b[i] * d[j] + e[i] * f[j]
    T[3, 3] = 1


@kernel
def _unit(a: Vector) -> Vector:
    length = math.sqrt(dot(a, a)) + 1e-12
    return a[0] / length, a[1] / length, a[2] / length


@kernel
def _align_planes(
    regions: Patches,
    rs: np.ndarray,
    faces: Patches,
    fs: np.ndarray,
    second: int,
    seen: np.ndarray,
    known: np.ndarray,
    diameter: float,
    poses: np.ndarray,
) -> int:
    """Two planes fix all but a slide along their crease. A third fixes that, or else either end of the regions does."""
    a, b, c = _vector(seen, rs[0]), _vector(seen, rs[second]), _vector(seen, rs[3 - second])
    crease, model_crease = _unit(cross(a, b)), _unit(cross(_vector(known, fs[0]), _vector(known, fs[second])))
    if abs(dot(c, crease) - dot(_vector(known, fs[3 - second]), model_crease)) > CROSSING:
        return 0  # the mirror image
    offsets = np.empty(3)
    for k in range(3):
        offsets[k] = dot(_vector(seen, rs[k]), _vector(regions.centres, rs[k])) - dot(
            _vector(known, fs[k]), _vector(faces.centres, fs[k])
        )
    cosine = dot(a, b)
    along_a, along_b = (
        (offsets[0] - cosine * offsets[second]) / (1 - cosine**2),
        (offsets[second] - cosine * offsets[0]) / (1 - cosine**2),
    )
    if abs(dot(c, crease)) > CROSSING:
        slide = (offsets[3 - second] - along_a * dot(a, c) - along_b * dot(b, c)) / dot(c, crease)
        slides = slide, slide
    else:
        low, high = _span(regions.rims, rs, crease)
        model_low, model_high = _span(faces.rims, fs, model_crease)
        slides = low - model_low, high - model_high
    count = 1 if abs(slides[0] - slides[1]) < 3 * OUTLINE_MISS * diameter else 2
    for i in range(count):
        _turn_onto(a, crease, _vector(known, fs[0]), model_crease, poses[i])
        slide = slides[i] if count == 2 else (slides[0] + slides[1]) / 2
        for k in range(3):
            poses[i, k, 3] = along_a * a[k] + along_b * b[k] + slide * crease[k]
    return count


@kernel
def _span(rims: np.ndarray, patches: np.ndarray, direction: Vector) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for patch in patches:
        for k in range(0, BEARINGS, 4):
            along = (
                rims[patch, k, 0] * direction[0] + rims[patch, k, 1] * direction[1] + rims[patch, k, 2] * direction[2]
            )
            low, high = min(low, along), max(high, along)
    return low, high


@kernel
def _reaches(patches: Patches, index: int) -> np.ndarray:
    """How far a patch reaches from its centre in each bearing, less the mean: sensors nibble at all sides alike."""
    reaches, rims, centres, axes = np.zeros(BEARINGS), patches.rims, patches.centres, patches.axes
    for k in range(BEARINGS):
        cosine, sine = math.cos(k * 2 * math.pi / BEARINGS), math.sin(k * 2 * math.pi / BEARINGS)
        for i in range(3):
            reaches[k] += (rims[index, k, i] - centres[index, i]) * (
                cosine * axes[index, 0, i] + sine * axes[index, 1, i]
            )
    return reaches - reaches.mean()


@kernel
def _align_outline(regions: Patches, r: int, faces: Patches, f: int, diameter: float, poses: np.ndarray) -> int:
    """Lay a face on a region, centre on centre, at each turn where their convex outlines agree."""
    if regions.sizes[r, 0] ** 2 < WHOLE * faces.sizes[f, 0] ** 2:
        return 0
    seen, known, misses = _reaches(regions, r), _reaches(faces, f), np.zeros(BEARINGS)
    known = np.concatenate((known, known))
    for turn in range(BEARINGS):
        for k in range(BEARINGS):
            misses[turn] += abs(seen[k] - known[k + turn]) / BEARINGS
    limit = min(OUTLINE_MISS * diameter, misses.min() + 0.01 * diameter)
    for count in range(MOST_TURNS):
        turn = int(np.argmin(misses))
        if misses[turn] > limit:
            return count
        for k in range(-3, 4):
            misses[(turn + k) % BEARINGS] = np.inf
        cosine, sine, axes = (
            math.cos(turn * 2 * math.pi / BEARINGS),
            math.sin(turn * 2 * math.pi / BEARINGS),
            faces.axes[f],
        )
        major = (
            cosine * axes[0, 0] + sine * axes[1, 0],
            cosine * axes[0, 1] + sine * axes[1, 1],
            cosine * axes[0, 2] + sine * axes[1, 2],
        )
        T = poses[count]
        _turn_onto(_vector(regions.axes[r], 2), _vector(regions.axes[r], 0), _vector(axes, 2), major, T)
        for k in range(3):
            T[k, 3] = regions.centres[r, k] - dot(_vector(T, k), _vector(faces.centres, f))
    return MOST_TURNS
