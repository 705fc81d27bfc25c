"""A mesh light enough to draw many times."""

import numpy as np

from partpose.services.geometry.mesh import Mesh

FINEST_CELLS = 600.0
MOST_TO_SIMPLIFY = 60_000  # quadric simplification can take minutes on the flat fans of a larger mesh


def lighter(mesh: Mesh, triangles: int) -> Mesh:
    """The mesh itself if it is small enough, or else its quadric simplification to about so many triangles."""
    if len(mesh.faces) <= triangles:
        return mesh
    import fast_simplification

    scale = np.ptp(mesh.vertices, axis=0).max()  # the library's error thresholds are absolute
    cells = FINEST_CELLS
    while len(mesh.faces) > MOST_TO_SIMPLIFY:
        mesh, cells = clustered(mesh, scale / cells), cells * 2 / 3
    vertices, faces = fast_simplification.simplify(mesh.vertices / scale, mesh.faces, target_count=triangles)
    return Mesh(np.ascontiguousarray(vertices * scale, float), np.ascontiguousarray(faces, np.int32))


def clustered(mesh: Mesh, cell: float) -> Mesh:
    """The mesh with the vertices in each cell merged into one: crude, but quick whatever the triangles' shape."""
    cells = ((mesh.vertices - mesh.vertices.min(axis=0)) / cell).astype(int)
    _, first, merged = np.unique(cells @ (1 << 40, 1 << 20, 1), return_index=True, return_inverse=True)
    faces = merged.astype(np.int32)[mesh.faces]
    return Mesh(mesh.vertices[first], faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])
