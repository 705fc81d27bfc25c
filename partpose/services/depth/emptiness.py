"""What a scan holds besides the parts that were found: unexplained objects, or nothing at all."""

import math
from typing import Any

import cv2
import numpy as np

from partpose.services.depth.noise import noise_at
from partpose.services.depth.scan import BACKGROUND, FREE, Scan, cell_point, tolerance
from partpose.services.depth.surroundings import OVERSIZE
from partpose.services.depth.view import View
from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import transform
from partpose.services.jit import kernel
from partpose.services.recognise.channel import NOBODY
from partpose.services.results import Outcome

SMALLEST_THING = 0.4  # of the smallest part's diameter: anything shorter is dirt, or the sensor's
STEEPEST = 2.0  # the depth by which neighbouring cells of one thing differ, in cell widths: flying pixels jump more
RIM_CELLS = 5  # a thing that is longer than any part and no wider than this is a bin's rim, unless a part is as thin
FRINGE = 0.5  # a thing with this share of its cells flush with the background is only the background's fringe
GAP_FILL = 0.75  # a gap may be a part if it fills a window of the part's width this nearly as well as the part would
SIZEABLE = 0.5  # of the smallest part's largest view: the area of an object worth listing
MOST_UNEXPLAINED = 10
SCALE_FAULTS = 10.0, 25.4, 100.0, 1000.0
OFF_SCALE = 4.0  # things that differ from every model by this factor suggest one of those
THING = np.dtype([("cells", np.int64), ("flush", np.int64), ("low", float, 3), ("high", float, 3)])


def outcome_without_parts(view: View) -> Outcome:
    """`empty` needs a measured floor with nothing on it, and no gap in it that has the size and shape of a part."""
    scan, models = view.scan, view.models
    looked = _floor_of(view.roi, scan) if view.roi else np.ones(scan.cells.shape, bool)
    if not np.any(scan.cells[looked]):
        return "no_data"
    if not np.any(scan.labels[looked] == BACKGROUND) or _too_flat(view):
        return "no_match"
    things = find_things(scan, (scan.labels == FREE) & (scan.cells > 0), min(m.box[1][0] for m in models) / 2)
    lengths, diameters = _lengths(things), [model.diameter for model in models]
    rims = (lengths > OVERSIZE * max(diameters)) & (things["cells"] * scan.cell_mm < 2 * RIM_CELLS * lengths)
    rims &= all(model.box[1][2] < 8 * model.box[1][1] for model in models)
    if np.any((lengths > SMALLEST_THING * min(diameters)) & (things["flush"] < FRINGE * things["cells"]) & ~rims):
        return "no_match"
    gaps = (looked & (scan.cells == 0)).astype(np.float32)
    for side, fill in {(max(2, round(m.silhouette[0] / scan.cell_mm)), round(m.silhouette[1], 1)) for m in models}:
        if cv2.blur(gaps, (side, side), borderType=cv2.BORDER_CONSTANT).max() > GAP_FILL * fill:
            return "no_match"
    return "empty"


def unexplained(view: View) -> list[dict[str, Any]]:
    """The largest objects that are neither a believed part nor a plane longer than any, in the data's frame."""
    scan, largest = view.scan, max(model.diameter for model in view.models)
    claimed = cv2.dilate((scan.owners != NOBODY).view(np.uint8), np.ones((5, 5), np.uint8))
    wanted = (scan.labels == FREE) & (scan.cells > 0) & (claimed == 0) & (scan.spans < OVERSIZE * largest)
    things = find_things(scan, wanted, np.inf)
    least = SIZEABLE * min(model.template.size[1] * model.diameter**2 for model in view.models) / scan.cell_mm**2
    things = things[(things["cells"] > least) & (things["cells"] * scan.cell_mm > 2 * RIM_CELLS * _lengths(things))]
    return [
        {
            "centre_mm": transform(view.T_data_scan, (thing["low"] + thing["high"]) / 2).round(1).tolist(),
            "size_mm": (np.abs(view.T_data_scan[:3, :3]) @ (thing["high"] - thing["low"])).round(1).tolist(),
        }
        for thing in np.sort(things, order="cells")[::-1][:MOST_UNEXPLAINED]
    ]


def hints(view: View) -> list[str]:
    """What may be wrong with the set-up, when nothing was found."""
    found = [
        f"Model '{name}' is too thin for this scan to tell it from the floor, so the outcome is never `empty`."
        for name in _too_flat(view)
    ]
    scan, regions = view.scan, view.regions
    if not len(regions.cells):
        return found
    floor = np.argmax(regions.cells)
    heights = (scan.cell_camera.unproject(scan.cells) - regions.patches.centres[floor]) @ regions.patches.axes[floor, 2]
    things = find_things(scan, (scan.cells > 0) & (heights > 2 * tolerance(scan, 0.0, scan.noise[1])), np.inf)
    things = things[things["cells"] > max(min(30, scan.cells.size / 200), things["cells"].max(initial=0) / 10)]
    if len(things):
        length = float(np.median(_lengths(things)))
        ratio = min((length / model.diameter for model in view.models), key=lambda each: abs(math.log(each)))
        if abs(math.log(ratio)) > math.log(OFF_SCALE):
            factor = min(SCALE_FAULTS, key=lambda each: abs(math.log(each) - abs(math.log(ratio))))
            found.append(
                f"The objects in the scan are about {length:.3g} mm long, which is near {factor:g} times "
                f"{'larger' if ratio > 1 else 'smaller'} than any model. Check the scan's units or depth_scale, and "
                "the units of the models' uploads."
            )
    return found


def _too_flat(view: View) -> list[str]:
    return [model.name for model in view.models if model.box[1][0] < 4 * view.scan.noise[0]]


def _lengths(things: np.ndarray) -> np.ndarray:
    return np.linalg.norm((things["high"] - things["low"])[:, :2], axis=1)


@kernel
def find_things(scan: Scan, waiting: np.ndarray, flush_mm: float) -> np.ndarray:
    """A THING for each unbroken piece of surface among the (h, w) waiting cells, which are used up.

    A cell is flush if background lies beside it, at most `flush_mm` and one of its own steps away in depth.
    """
    (height, width), cells, seeds = scan.cells.shape, scan.cells, np.flatnonzero(waiting)
    queue, things, count = np.empty((len(seeds), 2), np.int32), np.zeros(len(seeds) // 4 + 1, THING), 0
    for seed in seeds:
        v, u = divmod(seed, width)
        if not waiting[v, u]:
            continue
        queue[0, 0], queue[0, 1], waiting[v, u], head, tail, thing = u, v, False, 0, 1, things[count]
        step = STEEPEST * cells[v, u] / scan.cell_lens[0] + 3 * noise_at(scan.noise, cells[v, u])
        thing.low[:], thing.high[:], thing.flush = np.inf, -np.inf, 0
        while head < tail:
            u, v, head, beside = queue[head, 0], queue[head, 1], head + 1, False
            for axis, value in enumerate(cell_point(scan.cell_lens, u, v, cells[v, u])):
                thing.low[axis], thing.high[axis] = min(thing.low[axis], value), max(thing.high[axis], value)
            for y in range(max(v - 1, 0), min(v + 2, height)):
                for x in range(max(u - 1, 0), min(u + 2, width)):
                    gap = abs(cells[y, x] - cells[v, u])
                    beside |= gap < min(step, flush_mm) and scan.labels[y, x] == BACKGROUND
                    if gap < step and waiting[y, x]:
                        queue[tail, 0], queue[tail, 1], waiting[y, x], tail = x, y, False, tail + 1
            thing.flush += beside
        thing.cells = tail
        count += tail >= 4
        if count == len(things):
            break
    return things[:count]


def _floor_of(roi: Box, scan: Scan) -> np.ndarray:
    """(h, w) booleans: the cells that look into a box, or at the floor of a bin."""
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * roi.size_mm
    corners = transform(roi.T_camera_box, corners[corners[:, 2] < 0] if roi.wall_mm else corners)
    if corners[:, 2].min() <= 0:
        return np.ones(scan.cells.shape, bool)
    fx, fy, cx, cy = scan.cell_lens
    pixels = np.clip(corners[:, :2] / corners[:, 2:] * (fx, fy) + (cx, cy), -30_000, 30_000).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros_like(scan.labels), cv2.convexHull(pixels), [1]) > 0
