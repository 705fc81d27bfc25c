"""Joins a mesh's creases into lines, circles, arcs and other curves."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from partpose.services.stereo.creases import SHARP

LINE, CIRCLE, ARC, CURVE, CYLINDER_LIMB, CONE_LIMB, SILHOUETTE, BLUNT = range(8)
KINDS = ("line", "circle", "arc", "curve", "cylinder_limb", "cone_limb", "silhouette", "blunt_line")
LIMBS = (CYLINDER_LIMB, CONE_LIMB, SILHOUETTE)
STRAIGHT = np.radians(0.3)  # segments that turn by less are one line
LINE_RATIO = 3.0  # a segment this much longer than its neighbour is a line, not a chord of the same curve
ARC_CHORDS = 3  # any two chords fit a circle
ARC_TOLERANCE = 0.01  # of the radius


@dataclass(frozen=True, eq=False)
class Curve:
    """A run of crease edges."""

    kind: int
    edges: np.ndarray  # (N,) numbers of the edges, in order
    points: np.ndarray  # (N + 1, 3)
    centre: np.ndarray  # (3,) of a circle or arc; else the middle between the ends
    axis: np.ndarray  # (3,) unit: a circle's normal; else from end to end
    radius: float = 0.0


def find_curves(vertices: np.ndarray, ends: np.ndarray, shortest: float) -> list[Curve]:
    """Curves through the (E, 2) edges. Chains of edges under `shortest` mm are left out."""
    curves = []
    for nodes, edges in _chains(ends):
        if np.linalg.norm(np.diff(vertices[nodes], axis=0), axis=1).sum() >= shortest:
            curves += [_classed(points, run) for points, run in _runs(vertices[nodes], edges)]
    return curves


def fit_circle(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Centre, unit normal, radius and largest miss of the circle through (N, 3) points."""
    mean = points.mean(axis=0)
    axes = np.linalg.eigh((points - mean).T @ (points - mean))[1]
    local = (points - mean) @ axes
    flat = local[:, 1:]
    solution = np.linalg.lstsq(np.column_stack([2 * flat, np.ones(len(flat))]), (flat**2).sum(axis=1), rcond=None)[0]
    distances = np.linalg.norm(flat - solution[:2], axis=1)
    miss = np.hypot(distances - distances.mean(), local[:, 0]).max()
    return mean + axes[:, 1:] @ solution[:2], axes[:, 0], float(distances.mean()), float(miss)


def _chains(ends: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Vertices and edges of each path between junctions, then of each loop."""
    pairs = ends.tolist()
    meeting = defaultdict(list)
    for edge, pair in enumerate(pairs):
        for node in pair:
            meeting[node].append(edge)
    used = [False] * len(pairs)
    for start in sorted(meeting, key=lambda node: len(meeting[node]) == 2):
        for edge in meeting[start]:
            nodes, edges = [start], []
            while not used[edge]:
                used[edge] = True
                edges.append(edge)
                nodes.append(sum(pairs[edge]) - nodes[-1])
                if len(meeting[nodes[-1]]) == 2:
                    edge = sum(meeting[nodes[-1]]) - edge
            if edges:
                yield np.array(nodes), np.array(edges)


def _runs(points: np.ndarray, edges: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A chain, cut at its corners and where a long straight stretch meets a curve."""
    steps = np.diff(points, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    steps = steps / np.maximum(lengths, 1e-300)[:, None]
    turn = np.arccos(np.clip((steps * np.roll(steps, 1, axis=0)).sum(axis=1), -1, 1))  # at the start of each edge
    closed = np.array_equal(points[0], points[-1])
    if not closed:
        turn[0] = np.pi
    stretch = np.cumsum(turn > STRAIGHT)
    stretch %= max(stretch[-1], 1)
    own = np.bincount(stretch, lengths)[stretch]
    before = np.roll(own, 1)
    cuts = np.flatnonzero((turn > SHARP) | (np.maximum(own, before) > LINE_RATIO * np.minimum(own, before)))
    cuts = cuts if len(cuts) else np.zeros(1, int)
    for first, last in zip(cuts, [*cuts[1:], cuts[0] + len(edges)], strict=True):
        run = np.arange(first, last) % len(edges)
        yield points[np.r_[run[0], run + 1]], edges[run]


def _classed(points: np.ndarray, edges: np.ndarray) -> Curve:
    chord = points[-1] - points[0]
    span = np.linalg.norm(chord)
    middle, along = (points[0] + points[-1]) / 2, chord / max(span, 1e-300)
    if span > 0 and np.linalg.norm(np.cross(points - middle, along), axis=1).max() < STRAIGHT * span:
        return Curve(LINE, edges, points, middle, along)
    if len(edges) >= ARC_CHORDS:
        centre, axis, radius, miss = fit_circle(points)
        if miss < ARC_TOLERANCE * radius:
            return Curve(ARC if span > 0 else CIRCLE, edges, points, centre, axis, radius)
    return Curve(CURVE, edges, points, middle, along)
