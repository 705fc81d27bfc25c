"""What a GLB or 3MF holds beside plain triangles is never taken for the part, nor lost from it."""

import io
import json
import struct
import zipfile

import numpy as np
import pytest
import trimesh

from partpose.services.errors import InputError
from partpose.services.formats.gltf import read_glb
from partpose.services.formats.meshes import read_mesh
from tests.formats import writers

BOX = trimesh.creation.box((20, 30, 40))


def packed(header, binary):
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN") + binary
    return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body


def glb(change):
    """Of two boxes, with `change(header, second primitive)` made."""
    data = trimesh.Scene([BOX, BOX.copy().apply_translation((50, 0, 0))]).export(file_type="glb")
    length = struct.unpack_from("<I", data, 12)[0]
    header = json.loads(data[20 : 20 + length])
    change(header, header["meshes"][1]["primitives"][0])
    return packed(header, data[28 + length :])


def corners_read(arrays, accessor, mode, nodes=({"mesh": 0},)):
    """Of one primitive without indices. Each array is a buffer view, with its rows' length as the stride."""
    starts = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    views = [
        {"buffer": 0, "byteOffset": start, "byteLength": array.nbytes, "byteStride": array.strides[0]}
        for start, array in zip(starts, arrays, strict=False)
    ]
    header = {"buffers": [{"byteLength": starts[-1]}], "bufferViews": views, "scenes": [{"nodes": [0]}], "nodes": nodes}
    header["accessors"] = [{"type": "VEC3", "componentType": 5126, "count": len(arrays[0])} | accessor]
    header["meshes"] = [{"primitives": [{"attributes": {"POSITION": 0}, "mode": mode}]}]
    geometry = read_glb(packed(header, b"".join(array.tobytes() for array in arrays)), "a.glb")
    return geometry.vertices[geometry.faces]


POINTS = np.float32([[0, 0, 0], [9, 0, 0], [9, 7, 1], [0, 8, 2], [-5, 4, 3]])
FAN = [[0, 1, 2], [0, 2, 3], [0, 3, 4]]


def test_a_glb_s_fans_and_strips_are_triangles():
    interleaved = np.hstack([POINTS, -POINTS])
    for mode, faces in (6, FAN), (5, [[0, 1, 2], [1, 3, 2], [2, 3, 4]]):
        np.testing.assert_array_equal(corners_read([interleaved], {"bufferView": 0}, mode), POINTS[faces])


def test_a_glb_s_sparse_and_normalized_accessors_give_their_values():
    sparse = {"count": 4, "indices": {"bufferView": 1, "componentType": 5123}, "values": {"bufferView": 2}}
    arrays = [POINTS * 3, np.uint16([1, 2, 3, 4]), POINTS[1:]]
    for base in {"bufferView": 0}, {}:
        np.testing.assert_array_equal(corners_read(arrays, base | {"sparse": sparse}, 6), POINTS[FAN])
    normalized = {"bufferView": 0, "componentType": 5122, "normalized": True}
    np.testing.assert_allclose(corners_read([np.int16(POINTS)], normalized, 6), POINTS[FAN] / 32767)


def test_a_glb_s_nodes_scale_then_turn_then_shift():
    parent = {"matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 50, 1], "children": [1]}
    child = {"mesh": 0, "scale": [2, 1, 1], "rotation": [0, 0, 0.5**0.5, 0.5**0.5], "translation": [5, 0, 0]}
    x, y, z = POINTS.T
    expected = np.column_stack([5 - y, 2 * x, z + 50])[FAN]
    np.testing.assert_allclose(corners_read([POINTS], {"bufferView": 0}, 6, [parent, child]), expected, atol=1e-9)


def positions(header, primitive):
    return header["accessors"][primitive["attributes"]["POSITION"]]


def with_camera(header, _):
    header["cameras"] = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1, "aspectRatio": 1}}]
    header["nodes"][-1]["camera"] = 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda *both: positions(*both).update(count=9), "cannot be read"),
        (lambda header, _: header["nodes"][-1].update(children=[0]), "no tree"),
        (lambda header, _: header["meshes"][1].update(weights=[0, 0.5]), "morph targets"),
        (lambda header, _: header["nodes"][-1].update(skin=0), "skin"),
        (lambda header, _: header.update(extensionsUsed=["KHR_node_visibility"]), "visibility"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_glb_that_cannot_be_read_whole_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        read_mesh(glb(change), "a.glb", "mm")


def test_a_glb_s_lines_cameras_and_resting_morph_targets_change_nothing():
    assert len(read_mesh(glb(with_camera), "a.glb", "mm").faces) == 24
    assert len(read_mesh(glb(lambda _, primitive: primitive.update(mode=1)), "a.glb", "mm").faces) == 12
    assert len(read_mesh(glb(lambda header, _: header["meshes"][1].update(weights=[0])), "a.glb", "mm").faces) == 24


def package(old="", new="", settings="", **parts):
    model = zipfile.ZipFile(io.BytesIO(writers.three_mf(BOX.vertices, BOX.faces, **parts))).read("3D/3dmodel.model")

    def save(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("3D/3dmodel.model", model.decode().replace(old, new))
            archive.writestr("Metadata/model_settings.config", settings)

    return writers.saved(save)


def requiring(extension):
    namespace = f"http://schemas.microsoft.com/3dmanufacturing/{extension}/2015/06"
    return package("<model ", f'<model xmlns:e="{namespace}" requiredextensions="e" ')


@pytest.mark.parametrize("kind", ["other", "support", "solidsupport"])
def test_a_3mf_s_aids_are_left_out_and_reported(kind):
    aid = f'<object id="2" type="{kind}"><components><component objectid="1" transform="2 0 0 0 2 0 0 0 2 0 0 0"/>'
    data = package(objects=aid + "</components></object>", build='<item objectid="1"/><item objectid="2"/>')
    mesh = read_mesh(data, "a.3mf")
    assert np.ptp(mesh.vertices, axis=0).tolist() == [20, 30, 40] and "Left out 1" in mesh.repairs[0]


def test_a_3mf_whose_triangles_are_not_the_part_is_refused():
    assert len(read_mesh(requiring("production"), "a.3mf").faces) == 12
    for data, cause in [
        (requiring("slice"), "requires the extension.*slice"),
        (package("</mesh>", "<b:beamlattice/></mesh>"), "beamlattice"),
        (package(settings='<part id="2" subtype="negative_part"/>'), "negative_part"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_mesh(data, "a.3mf")


@pytest.mark.parametrize(("scale", "units", "size"), [(0.002, "mm", "0.11 mm"), (1.2, "m", "64.62 m")])
def test_a_model_of_an_absurd_size_is_refused(scale, units, size):
    for name, data in (
        ("a.ply", writers.ply(BOX.vertices * scale, BOX.faces)),
        ("a.npy", writers.npy(BOX.vertices * scale)),
    ):
        with pytest.raises(InputError, match=f"`units` {units}.*{size} across"):
            read_mesh(data, name, units)
