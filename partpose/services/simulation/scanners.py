"""Scanners that measure by the light they get back, so that their faults follow from the parts' shape and finish.

A fringe scanner decodes the phase of three sine patterns. Pixels that straddle an edge, or that mirror a neighbour,
add up unlike phases and give a false depth or none. A speckle scanner matches blocks of two images of a dot pattern.
A soft one is a fringe scanner with a blurred lens and a smoothing filter, whose picture is lit by its projector alone.
A clean one is `range_sensor`'s, whose faults are blind to the finish.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.poses import pose
from partpose.services.simulation.finishes import Finish
from partpose.services.simulation.lighting import Light, Studio
from partpose.services.simulation.range_sensor import RangeSensor, scan
from partpose.services.simulation.scenes import Scene
from partpose.services.simulation.stereo_camera import GAMMA, verged_rig

# The focal length in image widths, the baseline and the working distance in mm, and the depth's step in mm.
BUILDS = {
    "clean": (1.4, 100.0, 680.0, 0.1),
    "fringe": (1.46, 130.0, 730.0, 0.1),
    "soft": (1.7, 130.0, 650.0, 0.05),
    "speckle": (0.9, 50.0, 500.0, 1.0),
}
SHARP_PX, SOFT_PX = (0.45, 0.9), (1.0, 2.3)  # the least and the most that a lens blurs
PROJECTOR_WIDTH = 1.25  # of the camera's field, so that it lights all of it at any depth
PERIODS_PX = (640.0, 96.0, 16.0)  # of the fringes; each tells which period of the next a pixel sees
READ_NOISE, SHOT_NOISE = 0.0016, 0.005  # on a fringe's amplitude: in the dark, and more at the brightness of white
DOTS = 0.14  # the share of the dot projector's pixels that shine
FILTERED = 0.4  # the share of speckle scans that the camera's own software smooths
SUBPIXELS = 16  # in which OpenCV's matcher counts disparity


@dataclass(frozen=True)
class Scanner:
    """`noise` multiplies the usual noise of its kind, in scan and pictures alike. Images are 4:3."""

    kind: str = "fringe"
    noise: float = 1.0
    width: int = 1024

    @property
    def distance_mm(self) -> float:
        """From which it sees a bin of 300 x 200 mm with some room to spare."""
        return BUILDS[self.kind][2]

    @property
    def step_mm(self) -> float:
        return BUILDS[self.kind][3]

    @property
    def blur_px(self) -> tuple[float, float]:
        return SOFT_PX if self.kind == "soft" else SHARP_PX

    @property
    def rig(self) -> StereoRig:
        """The scan's camera on the left, and a second one."""
        focal, baseline, distance, _ = BUILDS[self.kind]
        crossing = np.inf if self.kind == "speckle" else distance
        return verged_rig(self.width, self.width * 3 // 4, focal * self.width, baseline, crossing, distortion=False)


@dataclass(frozen=True, eq=False)
class Capture:
    depth: np.ndarray  # (H, W) float32 mm, 0 where nothing was measured
    left: np.ndarray  # (H, W) uint8, on the depth's own pixels
    right: np.ndarray | None


def capture(
    scanner: Scanner,
    scene: Scene,
    finishes: Sequence[Finish],
    T_camera_world: np.ndarray,
    seed: int = 0,
    stereo: bool = False,
) -> Capture:
    """Scan and photograph a scene, given a finish for each item. The seed also sets the light, focus and filters."""
    rng, rig = np.random.default_rng([seed, 5]), scanner.rig
    baseline = BUILDS[scanner.kind][1] * (0.4 if scanner.kind == "speckle" else rng.choice([-1, 1]))
    projector = Camera.centred(int(rig.left.width * PROJECTOR_WIDTH), rig.left.height + 8, rig.left.lens[0])
    projector.K[0, 2] += rig.left.lens[0] * baseline / scanner.distance_mm
    studio = Studio(scene, finishes, projector, pose(translation=(-baseline, 0, 0)) @ T_camera_world, seed)
    lights = [studio.light(rig.left, T_camera_world)]
    if stereo or scanner.kind == "speckle":
        lights.append(studio.light(rig.right, rig.T_right_left @ T_camera_world))
    if scanner.kind in ("fringe", "soft"):
        depth = _fringe_depth(lights[0], scanner, projector, baseline, rng)
    elif scanner.kind == "speckle":
        depth = _speckle_depth(lights, scanner, projector, rng)
    else:
        sensor = RangeSensor(rig.left, RangeSensor.noise_mm * scanner.noise, baseline)
        depth = scan(sensor, scene.placed(T_camera_world), seed)[0]
    flash = float(rng.choice([0, 0.3, 4], p=[0.55, 0.25, 0.2])) if scanner.kind == "fringe" else 0
    left, *right = _pictures(lights[: 1 + stereo], 20 if scanner.kind == "soft" else flash, scanner, rng)
    return Capture(np.rint(depth / scanner.step_mm) * np.float32(scanner.step_mm), left, right[0] if right else None)


def _pictures(lights: list[Light], flash: float, scanner: Scanner, rng: np.random.Generator) -> list[np.ndarray]:
    """Grey pictures under the room's light and `flash` times the projector's, exposed so that highlights clip."""
    blur, grain = rng.uniform(*scanner.blur_px), scanner.noise * rng.uniform(1, 4)
    images = [
        _blurred(light.view.image(light.room + flash * (light.direct + light.mirrored)), blur) for light in lights
    ]
    gain = rng.uniform(0.3, 0.85) / max(float(np.percentile(images[0][::4, ::4], 97)), 1e-6)
    pictures = []
    for image in images:
        grey = (image * np.float32(gain * rng.uniform(0.92, 1.08))) ** np.float32(1 / GAMMA)
        grey = 255 * grey + grain * (0.5 + grey) * rng.standard_normal(grey.shape, np.float32)
        pictures.append(np.rint(grey).clip(0, 255).astype(np.uint8))
    return pictures


def _blurred(image: np.ndarray, pixels: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), pixels)


def _fringe_depth(
    light: Light, scanner: Scanner, projector: Camera, baseline: float, rng: np.random.Generator
) -> np.ndarray:
    """(H, W) depth from the projector's column that each pixel decodes, coarse to fine."""
    camera, seen, blur = scanner.rig.left, light.view, rng.uniform(*scanner.blur_px)
    at_infinity = np.arange(camera.width, dtype=np.float32) + np.float32(projector.lens[2] - camera.lens[2])
    parallax = camera.lens[0] * float(baseline)
    column = at_infinity - parallax / scanner.distance_mm
    brightness = _blurred(seen.image(light.direct + light.mirrored), blur)
    noise = scanner.noise * (READ_NOISE + SHOT_NOISE * np.sqrt(brightness))
    valid = brightness < rng.uniform(4, 25)  # glints saturate even the shortest exposure
    slip = rng.uniform(0.2, 0.45)  # of a period: how far the scanner lets two patterns disagree
    for period in PERIODS_PX:
        phases = light.spots[:, 0] * np.float32(2 * np.pi / period)
        cosine, sine = (
            _blurred(seen.image(light.direct * wave + light.mirrored * wave[light.sources]), blur)
            + noise * rng.standard_normal(noise.shape, np.float32)
            for wave in (np.cos(phases), np.sin(phases))
        )
        turns = np.arctan2(sine, cosine) / (2 * np.pi) - column / period
        turns -= np.rint(turns)
        column = column + turns * period
        valid &= np.abs(turns) < slip
    contrast = np.hypot(cosine, sine)
    valid &= (contrast > rng.uniform(4, 9) * noise) & (contrast > rng.uniform(0.35, 0.75) * brightness)
    with np.errstate(divide="ignore"):
        depth = parallax / (at_infinity - column)
    depth = np.where(valid & (np.abs(depth / scanner.distance_mm - 1) < 0.6), depth, 0).astype(np.float32)
    footprint = scanner.distance_mm / camera.lens[0]
    counts = np.rint(depth / footprint).astype(np.int16)
    depth[cv2.filterSpeckles(counts, 0, int(rng.integers(2, 25)), 4)[0] == 0] = 0
    if scanner.kind == "soft":
        lit = brightness > rng.uniform(0.1, 0.45) * _blurred(brightness, 6)  # its filter drops what glare outshines
        return np.where(lit & (depth > 0), cv2.bilateralFilter(depth, 9, 6 * footprint, rng.uniform(1, 2)), 0)
    return np.where(depth > 0, cv2.bilateralFilter(depth, 5, 2 * footprint, rng.uniform(0.3, 1.2)), 0)


def _speckle_depth(lights: list[Light], scanner: Scanner, projector: Camera, rng: np.random.Generator) -> np.ndarray:
    """(H, W) depth by semi-global block matching of the two cameras' images of the dots."""
    dots = _blurred((rng.random((projector.height, projector.width)) < DOTS) / np.float32(DOTS), rng.uniform(0.7, 1.1))
    room, images = rng.uniform(0.2, 0.8), []
    for light in lights:
        u, v = (np.resize(axis, (len(axis) // 4096 + 1, 4096)) for axis in light.spots.T)  # OpenCV's images are narrow
        shining = cv2.remap(dots, u, v, cv2.INTER_LINEAR).ravel()[: len(light.spots)]
        total = room * light.room + light.direct * shining + light.mirrored * shining[light.sources]
        images.append(_blurred(light.view.image(total), 0.7))
    gain = 0.6 / max(float(np.percentile(images[0][::4, ::4], 90)), 1e-6)
    left, right = (
        (255 * np.sqrt(gain * image) + 3 * scanner.noise * rng.standard_normal(image.shape, np.float32))
        .clip(0, 255)
        .astype(np.uint8)
        for image in images
    )
    parallax = scanner.rig.left.lens[0] * BUILDS[scanner.kind][1]
    least, block = int(parallax / scanner.distance_mm / 1.35), int(rng.choice([7, 9, 11]))
    matcher = cv2.StereoSGBM.create(
        least,
        16 * (least // 16 + 1),
        block,
        P1=4 * block**2,
        P2=24 * block**2,
        disp12MaxDiff=1,
        preFilterCap=31,
        uniquenessRatio=int(rng.integers(5, 15)),
        speckleWindowSize=60,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    disparity = matcher.compute(left, right).astype(np.float32) / SUBPIXELS
    ripple = cv2.resize(rng.standard_normal((left.shape[0] // 9, left.shape[1] // 9), np.float32), left.shape[::-1])
    depth = np.where(disparity > least, parallax / (np.maximum(disparity, 1) + 0.16 * scanner.noise * ripple), 0)
    if rng.random() < FILTERED:
        depth = np.where(depth > 0, cv2.bilateralFilter(depth, 13, rng.uniform(4, 12), rng.uniform(1.5, 4)), 0)
    return depth
