"""Small simulated pairs, and the parts in them, made once for all stereo tests."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from partpose.services.engine import Model
from partpose.services.observations import StereoPair
from partpose.services.simulation import scenes
from partpose.services.simulation.samples import sample
from partpose.services.simulation.stereo_camera import StereoCamera, photograph, verged_rig
from partpose.services.stereo.model import train
from partpose.worker.lessons import study
from tests.parts import sample_part

RIG = verged_rig(480, 360, 1100.0)
TRIO = "step_block", "flange", "bracket"


def model_of(name, mesh):
    return _trained(study(name, mesh))


def _trained(part):
    return Model(part, stereo=train(part.centred))


@cache
def model(name):
    return _trained(sample_part(name))


@dataclass
class Shot:
    pair: StereoPair
    truths: list[tuple[str, np.ndarray]]

    def true(self, name):
        return dict(self.truths)[name]


def shoot(parts, seed=0, rig=RIG, area=(150, 90), distance=650, tilt=25):
    """`parts` are names of samples, or pairs of a name and a mesh."""
    parts = [(part, sample(part)) if isinstance(part, str) else part for part in parts]
    return shoot_scene(scenes.on_table(parts, seed, area), seed, rig, distance, tilt)


def shoot_scene(scene, seed=0, rig=RIG, distance=650, tilt=25):
    T_camera_world = scenes.overhead(distance, tilt, seed)
    pair = photograph(StereoCamera(rig), scene, T_camera_world, seed)
    return Shot(pair, [(item.name, T_camera_world @ item.T_world_part) for item in scene.items])


@cache
def trio():
    return shoot(TRIO, seed=1)
