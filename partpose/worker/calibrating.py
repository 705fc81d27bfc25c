"""The jobs that measure a cell: a stereo rig, hand-eye from a board, and the reference scan."""

from sqlalchemy import Connection

from partpose.db import equipment, named, reference_scans
from partpose.services.cell import hand_eye, reference
from partpose.services.cell.boards import Board, locate_board, turned_alike
from partpose.services.cell.checkerboard import calibrate
from partpose.services.cell.pose_formats import read_pose
from partpose.services.cell.sights import sights
from partpose.services.errors import InputError
from partpose.services.formats.arrays import pack
from partpose.services.formats.calibrations import to_native
from partpose.services.formats.fisheye import undo_picture
from partpose.services.formats.images import read_image
from partpose.services.formats.lenses import for_image
from partpose.services.formats.rectification import settled_camera
from partpose.services.geometry.camera import StereoRig
from partpose.worker.observing import camera_of, located_cell, observe
from partpose.worker.work import Commit, Result, Work


def calibrate_rig(work: Work) -> Commit:
    left, right = ([read_image(data, name) for name, data in work.files(side)] for side in ("left", "right"))
    solved = calibrate(list(zip(left, right, strict=True)), **work.job.params)
    calibration = to_native(solved.rig)

    def commit(connection: Connection) -> Result:
        dropped = equipment.recalibrate(connection, work.job.sensor, calibration)
        hints = ["The left camera's frame has changed, so its hand-eye was removed. Calibrate hand-eye again."]
        return solved.report | {"calibration": calibration, "dropped": dropped, "hints": hints if dropped else []}

    return commit


def hand_eye_from_board(work: Work) -> Commit:
    params, name = work.job.params, work.job.sensor
    board, calibrated = Board(**params["board"]), camera_of(params["sensor"])
    assert calibrated  # the API has checked
    lens, pictures = calibrated.left if isinstance(calibrated, StereoRig) else calibrated, work.files("image")
    labels, flanges, seen, missed = [], [], [], []
    for count, ((filename, data), robot_pose) in enumerate(zip(pictures, params["robot_poses"], strict=True)):
        work.step(count / len(pictures))
        image = read_image(data, filename)
        camera, image = undo_picture(settled_camera(for_image(lens, image.shape, filename), filename), image)
        label = f"picture {count + 1} ({filename})"
        if (T_camera_board := locate_board(image, camera, board, filename)) is None:
            missed.append(label)
            continue
        labels.append(label)
        flanges.append(read_pose(robot_pose, params["pose_format"], f"robot_pose of {label}"))
        seen.append(T_camera_board)
    if len(seen) < hand_eye.FEWEST_STOPS:
        raise InputError(
            f"A board of {board.columns} x {board.rows} inner corners shows in {len(seen)} of {len(pictures)} "
            f"pictures, and {hand_eye.FEWEST_STOPS} are needed. Count where four squares meet, not the squares."
        )
    solved = hand_eye.fit_stops(params["mount"], labels, flanges, turned_alike(board, flanges, seen), board.diameter_mm)
    solved["samples"] = [{"image": label, **sample} for label, sample in zip(labels, solved["samples"], strict=True)]
    solved["hints"] += [f"No board was found in {label}." for label in missed]

    def commit(connection: Connection) -> Result:
        if named.sensors.get(connection, name, lock=True).get("calibration") != params["sensor"]["calibration"]:
            raise InputError("The sensor's calibration was changed meanwhile. Send the pictures again.")
        solved["hints"] += equipment.set_hand_eye(connection, name, solved, hand_eye_for_cloud=None)
        return solved

    return commit


def take_reference(work: Work) -> Commit:
    landmarks, description = reference.learn(
        sights(*observe(work.job.params, work.inputs)), located_cell(work.job.params)
    )

    def commit(connection: Connection) -> Result:
        reference_scans.put(connection, work.job.cell, description, pack(landmarks._asdict()))
        return description

    return commit


HANDLERS = {"calibration": calibrate_rig, "hand-eye": hand_eye_from_board, "reference": take_reference}
