"""Where the camera stands in the robot's base frame, and what follows from that."""

from dataclasses import dataclass

import numpy as np

from partpose.services.cell.fields import CellFields, Frame
from partpose.services.cell.pose_formats import CONVENTIONS, NEAREST_MM, read_pose, write_pose
from partpose.services.errors import InputError
from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import checked_pose, invert

NEEDS_HAND_EYE = "needs hand-eye: give the sensor T_base_camera or T_flange_camera, or calibrate it"


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell at the moment of one exposure."""

    fields: CellFields
    T_base_camera: np.ndarray | None = None
    found_box: Box | None = None  # the bin as it was located in this scan

    @classmethod
    def locate(cls, fields: CellFields, T_base_camera: object = None, T_flange_camera: object = None) -> Cell:
        """Join a job's fields with its sensor's hand-eye, refusing those that do not fit together."""
        cell = cls(fields, _camera_in_base(fields, T_base_camera, T_flange_camera))
        if cell.T_base_camera is None:
            if fields.roi and fields.roi.frame == "base":
                raise InputError(f"An roi in the base frame {NEEDS_HAND_EYE}.")
            if fields.frame == "base":
                raise InputError(f"frame=base {NEEDS_HAND_EYE}.")
            if fields.pose_format and fields.frame is None:
                raise InputError(f"pose_format {NEEDS_HAND_EYE}. For poses in the camera's frame, send frame=camera.")
        in_metres = fields.pose_format is not None and CONVENTIONS[fields.pose_format].length_unit == "m"
        if in_metres and any(0 < np.linalg.norm(position) < NEAREST_MM for position in fields.avoid):
            raise InputError("avoid seems to be in metres. It is in millimetres, whatever the pose_format.")
        for model in fields.place if isinstance(fields.place, dict) else [""]:
            cell.place(model)
        return cell

    @property
    def frame(self) -> Frame:
        """The reply's frame: that of `pose`, `approach` and `avoid`."""
        return self.fields.frame or ("camera" if self.T_base_camera is None else "base")

    @property
    def T_frame_camera(self) -> np.ndarray:
        return np.eye(4) if self.frame == "camera" or self.T_base_camera is None else self.T_base_camera

    @property
    def box(self) -> Box | None:
        """The region of interest, in the camera's frame: where it was found, or else where it was taught."""
        roi = self.fields.roi
        if roi is None or self.found_box is not None:
            return self.found_box
        T_frame_box = checked_pose(roi.T_frame_box, "T_frame_box")
        T_camera_box = self.from_base(T_frame_box) if roi.frame == "base" else T_frame_box
        return Box(T_camera_box, np.array(roi.size_mm), roi.wall_mm)

    @property
    def bin(self) -> Box | None:
        box = self.box
        return box if box is not None and box.wall_mm > 0 else None

    def place(self, model: str) -> np.ndarray | None:
        """`T_camera_part` of where a model's parts are to be put, if that was said."""
        place = self.fields.place
        given = place.get(model) if isinstance(place, dict) else place
        return (
            None if given is None else invert(self.T_frame_camera) @ read_pose(given, self.fields.pose_format, "place")
        )

    @property
    def convention(self) -> dict[str, object] | None:
        """What each `pose` in the reply means, as JSON."""
        if self.fields.pose_format is None:
            return None
        convention = CONVENTIONS[self.fields.pose_format]
        return {
            "format": self.fields.pose_format,
            "frame": self.frame,
            "order": list(convention.order),
            "length_unit": convention.length_unit,
            "rotation_unit": convention.rotation_unit,
        }

    def from_base(self, T_base_thing: np.ndarray) -> np.ndarray:
        """`T_camera_thing`."""
        if self.T_base_camera is None:
            raise InputError(f"A pose in the base frame {NEEDS_HAND_EYE}.")
        return invert(self.T_base_camera) @ T_base_thing

    def in_base(self, T_camera_thing: np.ndarray) -> np.ndarray | None:
        """`T_base_thing`, if hand-eye is known."""
        return None if self.T_base_camera is None else self.T_base_camera @ T_camera_thing

    def tool(self, T_camera_tcp: np.ndarray) -> dict[str, object]:
        """A pose of the tool in each of its forms, as JSON."""
        T_base_tcp = self.in_base(T_camera_tcp)
        in_base = None if T_base_tcp is None else T_base_tcp.tolist()
        return {"T_camera_tcp": T_camera_tcp.tolist(), "T_base_tcp": in_base, "pose": self.pose(T_camera_tcp)}

    def pose(self, T_camera_thing: np.ndarray) -> list[float] | None:
        """The list that the controller takes, if a format was asked for."""
        pose_format = self.fields.pose_format
        return write_pose(self.T_frame_camera @ T_camera_thing, pose_format) if pose_format else None


def checked_hand_eye(matrix: object, name: str) -> np.ndarray:
    T_mount_camera = checked_pose(matrix, name)
    distance = np.linalg.norm(T_mount_camera[:3, 3])
    if 0 < distance < NEAREST_MM:
        raise InputError(
            f"{name} puts the camera {distance:.2g} mm from the origin of the robot's {name.split('_')[1]}. It seems "
            "to be in metres: multiply its last column's first three numbers by 1000."
        )
    return T_mount_camera


def _camera_in_base(fields: CellFields, T_base_camera: object, T_flange_camera: object) -> np.ndarray | None:
    if T_base_camera is not None and T_flange_camera is not None:
        raise InputError("Give T_base_camera for a fixed sensor or T_flange_camera for a robot-mounted one, not both.")
    if T_flange_camera is not None:
        if fields.robot_pose is None:
            raise InputError("This sensor rides on the robot: send robot_pose, the flange's pose at exposure.")
        return read_pose(fields.robot_pose, fields.pose_format) @ checked_hand_eye(T_flange_camera, "T_flange_camera")
    if fields.robot_pose is not None:
        raise InputError(
            "robot_pose is only for a sensor on the robot. Leave it out, or give the sensor T_flange_camera."
        )
    return None if T_base_camera is None else checked_hand_eye(T_base_camera, "T_base_camera")
