from itertools import combinations

import numpy as np
import pytest
import trimesh
from manifold3d import Manifold, Mesh64
from scipy.spatial import Delaunay

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.poses import invert, pose, transform
from partpose.services.simulation.heaps import in_bin, remove, shake
from partpose.services.simulation.random_parts import random_part, stranger
from partpose.services.simulation.rounding import rounded
from partpose.services.simulation.samples import MACHINED, POLYHEDRA, sample
from partpose.services.simulation.scenes import Item, Scene, on_table, overhead, resting_pose
from partpose.services.simulation.solids import block, to_mesh

NAMED = [(name, sample(name)) for name in POLYHEDRA + MACHINED]


def solid(mesh, T=None):
    vertices = mesh.vertices if T is None else transform(T, mesh.vertices)
    return Manifold(Mesh64(np.array(vertices), mesh.faces.astype(np.uint64)))


def assert_nothing_overlaps(scene):
    solids = [solid(item.mesh, item.T_world_part) for item in scene.items] + [solid(m) for m in scene.fixtures[1:]]
    assert max((a ^ b).volume() for a, b in combinations(solids, 2)) < 0.01  # mm³: a corner may graze
    assert min(s.bounding_box()[2] for s in solids) == pytest.approx(0, abs=1e-6)


def test_parts_are_distinct_closed_solids_of_one_piece():
    meshes = [mesh for _, mesh in NAMED] + [make(seed) for make in (random_part, stranger) for seed in range(60)]
    solids = [solid(mesh) for mesh in meshes]
    assert all(len(s.decompose()) == 1 and s.volume() > 1000 for s in solids)
    assert len({round(s.volume(), 2) for s in solids}) == len(solids)
    np.testing.assert_array_equal(random_part(7).vertices, random_part(7).vertices)


@pytest.mark.parametrize("name", ["wedge", "bracket", "bent_sheet", "bearing_block"])
def test_a_resting_part_has_its_centre_of_mass_over_its_footprint(name):
    mesh, rng, heights = sample(name), np.random.default_rng(0), set()
    for _ in range(12):
        vertices = transform(resting_pose(mesh, rng), mesh.vertices)
        centre = trimesh.Trimesh(vertices, mesh.faces).center_mass
        assert vertices[:, 2].min() == pytest.approx(0, abs=1e-6)
        assert Delaunay(vertices[vertices[:, 2] < 1e-6, :2]).find_simplex(centre[:2]) >= 0
        heights.add(round(centre[2], 3))
    assert len(heights) > 1


def test_parts_on_a_table_lie_apart_even_if_the_area_is_too_small():
    assert_nothing_overlaps(on_table(NAMED, 3, area_mm=(50, 50)))


@pytest.mark.parametrize("name", ["bracket", "bent_sheet", "gear", "shaft", "l_block"])
def test_no_part_of_a_heap_passes_through_another(name):
    heap = in_bin([(name, sample(name))] * 12, seed=5)
    fewer, shaken = remove(heap, 0), shake(heap, 1)
    for scene in (heap, fewer, shaken):
        assert_nothing_overlaps(scene)
    assert (len(fewer.items), len(shaken.items), shaken.bin_mm) == (11, 12, heap.bin_mm)
    assert not np.allclose(shaken.items[0].T_world_part, heap.items[0].T_world_part)
    box = heap.bin_box(np.eye(4))
    for item in heap.items:
        inside = transform(invert(box.T_camera_box) @ item.T_world_part, item.mesh.vertices)
        assert (np.abs(inside[:, :2]) <= box.size_mm[:2] / 2 + 1e-9).all()


def test_a_part_sinks_when_the_one_below_is_taken():
    plate = to_mesh(block((40, 40, 10), (-20, -20, 0)))
    stack = Scene(tuple(Item("plate", plate, pose(translation=(0, 0, z))) for z in (0, 10)), (100, 100, 50))
    np.testing.assert_allclose(remove(stack, 0).items[0].T_world_part, np.eye(4), atol=1e-9)


def test_a_part_too_large_for_its_bin_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        in_bin(NAMED[:1], size_mm=(20, 20, 20))


def test_visible_fractions_count_what_is_covered_or_out_of_frame():
    sheet = to_mesh(block((80, 80, 0.01), (-40, -40, 0)))
    spots = (0, 0, 0), (20, 0, 0.02), (0, 150, 0)
    scene = Scene(tuple(Item("sheet", sheet, pose(translation=spot)) for spot in spots))
    truths = scene.truth(Camera.centred(400, 300, 600.0), overhead(600, 0))
    assert [truth.visible_fraction for truth in truths] == pytest.approx([0.25, 1, 0.5], abs=0.02)
    np.testing.assert_allclose(truths[2].T_camera_part[:3, 3], (0, -150, 600), atol=1e-9)


def test_rounding_takes_off_the_edges_and_leaves_the_faces():
    cube = solid(rounded(to_mesh(block((20, 20, 20))), 2))
    assert cube.bounding_box() == pytest.approx((0, 0, 0, 20, 20, 20), abs=0.02)
    assert cube.volume() == pytest.approx(16**3 + 6 * 16**2 * 2 + 3 * 16 * np.pi * 4 + np.pi * 32 / 3, rel=0.01)
