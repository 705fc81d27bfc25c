"""Small scenes with known truth, and models trained once for all tests."""

from functools import cache

import numpy as np

from partpose.services import engine
from partpose.services.depth.model import train
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import pose, transform, turn
from partpose.services.observations import DepthImage
from partpose.services.results import Search
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.samples import sample
from partpose.services.simulation.scenes import Item, Scene, overhead
from partpose.worker.lessons import study
from tests.parts import error_mm, sample_part

CAMERA = Camera.centred(560, 420, 1100.0)
ABOVE = overhead(650, 14, 3)
FLIP = turn(np.array([np.pi, 0, 0]))


def learn(name, mesh):
    return _trained(study(name, mesh))


def _trained(part):
    return engine.Model(part, train(part.centred))


@cache
def model(name):
    return _trained(sample_part(name))


def laid(name, mesh=None, at=(0, 0), spin=0.4, attitude=None, lift=0.0):
    """An item with its centre over `at` and its lowest point `lift` above the table."""
    mesh = mesh or sample(name)
    T = turn(np.array([0, 0, spin])) @ (np.eye(4) if attitude is None else attitude)
    x, y, _ = transform(T, mesh.centre)
    return Item(
        name, mesh, pose(translation=(at[0] - x, at[1] - y, lift - transform(T, mesh.vertices)[:, 2].min())) @ T
    )


def look(items, seed=0, view=ABOVE, camera=CAMERA, **faults):
    scene = items if isinstance(items, Scene) else Scene(tuple(items))
    return DepthImage(scan(RangeSensor(camera, **faults), scene.placed(view), seed)[0], camera)


def find(data, *models, **search):
    return engine.recognise(data, [model(m) if isinstance(m, str) else m for m in models], Search(**search))


def error(trained, T_estimate, T_true):
    """The furthest that any point of the part is off, in mm, allowing for its symmetry."""
    return error_mm((model(trained) if isinstance(trained, str) else trained).part, T_estimate, T_true)


def only(findings):
    """The one detection, which must be safe to pick."""
    assert findings.outcome == "found"
    assert [d.accepted for d in findings.detections] == [True], [
        (d.model, d.score, d.reason) for d in findings.detections
    ]
    return findings.detections[0]
