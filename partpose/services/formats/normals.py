"""Which way the normals of a scanned part point."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from partpose.services.geometry.poses import frame_along
from partpose.services.geometry.views import view_directions

VIEWS = 100
GRAZING = 0.5  # cosine; at a flatter angle a view cannot tell which side of a point it sees
ONE_SIDED = 0.8  # mean agreement of the views that see a point; above it the cloud encloses the part
LINKS = 12  # neighbours to which a point may pass its side on
FACING = 0.3  # mean cosine at which a surface can have been scanned from the viewpoint


def outward_normals(points: np.ndarray, normals: np.ndarray, radius: float, viewpoint: np.ndarray) -> np.ndarray:
    """(N, 3) `normals` with their signs chosen. `radius` is that of a point's neighbourhood.

    In a cloud that encloses the part, a point faces the way from which it can be seen, however thin its wall.
    A cloud from one side can be seen from both: it faces its viewpoint or, lacking one, bulges outward.
    """
    votes, sightings = _sides_seen(points, normals, radius)
    is_known = sightings > 2
    if np.abs(votes[is_known]).sum() > ONE_SIDED * sightings[is_known].sum():
        is_sure = is_known & (np.abs(votes) > ONE_SIDED * sightings)
        return _passed_on(points, normals * np.where(votes < 0, -1, 1)[:, None], is_sure)[0]

    normals, pieces = _passed_on(points, normals, np.zeros(len(points), bool))
    to_sensor, from_middle = viewpoint - points, points - points.mean(axis=0)
    distances = np.linalg.norm(to_sensor, axis=1)
    facing = np.sum(normals * to_sensor, axis=1) / distances
    is_scan = distances.min() > np.ptp(points, axis=0).max()
    is_scan &= np.abs(np.bincount(pieces, facing)).sum() > FACING * len(points)
    outward = facing if is_scan else np.sum(normals * from_middle, axis=1)
    return normals * np.where(np.bincount(pieces, outward) < 0, -1, 1)[pieces, None]


def _sides_seen(points: np.ndarray, normals: np.ndarray, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """(N,) views in which a point is foremost in its pixel: from its normal's side less from behind, and in all."""
    votes, sightings = np.zeros(len(points)), np.zeros(len(points))
    for direction in view_directions(VIEWS):
        x, y, height = (points @ frame_along(direction) / pixel).T
        pixels = np.unique(np.floor(x) * 2**24 + np.floor(y), return_inverse=True)[1]
        highest = np.full(pixels.max() + 1, -np.inf)
        np.maximum.at(highest, pixels, height)
        facing = normals @ direction
        is_seen = (height == highest[pixels]) & (np.abs(facing) > GRAZING)
        votes += is_seen * np.sign(facing)
        sightings += is_seen
    return votes, sightings


def _passed_on(points: np.ndarray, normals: np.ndarray, is_sure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals that agree with the sure ones along a spanning tree, and (N,) each point's connected piece.

    The tree avoids sharp turns, and steps along the normal, which would cross a wall.
    """
    count = len(points)
    distances, near = KDTree(points).query(points, range(2, LINKS + 2))
    starts, ends = np.repeat(np.arange(count), LINKS), near.ravel()
    steps = (points[ends] - points[starts]) / distances.reshape(-1, 1)
    costs = 3 - np.abs(np.sum(normals[starts] * normals[ends], axis=1))
    costs += sum(np.abs(np.sum(normals[side] * steps, axis=1)) for side in (starts, ends))
    pieces = connected_components(coo_array((costs, (starts, ends)), (count, count)), directed=False)[1]
    firsts = np.unique(pieces, return_index=True)[1]
    seeds = np.union1d(np.flatnonzero(is_sure), firsts[np.bincount(pieces, is_sure) == 0])
    # One further node is the root. Its links to the seeds cost 1, less than any other.
    links = np.r_[starts, np.full(len(seeds), count)], np.r_[ends, seeds]
    tree = minimum_spanning_tree(coo_array((np.r_[costs, np.ones(len(seeds))], links), (count + 1, count + 1)))
    order, parents = breadth_first_order(tree, count, directed=False)
    normals = normals.copy()
    for point in order[1:]:
        if parents[point] < count and normals[point] @ normals[parents[point]] < 0:
            normals[point] *= -1
    return normals, pieces
