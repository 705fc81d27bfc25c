"""Which side of each face is the outside.

Faces are first made to agree within each connected patch. A closed patch then has a volume, whose sign decides,
unless it is a cavity. An open patch has no inside, so the side that cameras around the part see is its outside.
"""

import numpy as np

from partpose.services.formats.topology import patches
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import frame_along, invert
from partpose.services.geometry.render import render
from partpose.services.geometry.views import view_directions, view_pose
from partpose.services.jit import kernel

VIEWS = 32
VIEW_PIXELS = 256
VIEW_DISTANCE = 4.0  # in radii of the part
# A half shell shows its convex side twice as much as its hollow one, and either may be the real one.
# Beyond that the patch wraps around something, and the views overrule the file.
CLEAR_MAJORITY = 2.5
FEWEST_PIXELS = 8  # fewer may be a glimpse through a crack
PROBES = 8  # faces of a shell that must all lie inside others to make it a cavity
SKEW = frame_along(np.array([0.5377, 0.3188, 0.7806]))  # rays along no axis, which would graze a CAD model's edges


def backward_faces(mesh: Mesh, partners: np.ndarray) -> np.ndarray:
    """(F,) True for the faces whose normals point into the material."""
    patch, against = patches(mesh.faces, partners)
    sign = np.where(against, -1.0, 1.0)
    mesh = Mesh(mesh.vertices - (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2, mesh.faces)
    area = np.bincount(patch, mesh.areas)
    as_filed = np.where(np.bincount(patch, sign * mesh.areas) < 0, -1, 1)  # each patch's sign, by the file's majority
    is_closed = np.bincount(patch, (partners < 0).reshape(-1, 3).any(axis=1)) == 0
    heights = np.einsum("fd,fd->f", mesh.normals, mesh.vertices[mesh.faces[:, 0]])
    by_volume = np.where(np.bincount(patch, sign * mesh.areas * heights) < 0, -1, 1)
    if len(area) == 1 and is_closed[0]:
        return sign * by_volume[0] < 0

    front, back = _sides_seen(mesh, patch, sign)
    is_clear = np.maximum(front, back) > CLEAR_MAJORITY * np.minimum(front, back) + FEWEST_PIXELS
    outward = np.where(is_closed, by_volume, np.where(front > back, 1, -1))
    # Where the views cannot tell, follow the file, and allow for its being inside out as a whole.
    file_is_right = np.sum(((front + back) * outward * as_filed)[is_clear]) >= 0
    as_meant = as_filed if file_is_right else -as_filed
    outward = np.where(is_closed | is_clear, outward, as_meant)

    suspects = is_closed & ((front + back == 0) | (as_meant != outward))
    if suspects.any():
        outward[_cavities(mesh, patch, sign * outward[patch], suspects)] *= -1
    return sign * outward[patch] < 0


def _sides_seen(mesh: Mesh, patch: np.ndarray, sign: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(P,) pixels in which each patch shows its front, and its back, over views from all around."""
    radius = float(np.linalg.norm(mesh.vertices, axis=1).max())
    unit = Mesh(mesh.vertices / radius, mesh.faces)
    camera = Camera.centred(VIEW_PIXELS, VIEW_PIXELS, VIEW_PIXELS / 2 * (VIEW_DISTANCE**2 - 1) ** 0.5)
    counts = np.zeros((patch.max() + 1, 2))
    for direction in view_directions(VIEWS):
        T_camera_part = view_pose(direction, VIEW_DISTANCE)
        _, drawn = render(camera, [(unit, T_camera_part)])
        seen = drawn[drawn >= 0]
        rays = unit.vertices[unit.faces[seen, 0]] - invert(T_camera_part)[:3, 3]
        is_back = np.einsum("fd,fd->f", rays, mesh.normals[seen]) * sign[seen] > 0
        counts += np.bincount(2 * patch[seen] + is_back, minlength=counts.size).reshape(-1, 2)
    return counts[:, 0], counts[:, 1]


def _cavities(mesh: Mesh, patch: np.ndarray, outward: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """(P,) True for the suspects that lie inside an odd number of other shells. `outward` is (F,) signs."""
    faces = np.random.default_rng(0).permutation(np.flatnonzero(suspects[patch]))
    faces = faces[np.argsort(patch[faces], kind="stable")]
    faces = faces[np.arange(len(faces)) - np.searchsorted(patch[faces], patch[faces]) < PROBES]
    vertices = mesh.vertices @ SKEW
    probes = np.einsum("c,fcd->fd", [0.27, 0.31, 0.42], vertices[mesh.faces[faces]])
    order = np.argsort(probes[:, 0])
    probes, owners = np.ascontiguousarray(probes[order].T), patch[faces[order]]
    depths = np.zeros(len(owners))
    _count_enclosing(vertices, mesh.faces, patch, outward, probes, owners, depths)
    return suspects & (np.bincount(owners, depths % 2 == 0, len(suspects)) == 0)


@kernel
def _count_enclosing(
    vertices: np.ndarray,
    faces: np.ndarray,
    patch: np.ndarray,
    outward: np.ndarray,
    probes: np.ndarray,
    owners: np.ndarray,
    depths: np.ndarray,
) -> None:
    """Adds to `depths` the shells that a ray along +z leaves, less those it enters. (3, N) `probes` are sorted by x."""
    for face in range(len(faces)):
        a, b, c = vertices[faces[face, 0]], vertices[faces[face, 1]], vertices[faces[face, 2]]
        probe, right = np.searchsorted(probes[0], min(a[0], b[0], c[0])), max(a[0], b[0], c[0])
        area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
        while area != 0 and probe < len(owners) and probes[0, probe] <= right:
            x, y = probes[0, probe] - a[0], probes[1, probe] - a[1]
            u, v = (x * (c[1] - a[1]) - y * (c[0] - a[0])) / area, (y * (b[0] - a[0]) - x * (b[1] - a[1])) / area
            is_above = a[2] + u * (b[2] - a[2]) + v * (c[2] - a[2]) > probes[2, probe]
            if min(u, v, 1 - u - v) > 0 and is_above and patch[face] != owners[probe]:
                depths[probe] += outward[face] if area > 0 else -outward[face]
            probe += 1
