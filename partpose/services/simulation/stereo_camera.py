"""Two ordinary cameras that photograph untextured parts on a faintly mottled table."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.poses import invert, pose, transform, turn
from partpose.services.geometry.render import render
from partpose.services.observations import StereoPair
from partpose.services.simulation.scenes import Scene
from partpose.services.simulation.shading import Stage, shade, stage

PART_ALBEDO = (0.55, 0.9)
TABLE_ALBEDO = (0.3, 0.45)
GLOSS = (0.0, 0.6)
MOTTLE_CELLS = 256  # across the lit area: blotches of a few pixels
GAMMA = 1.8  # cameras brighten their shadows
LENS_BLUR_PX = 0.5
LEFT_DISTORTION = (-0.09, 0.04, 0.0005, -0.0003, 0.0)  # a machine-vision lens: about five pixels in the corners
RIGHT_DISTORTION = (-0.07, 0.03, -0.0004, 0.0004, 0.0)


def verged_rig(
    width: int = 1024,
    height: int = 768,
    focal: float = 1350.0,
    baseline_mm: float = 95.0,
    distance_mm: float = 650.0,
    vertical: bool = False,
    distortion: bool = True,
) -> StereoRig:
    """Cameras whose axes cross at `distance_mm`; infinity makes them parallel. The second is to the right, or below."""
    K = Camera.centred(width, height, focal).K
    left, right = (Camera(width, height, K, np.array(D) * distortion) for D in (LEFT_DISTORTION, RIGHT_DISTORTION))
    side = np.array([0.0, 1.0, 0.0] if vertical else [1.0, 0.0, 0.0])
    inward = turn(np.cross(side, (0, 0, 1)) * np.arctan2(baseline_mm, distance_mm))
    return StereoRig(left, right, invert(pose(translation=side * baseline_mm) @ inward))


@dataclass(frozen=True, eq=False)
class StereoCamera:
    """A rig, and how good its pictures are."""

    rig: StereoRig = field(default_factory=verged_rig)
    noise: float = 1.5  # standard deviation in grey levels
    right_gain: float = 0.9  # the right image's exposure over the left's
    mottle: float = 0.04  # standard deviation of the table's albedo, as a share of it
    oversampling: int = (
        2  # samples along each side of a pixel; an edge in line with the rows is placed to this fraction
    )


def photograph(camera: StereoCamera, scene: Scene, T_camera_world: np.ndarray, seed: int = 0) -> StereoPair:
    """The pair as taken, with `T_camera_world` the left camera's pose. The seed picks lamps, greys and noise."""
    rng, rig = np.random.default_rng(seed), camera.rig
    placed = scene.placed(np.eye(4))
    albedo, gloss = rng.uniform(*PART_ALBEDO, len(placed)), rng.uniform(*GLOSS, len(placed))
    albedo[len(scene.items)], gloss[len(scene.items) :] = rng.uniform(*TABLE_ALBEDO), 0
    reach = 0.6 * float(np.linalg.norm(T_camera_world[:3, 3])) * max(rig.left.width, rig.left.height) / rig.left.lens[0]
    lit = stage(placed, albedo, gloss, reach, seed)
    mottle = cv2.GaussianBlur(rng.standard_normal((MOTTLE_CELLS, MOTTLE_CELLS), np.float32), (0, 0), 1.0)
    mottle = 1 + mottle * (camera.mottle / mottle.std())
    images = []
    for lens, T_eye_world, gain in (
        (rig.left, T_camera_world, 1.0),
        (rig.right, rig.T_right_left @ T_camera_world, camera.right_gain),
    ):
        ideal, where = _ideal(lens, camera.oversampling)
        light = _light(ideal, scene, T_eye_world, lit, mottle, reach)
        light = cv2.GaussianBlur(light, (0, 0), LENS_BLUR_PX * camera.oversampling)
        grey = 255 * (gain * cv2.remap(light, where, None, cv2.INTER_LINEAR)) ** (1 / GAMMA)
        images.append(np.rint(grey + rng.normal(0, camera.noise, grey.shape)).clip(0, 255).astype(np.uint8))
    return StereoPair(images[0], images[1], rig)


def _ideal(camera: Camera, oversampling: int) -> tuple[Camera, np.ndarray]:
    """A finer pinhole camera that sees all that this one does, and (H, W, 2) where each pixel lies in its image."""
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1).astype(np.float32)
    rays = cv2.undistortPoints(pixels.reshape(-1, 1, 2), camera.K, camera.D).reshape(pixels.shape)
    focal, margin = camera.lens[0] * oversampling, 2 * oversampling
    corner = np.array([rays[..., axis].min() for axis in range(2)]) * focal - margin
    where = (rays * focal - corner).astype(np.float32)
    width, height = (int(where[..., axis].max()) + margin for axis in range(2))
    return Camera(width, height, np.array([[focal, 0, -corner[0]], [0, focal, -corner[1]], [0, 0, 1]])), where


def _light(
    camera: Camera, scene: Scene, T_camera_world: np.ndarray, lit: Stage, mottle: np.ndarray, reach: float
) -> np.ndarray:
    """(H, W) float32 light that reaches each pixel. `mottle` covers the table within `reach`, mirrored beyond."""
    depth, faces = render(camera, scene.placed(T_camera_world))
    T_world_camera = invert(T_camera_world)
    points = transform(T_world_camera, camera.unproject(np.where(faces < 0, 0, depth)))
    light = shade(lit, faces, points, T_world_camera[:3, 3].copy())
    cells = ((points[..., :2] / reach + 1) * (MOTTLE_CELLS / 2)).astype(np.float32)
    texture = cv2.remap(mottle, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return np.where(faces >= sum(len(item.mesh.faces) for item in scene.items), light * texture, light)
