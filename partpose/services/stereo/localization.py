"""From a rough pose to the fitted one. It needs no edge stereo, so the cameras may stand anywhere."""

import itertools

import numpy as np

from partpose.services.geometry.poses import turn
from partpose.services.matching.sameness import distinct, same_place
from partpose.services.stereo.alignment import align, support
from partpose.services.stereo.candidates import Candidate, refine, refine_fully
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.scene import Sight

NUDGE, NUDGE_TURN = 0.08, np.radians(9)  # edges pull only from nearby, so the fit starts all round the given pose
REACHES = np.array([0.1, 0.08, 0.06, 0.04, 0.03, 0.02, 0.01, 0.01])
SAMPLES = 80
FITS = 5
FARTHEST = 0.4  # of the diameter: a fit that ends further from its start has found another part
SAME_FIT = 0.015


def locate(model: StereoModel, T_start: np.ndarray, sight: Sight) -> Candidate:
    """The best fit near a pose."""
    size, start = model.wire.diameter, np.array(T_start, float, order="C")
    steps = np.array(list(itertools.product((0, -1, 1), repeat=3)), float)
    poses = np.array([start] * (2 * len(steps)))
    poses[: len(steps), :3, 3] += steps * NUDGE * size
    poses[len(steps) :] = [turn(step * NUDGE_TURN, start[:3, 3]) @ start for step in steps]
    align(model.wire, sight.eyes, poses, REACHES, SAMPLES)
    poses = poses[np.argsort(-support(model.wire, sight.eyes, poses, 4 * SAMPLES, sight.unit_worth)[:, 0], kind="stable")]
    poses = poses[[same_place(model.probes, T, start, FARTHEST * size) for T in poses]]
    poses = poses[distinct(model.probes, poses, poses[:0], SAME_FIT * size)]
    return refine_fully(max((refine(model, T, sight) for T in (start, *poses[:FITS])), key=lambda c: c.gain), sight)
