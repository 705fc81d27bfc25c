"""What a sensor and a cell may hold, whether it comes with a request or from an archive."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from partpose.names import Name
from partpose.services.cell.fields import CellFields, Length, Rigid, Strict, Vector, split_names
from partpose.services.errors import InputError
from partpose.services.formats.calibrations import from_native, to_native
from partpose.services.results import LIST_SCORE, Start

MAX_POSES = 1000
MAX_VIEWS = 8

Units = Literal["mm", "cm", "m", "inch"]
Native = Annotated[dict[str, Any], AfterValidator(lambda calibration: to_native(from_native(calibration)))]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(split_names), WithJsonSchema({"type": "string"})]


class SensorFields(Strict):
    """All of a sensor but its calibration, which is a file in a form and an object in JSON."""

    units: Units | None = Field(None, description="Of cloud coordinates, float depth, and a baseline without units.")
    depth_scale: Length | None = Field(None, description="Millimetres per count of an integer depth image.")
    noise_mm: Length | None = Field(None, description="Range noise. Measured from the scan where not given.")
    working_distance_mm: Length | None = Field(None, description="For the sensor model.")
    viewpoint: Vector | None = Field(None, description="Where the sensor stood in a cloud's frame: [x, y, z] in mm.")
    pitch_mm: Annotated[list[float], Field(min_length=2, max_length=2)] | None = Field(
        None, description="For a profiler's grid of heights without axes: the steps in x along a row, and in y."
    )
    rectified: bool | None = Field(
        None, description="With ROS camera_info: whether the images are rectified (P describes them) or raw (K and D)."
    )
    T_base_camera: Rigid | None = Field(None, description="Hand-eye of a fixed camera.")
    T_flange_camera: Rigid | None = Field(None, description="Hand-eye of a camera on the robot.")
    hand_eye_for_cloud: bool | None = Field(
        None, description="The hand-eye was solved for the cloud's own frame, though that is not the optical frame."
    )

    @model_validator(mode="after")
    def _one_mount(self) -> Self:
        if self.T_base_camera and self.T_flange_camera:
            raise InputError("Give T_base_camera for a fixed sensor or T_flange_camera for one on the robot, not both.")
        return self


class SensorBody(SensorFields):
    """A sensor as JSON."""

    name: str | None = Field(None, description="Ignored, so that what GET gave can be sent back.")
    calibration: Native | None = Field(None, description="In the native form.")


class SentPose(Strict):
    """A pose to refine or verify."""

    model: Name
    T_camera_part: Rigid | None = None
    T_base_part: Rigid | None = None
    id: Annotated[str, Field(max_length=100)] | int | None = Field(None, description="Comes back with its detection.")
    tolerance_mm: Length = Start.tolerance_mm
    tolerance_deg: float = Field(Start.tolerance_deg, gt=0, le=180)

    @model_validator(mode="after")
    def _one_frame(self) -> Self:
        if (self.T_camera_part is None) == (self.T_base_part is None):
            raise InputError("give either T_camera_part or T_base_part")
        return self


class JobFields(CellFields, SensorFields):
    """All that a request may say, and a cell may say for it."""

    database: Name | None = Field(None, description="Required, unless the cell names it.")
    sensor: Name | Annotated[list[Name], Field(min_length=1, max_length=MAX_VIEWS)] | None = Field(
        None, description="A stored sensor, or one for each view. Its fields may be sent too, to override it."
    )
    models: Names | None = Field(None, description="Comma-separated names. All by default.")
    counts: dict[Name, Annotated[int, Field(ge=0, le=10**6)]] | None = Field(
        None, description='{"bracket": 3}: look for these only, and return at most so many of each.'
    )
    min_score: float = Field(LIST_SCORE, ge=0, le=1, description="What is listed. It never makes a guess accepted.")
    tolerance_mm: Length | None = Field(
        None, description="How exact a pose must be to be accepted. By default 5% of each part's diameter."
    )
    poses: list[SentPose] | None = Field(
        None,
        min_length=1,
        max_length=MAX_POSES,
        description='[{"model", "T_camera_part" or "T_base_part"}], for localizations and verifications.',
    )
    refine_camera: bool = Field(False, description="Stereo: also refine the camera parameters, and return them.")
    deadline_ms: float | None = Field(None, ge=0, le=86_400_000, description="Counted from arrival.")


class CellDefaults(JobFields):
    calibration: Native | None = Field(None, description="In the native form.")
