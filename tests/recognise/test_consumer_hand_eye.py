"""Hand-eye from the frames of a speckle camera on the wrist, with default settings."""

import numpy as np

from partpose.services.cell.hand_eye import fit_stops
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import angle_between, invert, pose, turn
from partpose.services.observations import DepthImage
from partpose.services.simulation.finishes import Finish
from partpose.services.simulation.samples import sample
from partpose.services.simulation.scanners import Scanner, capture
from partpose.services.simulation.scenes import Scene, overhead
from tests.depth.workshop import find, laid, learn


def test_a_speckle_cameras_frames_calibrate_hand_eye():
    mesh = Mesh(sample("bracket").vertices * 1.5, sample("bracket").faces)
    trained, scene, scanner = learn("bracket", mesh), Scene((laid("bracket", mesh),)), Scanner("speckle", width=848)
    T_flange_camera, flanges, seen = pose(translation=(60, -20, 90)) @ turn(np.array([0.1, -0.2, 0.3])), [], []
    for stop in range(8):
        T_camera_world = turn(np.array([0, 0, 0.3 * stop])) @ overhead(440 + 15 * stop, 25, stop)
        depth = capture(scanner, scene, [Finish()], T_camera_world, stop).depth
        for found in find(DepthImage(depth, scanner.rig.left), trained).detections:
            if found.accepted:  # a frame that the camera's hole filling has smeared is left out, as a user would
                flanges.append(invert(T_flange_camera @ T_camera_world))
                seen.append(found.T_camera_part @ pose(translation=mesh.centre))
    assert len(seen) >= 5
    solved = np.array(fit_stops("flange", [""] * len(seen), flanges, seen, trained.part.diameter)["T_flange_camera"])
    assert np.linalg.norm(solved[:3, 3] - T_flange_camera[:3, 3]) < 3
    assert np.degrees(angle_between(solved, T_flange_camera)) < 1
