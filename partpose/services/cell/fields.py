"""What an integrator says about a cell, as it is sent and stored."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

from partpose.services.cell.pose_formats import PoseFormat
from partpose.services.errors import InputError
from partpose.services.geometry.poses import checked_pose

LONGEST_MM = 1e6  # a kilometre: room for any plant's coordinates, far from overflow


def _rigid(matrix: list[list[float]], info: ValidationInfo) -> list[list[float]]:
    checked_pose(matrix, info.field_name or "A pose")
    return matrix


def _direction(vector: tuple[float, float, float]) -> tuple[float, float, float]:
    if max(map(abs, vector)) < 1e-9:
        raise InputError("approach must be a direction, such as [0, 0, -1] for straight down.")
    return vector


Rigid = Annotated[list[list[float]], AfterValidator(_rigid)]
RobotPose = list[float] | list[list[float]]
Coordinate = Annotated[float, Field(ge=-LONGEST_MM, le=LONGEST_MM)]
Length = Annotated[float, Field(gt=0, le=LONGEST_MM)]
Vector = tuple[Coordinate, Coordinate, Coordinate]
Frame = Literal["base", "camera"]
Mount = Literal["fixed", "flange"]


class Strict(BaseModel):
    """A misspelt key is refused: ignored, it would be a limit that silently does not hold."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Roi(Strict):
    """Where to look: a box centred on its own frame. With walls it is a bin that opens towards its +z."""

    frame: Frame
    T_frame_box: Rigid
    size_mm: tuple[Length, Length, Length] = Field(description="Measured inside the walls and floor.")
    wall_mm: float = Field(0, ge=0, le=LONGEST_MM)


class Grasp(Strict):
    """Where the tool centre point stands on a part. The tool approaches along its own +z."""

    name: str = Field(min_length=1, max_length=100)
    T_part_tcp: Rigid
    priority: float = Field(0, description="Of a part's grasps, the highest comes first.")


class Solid(Strict):
    """A piece of the gripper, open as it is on approach, in the tool frame: its body is at negative z."""

    centre_mm: Vector
    turn_deg: Vector = Field((0, 0, 0), description="About the tool's x, then y, then z.")


class BoxSolid(Solid):
    shape: Literal["box"]
    size_mm: tuple[Length, Length, Length]


class CylinderSolid(Solid):
    """Its axis is the tool's z, unless it is turned."""

    shape: Literal["cylinder"]
    radius_mm: Length
    length_mm: Length


Gripper = list[Annotated[BoxSolid | CylinderSolid, Field(discriminator="shape")]]


class CellFields(Strict):
    """The job fields that turn poses into picks. Directions and positions are in the reply's frame."""

    robot_pose: RobotPose | None = Field(
        None, description="The flange in the base frame at exposure: a 4x4 in mm, or a list in `pose_format`."
    )
    pose_format: PoseFormat | None = Field(None, description="Adds `pose`, a flat list, to detections and picks.")
    frame: Frame | None = Field(
        None, description="Of `pose`, `approach` and `avoid`. By default the base, if the sensor has hand-eye."
    )
    roi: Roi | None = None
    gripper: Gripper | None = Field(None, max_length=32, description="Without it, no pick is checked for collisions.")
    approach: Annotated[Vector, AfterValidator(_direction)] | None = Field(
        None, description="The preferred direction of the tool's +z. By default into the bin, or as the sensor looks."
    )
    max_tilt_deg: float = Field(45, ge=0, le=180, description="How far the tool may lean from `approach`.")
    approach_mm: float = Field(100, ge=0, le=LONGEST_MM, description="The straight way in that must be free.")
    sort: Literal["covered", "score", "height"] = Field(
        "covered", description="First comes the least covered part, the best score, or the highest part."
    )
    max_results: int | None = Field(None, ge=1, description="At most so many detections and picks. Applied last.")
    avoid: list[Vector] = Field([], max_length=1000, description="Positions, in mm, where a pick has failed.")
    avoid_radius_mm: Length | None = Field(None, description="By default a tenth of the part's diameter.")
