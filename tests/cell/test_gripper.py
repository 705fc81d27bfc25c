import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from partpose.services.cell.fields import BoxSolid, CylinderSolid
from partpose.services.cell.sweep import FREE, Sweep, bucket
from partpose.services.geometry.box import Box
from partpose.services.geometry.poses import invert, pose, transform, turn

APPROACH_MM = 60.0


def random_solid(rng):
    place = {"centre_mm": tuple(rng.uniform(-20, 20, 3)), "turn_deg": tuple(rng.choice([0, 0, 90, 37], 3))}
    if rng.random() < 0.5:
        return BoxSolid(shape="box", size_mm=tuple(rng.uniform(10, 40, 3)), **place)
    return CylinderSolid(shape="cylinder", radius_mm=rng.uniform(5, 20), length_mm=rng.uniform(10, 40), **place)


def swept(solid, T_camera_tcp, points, margin):
    """The plain statement: step the solid, grown by `margin`, along the approach."""
    T_tcp_solid = pose(Rotation.from_euler("xyz", solid.turn_deg, degrees=True).as_matrix(), solid.centre_mm)
    hit = np.zeros(len(points), bool)
    for back in np.arange(0, APPROACH_MM + 0.1, 0.5):
        local = np.abs(transform(invert(T_camera_tcp @ pose(translation=(0, 0, -back)) @ T_tcp_solid), points))
        if isinstance(solid, BoxSolid):
            hit |= (local <= np.array(solid.size_mm) / 2 + margin).all(axis=1)
        else:
            hit |= (np.hypot(*local.T[:2]) <= solid.radius_mm + margin) & (local[:, 2] <= solid.length_mm / 2 + margin)
    return hit


@pytest.mark.parametrize("seed", range(8))
def test_a_part_is_hit_just_where_a_stepped_gripper_meets_it(seed):
    rng = np.random.default_rng(seed)
    solids, points = [random_solid(rng) for _ in range(2)], rng.uniform(-15, 15, (60, 3))
    tools = [pose(Rotation.random(rng=rng).as_matrix(), rng.uniform(-40, 40, 3)) for _ in range(20)]
    hits = Sweep(solids, APPROACH_MM).hits_part(bucket(points), np.array(tools))
    for tool, hit in zip(tools, hits, strict=True):
        if hit == FREE:
            assert not any(swept(solid, tool, points, 0).any() for solid in solids)
        else:
            assert swept(solids[hit], tool, points, 0.3).any()
    assert 0 < np.sum(hits == FREE) < len(tools)


@pytest.mark.parametrize(
    ("position", "lean_deg", "hits"),
    [
        ((0, 0, -40), 0, False),
        ((0, 0, -51), 0, True),  # the floor
        ((94, 0, -10), 0, False),  # the stem is beside the wall, and the body above the rim
        ((96, 0, -10), 0, True),  # the stem
        ((80, 0, -45), 0, True),  # only the wide body
        ((70, 0, -10), 35, True),  # both ends of the stem are free, but it leans over the rim
        ((70, 0, -10), -35, False),
    ],
)
def test_the_bin_stops_the_gripper(position, lean_deg, hits):
    stem = CylinderSolid(shape="cylinder", radius_mm=5, length_mm=90, centre_mm=(0, 0, -45))
    body = BoxSolid(shape="box", size_mm=(60, 60, 40), centre_mm=(0, 0, -110))
    T_camera_box = turn([2.9, 0.3, 0], (0, 0, 300))
    T_box_tcp = pose(translation=position) @ turn([0, np.radians(lean_deg + 180), 0])
    box = Box(T_camera_box, np.array([200.0, 150, 100]), 4.0)
    assert (Sweep([stem, body], APPROACH_MM).hits_bin(box, (T_camera_box @ T_box_tcp)[None])[0] != FREE) == hits
