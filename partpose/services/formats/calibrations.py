"""Calibrations as OpenCV, ROS, Kalibr, RealSense and Open3D write them, and our own form."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats.distortion import check_all_used, is_lens_model
from partpose.services.formats.documents import Document, read_document
from partpose.services.formats.lenses import (
    PROJECTION,
    RECTIFICATION,
    Lens,
    camera_for,
    has_camera,
    is_fisheye,
    likely_slip,
    read_camera,
    rig_for,
)
from partpose.services.formats.units import MM_PER_UNIT, millimetres_per
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.geometry.poses import checked_pose, invert, pose, turn

ROTATION = ("R", "rotation_matrix", "rotation")
TRANSLATION = ("T", "translation_coefficients", "translation_vector", "translation")

# From an endoscope to a gantry. The ends are 1000 apart, so metres and millimetres cannot both fit.
SHORTEST_BASELINE_MM = 4.0
LONGEST_BASELINE_MM = 4000.0


def read_calibration(files: Sequence[tuple[str, bytes]], units: str | None = None) -> Camera | StereoRig:
    """From one or two (filename, content) pairs, in either order. `units` are those of a baseline that states none."""
    if len(files) not in (1, 2):
        raise InputError(f"A calibration is one file, or two where the tool writes two, but {len(files)} were sent.")
    documents = [read_document(filename, data) for filename, data in files]
    calibration = _from_documents([_unwrapped(document) for document in documents], units)
    for document in documents:
        check_all_used(document, [camera.D for camera in _cameras(calibration)])
    return calibration


def _cameras(calibration: Camera | StereoRig) -> list[Camera]:
    return [calibration] if isinstance(calibration, Camera) else [calibration.left, calibration.right]


def _from_documents(documents: list[Document], units: str | None) -> Camera | StereoRig:
    if len(documents) == 1:
        return _from_document(documents[0], units)
    first, second = documents
    if has_camera(first) and has_camera(second):
        return _from_ros_pair(first, second)
    both = Document(f"{first.filename} + {second.filename}", second.entries | first.entries)
    if not has_camera(both, 1) or (has_camera(first, 1) and has_camera(second, 1)):
        raise InputError(
            f"{first.filename!r} and {second.filename!r} do not make one stereo calibration. "
            "Send OpenCV's intrinsics and extrinsics, or the left and right camera_info of ROS."
        )
    return _from_document(both, units)


def to_native(calibration: Camera | StereoRig) -> dict[str, Any]:
    """Plain JSON values, in millimetres. An image size that the file did not state is None."""
    first = _cameras(calibration)[0]
    native: dict[str, Any] = {"width": first.width or None, "height": first.height or None}
    if any(map(likely_slip, _cameras(calibration))):  # it was confirmed when it was read, or we measured it
        native["cropped"] = True
    if isinstance(calibration, Camera):
        return native | _native_lens(calibration)
    right, motion = calibration.right, calibration.T_right_left
    if (right.width, right.height) != (first.width, first.height):
        native |= {"width2": right.width or None, "height2": right.height or None}
    for side, camera in enumerate(_cameras(calibration), 1):
        native |= {f"{name}{side}": value for name, value in _native_lens(camera).items()}
    return native | {"R": motion[:3, :3].tolist(), "T": motion[:3, 3].tolist()}


def _native_lens(camera: Camera) -> dict[str, Any]:
    native: dict[str, Any] = {"K": camera.K.tolist(), "D": camera.D.ravel().tolist()}
    if is_fisheye(camera):
        native["model"] = "fisheye"
    if isinstance(camera, Lens) and camera.rectification:
        native["rectification"] = {"K": camera.rectification.K.tolist(), "R": camera.rectification.R.tolist()}
    return native


def from_native(native: Mapping[str, Any], rectified: bool | None = None) -> Camera | StereoRig:
    """`rectified` says which images it is wanted for. Left open, that is settled when they are read."""
    document = Document.of("calibration", dict(native), is_json=True)
    calibration = _from_document(_unwrapped(document), None)
    check_all_used(document, [camera.D for camera in _cameras(calibration)])
    if rectified is None:
        return calibration
    return camera_for(calibration, rectified) if isinstance(calibration, Camera) else rig_for(calibration, rectified)


def _unwrapped(document: Document) -> Document:
    """Open3D's camera parameters, our sensor replies and many scripts keep the calibration one level down."""
    if has_camera(document) or has_camera(document, 1) or document.has("cam0"):
        return document
    inner = {key: s for key, s in document.sections().items() if has_camera(s) or has_camera(s, 1)}
    if len(inner) > 1:
        names = ", ".join(map(repr, list(inner)[:4]))
        raise InputError(f"{document.filename!r} holds several cameras ({names}). Send the one that took the scan.")
    return next((_section(document, key) for key in inner), document)


def _section(document: Document, key: str) -> Document:
    """A camera's section, with what stands beside it: its distortion, lens model or image size."""
    sections = document.sections()
    beside = {
        name: value
        for name, value in document.entries.items()
        if not (name in sections and (name == key or has_camera(sections[name])))
        and (name not in ("model", "cameramodel") or is_lens_model(value))
    }
    return Document(document.filename, beside | sections[key].entries, document.is_json)


def _from_document(document: Document, units: str | None) -> Camera | StereoRig:
    if "cam0" in document.sections():
        return _from_kalibr(document)
    if has_camera(document, 1) and not document.has("fx") and not _is_number(document.get("K1")):
        return _from_stereo(document, units)
    if has_camera(document):
        return read_camera(document)
    raise InputError(
        f"{document.filename!r} holds no camera matrix (`K`, `camera_matrix`, `M1`, `fx` ...). "
        "If it holds a rig's extrinsics, send the file of intrinsics with it."
    )


def _is_number(value: object) -> bool:
    """`k1` on its own is a distortion coefficient, and not the first camera's matrix."""
    return isinstance(value, int | float) or (isinstance(value, str) and len(value.split()) == 1)


def _from_stereo(document: Document, units: str | None) -> StereoRig:
    """Our own form and OpenCV's: `X_right = R X_left + T`."""
    if not has_camera(document, 2):
        raise InputError(f"{document.filename!r} has no matrix for the second camera. Send the whole calibration.")
    left, right = read_camera(document, 1), read_camera(document, 2)
    if not (document.has(*ROTATION) and document.has(*TRANSLATION)):
        raise InputError(
            f"{document.filename!r} holds two cameras but not the `R` and `T` between them. "
            "Send the file of extrinsics as a second `calibration`."
        )
    rotation, shift = document.numbers(ROTATION, 9, 3), document.numbers(TRANSLATION, 3)
    rotation = rotation.reshape(3, 3) if len(rotation) == 9 else turn(rotation)[:3, :3]
    if document.is_json and isinstance(document.get("K1"), list):
        scale = _native_scale(document, float(np.linalg.norm(shift)), units)
    else:
        scale = millimetres_per(units, f"the baseline `T` in {document.filename!r}")
    return _rig(left, right, pose(rotation, shift * scale), document.filename)


def _native_scale(document: Document, baseline: float, units: str | None) -> float:
    """Our form is in millimetres, but `units` may have been meant for it. Only one reading may make sense."""
    declared = millimetres_per(units or "mm", "the baseline")
    scales = [s for s in {1.0, declared} if SHORTEST_BASELINE_MM <= baseline * s < LONGEST_BASELINE_MM]
    if len(scales) > 1:
        raise InputError(
            f"`T` in {document.filename!r} could be in millimetres, as the native form is, or in {units}. "
            "Give `T` in millimetres and set `units` to mm."
        )
    return scales[0] if scales else 1.0


def _from_ros_pair(first: Document, second: Document) -> StereoRig:
    """ROS gives each camera's turn into the rectified frame, and its place there in the last column of P."""
    names = f"{first.filename} + {second.filename}"
    places = [_rectified_place(d) if d.has(*PROJECTION) else np.zeros(3) for d in (first, second)]
    if places[0].any() == places[1].any():
        raise InputError(
            f"{names!r} are two single cameras, without the motion between them. Send a stereo calibration: "
            "in ROS, the right camera's projection matrix holds the baseline and the left one's does not."
        )
    left, right = (second, first) if places[0].any() else (first, second)
    R_rectified_left, R_rectified_right = (d.numbers(RECTIFICATION, 9).reshape(3, 3) for d in (left, right))
    motion = pose(R_rectified_right.T) @ pose(R_rectified_left, (places[0] + places[1]) * MM_PER_UNIT["m"])
    return _rig(read_camera(left), read_camera(right), motion, names)


def _rectified_place(document: Document) -> np.ndarray:
    P = document.numbers(PROJECTION, 12).reshape(3, 4)
    if min(P[0, 0], P[1, 1]) < 1:
        raise InputError(f"The projection matrix in {document.filename!r} has no focal length. Calibrate the pair.")
    return np.array([P[0, 3] / P[0, 0], P[1, 3] / P[1, 1], 0])


def _from_kalibr(document: Document) -> Camera | StereoRig:
    cameras, filename = document.sections(), document.filename
    if "cam2" in cameras:
        raise InputError(f"{filename!r} holds more than two cameras. Keep the pair in use, as `cam0` and `cam1`.")
    left = read_camera(_section(document, "cam0"))
    if "cam1" not in cameras:
        return left
    right = read_camera(_section(document, "cam1"))

    def motion(camera: str, name: str) -> np.ndarray:
        matrix = checked_pose(cameras[camera].numbers((name,), 16).reshape(4, 4), f"`{name}` in {filename!r}")
        return pose(matrix[:3, :3], matrix[:3, 3] * MM_PER_UNIT["m"])

    if cameras["cam1"].has("T_cn_cnm1") or not cameras["cam1"].has("T_cam_imu", "T_imu_cam"):
        T_right_left = motion("cam1", "T_cn_cnm1")
    elif cameras["cam1"].has("T_cam_imu"):
        T_right_left = motion("cam1", "T_cam_imu") @ invert(motion("cam0", "T_cam_imu"))
    else:
        T_right_left = invert(motion("cam1", "T_imu_cam")) @ motion("cam0", "T_imu_cam")
    return _rig(left, right, T_right_left, filename)


def _rig(left: Camera, right: Camera, T_right_left: np.ndarray, filename: str) -> StereoRig:
    T_right_left = checked_pose(T_right_left, f"The motion between the cameras in {filename!r}")
    baseline = np.linalg.norm(T_right_left[:3, 3])
    if not SHORTEST_BASELINE_MM <= baseline < LONGEST_BASELINE_MM:
        raise InputError(
            f"The baseline in {filename!r} comes to {baseline:.4g} mm, outside {SHORTEST_BASELINE_MM:g} to "
            f"{LONGEST_BASELINE_MM:g} mm. Check `units`, and the size of the checkerboard's squares."
        )
    return StereoRig(left, right, T_right_left)
