import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import yaml

from partpose.services.errors import InputError
from partpose.services.formats.calibrations import from_native, read_calibration, to_native
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose, turn

K1, K2 = np.array([[600.0, 0, 322], [0, 601, 238], [0, 0, 1]]), np.array([[610.0, 0, 317], [0, 611, 243], [0, 0, 1]])
D1, D2 = np.array([0.1, -0.02, 1e-05, 0.002, 0]), np.array([0.05, 0.01, 0, -0.001, 0])
R, T = turn([0.01, 0.1, -0.02])[:3, :3], np.array([-95.0, 1, 9])
SIZE = {"width": 640, "height": 480}
MONO = SIZE | {"K": K1, "D": D1}
STEREO = SIZE | {"K1": K1, "D1": D1, "K2": K2, "D2": D2, "R": R, "T": T}
REALSENSE = SIZE | {"fx": 600, "fy": 601, "ppx": 322, "ppy": 238, "coeffs": D1}
LOOSE = {"fx": 600, "fy": 601, "cx": 322, "cy": 238}
NESTED = SIZE | {"intrinsics": LOOSE}
NAMED = dict(zip(("K1", "K2", "P1", "P2", "K3"), D1.tolist(), strict=True))
FOUR = dict(zip(("k1", "k2", "k3", "k4"), D1.tolist(), strict=False))
FISHEYE = MONO | {"D": D1[:4], "model": "fisheye"}


def as_json(entries):
    return json.dumps(entries, default=np.ndarray.tolist).encode()


def as_yaml(entries):
    return yaml.safe_dump(json.loads(as_json(entries))).encode()


def opencv(suffix, **entries):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in entries.items():
        storage.write(name, value)
    return storage.releaseAndGetString().encode()


def ros(K, D, rectification, projection):
    named = {"camera_matrix": K, "distortion_coefficients": D}
    named |= {"rectification_matrix": rectification, "projection_matrix": projection}
    matrices = {name: {"data": matrix.ravel()} for name, matrix in named.items()}
    return as_yaml({"image_width": 640, "image_height": 480, "distortion_model": "plumb_bob"} | matrices)


def ros_pair(shift=T):
    R1, R2, P1, P2, *_ = cv2.stereoRectify(K1, D1, K2, D2, (640, 480), R, shift[:, None] / 1000)
    return [ros(K1, D1, R1, P1), ros(K2, D2, R2, P2)]


def kalibr(first, second, model="radtan"):
    def camera(K, D):
        lens = {"intrinsics": K[[0, 1, 0, 1], [0, 1, 2, 2]], "distortion_coeffs": D[:4], "distortion_model": model}
        return lens | {"camera_model": "pinhole", "resolution": [640, 480]}

    return as_yaml({"cam0": camera(K1, D1) | first, "cam1": camera(K2, D2) | second})


def read(files, units=None):
    return to_native(read_calibration([(f"file {n}", data) for n, data in enumerate(files)], units))


MOTION, IMU = pose(R, T / 1000), turn([1, 2, 3], [0.1, 0, 0])
INTRINSICS = {"image_width": 640, "image_height": 480, "M1": K1, "D1": D1, "M2": K2, "D2": D2}
FORMS = {
    "native": ([as_json(MONO)], None, MONO),
    "native from Windows": ([b"\xef\xbb\xbf" + as_json(STEREO) + b"\r\n"], None, STEREO),
    "native beside clouds in metres": ([as_json(STEREO)], "m", STEREO),
    "native in metres": ([as_json(STEREO | {"T": T / 1000})], "m", STEREO),
    "opencv": ([opencv(".yml", **SIZE, cameraMatrix=K1, distCoeffs=D1)], None, MONO),
    "opencv with a note": (["# Zelle Süd\n%YAML:1.0\n".encode() + as_yaml(MONO)], None, MONO),
    "opencv xml": ([opencv(".xml", **INTRINSICS, R=R, T=T / 10)], "cm", STEREO),
    "opencv json": ([opencv(".json", **INTRINSICS, R=R, T=T / 1000)], "m", STEREO),
    "opencv in two": ([opencv(".yml", R=R, T=T, R1=R.T), opencv(".yml", **INTRINSICS)], "mm", STEREO),
    "ros": (ros_pair()[:1], None, MONO),
    "ros 2 echo": ([as_yaml(SIZE | {"k": K1.ravel(), "d": D1, "binning_x": 0}) + b"---\n"], None, MONO),
    "ros pair": (ros_pair(), "mm", STEREO),
    "ros pair, right first": (ros_pair()[::-1], None, STEREO),
    "ros pair, vertical": (ros_pair(T[[1, 0, 2]]), None, STEREO | {"T": T[[1, 0, 2]]}),
    "kalibr": ([kalibr({}, {"T_cn_cnm1": MOTION})], None, STEREO),
    "kalibr to imu": ([kalibr({"T_cam_imu": IMU}, {"T_cam_imu": MOTION @ IMU})], None, STEREO),
    "kalibr from imu": ([kalibr({"T_imu_cam": IMU}, {"T_imu_cam": IMU @ invert(MOTION)})], None, STEREO),
    "realsense": ([as_json(REALSENSE | {"model": "distortion.brown_conrady"})], None, MONO),
    "realsense, ideal": ([as_json(REALSENSE | {"model": 2, "coeffs": D1 * 0})], None, MONO | {"D": D1 * 0}),
    "realsense, inverse": ([as_json(REALSENSE | {"model": "Inverse Brown Conrady"})], None, MONO),
    "realsense, modified": ([as_json(REALSENSE | {"model": 1})], None, MONO),
    "distortion beside the intrinsics": ([as_yaml(NESTED | {"model": "D455", "distortion": D1})], None, MONO),
    "distortion in a section": ([as_json(NESTED | {"distortion": {"type": "radtan", "coeffs": D1[:4]}})], None, MONO),
    "zivid": ([as_yaml({"CameraIntrinsics": SIZE | {"CameraMatrix": LOOSE, "Distortion": NAMED}})], None, MONO),
    "bouguet": ([as_yaml(SIZE | {"K": K1, "kc": D1, "kc_error": D2 * 0})], None, MONO),
    "coefficients": ([as_json(SIZE | LOOSE | {"coefficients": D1, "q": [0.6, 0.8, 0, 0]})], None, MONO),
    "left and right": ([as_yaml(SIZE | {"K_l": K1, "D_l": D1, "K_r": K2, "D_r": D2, "R": R, "T": T})], "mm", STEREO),
    "native with four": ([as_json(MONO | {"D": D1[:4]})], None, MONO),
    "four, named": ([opencv(".yml", **SIZE, K=K1, D=D1[:4], fisheye_model=0)], None, MONO),
    "fisheye": ([opencv(".yml", **SIZE, K=K1, D=D1[:4], fisheye_model=1)], None, FISHEYE),
    "fisheye beside": ([as_json(NESTED | {"lens": {"type": "Fisheye"}, "D": D1[:4]})], None, FISHEYE),
    "fisheye, realsense": ([as_json(REALSENSE | {"model": 5})], None, FISHEYE),
    "fisheye, loose": ([as_json(SIZE | LOOSE | FOUR | {"camera_model": "OPENCV_FISHEYE"})], None, FISHEYE),
    "fisheye, kalibr": (
        [kalibr({}, {"T_cn_cnm1": MOTION}, "equidistant")],
        None,
        STEREO | {"D1": D1[:4], "D2": D2[:4], "model1": "fisheye", "model2": "fisheye"},
    ),
    "open3d": ([as_json({"intrinsic": SIZE | {"intrinsic_matrix": K1.T.ravel()}})], None, MONO | {"D": D1 * 0}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_calibration(form):
    files, units, expected = FORMS[form]
    native = read(files, units)
    stored = json.loads(json.dumps(native))
    assert to_native(from_native(stored)).keys() == native.keys()
    for result in to_native(from_native(stored, False)), to_native(from_native(read([as_json(stored)]), False)):
        assert result.keys() == expected.keys()
        for name, value in expected.items():
            assert result[name] == value if "model" in name else np.allclose(result[name], value, 0, 1e-6), name


@pytest.mark.parametrize("centre", [(100, 400), (-50, 238), (322, 20), (290, 275)])
def test_a_cropped_image_keeps_its_principal_point(centre):
    assert from_native(read([as_json(SIZE | LOOSE | {"cx": centre[0], "cy": centre[1]})])).lens[2:] == centre


@pytest.mark.parametrize(
    ("calibrated", "stated"),
    [
        ((1280, 720), (640, 480)),
        ((848, 480), (640, 480)),
        ((640, 480), (848, 480)),
        ((640, 480), (1280, 720)),
        ((1280, 720), (1920, 1080)),
        ((1280, 800), (1280, 720)),
        ((640, 480), (1944, 1200)),
        ((1944, 1200), (972, 600)),
        ((1032, 772), (2064, 1544)),
        ((3000, 2000), (2250, 1500)),
    ],
)
def test_intrinsics_for_another_resolution_are_refused_unless_they_are_a_crop_s(calibrated, stated):
    K, size = K1.copy(), dict(zip(("width", "height"), stated, strict=True))
    K[:2, 2] = np.multiply(calibrated, (0.507, 0.503))
    centred = Camera.centred(*stated, 600).K
    for calibration in MONO | size | {"K": K}, STEREO | size | {"K1": centred, "K2": K}:
        with pytest.raises(InputError, match=r"another resolution.*`cropped: true`"):
            read([as_json(calibration)])
        with pytest.raises(InputError, match="another resolution"):
            from_native(json.loads(as_json(calibration)))
        confirmed = read([as_json(calibration | {"cropped": True})])
        assert to_native(from_native(confirmed))["K2" if "K2" in confirmed else "K"] == K.tolist()
    assert from_native(read([opencv(".yml", **size, K=K, cropped="true")])).lens[2:] == tuple(K[:2, 2])


def test_a_rectified_pair_of_an_odd_size_may_have_its_principal_points_apart():
    left, right = ([[990, 0, cx], [0, 990, 243], [0, 0, 1]] for cx in (318, 420))
    assert "cropped" not in read([as_json(STEREO | {"width": 735, "height": 485, "K1": left, "K2": right})])


def test_an_unstated_size_stays_unstated():
    assert from_native(read([opencv(".yml", K=K1)])).width == 0


@pytest.mark.parametrize(
    ("files", "units", "cause"),
    [
        ([kalibr({}, {"T_cn_cnm1": MOTION}, "fov")], None, "'fov'"),
        ([as_json(NESTED | {"lens": {"model": "omni"}})], None, "'omni'"),
        ([as_json(REALSENSE | {"model": 3})], None, "ftheta"),
        ([as_json(REALSENSE | {"model": 2, "coeffs": [0.4, 0, 0.01, 0, 0]})], None, "Brown-Conrady"),
        ([as_json(MONO | {"D": D1 + 0.01, "model": "fisheye"})], None, "more than its four"),
        ([opencv(".yml", K=K1, D=D1[:4])], None, "four distortion coefficients"),
        ([as_json({"K": K1, "D": D1[:4, None]})], None, "four distortion coefficients"),
        ([as_json(LOOSE | FOUR)], None, "four distortion coefficients"),
        ([as_json(NESTED | {"optics": {"values": D1}})], None, "'values'.*not used"),
        ([as_json(NESTED | {"radial": D1[:2], "tangential": D1[2:4]})], None, "not used"),
        ([as_json(LOOSE | NAMED | {"s1": 0.001})], None, "'s1'.*not used"),
        ([as_json(MONO | {"D": D1 * 0, "kc": D1})], None, "'kc'.*not used"),
        ([as_json(SIZE | {"K1": K1, "K2": K2, "D": D1, "R": R, "T": T})], None, "'d'.*not used"),
        ([as_json(SIZE | LOOSE | {"cx": 238, "cy": 322})], None, "principal point.*exchanged"),
        ([as_json(STEREO | {"width": 480, "height": 640})], None, "principal point.*exchanged"),
        ([as_json(SIZE | LOOSE | {"cx": 0.5, "cy": 0.5})], None, "principal point.*corner"),
        ([as_json(SIZE | {"K": K1, "lens_distortion": D1})], None, "name it `D`"),
        ([opencv(".yml", **INTRINSICS)], "mm", "extrinsics"),
        ([opencv(".yml", R=R, T=T)], "mm", "intrinsics"),
        ([opencv(".yml", **INTRINSICS, R=R, T=T)], None, "`units`"),
        ([opencv(".yml", **INTRINSICS, R=R, T=T)], "m", "baseline"),
        ([as_json(STEREO | {"T": T / 1000})], None, "baseline"),
        ([as_json(STEREO | {"T": T / 10})], "cm", "could be in millimetres"),
        ([as_json(STEREO | {"R": R * 1.1})], None, "scaled"),
        (ros_pair()[:1] * 2, None, "two single cameras"),
        ([as_json(MONO | {"K": K1.T})], None, "transpose"),
        ([as_json(MONO | {"K": K1 * np.nan})], None, "finite"),
        ([as_json(MONO | {"D": [0.1, 0.2, 0.3]})], None, "`D`"),
        ([as_json(MONO | {"width": 64.5})], None, "whole numbers"),
        ([as_json(MONO | {"binning_x": 2})], None, "binning"),
        ([as_json(MONO)[:-9]], None, "cut short"),
        ([b"K: " + b"[" * 500], None, "nested"),
        ([b"a: &a [1, 1, 1]\nb: &b [*a, *a, *a]\nK: [*b, *b, *b]"], None, "9 finite numbers"),
        ([b""], None, "empty"),
        ([], None, "one file"),
    ],
)
def test_a_bad_calibration_is_refused_with_its_cause(files, units, cause):
    with pytest.raises(InputError, match=cause):
        read(files, units)


def test_what_the_api_imports_is_light():
    code = "from partpose.services.formats import arrays, calibrations, meshes; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "trimesh", "cv2"} & set(loaded)
