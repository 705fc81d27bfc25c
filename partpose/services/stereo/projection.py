"""Where a posed wireframe falls in an image, and how it moves there."""

from typing import NamedTuple

import numpy as np

from partpose.services.geometry.solver import Vector, cross, dot
from partpose.services.geometry.views import nearest_view
from partpose.services.jit import kernel
from partpose.services.stereo import curves
from partpose.services.stereo.wireframe import BEND, CENTRE, FEATURE, KIND, LENGTH, NORMAL_A, NORMAL_B, POINT, TANGENT

SHARPEST = 0.15  # 1 + cosine between two faces: rounding takes no more off a knife edge than off one this blunt
SHARP = -1.0
MARGIN_PX = 5
GROUPS_PER_FEATURE = 2

# Columns of a projected row. ARM leads from the part's centre to the point and PUSH is the pixels that it moves
# along its normal per mm, both along the left camera's axes. ROUNDING is the pixels per mm of edge radius.
U, V, NU, NV, DEPTH, SCALE, ARM, PUSH, ROUNDING, PIXELS, GROUP, OUTLINE, SAMPLE, SLACK = (
    0, 1, 2, 3, 4, 5, 6, 9, 12, 13, 14, 15, 16, 17,
)  # fmt: skip
COLUMNS = 18


class Wire(NamedTuple):
    """A wireframe with its stored views."""

    samples: np.ndarray  # (N, 16) float32, key samples first
    features: np.ndarray  # (F, 12)
    starts: np.ndarray  # (views + 1,) into `seen`
    seen: np.ndarray  # uint16 samples, rising within each view
    lookup: np.ndarray  # see `nearest_view`
    diameter: float
    rounding: tuple[float, float]  # mm: the edge radius to expect, and how far off that may be


class Eye(NamedTuple):
    """One camera and its image, as kernels take them."""

    T_eye_left: np.ndarray
    midpoint: Vector  # between the cameras, in the left one; its own place if they look from different sides
    lens: tuple[float, float, float, float]
    gradient: np.ndarray
    inside: np.ndarray
    noise: float
    turn_sigma: float  # radians: how far a true edge's direction strays, kappa times delta in the paper
    points: np.ndarray  # edge points
    numbers: np.ndarray  # which of them lies in each pixel


@kernel
def compose(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A @ B for poses."""
    product = np.zeros((4, 4))
    for i in range(4):
        for j in range(4):
            for k in range(4):
                product[i, j] += A[i, k] * B[k, j]
    return product


@kernel
def in_view(wire: Wire, eye: Eye, T_left_part: np.ndarray) -> np.ndarray:
    """The samples that the nearest stored view sees."""
    view = nearest_view(wire.lookup, compose(eye.T_eye_left, T_left_part))
    return wire.seen[wire.starts[view] : wire.starts[view + 1]]


@kernel
def _turned(T: np.ndarray, v: Vector) -> Vector:
    return (
        T[0, 0] * v[0] + T[0, 1] * v[1] + T[0, 2] * v[2],
        T[1, 0] * v[0] + T[1, 1] * v[1] + T[1, 2] * v[2],
        T[2, 0] * v[0] + T[2, 1] * v[1] + T[2, 2] * v[2],
    )


@kernel
def _in_part(T: np.ndarray, point: Vector) -> Vector:
    x, y, z = point[0] - T[0, 3], point[1] - T[1, 3], point[2] - T[2, 3]
    return (
        T[0, 0] * x + T[1, 0] * y + T[2, 0] * z,
        T[0, 1] * x + T[1, 1] * y + T[2, 1] * z,
        T[0, 2] * x + T[1, 2] * y + T[2, 2] * z,
    )


@kernel
def vector(table: np.ndarray, row: int, column: int) -> Vector:
    return np.float64(table[row, column]), np.float64(table[row, column + 1]), np.float64(table[row, column + 2])


@kernel
def _drawn_in(tangent: Vector, a: Vector, b: Vector, m: Vector, sight: Vector) -> float:
    """How far along `m` a convex crease between normals `a` and `b` moves, per mm of radius that it is rounded to.

    It shows on the crest of the rounding. On the outline, shading pulls it about halfway there from the limb. Which
    of the two it is depends on the one line of `sight` between the cameras, so that both see the same point.
    """
    cosine, out = dot(a, b), dot(m, a) + dot(m, b)
    middle = 1 / np.sqrt(2 + 2 * cosine)
    place = out * middle
    if (dot(a, sight) < 0) != (dot(b, sight) < 0):
        limb = cross(tangent, sight)
        lean = (dot(limb, a) + dot(limb, b)) * middle / np.sqrt(dot(limb, limb) + 1e-12)
        place = (place + (1.0 if lean > 0 else -1.0)) / np.sqrt(2 + 2 * abs(lean))
    return place - out / max(1 + cosine, SHARPEST)


@kernel
def project(wire: Wire, chosen: np.ndarray, eye: Eye, T_left_part: np.ndarray, rounding: float) -> np.ndarray:
    """(N, COLUMNS) rows for the `chosen` samples. One that shows no edge inside the image has PIXELS 0.

    A limb slides round its face to where this very camera sees it. A convex crease is taken as rounded off to a
    radius of `rounding` mm, which draws the outline in. SHARP skips that, and leaves the ROUNDING column 0.
    """
    T, (fx, fy, cx, cy), (height, width) = compose(eye.T_eye_left, T_left_part), eye.lens, eye.inside.shape
    samples, features, inside = wire.samples, wire.features, eye.inside
    (ex, ey, ez), midpoint = _in_part(T, (0.0, 0.0, 0.0)), _in_part(T_left_part, eye.midpoint)
    blunt = rounding >= 0
    rows = np.empty((len(chosen), COLUMNS), np.float32)
    for n in range(len(chosen)):
        i = int(np.int64(chosen[n]))
        p, a, b = vector(samples, i, POINT), vector(samples, i, NORMAL_A), vector(samples, i, NORMAL_B)
        ray, bend, feature = (p[0] - ex, p[1] - ey, p[2] - ez), samples[i, BEND], int(samples[i, FEATURE])
        m = cross(vector(samples, i, TANGENT), ray)  # across the edge, square to the line of sight
        size = np.sqrt(dot(m, m)) + 1e-12
        m = (m[0] / size, m[1] / size, m[2] / size)
        faces, out, cosine = int(dot(a, ray) < 0) + int(dot(b, ray) < 0), dot(m, a) + dot(m, b), dot(a, b)
        side, drawn = 1.0 if out > 0 else -1.0, 0.0
        if bend > 0:
            shown, half, outline, lateral = True, side > 0, side, bend * side
            inward = bend / np.sqrt(2 + 2 * cosine)
            p = (p[0] - inward * (a[0] + b[0]), p[1] - inward * (a[1] + b[1]), p[2] - inward * (a[2] + b[2]))
        else:
            shown, outline = faces > (bend < 0), side if faces == 1 else 0.0
            kind, centre = features[feature, KIND], vector(features, feature, CENTRE)
            half = (kind == curves.CIRCLE or kind == curves.ARC) and dot(p, ray) > dot(centre, ray)
            if blunt and bend == 0 and cosine > -0.999 and kind != curves.BLUNT:
                drawn = _drawn_in(
                    vector(samples, i, TANGENT), a, b, m, (p[0] - midpoint[0], p[1] - midpoint[1], p[2] - midpoint[2])
                )
            lateral = rounding * drawn
        p = (p[0] + lateral * m[0], p[1] + lateral * m[1], p[2] + lateral * m[2])
        (x, y, z), across = _turned(T, p), _turned(T, m)
        near = 1 / max(z + T[2, 3], 1e-6)
        u, v, nu, nv = (x + T[0, 3]) * near * fx + cx, (y + T[1, 3]) * near * fy + cy, across[0] / fx, across[1] / fy
        stretch = 1 / np.sqrt(nu * nu + nv * nv + 1e-30)
        scale, arm, push = stretch * near, _turned(T_left_part, p), _turned(T_left_part, m)
        shown = shown and MARGIN_PX < u < width - MARGIN_PX and MARGIN_PX < v < height - MARGIN_PX
        rows[n, U], rows[n, V], rows[n, NU], rows[n, NV] = u, v, nu * stretch, nv * stretch
        rows[n, DEPTH], rows[n, SCALE], rows[n, ROUNDING] = z + T[2, 3], scale, drawn * scale
        rows[n, ARM], rows[n, ARM + 1], rows[n, ARM + 2] = arm
        rows[n, PUSH], rows[n, PUSH + 1], rows[n, PUSH + 2] = push[0] * scale, push[1] * scale, push[2] * scale
        rows[n, PIXELS] = samples[i, LENGTH] * scale * size * near if shown and inside[int(v), int(u)] else 0.0
        rows[n, GROUP], rows[n, OUTLINE] = GROUPS_PER_FEATURE * feature + half, outline
        rows[n, SAMPLE], rows[n, SLACK] = i, 0.0
    return rows


@kernel
def arm_and_push(rows: np.ndarray, n: int) -> tuple[Vector, Vector]:
    return vector(rows, n, ARM), vector(rows, n, PUSH)
