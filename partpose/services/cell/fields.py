"""What an integrator says about a cell, as it is sent and stored."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from partpose.services.cell.pose_formats import PoseFormat
from partpose.services.errors import InputError
from partpose.services.geometry.poses import checked_pose

LONGEST_MM = 1e6  # a kilometre: room for any plant's coordinates, far from overflow
MOUNTS = ("T_base_camera", "T_flange_camera")
MAX_SOLIDS = 32
MAX_FAMILY = 2000  # members of one grasp
CONE_STEP_DEG = 10.0


def _rigid(matrix: list[list[float]], info: ValidationInfo) -> list[list[float]]:
    checked_pose(matrix, info.field_name or "A pose")
    return matrix


def _direction(vector: tuple[float, float, float]) -> tuple[float, float, float]:
    if max(map(abs, vector)) < 1e-9:
        raise InputError("this must be a direction, such as [0, 0, -1] for straight down.")
    return vector


Rigid = Annotated[list[list[float]], AfterValidator(_rigid)]
RobotPose = list[float] | list[list[float]]
Coordinate = Annotated[float, Field(ge=-LONGEST_MM, le=LONGEST_MM)]
Length = Annotated[float, Field(gt=0, le=LONGEST_MM)]
Vector = tuple[Coordinate, Coordinate, Coordinate]
Direction = Annotated[Vector, AfterValidator(_direction)]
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


class Around(Strict):
    """Turns of a grasp about an axis in the part's frame."""

    axis: Direction
    through_mm: Vector | None = Field(
        default=None, description="A point on the axis. By default the tool centre point."
    )
    from_deg: float = Field(-180, ge=-360, le=360)
    to_deg: float = Field(180, ge=-360, le=360)
    step_deg: float = Field(10, ge=0.1, le=360)


class Along(Strict):
    """Shifts of a grasp along a line in the part's frame."""

    direction: Direction
    from_mm: Coordinate
    to_mm: Coordinate
    step_mm: float = Field(5, ge=0.01, le=LONGEST_MM)


class Grasp(Strict):
    """Where the tool centre point stands on a part, or a family of such poses. The tool approaches along its own +z."""

    name: str = Field(min_length=1, max_length=100)
    T_part_tcp: Rigid
    priority: float = Field(default=0, description="Of a part's grasps, the highest comes first.")
    width_mm: Length | None = Field(
        default=None, description="Of the part between the fingers. It comes back with a pick."
    )
    around: Around | None = None
    along: Along | None = None
    flip: bool | None = Field(default=None, description="The tool may be turned half round its z.")
    cone_deg: float | None = Field(
        default=None, gt=0, le=90, description="The tool may lean so far about its centre point."
    )
    unconfirmed: bool | None = Field(default=None, description="Kept from a revision of another shape, and not used.")

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        rings = math.ceil((self.cone_deg or 0) / CONE_STEP_DEG)
        members = (1.0 + 3 * rings * (rings + 1)) * (2 if self.flip else 1)
        if self.around:
            members *= abs(self.around.to_deg - self.around.from_deg) / self.around.step_deg + 1
        if self.along:
            members *= abs(self.along.to_mm - self.along.from_mm) / self.along.step_mm + 1
        if members > MAX_FAMILY:
            raise InputError(f"This family has {members:.0f} members, and {MAX_FAMILY} are allowed. Take larger steps.")
        return self


class Solid(Strict):
    """A piece of the gripper, open as it is on approach, in the tool frame: its body is at negative z."""

    name: str | None = Field(default=None, max_length=100, description="A blocked pick names the solid.")
    centre_mm: Vector
    turn_deg: Vector = Field(default=(0, 0, 0), description="About the tool's x, then y, then z.")


class BoxSolid(Solid):
    shape: Literal["box"]
    size_mm: tuple[Length, Length, Length]


class CylinderSolid(Solid):
    """Its axis is the tool's z, unless it is turned."""

    shape: Literal["cylinder"]
    radius_mm: Length
    length_mm: Length


Solids = Annotated[
    list[Annotated[BoxSolid | CylinderSolid, Field(discriminator="shape")]], Field(max_length=MAX_SOLIDS)
]


class Sized(Strict):
    """A gripper that is given by its sizes."""

    body: Solids = Field([], description="What carries it: the hand, the wrist, a camera.")
    clearance_mm: float = Field(1, ge=0, le=100, description="Added to every side of every solid.")


class Suction(Sized):
    """The tool centre point is in the middle of the cup's lip."""

    kind: Literal["suction"]
    diameter_mm: Length
    length_mm: Length = Field(100, description="From the lip to the body.")


class Fingers(Sized):
    """Two fingers that close along the tool's x, on its centre point."""

    kind: Literal["fingers"]
    stroke_mm: Length = Field(description="The gap between them when they are open.")
    thickness_mm: Length = Field(description="Of each, along x.")
    width_mm: Length = Field(description="Along y.")
    length_mm: Length = Field(description="Along z, from the tips to the body.")
    tip_mm: float | None = Field(
        None, ge=0, le=LONGEST_MM, description="How far they reach past the centre point. By default half their width."
    )


def _gripper_form(gripper: Any) -> str:
    return "solids" if isinstance(gripper, list) else "sized"


def split_names(names: object) -> object:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


SizedGripper = Annotated[Suction | Fingers, Field(discriminator="kind")]
Gripper = Annotated[
    Annotated[Solids, Tag("solids")] | Annotated[SizedGripper, Tag("sized")], Discriminator(_gripper_form)
]
GraspNames = Annotated[
    list[str], Field(min_length=1, max_length=1000), BeforeValidator(split_names), WithJsonSchema({"type": "string"})
]


class CellFields(Strict):
    """The job fields that turn poses into picks. Directions and positions are in the reply's frame."""

    robot_pose: RobotPose | None = Field(
        None, description="The flange in the base frame at exposure: a 4x4 in mm, or a list in `pose_format`."
    )
    pose_format: PoseFormat | None = Field(None, description="Adds `pose`, a flat list, to detections and picks.")
    frame: Frame | None = Field(
        None, description="Of `pose`, `place`, `approach` and `avoid`. By default the base, if the sensor has hand-eye."
    )
    roi: Roi | None = None
    gripper: Gripper | None = Field(
        None, description="Its solids, or a cup or two fingers by size. Without it, no pick is checked for collisions."
    )
    grasps: GraspNames | None = Field(None, description="Comma-separated names: only these grasps are used.")
    place: RobotPose | dict[str, RobotPose] | None = Field(
        None, description="Where the part is to be put: a 4x4 in mm, a list in `pose_format`, or one for each model."
    )
    approach: Direction | None = Field(
        None, description="The preferred direction of the tool's +z. By default into the bin, or as the sensor looks."
    )
    max_tilt_deg: float = Field(45, ge=0, le=180, description="How far the tool may lean from `approach`.")
    approach_mm: float = Field(100, ge=0, le=LONGEST_MM, description="The straight way in that must be free.")
    sort: Literal["covered", "score", "height"] = Field(
        "covered", description="First comes the least covered part, the best score, or the highest part."
    )
    max_results: int | None = Field(None, ge=1, description="At most so many detections and picks.")
    avoid: list[Vector] = Field([], max_length=1000, description="Positions, in mm, where a pick has failed.")
    avoid_radius_mm: Length | None = Field(None, description="By default a tenth of the part's diameter.")
    max_shift_mm: Length = Field(2, description="How far picks may have moved, going by the cell's reference scan.")


def overridden(stored: dict[str, Any], newer: dict[str, Any]) -> dict[str, Any]:
    """A hand-eye of either kind replaces one of the other."""
    remounted = dict.fromkeys(MOUNTS) if any(newer.get(mount) for mount in MOUNTS) else {}
    return stored | remounted | newer
