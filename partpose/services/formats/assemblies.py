"""GLB, 3MF and STEP: bodies with placements, joined into one set of (V, 3) vertices and (F, 3) faces."""

import io
import json
import re
import struct
import zipfile
from collections.abc import Iterable

import cascadio
import numpy as np
import trimesh

from partpose.services.errors import InputError
from partpose.services.formats import limits, threemf
from partpose.services.formats.files import cut_short, reading
from partpose.services.formats.polygons import Polygons, triangulate
from partpose.services.formats.units import MM_PER_UNIT
from partpose.services.geometry.poses import transform

Geometry = tuple[np.ndarray, np.ndarray]

# Extensions that change where the triangles are. A reader that ignored them would return another shape.
GLTF_GEOMETRY_EXTENSIONS = ("draco", "meshopt", "gpu_instancing")
STEP_DEFLECTION = 2e-4  # of the part's diagonal: 0.02 mm on 100 mm, well under a sensor's noise
STEP_FACET_ANGLE = 0.5  # radians; OpenCASCADE keeps neighbouring facets within half of it, so none makes a crease
STEP_NAME = rb"\s*\(\s*'(?:[^']|'')*+'"  # an entity's first value, which may hold any text
STEP_OTHER_FILE = re.compile(
    rb"(?:DOCUMENT|DOCUMENT_FILE|EXTERNAL_IDENTIFICATION_ASSIGNMENT)\s*\(\s*'([^']{1,300}\.(?i:stp|step|stpz))'"
)
STEP_BODY = re.compile(rb"_(?:SHELL|BREP|WITH_VOIDS|SHAPE_REPRESENTATION)" + STEP_NAME + rb"([^;']*+);")


def read_glb(data: bytes, filename: str) -> Geometry:
    """In the file's own numbers."""
    with reading(filename, "GLB"):
        magic, _, length, json_length = struct.unpack_from("<4sIII", data)
        if magic != b"glTF":
            raise ValueError("it does not start with `glTF`")
        if len(data) < length:
            raise cut_short(filename, "it has fewer bytes than its header states")
        _check_gltf(json.loads(data[20 : 20 + json_length]), filename)
        scene = trimesh.load_scene(io.BytesIO(data), "glb", process=False, skip_materials=True)
        placed = [(scene.geometry[name], matrix) for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry)]
        bodies = [(mesh.vertices, mesh.faces, matrix) for mesh, matrix in placed if isinstance(mesh, trimesh.Trimesh)]
        return _joined(bodies, filename)


def _check_gltf(header: dict, filename: str) -> None:
    for name in header.get("extensionsUsed", []):
        if any(word in name for word in GLTF_GEOMETRY_EXTENSIONS):
            raise InputError(f"{filename!r} uses {name[:40]!r}. Export it without compression or GPU instancing.")
    if any("uri" in buffer and not buffer["uri"].startswith("data:") for buffer in header.get("buffers", [])):
        raise InputError(f"{filename!r} keeps its geometry in another file. Export one self-contained GLB.")
    counts = [accessor["count"] for accessor in header.get("accessors", [])]
    limits.check_mesh(filename, vertices=max(counts, default=0))
    limits.check_unpacked(filename, 12 * sum(counts))


def read_3mf(data: bytes, filename: str) -> Geometry:
    """In millimetres."""
    if not data.startswith(b"PK"):
        raise InputError(f"{filename!r} is not a 3MF package. Export it again.")
    with reading(filename, "3MF"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return _joined(threemf.placed_bodies(archive, filename), filename)


def read_step(data: bytes, filename: str) -> Geometry:
    """In millimetres. It is meshed twice: coarsely for its size, then to a tolerance that suits that size."""
    if b"ISO-10303-21" not in data[:4096]:
        raise InputError(
            f"{filename!r} is not a STEP file: it lacks `ISO-10303-21`. Export it as AP203, AP214 or AP242."
        )
    if b"END-ISO-10303-21;" not in data:
        raise cut_short(filename, "it does not end with `END-ISO-10303-21;`")
    data = data[data.index(b"ISO-10303-21") :]
    _check_whole(data, filename)
    vertices, _ = _meshed(data, filename, 0.1, relative=True)
    diagonal = float(np.linalg.norm(np.ptp(vertices, axis=0)))
    return _meshed(data, filename, STEP_DEFLECTION * diagonal, relative=False)


def _check_whole(data: bytes, filename: str) -> None:
    """OpenCASCADE leaves out a body that it cannot find, and the rest would pass for the part."""
    if other := STEP_OTHER_FILE.search(data):
        raise InputError(
            f"{filename!r} keeps a part in another file, {other[1].decode(errors='replace')!r}. "
            "Export the assembly as one STEP file, without external references."
        )
    used = {int(number) for body in STEP_BODY.findall(data) for number in re.findall(rb"#(\d{1,18})", body)}
    if lost := used - set(map(int, re.findall(rb"#(\d{1,18})\s*=", data))):
        raise InputError(f"{filename!r} lacks entity #{min(lost)}, which one of its solids needs. Export it again.")


def _meshed(data: bytes, filename: str, deflection: float, relative: bool) -> Geometry:
    with reading(filename, "STEP"):
        glb = cascadio.load(data, "step", deflection, STEP_FACET_ANGLE, relative, use_parallel=False)
    vertices, faces = read_glb(glb, filename) if glb else (np.zeros((0, 3)), np.zeros((0, 3), int))
    if not len(faces):
        raise InputError(f"{filename!r} holds no surface that can be read. Export the solids, all in one STEP file.")
    corners = vertices[faces]
    is_pinched = (corners == np.roll(corners, 1, axis=1)).all(axis=2).any(axis=1)  # by the mesher, at a cone's tip
    return vertices * MM_PER_UNIT["m"], faces[~is_pinched]


def _joined(bodies: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], filename: str) -> Geometry:
    """From each body's vertices, faces and (4, 4) placement. Copies count towards the limits before they are made."""
    bodies = list(bodies)
    limits.check_mesh(filename, sum(len(body[1]) for body in bodies), sum(len(body[0]) for body in bodies))
    all_vertices, all_faces, count = [np.zeros((0, 3))], [np.zeros((0, 3), np.int64)], 0
    for vertices, faces, placement in bodies:
        faces = triangulate(vertices, Polygons(np.full(len(faces), 3), faces.ravel()), filename)
        is_mirrored = np.linalg.det(placement[:3, :3]) < 0
        all_vertices.append(transform(placement, np.asarray(vertices, float)))
        all_faces.append((faces[:, ::-1] if is_mirrored else faces) + count)
        count += len(vertices)
    return np.concatenate(all_vertices), np.concatenate(all_faces)
