"""A stereo pair, analysed once for all models."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from partpose.services.geometry.poses import invert
from partpose.services.image.picture import levels_of
from partpose.services.image.tracer import trace
from partpose.services.jit import parallel
from partpose.services.observations import StereoPair
from partpose.services.stereo.edges import NX, NY, Edges, X, Y, traced_edges
from partpose.services.stereo.epipolar import Matches, match_edges, rectification
from partpose.services.stereo.images import Image, prepare
from partpose.services.stereo.primitives import NOTHING, Primitives, find_primitives
from partpose.services.stereo.projection import Eye
from partpose.services.stereo.stencils import Cover

LEAST_TURN_SIGMA = np.radians(7)  # the wireframe's own directions are no better: chords stand for curves


@dataclass(frozen=True, eq=False)
class Sight:
    images: tuple[Image, Image]
    eyes: tuple[Eye, Eye]
    matches: Matches | None  # None where the baseline is too wide to match across
    primitives: Primitives

    @cached_property
    def depths(self) -> np.ndarray:
        """Of the left image's edge points; NaN where unknown."""
        return np.where(self.primitives.measured, self.primitives.points[:, 2], np.float32(np.nan))

    @cached_property
    def greys(self) -> tuple[np.ndarray, np.ndarray]:
        """Both images, with their grain smoothed."""
        left, right = (cv2.GaussianBlur(image.grey, (3, 3), 0) for image in self.images)
        return left, right

    @cached_property
    def levels(self) -> list[np.ndarray]:
        return [levels_of(image.grey) for image in self.images]

    @cached_property
    def traced(self) -> tuple[Eye, Eye]:
        """The eyes with the tracer's edges in place of their own."""
        left, right = (
            eye._replace(points=edges.points, numbers=edges.numbers * eye.inside)
            for eye, edges in zip(self.eyes, parallel(lambda each: traced_edges(trace(each)), self.levels), strict=True)
        )
        return left, right

    @cached_property
    def bare(self) -> Cover:
        """With no part believed yet."""
        return Cover.empty(self.eyes)

    @cached_property
    def baseline(self) -> float:
        return float(np.linalg.norm(self.T_right_left[:3, 3]))

    @property
    def T_right_left(self) -> np.ndarray:
        return self.eyes[1].T_eye_left


def look(pair: StereoPair) -> Sight:
    """Prepare both images."""
    left, right = parallel(lambda side: prepare(*side), [(pair.left, pair.rig.left), (pair.right, pair.rig.right)])
    frame, centre = rectification(pair.rig.T_right_left, left.camera.lens[0]), invert(pair.rig.T_right_left)[:3, 3]
    midpoints = (0 * centre, centre) if frame is None else (centre / 2, centre / 2)
    eyes = _eye(left, np.eye(4), midpoints[0]), _eye(right, pair.rig.T_right_left, midpoints[1])
    if frame is None:
        nowhere = np.full((len(left.edges.points), 3), np.nan, np.float32)
        return Sight((left, right), eyes, None, Primitives(nowhere, nowhere, np.zeros(len(nowhere), bool), *NOTHING))
    matches = match_edges((left, right), frame)
    return Sight((left, right), eyes, matches, find_primitives(matches, frame))


def _eye(image: Image, T_eye_left: np.ndarray, midpoint: np.ndarray) -> Eye:
    edges, sigma = image.edges, max(_turn_sigma(image.edges), LEAST_TURN_SIGMA)
    T = np.array(T_eye_left, float, order="C")
    return Eye(
        T,
        tuple(midpoint.tolist()),
        image.camera.lens,
        image.gradient,
        image.inside,
        image.noise,
        sigma,
        edges.points,
        edges.numbers,
    )


def _turn_sigma(edges: Edges) -> float:
    """The paper's kappa times delta, measured: how far gradients stray from square to the chains that they form."""
    points = edges.points
    if len(points) < 5:
        return 0.0
    dx, dy = points[4::8, X] - points[:-4:8, X], points[4::8, Y] - points[:-4:8, Y]
    sines = (dx * points[2:-2:8, NX] + dy * points[2:-2:8, NY]) / (np.hypot(dx, dy) + 1e-9)
    return float(1.4826 * np.median(np.abs(sines)))
