"""Range scans: depth images and point clouds."""

from collections.abc import Sequence

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits, rasters
from partpose.services.formats.clouds import to_cloud
from partpose.services.formats.depths import to_depth_image
from partpose.services.formats.files import TABLES, extension
from partpose.services.formats.npy import read_npy
from partpose.services.formats.pcd import read_pcd
from partpose.services.formats.ply import read_ply
from partpose.services.formats.tables import read_table
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.observations import RangeData

PICTURES = ("png", "tif", "tiff", "pgm", "jpg", "jpeg", "bmp")
# A robot's program often sends bytes without a name, so the content counts for more than the extension.
SIGNATURES: dict[str, bytes | tuple[bytes, ...]] = {
    "png": rasters.PNG,
    "tiff": rasters.TIFF,
    "exr": rasters.EXR,
    "npy": b"\x93NUMPY",
    "ply": (b"ply\n", b"ply\r"),
    "pcd": (b"# .PCD", b"VERSION .7", b"VERSION 0.7"),
}


def read_scan(
    data: bytes,
    filename: str,
    camera: Camera | StereoRig | None = None,
    units: str | None = None,
    depth_scale: float | None = None,
    viewpoint: Sequence[float] | np.ndarray | None = None,
) -> RangeData:
    """A depth image needs `camera`, and `depth_scale` or `units`. A cloud needs `units`; `viewpoint` is in mm."""
    limits.check_file(filename, data)
    kind = next((kind for kind, start in SIGNATURES.items() if data.startswith(start)), extension(filename))
    is_cloud, file_viewpoint = kind not in (*PICTURES, "exr"), None
    if kind in PICTURES:
        array = rasters.decode(data, filename)
    elif kind == "exr":
        array = rasters.decode_exr(data, filename)
    elif kind == "npy":
        array, is_cloud = read_npy(data, filename)
    elif kind == "ply":
        array, _, file_viewpoint = read_ply(data, filename)
    elif kind == "pcd":
        array, file_viewpoint = read_pcd(data, filename)
    elif kind in TABLES:
        array = read_table(data, filename, units)
    else:
        raise InputError(
            f"{filename!r} is of no known scan format. "
            "Send a cloud as .ply, .pcd, .xyz, .csv, .pts or .npy, or depth as .png, .tiff, .exr or .npy."
        )
    if is_cloud:
        return to_cloud(array, filename, units, file_viewpoint, viewpoint)
    return to_depth_image(array, filename, camera, units, depth_scale)
