"""Depth matrices, height grids and layered images are read whole, as what they are."""

import numpy as np
import pytest

from partpose.services.errors import InputError
from partpose.services.formats.scans import read_scan
from partpose.services.formats.sightlines import is_height_map
from partpose.services.geometry.camera import Camera
from tests.formats import writers

CAMERA = Camera.centred(40, 30, 50)
RNG = np.random.default_rng(0)
DEPTH = np.round(RNG.uniform(600, 620, (30, 40)), 2)
DEPTH[0], DEPTH[5:9, :7], DEPTH[-1] = np.nan, np.nan, np.nan
HEIGHTS = DEPTH - 605
X, Y = np.arange(40) * 0.5 - 10, 3 - np.arange(30) * 0.75


def text(matrix, x=None, y=None, corner="", missing="", delimiter=","):
    lines = [[f"{value:.6g}" if value == value else missing for value in row] for row in matrix]
    if y is not None:
        lines = [[f"{label:g}", *row] for label, row in zip(y, lines, strict=True)]
    if x is not None:
        lines.insert(0, [corner] * (y is not None) + [f"{label:g}" for label in x])
    return "".join(delimiter.join(row) + "\n" for row in lines).encode()


def grid_points(x, y, heights=HEIGHTS):
    return np.dstack([*np.meshgrid(x, y), heights])[np.isfinite(heights)]


@pytest.mark.parametrize(
    "data",
    [
        text(DEPTH),
        b"Frame 7\n" + text(DEPTH, missing="NaN", delimiter=" "),
        text(DEPTH, missing="0").replace(b"\n", b",\r\n"),
        text(DEPTH) + (b"," * 39 + b"\n") * 2,
        text(DEPTH, range(40), range(30)),
        text(DEPTH, range(40)),
        b"Frame 7,,\n" + ",".join(f"V{n}" for n in range(40)).encode() + b"\n" + text(DEPTH, missing="0"),
    ],
    ids=["blanks", "NaN", "trailing commas", "blank rows", "numbered both ways", "numbered columns", "named columns"],
)
def test_a_depth_matrix(data):
    np.testing.assert_allclose(read_scan(data, "a.csv", CAMERA, "mm").depth, np.nan_to_num(DEPTH), atol=1e-4)
    with pytest.raises(InputError, match=r"`calibration`.*`pitch_mm`"):
        read_scan(data, "a.csv", units="mm")


def test_a_narrow_matrix_is_known_by_its_calibration_and_a_smooth_slope_is_no_axis():
    slope = 600 + np.add.outer(np.arange(30) * 0.5, np.arange(12) * 0.25)
    np.testing.assert_allclose(read_scan(text(slope), "a.csv", Camera.centred(12, 30, 50), "mm").depth, slope)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (text(DEPTH[:-3]), "40x27.*40x30"),
        (text(HEIGHTS, X[[0, *range(39)]], Y, "Y\\X"), "axes"),
        (b"about " + text(DEPTH[1:]), "Line 1 .*'about"),
        (text(DEPTH)[:-20], "Line 30.*cut short"),
        (text(DEPTH, missing="0") + b"1," * 40 + b"1\n", "Line 31 .* 41 values"),
    ],
    ids=["rows", "axes", "first row", "last row", "long row"],
)
def test_part_of_a_matrix_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(data, "a.csv", CAMERA, "mm")


GOCATOR = b"Surface\nFrame,Rows,Columns,X Offset\n1,30,40,-10\n%sEnd\n\nSurface Intensity\n%sEnd\n"


@pytest.mark.parametrize(
    ("data", "x", "y"),
    [
        (text(HEIGHTS, X, Y) + b"," * 40 + b"\n", X, Y),
        (text(HEIGHTS, X, Y, "0", "-99.9999"), X, Y),
        (text(HEIGHTS, X, Y, "y/x", "-99999", ";").replace(b".", b","), X, Y),
        (text(HEIGHTS, X, range(30)), X, range(30)),
        (text(HEIGHTS, range(40), range(30), "Y\\X"), range(40), range(30)),
        (GOCATOR % (text(HEIGHTS, X, Y, "Y\\X"), text(DEPTH, X, Y, "Y\\X")), X, Y),
    ],
    ids=["blank corner", "zero corner", "decimal commas", "y counts", "both count", "sections"],
)
def test_a_height_grid_with_its_axes_is_a_cloud(data, x, y):
    for camera in None, CAMERA:
        cloud = read_scan(data, "a.csv", camera, "mm")
        np.testing.assert_allclose(cloud.points, grid_points(x, y), atol=1e-4)
        assert is_height_map(cloud.points)


def test_a_height_grid_without_axes_takes_a_pitch():
    counts = np.nan_to_num(np.round(DEPTH * 100)).astype(np.uint16)
    for data, name in (text(DEPTH / 10), "a.csv"), (writers.picture(counts), "a.png"):
        cloud = read_scan(data, name, None, "cm", 0.01, None, None, (0.5, -0.75))
        np.testing.assert_allclose(cloud.points, grid_points(X + 10, Y - 3, DEPTH), atol=1e-3)
    with pytest.raises(InputError, match="`pitch_mm`"):
        read_scan(text(DEPTH), "a.csv", None, "mm", None, None, None, (0.5, 0))


def test_layers_are_coordinates_only_if_they_plainly_are():
    xyz, grey = CAMERA.unproject(DEPTH).astype(np.float32), RNG.integers(0, 256, (30, 40))
    cloud = read_scan(writers.tiff(np.float32([*np.moveaxis(xyz, 2, 0), grey])), "a.tif", CAMERA, "mm")
    np.testing.assert_array_equal(cloud.points, xyz[np.isfinite(DEPTH)])
    np.testing.assert_array_equal(cloud.picture, grey)
    heights = np.float32([*np.meshgrid(X, Y), HEIGHTS])
    for layers in heights, heights[::-1]:
        np.testing.assert_allclose(read_scan(writers.tiff(layers), "a.tif", units="mm").points, grid_points(X, Y), 1e-6)
    for layers in [DEPTH, grey], [DEPTH, DEPTH + 1, DEPTH + 2], RNG.random((3, 30, 40)):
        with pytest.raises(InputError, match="channels or pages"):
            read_scan(writers.tiff(np.float32(layers)), "a.tif", CAMERA, "mm")
