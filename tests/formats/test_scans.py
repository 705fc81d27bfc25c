import numpy as np
import OpenEXR
import pytest

from partpose.services.errors import InputError
from partpose.services.formats.images import read_image, read_pair
from partpose.services.formats.scans import read_scan
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.poses import pose
from tests.formats import writers

CAMERA = Camera.centred(40, 30, 50)
UNSIZED = Camera(0, 0, CAMERA.K)
COUNTS = np.random.default_rng(0).integers(600, 700, (30, 40)).astype(np.uint16)
POINTS = np.array([[1.5, -2, 600.25], [4, 5.5, 601]])
PNG = writers.picture(COUNTS)
TWO_VIEWS = writers.saved(OpenEXR.File([OpenEXR.Part({}, {"Z": np.float32(COUNTS)}, view) for view in "LR"]).write)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 600.25\r4 5.5 601",
        "1,5\t-2\t600,25\n4\t5,5\t601\n",
        "1,5 -2 600,25\n4 5,5 601\n",
        '"x","y","z"\n"1,5","-2","600,25"\n"4","5,5","601"\n',
        "Scan of 2.1.2027, bin 4\nBin 4 7 9 left\n\n1.5 , -2 , 600.25,\n4 , 5.5 , 601,\n,,,\n",
        "//X Y Z R G B\n2\n1.5 -2 600.25 1 2 3\n# a note\n4 5.5 601 1 2 3\n",
        "# columns: x y z\n1.5 -2 600.25\n-nan(ind) 1.#QNAN inf\n0 0 0\n4 5.5 601\n",
        "nx,ny,nz,pos_z,pos_y,pos_x\n0,0,1,600.25,-2,1.5\n0,0,1,601,5.5,4\n",
        "id,x,y,z\n0,1.5,-2,600.25\n1,4,5.5,601\nTotal,5.5,3.5,1201.25\nMean,2.75,1.75,600.625\n",
        "\ufeffx;y;z\r\n1,5;-2;600,25\r\n\ufeffx;y;z\r\n4;5,5;601\r\n",
        "P1;1.5;-2;600.25\nP2;4;5.5;601\n",
        ",9,9,7\n1.5,-2,600.25,7\n4,5.5,601,7\n",
        "1.5,,-2,600.25\n4,,5.5,601\n",
        "x,y,z\n1.5,-2,600.25\nx,y,z\n#DIV/0!,1,1\n4,5.5,601\n",
    ],
)
def test_tables_as_people_write_them(text):
    np.testing.assert_array_equal(read_scan(text.encode(), "a.csv", units="mm").points, POINTS)


@pytest.mark.parametrize(("header", "missing"), [("", "nan"), ("", ""), ("x,y,z,r,g,b", ""), ("Scan 7", "NaN")])
def test_a_table_may_start_with_many_pixels_that_have_only_a_colour(header, missing):
    points = CAMERA.unproject(COUNTS).reshape(-1, 3)
    points[:300] = np.nan
    data = writers.table(np.hstack([points, np.full((1200, 3), 7)]), ",", header).replace(b"nan", missing.encode())
    np.testing.assert_allclose(read_scan(data, "a.csv", units="mm").points, points[300:], atol=1e-4)


def test_a_first_column_that_counts_is_dropped_only_if_it_cannot_be_a_coordinate():
    def read(first, header=""):
        return read_scan(writers.table(np.column_stack([first, rest[: len(first)]]), " ", header), "a.txt", units="mm")

    rest = CAMERA.unproject(COUNTS).reshape(-1, 3).repeat(2, axis=0)
    for numbers in np.arange(2400), np.arange(2400) * 3 + 1:
        np.testing.assert_allclose(read(numbers).points, rest, atol=1e-4)
    for x, header in (np.arange(-6, 6), ""), (np.arange(12), "x y z i"):
        np.testing.assert_allclose(read(x, header).points, np.column_stack([x, rest[:12, :2]]), atol=1e-4)
    with pytest.raises(InputError, match="may be x, or number the rows"):
        read(np.arange(12))


@pytest.mark.parametrize(
    ("name", "data", "settings", "cause"),
    [
        ("a.csv", b"x,y,z\n1,5,2,5,3,5\n", {}, "semicolons"),
        ("a.csv", b"1,05,2,5,3,5\n", {}, "semicolons"),
        ("a.csv", b"1,5;2;1.234\n", {}, "Line 1.*decimal mark"),
        ("a.csv", b"1,5;2;1.117,5;9\n3;4;1.118,5;9\n", {}, "Line 1.*'1.117,5'"),
        ("a.csv", b"about 1,2,3\n4,5,6\n", {}, "Line 1.*'about 1'"),
        ("a.csv", b"x,y,z\n1,2,3\n4,5", {}, "Line 3.*cut short"),
        ("a.csv", b"u,v,depth,grey\n1,2,3,4\n", {}, "which columns"),
        ("a.csv", b"u,v,depth\n1,2,3\n", {}, "which columns"),
        ("a.csv", b"x (m),y (m),z (m)\n1,2,3\n", {}, "says m, but `units` is mm"),
        ("a.csv", "1,2,3".encode("utf-16"), {}, "UTF-8"),
        ("a.xyz", b"1 2 3", {"units": None}, "`units`"),
        ("a.xyz", b"1 2 3", {"viewpoint": [1, 2]}, "`viewpoint`"),
        ("a.las", b"LASF", {}, "no known scan format"),
        ("a.npy", writers.npy(np.array([{}])), {}, "pickled"),
        ("a.npy", writers.npy(np.zeros((9, 2))), {}, "shape"),
        ("a.png", PNG, {"depth_scale": None}, "`depth_scale`"),
        ("a.png", PNG, {"depth_scale": 0.001}, "`depth_scale` 0.001"),
        ("a.png", PNG, {"depth_scale": 1000}, "`depth_scale` 1000"),
        ("a.png", PNG, {"camera": None}, "intrinsics"),
        ("a.png", PNG, {"camera": Camera.centred(80, 60, 100)}, "40x30.*80x60"),
        ("a.png", PNG, {"camera": Camera(0, 0, Camera.centred(20, 15, 25).K)}, "another size"),
        ("a.png", writers.picture(COUNTS.astype(np.uint8)), {}, "8-bit"),
        ("a.png", writers.picture(np.dstack([COUNTS, COUNTS, COUNTS + 1])), {}, "colour"),
        ("a.exr", TWO_VIEWS, {}, "several parts"),
        ("a.exr", writers.exr(Y=COUNTS), {"units": None}, "`units`"),
        ("a.exr", writers.exr(Y=COUNTS), {"units": "m"}, "`units` m"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_scan_is_refused_with_its_cause(name, data, settings, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(data, name, **{"camera": CAMERA, "units": "mm", "depth_scale": 1} | settings)


def test_a_scan_without_a_valid_point_is_no_error():
    assert not read_scan(writers.picture(COUNTS * 0 + 65535), "a.png", CAMERA, depth_scale=1).depth.any()
    for name, data in [("a.ply", writers.ply(POINTS * np.nan)), ("a.ply", writers.ply([])), ("a.csv", b"x,y,z\n")]:
        assert read_scan(data, name, units="mm").points.shape == (0, 3)


def test_the_viewpoint_comes_from_the_request_or_the_file_or_is_the_origin():
    for data in writers.pcd(POINTS, "binary", (1, 2, 3)), writers.ply(POINTS, camera=(1, 2, 3)):
        assert read_scan(data, "upload", units="cm").viewpoint.tolist() == [10, 20, 30]
        assert read_scan(data, "upload", units="cm", viewpoint=[4, 5, 6]).viewpoint.tolist() == [4, 5, 6]
    assert not read_scan(writers.ply(POINTS), "a.ply", units="cm").viewpoint.any()


def test_points_far_from_the_origin_keep_their_precision():
    far = POINTS + 5e9
    np.testing.assert_allclose(read_scan(writers.table(far / 1000), "a.xyz", units="m").points, far, 0, 1e-3)


def test_pictures_become_eight_bit_grey():
    grey = np.random.default_rng(0).integers(0, 256, (30, 40)).astype(np.uint8)
    for image in grey, np.dstack([grey] * 3), grey.astype(np.uint16) * 16, grey.astype(np.uint16) * 257:
        np.testing.assert_array_equal(read_image(writers.picture(image), "a.png"), grey)


def test_a_pair_is_scaled_alike_and_gives_its_size_to_the_rig():
    rig, left, right = StereoRig(UNSIZED, UNSIZED, pose()), ("l.png", PNG), ("r.png", writers.picture(COUNTS // 4))
    pair = read_pair(left, right, rig)
    np.testing.assert_array_equal([pair.left, pair.right], [COUNTS // 4, COUNTS // 16])
    assert (pair.rig.right.width, pair.rig.right.height) == (40, 30)
    with pytest.raises(InputError, match="single camera"):
        read_pair(left, right, CAMERA)


@pytest.mark.parametrize("seed", range(30))
def test_a_table_in_any_mix_of_dialects_gives_the_same_points(seed):
    rng = np.random.default_rng(seed)
    points, delimiter = rng.uniform(-2000, 2000, (rng.integers(3, 400), 3)).round(3), rng.choice([*" \t,;|"])
    order = rng.permutation(3 + rng.integers(4))
    table, header = np.hstack([points, rng.integers(255, size=(len(points), 3))]), ""
    if rng.random() < 0.5:
        table, header = table[:, order], delimiter.join("XYZRGB"[column] for column in order)
    title = rng.choice(["", "Bin 4, scan 17\n", "# 1 2 3\n\n"])
    data = title.encode() + writers.table(table, delimiter, header, rng.choice(["\n", "\r\n", "\r"]))
    data = data.replace(b".", b",") if delimiter != "," and rng.random() < 0.5 else data
    np.testing.assert_allclose(read_scan(data, "a.txt", units="mm").points, points, atol=1e-3)
