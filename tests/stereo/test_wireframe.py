import json
from collections import Counter

import numpy as np
import pytest
import trimesh

from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import transform
from partpose.services.geometry.symmetry import Symmetry
from partpose.services.geometry.views import view_directions
from partpose.services.parts import Part
from partpose.services.simulation.solids import block, rod, to_mesh, turned
from partpose.services.stereo import creases, curves
from partpose.services.stereo import wireframe as columns
from partpose.services.stereo.model import StereoModel, train
from partpose.services.stereo.visibility import DISTANCE, VIEWS
from tests.stereo.studio import model


def converted(mesh):
    return Mesh(np.array(mesh.vertices, float), np.array(mesh.faces, np.int32))


def features_of(mesh):
    bends = creases.find_bends(mesh)
    return columns.build_wireframe(mesh, bends, mesh, bends, np.linalg.norm(np.ptp(mesh.vertices, axis=0)))[1]


def kinds_of(mesh):
    return Counter(curves.KINDS[int(kind)] for kind in features_of(mesh)[:, columns.KIND])


def plain(mesh):
    return train(Part("part", mesh, Symmetry(), np.zeros((0, 4, 4))).centred)


@pytest.mark.parametrize("subdivisions", [0, 6])
def test_a_box_has_twelve_lines_however_it_is_cut_up(subdivisions):
    box = trimesh.creation.box((60, 40, 25))
    for _ in range(subdivisions):
        box = box.subdivide()
    lines = plain(converted(box)).describe()["features"]
    assert [line["kind"] for line in lines] == ["line"] * 12
    assert sorted(line["length_mm"] for line in lines) == [25] * 4 + [40] * 4 + [60] * 4


def test_slivers_add_no_lines():
    assert kinds_of(converted(trimesh.creation.box((200, 6, 5)).subdivide_to_size(30))) == {"line": 12}


@pytest.mark.parametrize("sections", [12, 32, 200])
def test_a_cylinder_has_rims_and_limbs_but_no_facet_lines(sections):
    mesh = converted(trimesh.creation.cylinder(10, 50, sections=sections))
    assert kinds_of(mesh) == {"circle": 2, "cylinder_limb": 1}
    np.testing.assert_allclose(features_of(mesh)[:, columns.RADIUS], 10, rtol=0.02)


def test_cones_spheres_and_arcs_are_told_apart():
    assert kinds_of(to_mesh(turned([(0, 0), (20, 0), (10, 30), (0, 30)]))) == {"circle": 2, "cone_limb": 1}
    assert set(kinds_of(converted(trimesh.creation.icosphere(3, 20)))) == {"silhouette"}
    half_round = rod(40, 10) ^ block((40, 20, 10), (-20, 0, 0))
    assert kinds_of(to_mesh(half_round)) == {"arc": 2, "line": 4, "cylinder_limb": 1}


def test_a_shallow_crease_between_flat_faces_is_a_line():
    roof = trimesh.convex.convex_hull(
        [(x, y, z) for x, z in ((-30, 0), (30, 0), (-30, 9), (0, 14), (30, 9)) for y in (0, 40)]
    )
    assert kinds_of(converted(roof)) == {"line": 15}


def test_faint_lettering_is_left_out_and_a_tight_fillet_is_one_line():
    assert kinds_of(to_mesh(block((80, 50, 20)) + block((20, 10, 0.1), (30, 20, 20)))) == {"line": 12}
    filleted = sum((rod(3, 30, (x, y, 0)) for x in (0, 70) for y in (0, 40)), rod(3, 30)).hull()
    assert kinds_of(to_mesh(filleted))["blunt_line"] == 4


def test_an_open_sheet_has_its_rim():
    sheet = Mesh(np.array([(0, 0, 0), (50, 0, 0), (50, 30, 0), (0, 30, 0)], float), np.int32([(0, 1, 2), (0, 2, 3)]))
    assert kinds_of(sheet) == {"line": 4}


def test_stored_views_agree_with_casting_rays():
    stereo = model("step_block").stereo
    wire, corners = stereo.wire, stereo.part.mesh.vertices[stereo.part.mesh.faces]
    points, agreeing = wire.samples[:, :3].astype(float), []
    for view in range(7, VIEWS, 100):
        rays = view_directions(VIEWS)[view] * DISTANCE * wire.diameter - points
        sides = np.broadcast_to(corners[:, 1:] - corners[:, :1], (len(points), len(corners), 2, 3))
        systems = np.concatenate([sides, np.broadcast_to(-rays[:, None, None], (*sides.shape[:2], 1, 3))], axis=2)
        a, b, far = np.linalg.solve(systems.swapaxes(2, 3), (points[:, None] - corners[:, 0])[..., None])[..., 0].T
        hidden = ((a > 0) & (b > 0) & (a + b < 1) & (far > 1e-5)).any(axis=0)
        agreeing.append(np.isin(np.arange(len(points)), wire.seen[wire.starts[view] : wire.starts[view + 1]]) != hidden)
    assert np.mean(agreeing) > 0.95  # the rest lie within a pixel of an outline, or point at the camera


def test_the_description_is_plain_and_in_the_files_frame():
    whole = model("bracket")
    told = json.loads(json.dumps(whole.stereo.describe(whole.part.mesh.centre), allow_nan=False))
    ends = np.array([feature["points"] for feature in told["features"] if feature["kind"] == "line"]).reshape(-1, 3)
    assert np.linalg.norm(ends[:, None] - whole.part.mesh.vertices, axis=2).min(axis=1).max() < 0.01
    assert sum(feature["kind"] == "circle" for feature in told["features"]) == 6
    assert any(view["partly_visible"] for view in told["views"])
    assert all(0 < len(view["visible"]) < len(told["features"]) for view in told["views"])


def test_a_model_comes_back_from_its_arrays():
    stereo = model("flange").stereo
    again = StereoModel.from_arrays(stereo.part, stereo.to_arrays())
    assert again.describe() == stereo.describe()
    np.testing.assert_equal(again.to_arrays(), stereo.to_arrays())


def test_a_circle_is_fitted_in_any_plane():
    T = trimesh.transformations.random_rotation_matrix(np.array([0.2, 0.5, 0.9]))
    T[:3, 3], angles = (5, -40, 12), np.linspace(0, 2, 9)
    centre, axis, radius, miss = curves.fit_circle(
        transform(T, 7 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]))
    )
    np.testing.assert_allclose([*centre, abs(axis @ T[:3, 2]), radius, miss], [5, -40, 12, 1, 7, 0], atol=1e-8)
