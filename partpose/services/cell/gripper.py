"""A gripper as boxes and cylinders in the tool's frame."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from partpose.services.cell.fields import BoxSolid, CylinderSolid, Fingers, Gripper, Suction
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import pose, transform

AnySolid = BoxSolid | CylinderSolid

PRISM_SIDES = 16  # against a bin or a scan a cylinder is the prism around it, 2% wider


def solids_of(gripper: Gripper) -> list[AnySolid]:
    """Each with a name. A gripper that is given by its sizes comes with its clearance added."""
    if isinstance(gripper, list):
        solids = gripper
    else:
        own = _cup(gripper) if isinstance(gripper, Suction) else fingers(gripper, gripper.stroke_mm)
        solids = [_grown(solid, gripper.clearance_mm) for solid in (*own, *gripper.body)]
    return [solid.model_copy(update={"name": solid.name or f"solid {index}"}) for index, solid in enumerate(solids)]


def fingers(hand: Fingers, gap_mm: float) -> list[AnySolid]:
    """Both fingers, and the space that they cross in closing to this gap."""
    outer, tip = hand.stroke_mm / 2 + hand.thickness_mm, hand.width_mm / 2 if hand.tip_mm is None else hand.tip_mm
    size, x, z = (outer - gap_mm / 2, hand.width_mm, hand.length_mm), (outer + gap_mm / 2) / 2, tip - hand.length_mm / 2
    sides = (("finger -x", -x), ("finger +x", x))
    return [BoxSolid(name=name, shape="box", size_mm=size, centre_mm=(place, 0, z)) for name, place in sides]


def _cup(cup: Suction) -> list[AnySolid]:
    """Drawn back by the clearance, which its lip does without."""
    centre = 0, 0, -cup.length_mm / 2 - cup.clearance_mm
    radius = cup.diameter_mm / 2
    return [CylinderSolid(name="cup", shape="cylinder", radius_mm=radius, length_mm=cup.length_mm, centre_mm=centre)]


def _grown(solid: AnySolid, mm: float) -> AnySolid:
    if isinstance(solid, BoxSolid):
        return solid.model_copy(update={"size_mm": tuple(side + 2 * mm for side in solid.size_mm)})
    return solid.model_copy(update={"radius_mm": solid.radius_mm + mm, "length_mm": solid.length_mm + 2 * mm})


def solid_mesh(solid: AnySolid) -> Mesh:
    """In the tool's frame, for drawing."""
    return convex_hull(tool_corners(solid))


def T_tcp_solid(solid: AnySolid) -> np.ndarray:
    return pose(Rotation.from_euler("xyz", solid.turn_deg, degrees=True).as_matrix(), solid.centre_mm)


def convex_hull(points: np.ndarray) -> Mesh:
    hull = ConvexHull(points, qhull_options="QJ")
    outward = np.einsum("fd,fd->f", Mesh(points, hull.simplices).normals, hull.equations[:, :3]) > 0
    return Mesh(points, np.where(outward[:, None], hull.simplices, hull.simplices[:, ::-1]).astype(np.int32))


def half_sizes(solid: AnySolid) -> np.ndarray:
    if isinstance(solid, BoxSolid):
        return np.array(solid.size_mm) / 2
    return np.array([solid.radius_mm, solid.radius_mm, solid.length_mm / 2])


def tool_corners(solid: AnySolid) -> np.ndarray:
    """(N, 3) corners of the prism that holds the solid, in the tool's frame."""
    sides = 4 if isinstance(solid, BoxSolid) else PRISM_SIDES
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(np.pi / sides)
    corners = np.array([(x, y, z) for x, y in ring for z in (-1, 1)]) * half_sizes(solid)
    return transform(T_tcp_solid(solid), corners)
