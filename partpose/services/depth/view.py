"""One scan made ready: gridded and segmented, with its walls and its picture's gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from partpose.services.depth.evidence import gather
from partpose.services.depth.glance import ALIGNED, ROUGH, glance_at
from partpose.services.depth.gridding import as_depth_image
from partpose.services.depth.model import RangeModel
from partpose.services.depth.refinement import Schedule, refine
from partpose.services.depth.regions import Regions, segment
from partpose.services.depth.scan import Scan, fill_normals, make_scan, typical_depth
from partpose.services.depth.sketch import sketch
from partpose.services.depth.surroundings import Walls, survey
from partpose.services.errors import InputError
from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import invert
from partpose.services.image.picture import NO_PICTURE, Picture, is_painted, read_edges
from partpose.services.image.registration import check_registration
from partpose.services.jit import together
from partpose.services.model.samples import columns
from partpose.services.observations import Cloud, DepthImage, RangeData
from partpose.services.recognise.channel import Proposals
from partpose.services.recognise.judge import judge_for
from partpose.services.results import Search

FEWEST_PIXELS = 12.0  # across a part: it cannot be recognised from fewer
LARGEST = 2.5  # times the distance to the scene: a larger part would reach past the sensor
SLENDER = 8.0  # a part that is longer than so many of its widths needs as fine a grid as one of that length
BENT_PX = 2.5  # how far the floor or wall of a real bin strays from its plane
# A pose with so much promise has at least this prospect, as the part may be unlike any that the judge has met.
PLAIN_PROMISE, PLAIN_PROSPECT, PLAIN_SLOPE = 0.55, -2.0, 20.0
ABSURD = 12.0  # a part that misses either limit by this factor was uploaded in the wrong units


@dataclass(frozen=True, eq=False)
class View:
    scan: Scan
    picture: Picture  # or NO_PICTURE
    regions: Regions
    planes: np.ndarray  # (h, w) the number of the roughly flat region that each cell lies in, or a negative one
    walls: Walls
    roi: Box | None  # in the scan's frame
    models: list[RangeModel]  # those of a size that this scan can show
    T_data_scan: np.ndarray  # to the frame that the job's first data came in

    @property
    def gradient(self) -> np.ndarray:
        return self.picture.gradient

    def sketch(self, batch: Proposals) -> np.ndarray:
        model, poses, owns = batch
        return sketch(columns(), self.scan, self.picture, model.template, model.outer_shape, poses, owns)

    def glance(self, batch: Proposals, rough: bool) -> tuple[np.ndarray, np.ndarray]:
        (model, poses, owns), glance = batch, ROUGH if rough else ALIGNED
        return glance_at(columns(), self.scan, self.gradient, model.template, poses, owns, glance, model.box[1][0])

    def prospect(self, batch: Proposals, rough: bool) -> np.ndarray:
        """(N,) the log odds that a fit from each pose will give a likely part."""
        (promises, cues), judge = self.glance(batch, rough), judge_for("scans")
        learned = (judge.rough if rough else judge.aligned).unless_blank(cues)
        return np.maximum(learned, np.minimum(PLAIN_SLOPE * (promises - PLAIN_PROMISE), 0) + PLAIN_PROSPECT)

    def refine(self, batch: Proposals, schedule: Schedule) -> np.ndarray:
        model, poses, owns = batch
        return refine(columns(), self.scan, self.gradient, model.template, poses, owns, schedule, model.box[1][0])

    def gather(self, batch: Proposals) -> tuple[np.ndarray, np.ndarray]:
        return gather(columns(), self.scan, self.gradient, self.walls, batch.model.template, batch.poses, batch.owns)


def count_points(data: RangeData) -> int:
    return len(data.points) if isinstance(data, Cloud) else cv2.countNonZero(data.depth)


def prepare(data: RangeData, T_first_data: np.ndarray, models: Sequence[RangeModel], search: Search) -> View | None:
    """None if the data holds no piece of surface."""
    image, T_data_image = as_depth_image(data)
    if not _has_surface(image.depth):
        return None
    models, T_data_scan = _in_scale(image, models), T_first_data @ T_data_image
    scan = make_scan(image, min(min(m.diameter, SLENDER * m.box[1][1]) for m in models), search.noise_mm)
    roi = search.roi and replace(search.roi, T_camera_box=invert(T_data_scan) @ search.roi.T_camera_box)
    lay, picture = together(
        lambda: _lay_of(scan, max(model.diameter for model in models), roi),
        lambda: _picture_of(image, may_be_off=isinstance(data, DepthImage)),
    )
    return View(scan, picture, *lay, roi, models, T_data_scan)


def _lay_of(scan: Scan, largest_mm: float, roi: Box | None) -> tuple[Regions, np.ndarray, Walls]:
    """A view's `regions`, `planes` and `walls`. Fills the scan's labels and spans, and the normals that it lacks."""
    regions = segment(scan)
    walls = survey(scan, regions, largest_mm, roi)
    planes = segment(scan, BENT_PX)
    np.take(np.append(planes.patches.sizes[:, 3], (0, 0)).astype(np.float32), planes.owners, out=scan.spans)
    fill_normals(scan)
    return regions, planes.owners, walls


def _picture_of(image: DepthImage, may_be_off: bool) -> Picture:
    if image.picture is None:
        return NO_PICTURE
    picture = read_edges(image.picture, image.depth)
    if may_be_off and not is_painted(image.picture, image.depth):
        check_registration(picture.gradient, image.depth, image.camera.lens[0])
    return picture


def _has_surface(depth: np.ndarray) -> bool:
    if min(depth.shape) < FEWEST_PIXELS:
        return False
    if np.mean(depth[::16, ::16] > 0) > 0.5:
        return True
    return bool(cv2.blur((depth > 0).astype(np.float32), (7, 7), borderType=cv2.BORDER_CONSTANT).max() > 0.6)


def _in_scale(image: DepthImage, models: Sequence[RangeModel]) -> list[RangeModel]:
    distance = typical_depth(image.depth)
    pixel = distance / image.camera.lens[0]
    misses = [max(FEWEST_PIXELS * pixel / m.diameter, m.diameter / (LARGEST * distance)) for m in models]
    if min(misses) > 1 or max(misses) > ABSURD:
        worst = models[int(np.argmax(misses))]
        raise InputError(
            f"Model '{worst.name}' is {worst.diameter:.4g} mm across, which this scan cannot show: the scene is "
            f"{distance:.4g} mm away, where a pixel is {pixel:.3g} mm wide. Check the units of the model's upload, "
            "and the scan's units or depth_scale."
        )
    return [model for model, miss in zip(models, misses, strict=True) if miss <= 1]
