"""Whether a cloud can have been seen from where we are told. From anywhere else its poses and picks would be wrong."""

from dataclasses import replace
from itertools import combinations
from typing import Literal

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import sightlines
from partpose.services.geometry.views import view_directions
from partpose.services.observations import Cloud, RangeData

Source = Literal["request", "file", "default"]

FEWEST_POINTS = 500  # fewer show nothing either way
ROUGHLY = 30.0  # degrees, as seen from the scene, by which a viewpoint may miss the sensor
ON_AXIS = 15.0  # degrees; a camera sees something this near its optical axis
STEEPEST_VIEW = 65.0  # degrees from the table's normal; no cell's sensor is mounted lower
MOSTLY_HIDDEN = 0.6  # more than the other cameras of a joined cloud add behind what one sees
PARTLY_HIDDEN = 0.03  # more than a single camera's own steep walls
CLEARER = 3  # times fewer points hidden from another place
SEARCHED_PLACES = 40
AT_THE_ORIGIN_MM = 1.0  # a cloud that was moved less is still in its camera's frame

SAID = {
    "request": "the `viewpoint` that was given, {}",
    "file": "the viewpoint that the file states, {}",
    "default": "the origin, which is its viewpoint unless one is given",
}
CURE = (
    "Set `viewpoint` to where the sensor stood in the cloud's frame, in mm, or send the cloud in the sensor's frame. "
    "For a cloud in the robot's base frame, the hand-eye transform is the identity."
)
AS_SOLVED = (
    "send the cloud in the camera's optical frame (z forward, y down) or, if the hand-eye transform was solved for "
    "this cloud's own frame, set `hand_eye_for_cloud` to true."
)


def with_checked_viewpoint(cloud: Cloud, filename: str, source: Source) -> Cloud:
    """A file's viewpoint gives way to the origin if the points came from there: it was a pose, never applied."""
    if len(cloud.points) < FEWEST_POINTS:
        return cloud
    rays, origin = sightlines.scan_rays(cloud.points), np.zeros(3)
    share = sightlines.share_from(rays, cloud.viewpoint)
    if source == "file" and sightlines.share_from(rays, origin) > max(sightlines.SENSOR_SHARE, 2 * share):
        cloud, share = replace(cloud, viewpoint=origin), 1.0
    if share > sightlines.SENSOR_SHARE or sightlines.is_height_map(cloud.points):
        return cloud
    sample, places = sightlines.sampled(cloud.points), sightlines.sensor_places(rays)
    fault = _misses(places, sample, cloud.viewpoint) if places else _obstructed(sample, cloud.viewpoint, source)
    if fault:
        said = SAID[source].format(_text(cloud.viewpoint))
        raise InputError(f"{filename!r} cannot have been seen from {said}: {fault}. {CURE}")
    return cloud


def viewing_direction(cloud: Cloud) -> np.ndarray:
    """The unit vector along which the sensor looked, in the cloud's frame.

    A profiler looks down its z, unless a viewpoint says otherwise or its values are distances from the origin.
    """
    ahead = np.array([0.0, 0.0, 1.0])
    if not len(cloud.points):
        return ahead
    sample = sightlines.sampled(cloud.points)
    way = sample.mean(axis=0) - cloud.viewpoint
    is_camera = not cloud.viewpoint.any() and _is_camera_frame(sample)
    if len(sample) >= FEWEST_POINTS and sightlines.is_height_map(cloud.points):
        if is_camera and sightlines.is_seen_through_floor(sample, sightlines.spacing(sample), cloud.viewpoint):
            return -ahead
        return ahead if way[2] > 0 and (is_camera or cloud.viewpoint.any()) else -ahead
    if is_camera or (not cloud.viewpoint.any() and way[2] > np.hypot(*way[:2])):
        return ahead * np.sign(way[2])
    return way / np.linalg.norm(way) if way.any() else ahead


def check_hand_eye_frame(scan: RangeData, filename: str, is_identity: bool = False) -> None:
    """A hand-eye transform is solved for the camera's optical frame, so a cloud in any other would be moved wrongly.

    `is_identity` says that the transform takes the cloud's frame for the robot's base, as it is for a moved cloud.
    """
    if not isinstance(scan, Cloud) or not len(scan.points):
        return
    if np.linalg.norm(scan.viewpoint) > AT_THE_ORIGIN_MM:
        if not is_identity:
            raise InputError(
                f"The cloud {filename!r} has its viewpoint at {_text(scan.viewpoint)}, so it was already moved out of "
                "the camera's frame, and a camera's hand-eye transform would move it twice. If it is in the robot's "
                f"base frame, send the identity matrix as `T_base_camera`, and no `robot_pose`. Otherwise {AS_SOLVED}"
            )
        return
    if len(scan.points) < FEWEST_POINTS:
        return
    middle = np.median(scan.points[:: len(scan.points) // FEWEST_POINTS], axis=0)
    axis = int(np.argmax(np.abs(middle)))
    if (axis == 2 and middle[2] > 0) or sightlines.is_height_map(scan.points):
        return
    raise InputError(
        f"From its viewpoint, the cloud {filename!r} looks along {'-+'[int(middle[axis] > 0)]}{'xyz'[axis]}, so it is "
        "not in the camera's optical frame, for which hand-eye transforms are usually solved. RealSense Viewer's PLY "
        f"has y and z negated. Either {AS_SOLVED}"
    )


def _misses(places: list[np.ndarray], points: np.ndarray, viewpoint: np.ndarray) -> str | None:
    """Any place between the cameras of a joined cloud will do."""
    centre = np.median(points, axis=0)
    between = max((_angle(a - centre, b - centre) for a, b in combinations(places, 2)), default=0) / 2
    if min(_angle(place - centre, viewpoint - centre) for place in places) < ROUGHLY + between:
        return None
    return f"its points were measured from about {' and '.join(map(_text, places))}"


def _obstructed(points: np.ndarray, viewpoint: np.ndarray, source: Source) -> str | None:
    """For a cloud that has lost its rays. A viewpoint that was given, or is a camera's own origin, gets more trust."""
    cell, centre = sightlines.spacing(points), points.mean(axis=0)
    is_trusted = source == "request" or (source == "default" and _is_camera_frame(points))
    hidden = sightlines.hidden_share(points, cell, viewpoint)
    if hidden > (MOSTLY_HIDDEN if is_trusted else PARTLY_HIDDEN):
        reach = 8 * np.sqrt(points.var(axis=0).sum())
        others = [np.zeros(3), *(centre + reach * view_directions(SEARCHED_PLACES))]
        if any(CLEARER * sightlines.hidden_share(points, cell, other) < hidden for other in others):
            return f"from there, {hidden:.0%} of its points are behind others or seen edge-on"
    if not is_trusted and sightlines.is_seen_through_floor(points, cell, viewpoint):
        return "that is underneath the surface on which the rest stands"
    if not is_trusted and (incidence := sightlines.incidence(points, viewpoint)) > STEEPEST_VIEW:
        return f"from there, the scene is seen almost edge-on, at {incidence:.0f} degrees"
    if source == "file" and _is_camera_frame(points) and _angle(-centre, viewpoint - centre) > ROUGHLY:
        return None if hidden < sightlines.hidden_share(points, cell, np.zeros(3)) else "it fits the origin as well"
    return None


def _is_camera_frame(points: np.ndarray) -> bool:
    """Whether they lie around the z axis, all to one side of the origin."""
    depths = points[:, 2] * np.sign(np.median(points[:, 2]))
    off_axis = np.degrees(np.arctan2(np.hypot(points[:, 0], points[:, 1]), depths))
    return bool(np.quantile(off_axis, 0.05) < ON_AXIS and np.quantile(off_axis, 0.95) < 90 - ON_AXIS)


def _angle(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b)))


def _text(place: np.ndarray) -> str:
    return f"[{', '.join(str(round(float(value))) for value in place)}]"
