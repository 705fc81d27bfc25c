"""The triangles of a GLB's scene, for NumPy to read.

trimesh's reader passes over triangle fans, sparse accessors and a node that also holds a camera.
"""

import base64
import json
import struct
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

from partpose.services.errors import InputError
from partpose.services.formats import limits
from partpose.services.formats.assemblies import Geometry, joined
from partpose.services.formats.files import cut_short, reading
from partpose.services.geometry.poses import pose

# Extensions that change where the triangles are. A reader that ignored them would return another shape.
GEOMETRY_EXTENSIONS = ("draco", "meshopt", "gpu_instancing", "node_visibility")
TRIANGLES, STRIP, FAN = 4, 5, 6  # a primitive's `mode`; the others are points and lines
TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}


def read_glb(data: bytes, filename: str) -> Geometry:
    """In the file's own numbers."""
    with reading(filename, "GLB"):
        magic, _, length, json_length = struct.unpack_from("<4sIII", data)
        if magic != b"glTF":
            raise ValueError("it does not start with `glTF`")
        if len(data) < length:
            raise cut_short(filename, "it has fewer bytes than its header states")
        header = json.loads(data[20 : 20 + json_length])
        _check_header(header, filename)
        binary = memoryview(data)[28 + json_length : length]
        uris = [buffer.get("uri") for buffer in header.get("buffers", [])]
        buffers = [memoryview(base64.b64decode(uri.partition(",")[2])) if uri else binary for uri in uris]

        @cache  # a mesh may be placed many times
        def bodies(mesh: int) -> list[tuple[np.ndarray, np.ndarray]]:
            primitives = header["meshes"][mesh]["primitives"]
            return [_body(header, buffers, each) for each in primitives if each.get("mode", TRIANGLES) >= TRIANGLES]

        return joined(((*body, T) for mesh, T in _placed(header, filename) for body in bodies(mesh)), filename)


def _check_header(header: dict, filename: str) -> None:
    for name in header.get("extensionsUsed", []):
        if any(word in name for word in GEOMETRY_EXTENSIONS):
            raise InputError(f"{filename!r} uses {name[:40]!r}. Export it without that extension.")
    if any("uri" in buffer and not buffer["uri"].startswith("data:") for buffer in header.get("buffers", [])):
        raise InputError(f"{filename!r} keeps its geometry in another file. Export one self-contained GLB.")
    counts = [accessor["count"] for accessor in header.get("accessors", [])]
    limits.check_mesh(filename, vertices=max(counts, default=0))
    limits.check_unpacked(filename, 12 * sum(counts))


def _placed(header: dict, filename: str) -> Iterator[tuple[int, np.ndarray]]:
    """Each mesh of the scene, with its (4, 4) placement."""
    unseen, triangles = dict(enumerate(header.get("nodes", []))), 0
    pending = [(root, np.eye(4)) for root in header.get("scenes", [{}])[header.get("scene", 0)].get("nodes", [])]
    for number, T_scene_parent in pending:
        if (node := unseen.pop(number, None)) is None:
            raise ValueError("its nodes are no tree")
        own = pose(
            Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix(), node.get("translation", (0, 0, 0))
        )
        own = np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else own * [*node.get("scale", (1, 1, 1)), 1]
        pending += [(child, T_scene_parent @ own) for child in node.get("children", [])]
        if "mesh" not in node:
            continue
        mesh = header["meshes"][node["mesh"]]
        if "skin" in node or any(node.get("weights", mesh.get("weights", []))):
            raise InputError(f"{filename!r} uses a skin or morph targets. Export its triangles in their final place.")
        for each in mesh["primitives"]:
            triangles += header["accessors"][each.get("indices", each["attributes"]["POSITION"])]["count"] // 3
        limits.check_mesh(filename, triangles)
        yield node["mesh"], T_scene_parent @ own


def _body(header: dict, buffers: list[memoryview], primitive: dict) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) vertices and (F, 3) faces."""
    vertices = _values(header, buffers, header["accessors"][primitive["attributes"]["POSITION"]], 3)
    corners = np.arange(len(vertices))
    if "indices" in primitive:
        corners = _values(header, buffers, header["accessors"][primitive["indices"]], 1)[:, 0]
    if primitive.get("mode", TRIANGLES) == TRIANGLES:
        return vertices, corners.reshape(-1, 3)
    at = np.arange(len(corners) - 2)
    places = {STRIP: (at, at + 1 + at % 2, at + 2 - at % 2), FAN: (0 * at, at + 1, at + 2)}[primitive["mode"]]
    return vertices, corners[np.column_stack(places)]


def _values(header: dict, buffers: list[memoryview], accessor: dict, width: int) -> np.ndarray:
    """(count, width). NumPy refuses an accessor that runs past its buffer."""
    kind, shape = np.dtype(TYPES[accessor["componentType"]]), (accessor["count"], width)
    values = np.zeros(shape, kind)
    if "bufferView" in accessor:
        view = header["bufferViews"][accessor["bufferView"]]
        stored = buffers[view["buffer"]][view.get("byteOffset", 0) :][: view["byteLength"]]
        row = width * kind.itemsize
        starts = sliding_window_view(np.frombuffer(stored, np.uint8)[accessor.get("byteOffset", 0) :], row)
        values = starts[:: view.get("byteStride", row)][: shape[0]].copy().view(kind).reshape(shape)
    if sparse := accessor.get("sparse"):
        alike = {"count": sparse["count"], "componentType": accessor["componentType"]}
        changed = _values(header, buffers, alike | sparse["indices"], 1)[:, 0]
        values[changed] = _values(header, buffers, alike | sparse["values"], width)
    return np.maximum(values / np.iinfo(kind).max, -1) if accessor.get("normalized") else values
