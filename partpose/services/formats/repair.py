"""From triangles as a file lists them to a mesh with shared vertices and outward normals."""

import numpy as np
from scipy.spatial import KDTree

from partpose.services.errors import InputError
from partpose.services.formats.seams import stitched
from partpose.services.formats.topology import OPEN, edge_partners, label_rows
from partpose.services.formats.winding import backward_faces
from partpose.services.geometry.graphs import linked_groups
from partpose.services.geometry.mesh import Mesh

WELD_GAP = 1e-5  # of the diagonal: what six printed digits leave between copies of one vertex
ROUNDING = 2e-7  # of the diagonal: a gap of one float32 step is not worth reporting
WELD_NEIGHBOURS = 8  # copies are joined in chains, so a few each will do
THINNEST = 1e-12  # of the diagonal squared: less area than this is a line


def repaired(vertices: np.ndarray, faces: np.ndarray, filename: str, seam: float = 0.0) -> Mesh:
    """Holes are reported but stay open: a made-up surface would be evidence that no scan can give.

    Open edges within `seam` of each other are joined, even where their vertices differ.
    """
    listed = len(faces)
    vertices, faces = _merged(vertices, faces)
    diagonal = float(np.linalg.norm(np.ptp(vertices, axis=0))) if len(faces) else 0.0
    if not len(faces) or Mesh(vertices, faces).areas.sum() <= THINNEST * diagonal**2:
        raise InputError(f"{filename!r} has no surface. Export the part's solids or faces, not its curves.")

    repairs = []
    partners = edge_partners(faces)
    welds = _welds(vertices, faces, partners, max(WELD_GAP * diagonal, seam / 4))
    if (welds != np.arange(len(vertices))).any():
        moved = np.count_nonzero(np.linalg.norm(vertices[welds] - vertices, axis=1) > ROUNDING * diagonal)
        vertices, faces = _merged(vertices, welds[faces])
        partners = edge_partners(faces)
        if moved:
            repairs.append(f"Closed hairline cracks by joining {moved:,} vertices to their neighbours.")
    if len(faces) < listed:
        repairs.append(f"Removed {listed - len(faces):,} faces that were repeated or had no area.")

    if seam and (partners == OPEN).any():
        vertices, faces = _merged(vertices, stitched(vertices, faces, seam))
        partners = edge_partners(faces)

    backward = backward_faces(Mesh(vertices, faces), partners)
    if backward.any():
        faces[backward] = faces[backward, ::-1]
        repairs.append(
            f"Reversed the winding of {backward.sum():,} of {len(faces):,} faces, so that normals point out."
        )
    if open_edges := np.count_nonzero(partners == OPEN):
        repairs.append(f"The surface is open along {open_edges:,} edges. Its holes were left as they are.")
    return Mesh(vertices, faces, tuple(repairs))


def _merged(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal vertices become one, numbered as faces first use them, so that the result is the same from any format."""
    same, firsts = label_rows((vertices + 0.0).view(np.int64))  # adding 0 makes -0 equal to it
    faces = firsts[same][faces]
    ordered = np.sort(faces, axis=1).astype(np.int64)
    _, kept = label_rows(ordered)
    kept = kept[(ordered[kept, 0] != ordered[kept, 1]) & (ordered[kept, 1] != ordered[kept, 2])]
    corners = faces[kept].reshape(-1, 1).astype(np.int64)
    numbers, used = label_rows(corners)
    return vertices[corners[used, 0]], numbers.reshape(-1, 3)


def _welds(vertices: np.ndarray, faces: np.ndarray, partners: np.ndarray, gap: float) -> np.ndarray:
    """(V,) the vertex that each becomes. Only those on open edges move, so a closed mesh keeps its finest detail."""
    welds = np.arange(len(vertices))
    on_rim = np.zeros(len(vertices), bool)
    on_rim[faces.ravel()[partners == OPEN]] = True
    rim = np.flatnonzero(on_rim)
    if len(rim):
        _, near = KDTree(vertices[rim], balanced_tree=False).query(
            vertices[rim], WELD_NEIGHBOURS, distance_upper_bound=gap
        )
        rows, columns = np.nonzero(near < len(rim))
        group = linked_groups(len(rim), np.column_stack([rows, near[rows, columns]]))
        leaders = rim[np.unique(group, return_index=True)[1]][group]
        is_near = np.linalg.norm(vertices[leaders] - vertices[rim], axis=1) < 2 * gap  # a long chain is a fine curve
        welds[rim[is_near]] = leaders[is_near]
    return welds
