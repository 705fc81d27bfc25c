"""A part's wireframe, made from its mesh: features, and samples along them (section 2.1 of the paper).

Fixed features are creases. A limb is wherever a curved face turns away from the camera, so such a face is
sampled all over, and each stored view picks the samples on its outline.
"""

import numpy as np
from scipy.spatial import cKDTree

from partpose.services.geometry.mesh import Mesh
from partpose.services.stereo import curves
from partpose.services.stereo.creases import Bends

SPACING = 1 / 110  # of the diameter: about two pixels on a part that fills a fifth of the image
SHORTEST = 1 / 60  # of the diameter: shorter chains of creases are noise, or too small to place a part by
LOWEST_STEP = 1 / 200  # of the diameter: lettering and other relief this shallow has no edges to see
MOST_CREASE_EDGES = 60_000
MOST_SAMPLES = 30_000  # of creases, and again of curved faces: together they must be numbered in 16 bits
BLUNT_RADIUS = 0.025  # of the diameter: a tighter fillet shades like a crease
BLUNT_TURN = np.radians(45)
AXIS_TOLERANCE = 0.03  # how far the normals of a cylinder or cone stray from one angle to its axis

# Columns of a sample. BEND is the radius of a limb's face, 0 at a convex crease and -1 at a concave one.
# STATION counts the samples along one feature after another.
POINT, TANGENT, NORMAL_A, NORMAL_B, BEND, FEATURE, LENGTH, STATION = 0, 3, 6, 9, 12, 13, 14, 15
# Columns of a feature. The last three are learned from confirmed views.
KIND, CENTRE, AXIS, RADIUS, SPAN, SHIFT_MM, SEEN_RATE, KEY = 0, 1, 4, 7, 8, 9, 10, 11
CONCAVE_WORTH = 0.5  # light fills an inside corner, so it shows less often than an outside one
GOLDEN = (5**0.5 - 1) / 2
SKEW = np.array([0.53, 0.61, 0.59])  # parallel to no likely axis: it gives all edges of a cylinder one direction


def build_wireframe(
    mesh: Mesh, creases: Bends, coarse: Mesh, bends: Bends, diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 16) float32 samples and (F, 12) features, from the mesh's creases and the curved faces of its coarse copy."""
    fixed, fixed_features = _fixed(mesh, creases, diameter)
    limbs, limb_features = _limbs(coarse, bends, diameter)
    limbs[:, FEATURE] += len(fixed_features)
    samples = np.vstack([fixed, limbs])
    samples = samples[~_shallow(samples, diameter)]
    samples = samples[np.argsort(samples[:, FEATURE], kind="stable")]
    samples[:, STATION] = np.arange(len(samples))
    used, samples[:, FEATURE] = np.unique(samples[:, FEATURE].astype(int), return_inverse=True)
    return samples.astype(np.float32), np.vstack([fixed_features, limb_features])[used]


def key_order(samples: np.ndarray, worth: np.ndarray | float = 1.0) -> np.ndarray:
    """An order of the samples in which every first few are spread evenly, but more densely by their `worth`."""
    worth = worth * np.where(samples[:, BEND] < 0, CONCAVE_WORTH, 1)
    return np.argsort(samples[:, STATION].astype(float) * GOLDEN % 1 / worth, kind="stable")


def _shallow(samples: np.ndarray, diameter: float) -> np.ndarray:
    """(N,) which creases lie right beside one that bends the other way, so that the two cancel."""
    shallow = np.zeros(len(samples), bool)
    sides = [np.flatnonzero(samples[:, BEND] == bend) for bend in (0, -1)]
    for own, other in (sides, sides[::-1]):
        if len(own) and len(other):
            nearest = other[cKDTree(samples[other, POINT : POINT + 3]).query(samples[own, POINT : POINT + 3])[1]]
            gap, tangent = (samples[nearest] - samples[own])[:, POINT : POINT + 3], samples[own, TANGENT : TANGENT + 3]
            beside = np.linalg.norm(np.cross(gap, tangent), axis=1) < LOWEST_STEP * diameter
            shallow[own] = beside & (np.linalg.norm(gap, axis=1) < samples[own, LENGTH])
    return shallow


def _feature(kind: int, centre: np.ndarray, axis: np.ndarray, radius: float, span: float) -> list[float]:
    return [kind, *centre, *axis, radius, span, np.nan, np.nan, np.nan]


def _fixed(mesh: Mesh, bends: Bends, diameter: float) -> tuple[np.ndarray, np.ndarray]:
    sharp = np.flatnonzero(bends.sharp)
    sharp = sharp[np.argsort(-bends.angle[sharp], kind="stable")[:MOST_CREASE_EDGES]]
    found = curves.find_curves(mesh.vertices, bends.ends[sharp], SHORTEST * diameter)
    if not found:
        return np.zeros((0, 16)), np.zeros((0, 12))
    edges = sharp[np.concatenate([curve.edges for curve in found])]
    rows = np.zeros((len(edges), 16))
    rows[:, POINT : POINT + 3] = np.vstack([curve.points[:-1] for curve in found])
    rows[:, TANGENT : TANGENT + 3] = np.vstack([np.diff(curve.points, axis=0) for curve in found])
    rows[:, NORMAL_A : NORMAL_B + 3] = bends.normals[edges].reshape(-1, 6)
    rows[:, BEND] = np.where(bends.convex[edges], 0, -1)
    rows[:, FEATURE] = np.repeat(np.arange(len(found)), [len(curve.edges) for curve in found])
    spans = np.bincount(rows[:, FEATURE].astype(int), np.linalg.norm(rows[:, TANGENT : TANGENT + 3], axis=1))
    features = [_feature(c.kind, c.centre, c.axis, c.radius, span) for c, span in zip(found, spans, strict=True)]
    return _sampled(rows, diameter), np.array(features)


def _limbs(mesh: Mesh, bends: Bends, diameter: float) -> tuple[np.ndarray, np.ndarray]:
    edges = np.flatnonzero(~bends.sharp & bends.convex)
    if not len(edges):
        return np.zeros((0, 16)), np.zeros((0, 12))
    edges = edges[np.argsort(bends.patch[edges], kind="stable")]
    ends = mesh.vertices[bends.ends[edges]]
    backward = (ends[:, 1] - ends[:, 0]) @ SKEW < 0
    ends[backward] = ends[backward, ::-1]
    rows = np.zeros((len(edges), 16))
    rows[:, POINT : POINT + 3], rows[:, TANGENT : TANGENT + 3] = ends[:, 0], ends[:, 1] - ends[:, 0]
    rows[:, NORMAL_A : NORMAL_B + 3] = bends.normals[edges].reshape(-1, 6)
    rows[:, BEND] = np.clip(bends.radius[edges], 1e-6 * diameter, diameter)
    _, firsts, rows[:, FEATURE] = np.unique(bends.patch[edges], return_index=True, return_inverse=True)
    patches = np.split(rows, firsts[1:])
    features = [_curved_face(patch) for patch in patches]
    blunt = []
    for patch, face in zip(patches, features[:], strict=True):
        if face[KIND] == curves.CYLINDER_LIMB and face[RADIUS] < BLUNT_RADIUS * diameter:
            for row in _blunt_crease(patch, face, len(features)):
                blunt.append(row)
                middle = row[POINT : POINT + 3] + row[TANGENT : TANGENT + 3] / 2
                features.append(
                    _feature(curves.BLUNT, middle, np.array(face[AXIS : AXIS + 3]), face[RADIUS], face[SPAN])
                )
    return _sampled(np.vstack([rows, *blunt]), diameter), np.array(features)


def _curved_face(rows: np.ndarray) -> list[float]:
    """A cylinder or cone if all normals make one angle with some axis, else any other face."""
    normals = rows[:, NORMAL_A : NORMAL_B + 3].reshape(-1, 3)
    points = np.vstack([rows[:, POINT : POINT + 3], rows[:, POINT : POINT + 3] + rows[:, TANGENT : TANGENT + 3]])
    radius, spread = float(np.median(rows[:, BEND])), normals - normals.mean(axis=0)
    for kind, scatter in ((curves.CYLINDER_LIMB, normals), (curves.CONE_LIMB, spread)):
        axis = np.linalg.eigh(scatter.T @ scatter)[1][:, 0]
        if np.quantile(np.abs(scatter @ axis), 0.9) < AXIS_TOLERANCE:
            heights = points @ axis
            centre = (points - radius * np.vstack([normals[::2], normals[1::2]])).mean(axis=0)
            centre += axis * ((heights.min() + heights.max()) / 2 - centre @ axis)
            return _feature(kind, centre, axis * np.copysign(1, axis @ SKEW), radius, np.ptp(heights))
    return _feature(curves.SILHOUETTE, points.mean(axis=0), np.zeros(3), radius, np.ptp(points, axis=0).max())


def _blunt_crease(rows: np.ndarray, face: list[float], feature: int) -> list[np.ndarray]:
    """The line along the middle of a tight fillet (the paper's figure 1a), if this face is one."""
    normals, axis = rows[:, NORMAL_A : NORMAL_B + 3].reshape(-1, 3), np.array(face[AXIS : AXIS + 3])
    a = normals[np.argmin(normals @ normals.mean(axis=0))]
    b = normals[np.argmin(normals @ a)]
    if not -np.cos(BLUNT_TURN) < a @ b < np.cos(BLUNT_TURN):
        return []
    middle = (a + b) / np.linalg.norm(a + b)
    crest = rows[np.argmax((normals[::2] + normals[1::2]) @ middle), POINT : POINT + 3]
    start = crest + axis * ((face[CENTRE : CENTRE + 3] - crest) @ axis - face[SPAN] / 2)
    return [np.r_[start, axis * face[SPAN], a, b, 0, feature, 0, 0]]


def _sampled(rows: np.ndarray, diameter: float) -> np.ndarray:
    """Evenly spaced samples on edges, which come as rows whose tangent runs from end to end."""
    lengths = np.linalg.norm(rows[:, TANGENT : TANGENT + 3], axis=1)
    reach = np.cumsum(lengths)
    spacing = max(SPACING * diameter, reach[-1] / MOST_SAMPLES)
    stations = np.arange(spacing / 2, reach[-1], spacing)
    edge = np.searchsorted(reach, stations)
    samples = rows[edge]
    samples[:, TANGENT : TANGENT + 3] /= lengths[edge, None]
    samples[:, POINT : POINT + 3] += samples[:, TANGENT : TANGENT + 3] * (stations - (reach - lengths)[edge])[:, None]
    samples[:, LENGTH] = spacing
    return samples
