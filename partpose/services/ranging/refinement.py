"""3-D template matching (Wheeler and Ikeuchi, section 4.1), by Gauss-Newton with projective pairing."""

import math
from typing import NamedTuple

import numpy as np

from partpose.services.geometry.solver import add_row, dot, lorentzian_weight, rotate, take_step
from partpose.services.geometry.views import nearest_view
from partpose.services.jit import kernel
from partpose.services.ranging.noise import noise_at
from partpose.services.ranging.outline import FOUND, MISSING, RUNS_ON, find_edge
from partpose.services.ranging.scan import BACKGROUND, EXPLAINED, FREE, OUTSIDE, Scan
from partpose.services.ranging.template import Template

SHAPE_TOLERANCE = 0.005  # of the diameter: how far a made part may differ from its model
NOISE_TOLERANCE = 3.0  # standard deviations
SAME_SLOPE = math.cos(math.radians(40))  # between the normals of a template point and of the data that it pairs with
GATE = 4.0  # sigmas: beyond it a point has no say
OUTLINE_WEIGHT = 0.5  # an edge is less exact than a surface: it is rounded, and sensors bite into it
EDGE_PIXELS = 2.0  # how far from the outline an edge may always lie


class Schedule(NamedTuple):
    """Sigma and the outline's reach shrink from `start` to `end` diameters, but not below what noise allows."""

    rounds: int
    surface_points: int
    outline_points: int
    start: float
    end: float
    gaussian: bool = False  # plain least squares, for comparison


ROUGH = Schedule(6, 64, 32, 0.035, 0.008)
CLOSE = Schedule(5, 200, 80, 0.012, 0.0)
FINAL = Schedule(4, 640, 160, 0.003, 0.0)
WIDE = Schedule(12, 200, 80, 0.06, 0.006)
FULL_GLANCE = 200, 120, 0.0


@kernel
def tolerance(scan: Scan, diameter: float, z: float) -> float:
    """How far from the model a point may lie and still match it: the paper's sigma of verification."""
    return math.hypot(NOISE_TOLERANCE * noise_at(scan.noise, z), SHAPE_TOLERANCE * diameter)


@kernel
def edge_tolerance(scan: Scan, diameter: float, z: float) -> float:
    """The same across the line of sight."""
    return max(2 * tolerance(scan, diameter, z), EDGE_PIXELS * z / scan.lens[0])


@kernel
def refine(scan: Scan, template: Template, poses: np.ndarray, schedule: Schedule) -> np.ndarray:
    """Move (N, 4, 4) poses to the data, in place. Returns their last (N, 6, 7) systems, weighted by 1 / variance."""
    systems, work, diameter = np.zeros((len(poses), 6, 7)), np.zeros((6, 7)), template.size[0]
    for index in range(len(poses)):
        T, inset = poses[index], 0.0
        close, beside = tolerance(scan, diameter, T[2, 3]), edge_tolerance(scan, diameter, T[2, 3])
        start = max(schedule.start * diameter, close / 2)
        end = min(max(schedule.end * diameter, close / 2.5), start)
        for turn in range(schedule.rounds):
            sigma = start * (end / start) ** (turn / max(schedule.rounds - 1, 1))
            view = nearest_view(template.lookup, T)
            work[:] = 0
            _add_surface(scan, template, view, T, schedule, sigma, work)
            slack = max(close, 0.7 * sigma)
            inset = _add_outline(scan, template, view, T, schedule, max(sigma, beside / 3), slack, inset, work)
            for i in range(6):
                for j in range(7):
                    systems[index, i, j] = work[i, j] / (close / 2) ** 2
            take_step(work, T, diameter / 2)
    return systems


@kernel
def _add_surface(
    scan: Scan, template: Template, view: int, T: np.ndarray, schedule: Schedule, sigma: float, system: np.ndarray
) -> None:
    points, normals, visible, depth, cell_normals, labels = (
        template.points, template.normals, template.visible, scan.depth, scan.normals, scan.labels
    )  # fmt: skip
    (fx, fy, cx, cy), per_cell = scan.lens, 1 / scan.stride
    height, width = labels.shape[0] * scan.stride, labels.shape[1] * scan.stride
    for rank in range(schedule.surface_points):
        i = visible[view, rank]
        if i < 0:
            break
        arm = rotate(T, points, i)
        x, y, z = arm[0] + T[0, 3], arm[1] + T[1, 3], arm[2] + T[2, 3]
        u, v = x / z * fx + cx + 0.5, y / z * fy + cy + 0.5
        if not (z > 0 and 0 <= u < width and 0 <= v < height):
            continue
        column, line = np.uint64(u), np.uint64(v)
        measured, normal = depth[line, column], rotate(T, normals, i)
        residual = dot(normal, (x - (column - cx) / fx * measured, y - (line - cy) / fy * measured, z - measured))
        if schedule.gaussian:
            if measured > 0 and labels[int(v * per_cell), int(u * per_cell)] != BACKGROUND:
                add_row(system, arm, normal, residual, 1.0)
            continue
        if abs(residual) > GATE * sigma or abs(z - measured) > 3 * GATE * sigma:
            continue
        column, line = np.uint64(u * per_cell), np.uint64(v * per_cell)
        slope = dot(
            normal, (cell_normals[line, column, 0], cell_normals[line, column, 1], cell_normals[line, column, 2])
        )
        if labels[line, column] in (FREE, OUTSIDE) and (slope > SAME_SLOPE or slope == 0):
            add_row(system, arm, normal, residual, lorentzian_weight(residual, sigma) * (1.0 if slope else 0.3))


@kernel
def _add_outline(
    scan: Scan,
    template: Template,
    view: int,
    T: np.ndarray,
    schedule: Schedule,
    sigma: float,
    slack: float,
    inset: float,
    system: np.ndarray,
) -> float:
    """Edges lie inside the outline by an inset common to all of them. Returns a better estimate of it."""
    outline, depth, labels, diameter = template.outline[view], scan.depth, scan.labels, template.size[0]
    total, weights = 0.0, 0.0
    for rank in range(min(schedule.outline_points, template.outline_counts[view])):
        verdict, gap, arm, out = find_edge(depth, labels, scan.lens, outline[rank], T, diameter, slack, 3 * sigma)
        if verdict == FOUND:
            weight = 1.0 if schedule.gaussian else lorentzian_weight(gap + inset, sigma)
            add_row(system, arm, out, -gap - inset, OUTLINE_WEIGHT * weight)
            total, weights = total - weight * gap, weights + weight
    limit = edge_tolerance(scan, diameter, T[2, 3]) / 2
    return min(max(total / (weights + 4), -limit), limit)


@kernel
def glance(scan: Scan, template: Template, poses: np.ndarray, points: int, edges: int, slack: float) -> np.ndarray:
    """A quick look at (N, 4, 4) poses, allowing `slack` diameters more than the tolerance.

    Returns (N, 5) shares: of the surface, matched and seen through; of the outline, found, run past and missing.
    """
    shares, diameter = np.zeros((len(poses), 5)), template.size[0]
    visible, depth, cell_normals, labels = template.visible, scan.depth, scan.normals, scan.labels
    surface, normals = template.points, template.normals
    (fx, fy, cx, cy), per_cell = scan.lens, 1 / scan.stride
    height, width = labels.shape[0] * scan.stride, labels.shape[1] * scan.stride
    for index in range(len(poses)):
        T = poses[index]
        view, close = nearest_view(template.lookup, T), tolerance(scan, diameter, T[2, 3]) + slack * diameter
        count, matched, through = 0, 0, 0
        while count < points and visible[view, count] >= 0:
            i = visible[view, count]
            count += 1
            x, y, z = rotate(T, surface, i)
            x, y, z = x + T[0, 3], y + T[1, 3], z + T[2, 3]
            u, v = x / z * fx + cx + 0.5, y / z * fy + cy + 0.5
            if not (z > 0 and 0 <= u < width and 0 <= v < height):
                continue
            column, line = np.uint64(u), np.uint64(v)
            measured, normal = depth[line, column], rotate(T, normals, i)
            gap = dot(normal, (x - (column - cx) / fx * measured, y - (line - cy) / fy * measured, z - measured))
            column, line = np.uint64(u * per_cell), np.uint64(v * per_cell)
            slope = dot(
                normal, (cell_normals[line, column, 0], cell_normals[line, column, 1], cell_normals[line, column, 2])
            )
            if measured > 0 and (gap > close or (gap > -close and labels[line, column] == BACKGROUND)):
                through += 1
            elif measured > 0 and gap > -close and (slope > SAME_SLOPE or slope == 0):
                matched += labels[line, column] != EXPLAINED
        shares[index, 0], shares[index, 1] = matched / max(count, 1), through / max(count, 1)
        if matched <= through:
            continue
        outline, count = template.outline[view], min(edges, template.outline_counts[view])
        reach = edge_tolerance(scan, diameter, T[2, 3]) + slack * diameter
        for rank in range(count):
            verdict = find_edge(depth, labels, scan.lens, outline[rank], T, diameter, close, reach)[0]
            if verdict == FOUND or verdict == RUNS_ON or verdict == MISSING:
                shares[index, 2 + verdict] += 1 / count
    return shares


def promise(shares: np.ndarray) -> np.ndarray:
    """From a glance, about the share of the part that bears a pose out, less what speaks against it. At most 1."""
    return shares @ np.array([0.6, -1.2, 0.4, -0.5, -0.3])
