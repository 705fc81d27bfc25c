"""Grey images and stereo pairs."""

import cv2
import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits, rasters
from partpose.services.formats.lenses import for_image
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.jit import parallel
from partpose.services.observations import StereoPair


def read_image(data: bytes, filename: str) -> np.ndarray:
    """(H, W) uint8 grey."""
    return _eight_bit([_grey((filename, data))])[0]


def read_pair(left: tuple[str, bytes], right: tuple[str, bytes], rig: Camera | StereoRig | None) -> StereoPair:
    """From two (filename, content) pairs."""
    if not isinstance(rig, StereoRig):
        held = "none was sent" if rig is None else "this one is of a single camera"
        raise InputError(f"A stereo pair needs a stereo calibration, but {held}. Send `calibration` or `sensor`.")
    images = _eight_bit(parallel(_grey, [left, right]))
    cameras = for_image(rig.left, images[0].shape, left[0]), for_image(rig.right, images[1].shape, right[0])
    return StereoPair(images[0], images[1], StereoRig(*cameras, rig.T_right_left))


def _grey(file: tuple[str, bytes]) -> np.ndarray:
    filename, data = file
    limits.check_file(filename, data)
    image = rasters.decode(data, filename, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH)
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{filename!r} holds {image.dtype} values. Send a picture of 8 or 16 bits; depth is a `scan`.")
    return image


def _eight_bit(images: list[np.ndarray]) -> list[np.ndarray]:
    """Cameras keep 10 or 12 bits in files of 16, so scale by the bits in use, and both of a pair alike."""
    bits = max((int(image.max()).bit_length() for image in images if image.dtype == np.uint16), default=8)
    return [image if image.dtype == np.uint8 else (image >> max(0, bits - 8)).astype(np.uint8) for image in images]
