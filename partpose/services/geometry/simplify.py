"""A mesh light enough to draw many times."""

import numpy as np

from partpose.services.geometry.mesh import Mesh


def lighter(mesh: Mesh, triangles: int) -> Mesh:
    """The mesh itself if it is small enough, or else its quadric simplification to about so many triangles."""
    if len(mesh.faces) <= triangles:
        return mesh
    import fast_simplification

    scale = np.ptp(mesh.vertices, axis=0).max()  # the library's error thresholds are absolute
    vertices, faces = fast_simplification.simplify(mesh.vertices / scale, mesh.faces, target_count=triangles)
    return Mesh(np.ascontiguousarray(vertices * scale, float), np.ascontiguousarray(faces, np.int32))
