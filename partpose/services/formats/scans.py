"""Range scans: depth images and point clouds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import heights, limits, rasters
from partpose.services.formats.clouds import to_cloud
from partpose.services.formats.depths import scale_of, to_depth_image
from partpose.services.formats.files import TABLES, extension
from partpose.services.formats.images import read_picture, to_picture
from partpose.services.formats.layers import from_layers
from partpose.services.formats.npy import read_npy
from partpose.services.formats.pcd import read_pcd
from partpose.services.formats.ply import read_ply
from partpose.services.formats.points import Grid, Points, lies_on_grid
from partpose.services.formats.tables import read_table
from partpose.services.formats.viewpoints import Source, with_checked_viewpoint
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.jit import together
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
    image: tuple[str, bytes] | None = None,
    pitch_mm: Sequence[float] | None = None,
) -> RangeData:
    """A depth image needs `camera`, and `depth_scale` or `units`. A cloud needs `units`; `viewpoint` is in mm.

    `image` is the name and content of a picture on the scan's own pixels. It replaces a cloud's own.
    `pitch_mm`, the steps in x and y, makes an image of depths a profiler's grid of heights.
    """
    limits.check_file(filename, data)
    lens = camera.left if isinstance(camera, StereoRig) else camera
    read = partial(_content, data, filename, units, depth_scale, (lens.height, lens.width) if lens else (0, 0))
    content, raw = together(read, partial(read_picture, image[1], image[0])) if image else (read(), None)
    if pitch_mm is not None and not isinstance(content, Points):
        scale, _ = scale_of(content, filename, units, depth_scale)
        content, units = heights.on_axes(content, *heights.pitched_axes(content.shape, pitch_mm), scale), "mm"
    if isinstance(content, Points):
        content = _with_image(content, filename, raw, image[0]) if image and raw is not None else content
        cloud = to_cloud(content, filename, units, viewpoint)
        source: Source = "request" if viewpoint is not None else "file" if cloud.viewpoint.any() else "default"
        return with_checked_viewpoint(cloud, filename, source)
    picture = None
    if image and raw is not None:
        _check_size(raw, image[0], content.shape[:2], filename)
        picture = to_picture(raw)
    return to_depth_image(content, filename, camera, units, depth_scale, picture)


def _content(
    data: bytes, filename: str, units: str | None, depth_scale: float | None, calibrated: Grid
) -> Points | np.ndarray:
    kind = next((kind for kind, start in SIGNATURES.items() if data.startswith(start)), extension(filename))
    if kind in PICTURES:
        return from_layers(rasters.decode(data, filename), filename)
    if kind == "exr":
        return from_layers(rasters.decode_exr(data, filename), filename)
    if kind == "npy":
        return read_npy(data, filename)
    if kind == "ply":
        return read_ply(data, filename)[0]
    if kind == "pcd":
        return read_pcd(data, filename)
    if kind in TABLES:
        table = read_table(data, filename, units, calibrated[1])
        return table if isinstance(table, Points) else _from_matrix(table, filename, depth_scale, calibrated[0])
    raise InputError(
        f"{filename!r} is of no known scan format. "
        "Send a cloud as .ply, .pcd, .xyz, .csv, .pts, .tiff or .npy, or depth as .png, .tiff, .exr, .csv or .npy."
    )


def _from_matrix(matrix: np.ndarray, filename: str, depth_scale: float | None, height: int) -> Points | np.ndarray:
    """Text has no types: whole numbers are counts if there is a `depth_scale` for them."""
    matrix = heights.without_numbering(matrix)
    if height and np.isnan(matrix[height:]).all():  # spreadsheets save blank rows below the data
        matrix = matrix[:height]
    filled = matrix[~np.isnan(matrix).all(axis=1)]
    if axes := heights.axes_of(filled):
        return heights.on_axes(filled[1:, 1:], *axes)
    if len(filled) and np.isneginf(filled[0, 0]) and np.isneginf(filled).sum() == 1:
        raise InputError(f"The axes of the grid in {filename!r} have gaps or turn back. Give each row and column one.")
    is_measured = np.abs(matrix) < 2**31
    if depth_scale is not None and not (matrix[is_measured] % 1).any():
        return np.where(is_measured, matrix, heights.SMALLEST_INT16).astype(np.int32)
    return matrix


def _with_image(points: Points, filename: str, raw: np.ndarray, name: str) -> Points:
    height, width = raw.shape[:2]
    if points.grid:
        _check_size(raw, name, points.grid, filename)
    elif not lies_on_grid(points.xyz, (height, width)):
        raise InputError(
            f"The image {name!r} cannot be registered to {filename!r}, an unordered cloud: its {len(points.xyz):,} "
            f"points are not the {width}x{height} pixels, row by row. Send an organised cloud or a depth image of the "
            "same size, or no `image`."
        )
    picture = to_picture(raw)
    return points if picture is None else replace(points, grid=(height, width), picture=picture)


def _check_size(picture: np.ndarray, filename: str, grid: tuple[int, ...], scan: str) -> None:
    if picture.shape[:2] != grid:
        raise InputError(
            f"The image {filename!r} is {picture.shape[1]}x{picture.shape[0]} pixels, but the scan {scan!r} is "
            f"{grid[1]}x{grid[0]}. Send the picture registered to the scan, at the same size, or no `image`."
        )
