"""With no part found: is the place empty, or is something there, or could something be?"""

from collections.abc import Sequence

import cv2
import numpy as np

from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import transform
from partpose.services.ranging.model import RangeModel
from partpose.services.ranging.scan import BACKGROUND, FREE, Scan
from partpose.services.results import Outcome

SMALLEST_THING = 0.15  # of the smallest part's silhouette: less is dirt, or the sensor's
GAP_FILL = 0.75  # a gap may be a part if it fills a window of the part's width this nearly as well as the part would


def outcome_without_parts(scan: Scan, models: Sequence[RangeModel], roi: Box | None) -> Outcome:
    """`empty` needs a measured floor with nothing on it, and no gap in it that has the size and shape of a part."""
    looked = _floor_of(roi, scan) if roi else np.ones(scan.cells.shape, bool)
    if not np.any(scan.cells[looked]):
        return "no_data"
    if not np.any(scan.labels[looked] == BACKGROUND):
        return "no_match"
    things = np.uint8((scan.labels == FREE) & (scan.cells > 0))
    things = cv2.morphologyEx(things, cv2.MORPH_OPEN, np.ones((2 * scan.window + 1,) * 2, np.uint8))
    areas = cv2.connectedComponentsWithStats(things)[2][1:, cv2.CC_STAT_AREA] * scan.cell_mm**2
    if areas.max(initial=0) > SMALLEST_THING * min(model.silhouette[0] for model in models):
        return "no_match"
    gaps = np.float32(looked & (scan.cells == 0))
    for side, fill in {(max(2, round(m.silhouette[1] / scan.cell_mm)), round(m.silhouette[2], 1)) for m in models}:
        if cv2.blur(gaps, (side, side), borderType=cv2.BORDER_CONSTANT).max() > GAP_FILL * fill:
            return "no_match"
    return "empty"


def _floor_of(roi: Box, scan: Scan) -> np.ndarray:
    """(h, w) booleans: the cells that look into a box, or at the floor of a bin."""
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * roi.size_mm
    corners = transform(roi.T_camera_box, corners[corners[:, 2] < 0] if roi.wall_mm else corners)
    if corners[:, 2].min() <= 0:
        return np.ones(scan.cells.shape, bool)
    fx, fy, cx, cy = scan.cell_lens
    pixels = np.clip(corners[:, :2] / corners[:, 2:] * (fx, fy) + (cx, cy), -30_000, 30_000).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros_like(scan.labels), cv2.convexHull(pixels), [1]) > 0
