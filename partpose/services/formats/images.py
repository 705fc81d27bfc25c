"""Pictures: a stereo pair's, and the one that comes with a scan."""

import cv2
import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits, rasters
from partpose.services.formats.fisheye import undo_picture
from partpose.services.formats.lenses import for_image
from partpose.services.formats.points import is_repeated
from partpose.services.formats.rectification import settled_rig
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.jit import parallel
from partpose.services.observations import StereoPair

HIGHLIGHTS = 0.005  # of the pixels may saturate: glints on metal are many times brighter than all else
SAMPLED_VALUES = 50_000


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
    rig = settled_rig(StereoRig(*cameras, rig.T_right_left), images)
    (left_camera, left_image), (right_camera, right_image) = map(
        undo_picture, (rig.left, rig.right), images, strict=True
    )
    return StereoPair(left_image, right_image, StereoRig(left_camera, right_camera, rig.T_right_left))


def read_picture(data: bytes, filename: str) -> np.ndarray:
    """(H, W) grey or (H, W, 3) colour in OpenCV's order, in the file's own type."""
    limits.check_file(filename, data)
    image = rasters.decode(data, filename)
    return image if image.ndim == 2 else image[..., 2::-1] if image.shape[2] > 2 else image[..., 0]


def to_picture(image: np.ndarray) -> np.ndarray | None:
    """(H, W) grey or (H, W, 3) colour of any type as uint8, and grey if it has no colour. None if it is blank."""
    if image.ndim == 3 and is_repeated(image):
        image = image[..., 0]
    picture = np.ascontiguousarray(_eight_bit([image])[0])
    return picture if (picture[0] != picture[0, 0]).any() or (picture != picture[0]).any() else None


def _grey(file: tuple[str, bytes]) -> np.ndarray:
    filename, data = file
    image = read_picture(data, filename)
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{filename!r} holds {image.dtype} values. Send a picture of 8 or 16 bits; depth is a `scan`.")
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def _eight_bit(images: list[np.ndarray]) -> list[np.ndarray]:
    """All scaled alike. Cameras keep 10 or 12 bits in files of 16, so counts lose only the bits that they must.

    Fractions have no such scale, and are stretched to fill the range.
    """
    if all(image.dtype == np.uint8 for image in images):
        return images
    sample = np.concatenate([i.ravel()[:: i.size // SAMPLED_VALUES | 1] for i in images if i.dtype != np.uint8])
    sample = sample[np.isfinite(sample) & (sample > 0)].astype(float)
    bright = np.quantile(sample, 1 - HIGHLIGHTS) if len(sample) else 0
    gain = 255.5 / bright if (sample % 1).any() else 2.0 ** min(0, 8 - int(bright).bit_length())
    with np.errstate(all="ignore"):
        return [
            image if image.dtype == np.uint8 else np.fmin(np.fmax(image * np.float32(gain), 0), 255).astype(np.uint8)
            for image in images
        ]
