"""One camera from a calibration document, and whether it suits an image."""

import re
from dataclasses import replace

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits
from partpose.services.formats.documents import Document
from partpose.services.geometry.camera import Camera

MATRIX = ("K", "camera_matrix", "M", "mtx", "cam_K", "intrinsic_matrix")
DISTORTION = ("D", "distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist_coeff", "dist", "coeffs")
MODEL = ("distortion_model", "camera_model", "model")
OPENCV_LENGTHS = (4, 5, 8, 12, 14)

# Names for OpenCV's pinhole model, or for a part of it.
OUR_MODELS = {"pinhole", "none", "opencv", "plumbbob", "rationalpolynomial", "radtan", "radialtangential"}
OUR_MODELS |= {"brownconrady"}
# These are pinholes only while their coefficients are zero. A fisheye is none even then.
PINHOLE_AT_ZERO = {"inversebrownconrady", "modifiedbrownconrady"}
REALSENSE_MODELS = ("none", "modified_brown_conrady", "inverse_brown_conrady", "ftheta", "brown_conrady")
REALSENSE_MODELS_BY_NUMBER = {str(n): name for n, name in enumerate((*REALSENSE_MODELS, "kannala_brandt4"))}

SHORTEST_FOCAL_PX = 10  # anything less is in millimetres, or in image widths
SKEW_SHIFT_PX = 0.25  # the most that ignoring skew may move a pixel
OFF_CENTRE = 0.1  # of the image's size: more than a lens is mounted off, less than the step between video modes


def _of_side(names: tuple[str, ...], side: int) -> tuple[str, ...]:
    """The names that an entry has for camera 1 or 2 of a stereo file. Side 0 is a camera on its own."""
    if not side:
        return names
    word = ("left", "right")[side - 1]
    return tuple(form for name in names for form in (f"{name}{side}", f"{name}_{word}", f"{word}_{name}"))


def has_camera(document: Document, side: int = 0) -> bool:
    if side:
        return document.has(*_of_side(MATRIX, side))
    return document.has(*MATRIX, "fx") or isinstance(document.get("intrinsics"), list)


def read_camera(document: Document, side: int = 0) -> Camera:
    """Width and height are 0 where the file states none."""
    distortion = _distortion(document, side)
    camera = Camera(*_size(document, side), _matrix(document, side), distortion)
    _check_matrix(camera, document.filename)
    _check_whole_sensor(document)
    return camera


def _matrix(document: Document, side: int) -> np.ndarray:
    names = _of_side(MATRIX, side)
    if document.has(*names):
        K = document.numbers(names, 9).reshape(3, 3)
        is_column_major = document.has("intrinsic_matrix") and K[2, :2].any()  # Open3D
        return K.T.copy() if is_column_major else K
    if document.has("fx"):
        fx, fy, cx, cy = (document.number(*names) for names in (["fx"], ["fy"], ["ppx", "cx"], ["ppy", "cy"]))
    else:
        fx, fy, cx, cy = document.numbers(("intrinsics",), 4)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _distortion(document: Document, side: int) -> np.ndarray:
    models = [document.get(name) for name in (*MODEL, *_of_side(MODEL, side))]
    models = [REALSENSE_MODELS_BY_NUMBER.get(str(m), str(m)) for m in models if isinstance(m, str | int)]
    if document.get("fisheye_model", "fisheye") not in (None, 0, "0", "false"):
        models.append("fisheye")
    plain = {re.sub(r"^(rs2)?distortion", "", re.sub(r"[\W_]", "", model.lower())): model for model in models}
    for name in sorted(plain.keys() - OUR_MODELS - PINHOLE_AT_ZERO):
        raise _unsupported(document, plain[name])

    names = _of_side(DISTORTION, side)
    if document.has(*names):
        coefficients = document.numbers(names, 0, *OPENCV_LENGTHS)
    else:
        coefficients = _loose_coefficients(document, side)
    if coefficients.any():
        for name in sorted(plain.keys() & PINHOLE_AT_ZERO):
            raise _unsupported(document, plain[name])
    return np.pad(coefficients, (0, max(0, 5 - len(coefficients))))


def _loose_coefficients(document: Document, side: int) -> np.ndarray:
    """Coefficients with an entry each, or none. Distortion under a name that we do not know must not pass for none."""
    known = _of_side(DISTORTION, 3 - side) if side else ()
    for key, value in document.entries.items():
        if "dist" in key and isinstance(value, list | dict) and not Document.of("", {key: value}).has(*known):
            raise InputError(f"{document.filename!r} has an entry {key!r}. If it is the distortion, name it `D`.")
    if side or not document.has("k1"):
        return np.zeros(0)
    names = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")[: 8 if document.has("k4") else 5]
    return np.array([document.number(name) if document.has(name) else 0.0 for name in names])


def _unsupported(document: Document, model: str) -> InputError:
    return InputError(
        f"{document.filename!r} uses the lens model {model[:40]!r}, which is not supported. Calibrate with OpenCV's "
        "pinhole model (plumb_bob, radtan), or undistort the images and send the calibration of the result."
    )


def _size(document: Document, side: int) -> tuple[int, int]:
    widths, heights = ((*_of_side((name,), side), name, f"image_{name}") for name in ("width", "height"))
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


def for_image(camera: Camera, shape: tuple[int, ...], filename: str) -> Camera:
    """The camera with its size filled in, if it can have taken an image of this (H, W) shape."""
    height, width = shape
    cure = "Send the calibration for this image size, or the image as it was taken."
    if camera.width:
        if (camera.width, camera.height) != (width, height):
            raise InputError(
                f"{filename!r} is {width}x{height} pixels, but the calibration's intrinsics are for "
                f"{camera.width}x{camera.height}. {cure}"
            )
        return camera
    _, _, cx, cy = camera.lens
    if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > OFF_CENTRE:
        raise InputError(
            f"{filename!r} is {width}x{height} pixels, but the calibration's principal point ({cx:g}, {cy:g}) suggests "
            f"another size. {cure} If it is right, add `image_width` and `image_height` to the calibration."
        )
    return replace(camera, width=width, height=height)
