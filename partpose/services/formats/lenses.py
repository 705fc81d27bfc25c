"""One camera from a calibration document, and whether it suits an image."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits
from partpose.services.formats.distortion import DISTORTION, read_distortion
from partpose.services.formats.documents import Document, numbers_in, of_side, plain
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.poses import checked_pose, pose

MATRIX = ("K", "camera_matrix", "M", "mtx", "cam_K", "intrinsic_matrix")
PROJECTION = ("projection_matrix", "P")
RECTIFICATION = ("rectification_matrix", "R")

SHORTEST_FOCAL_PX = 10  # anything less is in millimetres, or in image widths
SKEW_SHIFT_PX = 0.25  # the most that ignoring skew may move a pixel
OFF_CENTRE = 0.1  # of the image's size: more than a lens is mounted off, less than the step between video modes
CENTRED = 0.025  # of the image's diagonal: a principal point this near the middle raises no doubt
NEARER = 2.5  # times nearer the middle that a slip would put it: with cx and cy exchanged, or of another image
LEAST_RESIZING = 1.15  # a smaller factor moves the principal point no more than a lens's mounting does
VIDEO_MODES = (
    *((320, 180), (320, 240), (424, 240), (480, 270), (512, 424), (512, 512), (640, 360), (640, 400), (640, 480)),
    *((640, 576), (752, 480), (800, 600), (848, 480), (960, 540), (1024, 768), (1024, 1024), (1280, 720), (1280, 800)),
    *((1280, 960), (1280, 1024), (1440, 1080), (1600, 1200), (1920, 1080), (1920, 1200), (2048, 1536), (2208, 1242)),
    *((2448, 2048), (2560, 1440), (2592, 1944), (3840, 2160), (4096, 3072)),
)


class Rectification(NamedTuple):
    K: np.ndarray  # of the rectified image
    R: np.ndarray  # from the raw camera's frame to the rectified one's


@dataclass(frozen=True, eq=False)
class Lens(Camera):
    """A camera as it was calibrated. Reading its images leaves an ordinary `Camera`."""

    is_fisheye: bool = False  # D holds the four coefficients of OpenCV's fisheye model
    rectification: Rectification | None = None  # for as long as its images may be either raw or rectified


def is_fisheye(camera: Camera) -> bool:
    return isinstance(camera, Lens) and camera.is_fisheye


def has_camera(document: Document, side: int = 0) -> bool:
    if side:
        return document.has(*of_side(MATRIX, side))
    return document.has(*MATRIX, "fx") or isinstance(document.get("intrinsics"), list)


def read_camera(document: Document, side: int = 0) -> Lens:
    """Width and height are 0 where the file states none."""
    document = document.opened(*MATRIX, *DISTORTION)
    K = _matrix(document, side)
    camera = Camera(*_size(document, side), K)
    _check_matrix(camera, document.filename)
    _check_whole_sensor(document)
    if plain(document.get("cropped")) != "true":
        _check_centred(camera, document.filename)
    D, fisheye = read_distortion(document, K, side)
    rectification = _rectification(document, side)
    if rectification is not None:
        _check_matrix(replace(camera, K=rectification.K), document.filename)
    return Lens(camera.width, camera.height, K, D, fisheye, rectification)


def _matrix(document: Document, side: int) -> np.ndarray:
    names = of_side(MATRIX, side)
    if document.has(*names):
        K = document.numbers(names, 9).reshape(3, 3)
        is_column_major = document.has("intrinsic_matrix") and K[2, :2].any()  # Open3D
        return K.T.copy() if is_column_major else K
    if document.has("fx"):
        fx, fy, cx, cy = (document.number(*names) for names in (["fx"], ["fy"], ["ppx", "cx"], ["ppy", "cy"]))
    else:
        fx, fy, cx, cy = document.numbers(("intrinsics",), 4)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _rectification(document: Document, side: int) -> Rectification | None:
    """As our own form keeps it, or from ROS's P and R, which drivers that rectify nothing fill with zeros."""
    if own := document.sections().get(f"rectification{side or ''}"):
        K, R = (own.numbers((name,), 9).reshape(3, 3) for name in "KR")
    elif not side and len(numbers_in(document.get(*PROJECTION))) == 12 and _is_camera_info(document):
        K = document.numbers(PROJECTION, 12).reshape(3, 4)[:, :3]
        R = document.numbers(RECTIFICATION, 9).reshape(3, 3) if document.has(*RECTIFICATION) else np.eye(3)
    else:
        return None
    R = checked_pose(pose(R), f"The rectification in {document.filename!r}")[:3, :3] if R.any() else np.eye(3)
    return Rectification(K, R) if K.any() else None


def _is_camera_info(document: Document) -> bool:
    """Elsewhere a projection matrix is K times the camera's pose in the world, and has no such last row."""
    return np.allclose(numbers_in(document.get(*PROJECTION))[[4, 8, 9, 11]], 0)


def _size(document: Document, side: int) -> tuple[int, int]:
    widths, heights = ((*of_side((name,), side), name, f"image_{name}") for name in ("width", "height"))
    if document.has(*widths, *heights):
        width, height = document.number(*widths), document.number(*heights)
    elif document.has("resolution", "image_size"):
        width, height = document.numbers(("resolution", "image_size"), 2)
    else:
        return 0, 0
    if min(width, height) < 1 or width % 1 or height % 1:
        raise InputError(f"The width and height in {document.filename!r} must be whole numbers of pixels, above 0.")
    limits.check_pixels(document.filename, int(width * height))
    return int(width), int(height)


def _check_matrix(camera: Camera, filename: str) -> None:
    K, (fx, fy, cx, cy) = camera.K, camera.lens
    if not K.any():
        raise InputError(f"The camera matrix in {filename!r} is all zeros. Calibrate the camera first.")
    if not np.allclose([K[1, 0], *K[2]], [0, 0, 0, 1], atol=1e-6):
        raise InputError(
            f"The camera matrix in {filename!r} must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]. "
            "If it is column-major, transpose it."
        )
    if min(fx, fy) < SHORTEST_FOCAL_PX:
        raise InputError(f"The focal lengths in {filename!r} are {fx:g} and {fy:g}. Give them in pixels, above 0.")
    if abs(K[0, 1]) * max(cy, camera.height - cy) / fy > SKEW_SHIFT_PX:
        raise InputError(f"The camera matrix in {filename!r} has skew, which is not supported. Calibrate without it.")
    if 0 <= min(cx, cy) <= max(cx, cy) <= 1:
        raise InputError(
            f"The principal point in {filename!r}, ({cx:g}, {cy:g}), is the image's corner. Give it in pixels from it."
        )
    # A cropped image can leave the principal point outside, but hardly by more than the image's own size.
    if camera.width and not (-1 < cx / camera.width < 2 and -1 < cy / camera.height < 2):
        raise InputError(
            f"The principal point in {filename!r}, ({cx:g}, {cy:g}), is far outside its {camera.width}x{camera.height} "
            "image. Send the intrinsics for this image size."
        )


def _check_whole_sensor(document: Document) -> None:
    """A ROS message keeps the full sensor's intrinsics when the driver bins or crops."""
    window = document.sections().get("roi", Document("", {}))
    binned = any(document.has(name) and document.number(name) > 1 for name in ("binning_x", "binning_y"))
    if binned or any(window.has(name) and window.number(name) for name in ("x_offset", "y_offset")):
        raise InputError(
            f"{document.filename!r} sets `binning` or `roi`, so its intrinsics are not those of the images. "
            "Send intrinsics for the images as they are delivered."
        )


def likely_slip(camera: Camera) -> str | None:
    """The slip that would explain a principal point far from the middle. A crop seldom puts it just there."""
    centre, size = camera.K[:2, 2] + 0.5, np.array([camera.width, camera.height])
    off = np.linalg.norm(centre - size / 2)
    if not camera.width or off <= CENTRED * np.linalg.norm(size):
        return None
    if NEARER * np.linalg.norm(centre[::-1] - size / 2) < off:
        return "would be near it with cx and cy exchanged. Check their order, and that of width and height"
    factor = 2 * (centre @ size) / (size @ size)
    resized = [np.rint(factor * size)] if factor > LEAST_RESIZING or 0 < factor < 1 / LEAST_RESIZING else []
    # An image of an odd size was probably cropped or rectified, which moves the point a little in any direction.
    is_switched = (camera.width, camera.height) in VIDEO_MODES or off > OFF_CENTRE * np.linalg.norm(size)
    for sizes in np.reshape(VIDEO_MODES if is_switched else [], (-1, 2)), np.reshape(resized, (-1, 2)):
        misses = np.linalg.norm(centre - sizes / 2, axis=1)
        if (misses < np.minimum(CENTRED * np.linalg.norm(sizes, axis=1), off / NEARER)).any():
            width, height = sizes[np.argmin(misses)]
            return (
                f"near the middle of a {width:.0f}x{height:.0f} one, so the intrinsics seem to be for another "
                "resolution. Send those for this image size"
            )
    return None


def _check_centred(camera: Camera, filename: str) -> None:
    if slip := likely_slip(camera):
        raise InputError(
            f"The principal point for {filename!r}, ({camera.lens[2]:g}, {camera.lens[3]:g}), is far from the middle "
            f"of the {camera.width}x{camera.height} image, but {slip}. If it is right, as for a cropped image, state "
            "the image size and add `cropped: true` to the calibration."
        )


def for_image(camera: Camera, shape: tuple[int, ...], filename: str) -> Camera:
    """The camera with its size filled in, if it can have taken an image of this (H, W) shape."""
    height, width = shape
    cure = "Send the calibration for this image size, or the image as it was taken."
    if camera.width and (camera.width, camera.height) != (width, height):
        raise InputError(
            f"{filename!r} is {width}x{height} pixels, but the calibration's intrinsics are for "
            f"{camera.width}x{camera.height}. {cure}"
        )
    if camera.width:
        return camera
    sized, (_, _, cx, cy) = replace(camera, width=width, height=height), camera.lens
    if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > OFF_CENTRE:
        raise InputError(
            f"{filename!r} is {width}x{height} pixels, but the calibration's principal point ({cx:g}, {cy:g}) suggests "
            f"another size. {cure} If it is right, add `image_width` and `image_height` to the calibration."
        )
    _check_centred(sized, filename)
    return sized


def camera_for(camera: Camera, rectified: bool) -> Camera:
    """The camera of the raw images or of the rectified ones."""
    if rectified and isinstance(camera, Lens) and camera.rectification:
        return Camera(camera.width, camera.height, camera.rectification.K)
    if rectified and (camera.D.any() or is_fisheye(camera)):
        raise InputError(
            "`rectified` is true, but the calibration has distortion and no projection matrix P from ROS, so it "
            "describes raw images only. Send the rectified images' own camera matrix, without distortion."
        )
    if isinstance(camera, Lens) and camera.is_fisheye:
        return replace(camera, rectification=None)
    return Camera(camera.width, camera.height, camera.K, camera.D)


def rig_for(rig: StereoRig, rectified: bool) -> StereoRig:
    left, right = (
        pose(camera.rectification.R if rectified and isinstance(camera, Lens) and camera.rectification else None)
        for camera in (rig.left, rig.right)
    )
    return StereoRig(
        camera_for(rig.left, rectified), camera_for(rig.right, rectified), right @ rig.T_right_left @ left.T
    )
