"""A mesh light enough to draw many times, and checked to be the same shape."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.manifolds import to_mesh, to_solid
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import pose
from partpose.services.geometry.render import render
from partpose.services.geometry.symmetry_distance import distances, triangle_tree
from partpose.services.geometry.views import view_directions, view_pose

ERROR = 0.006  # of the diagonal of the part's box: how far a lighter surface may lie from the true one
LOSSLESS = 1e-5  # of that diagonal: what the rounding of a file's numbers moves a vertex off its plane
TOLERANCES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)  # of the error allowed; local errors add up
MOST_FOR_QUADRICS = 60_000  # quadric simplification can take minutes on the flat fans of a larger mesh
APEX = np.array([2.3, 1.9, 1.3])  # in diagonals from the part, and in line with none of its faces
PROBES = 8000  # on each of the two surfaces
STRAYS = 0.001  # the share of them that may lie further off: a scanned model has loose specks
VIEWS, IMAGE_PX = 12, 128  # in which the two are compared
FOLDED = 0.002  # the share of those images that may newly show the back of a face
OUTLINE = 0.02  # of the largest, by which any may change: small holes close, and wires thin, well within ERROR


def lighter(mesh: Mesh, triangles: int) -> Mesh:
    """The same shape in at most so many triangles, or else in the fewest found that keep within `ERROR` of it."""
    if len(mesh.faces) <= triangles:
        return mesh
    size = float(np.linalg.norm(np.ptp(mesh.vertices, axis=0)))
    best, original = mesh, _Surface(mesh, mesh.centre, size)
    for candidate in _candidates(mesh, triangles, size):
        lighter_yet = len(candidate.faces) < len(best.faces) and candidate.areas.any()
        if lighter_yet and _Surface(candidate, mesh.centre, size).passes_for(original):
            best = candidate
        if len(best.faces) <= triangles:
            break
    return best


def _candidates(mesh: Mesh, triangles: int, size: float) -> Iterator[Mesh]:
    """Simpler meshes, the likeliest to be faithful first. Any of them may be far from it."""
    import fast_simplification

    apex = mesh.centre + APEX * size
    solid = to_solid(_capped(mesh, apex))
    for tolerance in (LOSSLESS, *np.multiply(TOLERANCES, ERROR)):
        solid = solid.simplify(tolerance * size)
        candidate = _uncapped(to_mesh(solid), apex, size)
        yield candidate
        if tolerance == LOSSLESS or len(mesh.faces) > MOST_FOR_QUADRICS:
            mesh = candidate
    while triangles < len(mesh.faces) <= MOST_FOR_QUADRICS:
        # The library's error thresholds are absolute.
        vertices, faces = fast_simplification.simplify(mesh.vertices / size, mesh.faces, target_count=triangles)
        yield Mesh(np.ascontiguousarray(vertices * size, float), np.ascontiguousarray(faces, np.int32))
        triangles *= 2


def _capped(mesh: Mesh, apex: np.ndarray) -> Mesh:
    """The mesh closed, as manifold3d needs it: a triangle joins each edge without a partner to the (3,) apex."""
    starts, ends, count = mesh.faces.ravel(), np.roll(mesh.faces, -1, axis=1).ravel(), len(mesh.vertices)
    edges = coo_array((np.ones(len(starts), int), (starts, ends)), shape=(count, count)).tocsr()
    surplus = (edges - edges.T).tocoo()
    caps = np.column_stack([surplus.col, surplus.row, np.full(surplus.nnz, count)]).repeat(surplus.data.clip(0), axis=0)
    return Mesh(np.vstack([mesh.vertices, apex]), np.vstack([mesh.faces, caps]))


def _uncapped(mesh: Mesh, apex: np.ndarray, size: float) -> Mesh:
    on_part = np.linalg.norm(mesh.vertices - apex, axis=1) > size
    used, faces = np.unique(mesh.faces[on_part[mesh.faces].all(axis=1)], return_inverse=True)
    return Mesh(mesh.vertices[used], faces.reshape(-1, 3).astype(np.int32))


class _Surface:
    """A mesh, with what it takes to compare it with another of this (3,) centre and size."""

    def __init__(self, mesh: Mesh, centre: np.ndarray, size: float) -> None:
        self.mesh, self.size, self.tree, self.probes = mesh, size, triangle_tree(mesh), mesh.sample(PROBES)[0]
        camera, facing = Camera.centred(IMAGE_PX, IMAGE_PX, 20 * IMAGE_PX), []
        for direction in view_directions(VIEWS):
            faces = render(camera, [(mesh, view_pose(direction, 20 * size) @ pose(translation=-centre))])[1]
            facing.append(mesh.normals[faces[faces >= 0]] @ direction)
        self.pixels = np.array([len(cosines) for cosines in facing])  # that it covers in each view
        self.backs = np.count_nonzero(np.concatenate(facing) < -0.1)  # that show the back of a face

    def passes_for(self, original: _Surface) -> bool:
        """Whether each lies on the other, and this has neither folded over nor changed its outline."""
        return (
            self.backs - original.backs <= FOLDED * original.pixels.sum()
            and np.abs(self.pixels - original.pixels).max() <= OUTLINE * original.pixels.max()
            and self._lies_on(original)
            and original._lies_on(self)
        )

    def _lies_on(self, other: _Surface) -> bool:
        return bool(np.mean(distances(other.mesh, other.tree, self.probes) > ERROR * self.size) <= STRAYS)


def clustered(mesh: Mesh, cell: float) -> Mesh:
    """The mesh with the vertices in each cell merged into one: crude, but quick whatever the triangles' shape."""
    cells = ((mesh.vertices - mesh.vertices.min(axis=0)) / cell).astype(int)
    _, first, merged = np.unique(cells @ (1 << 40, 1 << 20, 1), return_index=True, return_inverse=True)
    faces = merged.astype(np.int32)[mesh.faces]
    return Mesh(mesh.vertices[first], faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])
