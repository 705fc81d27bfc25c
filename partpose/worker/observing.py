"""A job's stored fields and files as what its sensors saw, and where they stood."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from partpose.db.jobs import File
from partpose.services.cell.fields import CellFields
from partpose.services.cell.frames import Cell
from partpose.services.formats.calibrations import from_native
from partpose.services.formats.images import read_pair
from partpose.services.formats.scans import read_scan
from partpose.services.formats.viewpoints import check_hand_eye_frame
from partpose.services.geometry.camera import Camera, StereoRig
from partpose.services.observations import FurtherView, Observation, RangeData

Named = tuple[str, bytes]


def observe(params: dict[str, Any], inputs: Sequence[File]) -> tuple[Observation, tuple[FurtherView, ...]]:
    """The first view, whose frame is the job's camera frame, and the others."""
    scans, images, left, right = (
        [(file.filename, file.data) for file in inputs if file.field == field]
        for field in ("scan", "image", "left", "right")
    )
    if not scans:
        return read_pair(left[0], right[0], camera_of(params["sensor"])), ()
    further = params.get("further_views", [])
    sensors = [params["sensor"], *(view["sensor"] for view in further)]
    pictures: Sequence[Named | None] = images or [None] * len(scans)
    first, *others = map(_scan, scans, pictures, sensors, strict=True)
    placed = zip(others, further, strict=True)
    return first, tuple(FurtherView(data, np.array(view["T_camera_view"])) for data, view in placed)


def located_cell(params: dict[str, Any]) -> Cell:
    sensor = params["sensor"]
    return Cell.locate(CellFields.model_validate(params["cell"]), sensor["T_base_camera"], sensor["T_flange_camera"])


def _scan(scan: Named, image: Named | None, sensor: dict[str, Any]) -> RangeData:
    filename, data = scan
    scale = sensor["units"], sensor["depth_scale"]
    read = read_scan(data, filename, camera_of(sensor), *scale, sensor["viewpoint"], image, sensor.get("pitch_mm"))
    T_base_camera = sensor["T_base_camera"]
    is_confirmed = sensor.get("hand_eye_for_cloud", True)  # a job of release 0.1.0 is drawn as it ran
    if (T_base_camera or sensor["T_flange_camera"]) and not is_confirmed:
        check_hand_eye_frame(read, filename, bool(T_base_camera) and np.allclose(T_base_camera, np.eye(4), atol=1e-6))
    return read


def camera_of(sensor: dict[str, Any]) -> Camera | StereoRig | None:
    return from_native(sensor["calibration"], sensor.get("rectified")) if sensor["calibration"] else None
