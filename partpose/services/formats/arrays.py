"""Named arrays as bytes, for storage: NumPy's own uncompressed .npz, which holds no pickle."""

import io
from collections.abc import Mapping

import numpy as np

from partpose.services.geometry.mesh import Mesh


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **arrays)
    return stream.getvalue()


def unpack(data: bytes) -> dict[str, np.ndarray]:
    """What `pack` was given, as writable arrays. A checksum catches damage."""
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return dict(archive)


def mesh_to_arrays(mesh: Mesh) -> dict[str, np.ndarray]:
    return {"vertices": mesh.vertices, "faces": mesh.faces, "repairs": np.array(mesh.repairs, str)}


def mesh_from_arrays(arrays: Mapping[str, np.ndarray]) -> Mesh:
    return Mesh(arrays["vertices"], arrays["faces"], tuple(arrays["repairs"].tolist()))
