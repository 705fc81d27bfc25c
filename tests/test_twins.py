import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from benchmarks.bop import Dataset
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import angle_between, invert, pose, transform, turn
from partpose.services.geometry.symmetry import Symmetry
from partpose.services.geometry.symmetry_search import find_symmetry
from partpose.services.geometry.twins import MOST_TWINS, find_twins
from partpose.services.geometry.twins_field import Samples, align, coinciding, field
from partpose.services.simulation.samples import pocket_plate, sample
from partpose.services.simulation.solids import block, prism, ring, rod, to_mesh

X, Y, Z = np.eye(3)


def apart(mesh, symmetry, first, second):
    """The furthest that a vertex lies from itself under two motions, the symmetry aside."""
    return np.linalg.norm(transform(symmetry.nearest(first, second) - second, mesh.vertices), axis=1).max()


def twins_in_a_random_frame(mesh, seed):
    return turns_in_a_random_frame(mesh, seed)[1]


def turns_in_a_random_frame(mesh, seed):
    """The symmetry's turns and the twins, found in another frame and brought back."""
    rng = np.random.default_rng(seed)
    T_file_part = pose(Rotation.random(None, rng).as_matrix(), rng.uniform(-2000, 2000, 3))
    moved = Mesh(transform(T_file_part, mesh.vertices), mesh.faces)
    symmetry = find_symmetry(moved)
    return [invert(T_file_part) @ motions @ T_file_part for motions in (symmetry.turns, find_twins(moved, symmetry))]


EXPECTED = {
    "gear": [turn(Z * tooth * 2 * np.pi / 14) for tooth in range(1, 14)],
    "pocket_plate": [turn(axis * np.pi, (42, 27, 5)) for axis in (X, Y, Z)],
    "step_block": [turn(Z * np.pi, (38, 22, 0))],
    "flange": [turn(X * np.pi, (0, 0, 4))],
    "shaft": [turn(X * np.pi, (0, 0, 50))],
}


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("seed", range(2))
def test_the_obvious_twins_come_first_and_are_well_aligned(name, seed):
    mesh, expected = sample(name), EXPECTED[name]
    symmetry, twins = find_symmetry(mesh), twins_in_a_random_frame(mesh, seed)
    for motion in expected:
        assert min(apart(mesh, symmetry, twin, motion) for twin in twins[: len(expected) + 2]) < 0.2
    every = [np.eye(4), *twins]
    assert min(apart(mesh, symmetry, a, b) for index, a in enumerate(every) for b in every[:index]) > 2
    assert len(twins) <= MOST_TWINS + 14 * (name == "gear")
    np.testing.assert_allclose(np.linalg.det(twins), 1)


def test_a_very_fine_mesh_has_the_same_twins():
    fine = to_mesh(pocket_plate(float).refine(50))
    twins = twins_in_a_random_frame(fine, 0)[:3]
    assert (
        max(min(apart(fine, Symmetry(), twin, motion) for twin in twins) for motion in EXPECTED["pocket_plate"]) < 0.2
    )


def test_two_equal_faces_are_swapped():
    mesh = to_mesh(block((60, 40, 5)) + block((60, 5, 40)) + block((9, 30, 22)))
    swap = turn((Y + Z) / 2**0.5 * np.pi, (30, 0, 0))
    assert min(apart(mesh, Symmetry(), twin, swap) for twin in twins_in_a_random_frame(mesh, 0)[:4]) < 0.3


def test_a_near_revolution_is_sampled_all_round():
    mug = to_mesh(rod(70, 90) - rod(62, 90, (0, 0, 5)) + block((25, 10, 50), (33, -5, 20)))
    spins = [T for T in twins_in_a_random_frame(mug, 0) if T[2, 2] > 0.99]
    assert 5 <= len(spins) <= 14
    for angle in np.linspace(0, 2 * np.pi, 36):
        assert min(angle_between(T, turn(Z * angle)) for T in [np.eye(4), *spins]) < np.radians(35)


@pytest.mark.parametrize("teeth", [47, 120, 173])
def test_a_gear_with_a_keyway_has_a_twin_for_every_tooth(teeth):
    outline = ring(4 * teeth, 1) * np.tile([58, 60, 60, 58], teeth)[:, None]
    gear = to_mesh(prism(outline, 10) - rod(20, 12, (0, 0, -1)) - block((13, 6, 12), (0, -3, -1)))
    turns, twins = turns_in_a_random_frame(gear, teeth)  # either of two flips, a tooth apart, may pass for its symmetry
    placements = (np.array([np.eye(4), *twins])[:, None] @ turns).reshape(-1, 4, 4)
    assert len(placements) < 2 * teeth + 40
    rim = np.array([[60, 0, 0, 1], [0, 60, 10, 1], [-60, 0, 0, 1]]).T
    flip = turn(np.array([np.cos(3 * np.pi / 4 / teeth), np.sin(3 * np.pi / 4 / teeth), 0]) * np.pi, (0, 0, 5))
    for tooth in range(teeth):
        for side in (np.eye(4), flip):
            wanted = turn(Z * tooth * 2 * np.pi / teeth) @ side
            assert np.linalg.norm((placements - wanted) @ rim, axis=1).max(axis=1).min() < 0.5


def test_parts_without_twins():
    washer = sample("washer")
    assert find_twins(washer, find_symmetry(washer)).shape == (0, 4, 4)
    assert find_twins(washer, Symmetry(spherical=True)).shape == (0, 4, 4)


def test_the_field_pairs_what_coincides_and_pulls_a_fit_home():
    mesh = to_mesh(block((60, 40, 20), (-30, -20, -10)))
    points, faces = mesh.sample(20000)
    dense = Samples(points, mesh.normals[faces], np.zeros(len(points), bool))
    part, probes = field(dense, 75.0), Samples(*(values[:400] for values in dense))
    found = coinciding(part, probes, pose(translation=(0, 0, 1.5))[None], 1.0)[0]
    np.testing.assert_array_equal(found, probes.directions[:, 2] == 0)
    motions = (turn(np.array([0.05, -0.04, 0.06])) @ pose(translation=(2, -1, 1)))[None]
    shares = align(part, probes, np.arange(400)[None], motions, np.linspace(9, 1, 10))
    assert shares[0] == 1
    np.testing.assert_allclose(motions[0], np.eye(4), atol=1e-3)


@pytest.mark.parametrize("name", ["poly", "machined"])
def test_every_lookalike_of_a_data_set_is_a_symmetry_or_an_early_twin(test_data, name):
    dataset = Dataset(test_data / name)
    instances = [instance for frame in dataset.frames for instance in frame.instances if len(instance.poses) > 1]
    assert instances
    for number in {instance.part for instance in instances}:
        loaded = trimesh.load_mesh(dataset.parts[number].path)
        mesh = Mesh(np.array(loaded.vertices), np.array(loaded.faces, np.int32))
        symmetry = find_symmetry(mesh)
        known = [np.eye(4), *find_twins(mesh, symmetry)[:6]]
        lookalikes = [invert(i.poses[0]) @ T for i in instances if i.part == number for T in i.poses[1:]]
        assert max(min(apart(mesh, symmetry, T, lookalike) for T in known) for lookalike in lookalikes) < 0.6
