"""Ways in which models make tools of this kind fail. All with default settings."""

import numpy as np
import pytest
import trimesh

from partpose.services.errors import InputError
from partpose.services.formats.meshes import read_mesh
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import angle_between, invert, pose, transform, turn
from partpose.services.simulation.samples import sample, stl_bytes
from partpose.services.simulation.scenes import Item, overhead
from partpose.services.simulation.solids import block, rod, to_mesh
from tests.depth.workshop import ABOVE, FLIP, error, find, laid, learn, look, model, only

BRACKET = laid("bracket")
ON_ITS_SIDE = turn(np.array([0, np.pi / 2, 0]))


def uploaded(mesh, units="mm", scale=1.0):
    return learn("part", read_mesh(stl_bytes(Mesh(mesh.vertices * scale, mesh.faces)), "part.stl", units))


def moved(mesh, T):
    return Mesh(transform(T, mesh.vertices), mesh.faces)


@pytest.mark.parametrize(("units", "scale"), [("m", 0.001), ("inch", 1 / 25.4)])
def test_declared_units_give_the_same_pose(units, scale):
    found = only(find(look([BRACKET]), uploaded(BRACKET.mesh, units, scale)))
    assert error("bracket", found.T_camera_part, ABOVE @ BRACKET.T_world_part) < 0.4


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_a_part_of_absurd_size_is_refused_naming_the_units_even_beside_good_ones(scale):
    with pytest.raises(InputError, match=r"'part'.*units"):
        find(look([BRACKET]), "bracket", learn("part", Mesh(BRACKET.mesh.vertices * scale, BRACKET.mesh.faces)))


@pytest.mark.parametrize("fault", ["all reversed", "a third reversed", "open"])
def test_a_badly_wound_or_open_mesh_gives_the_same_pose(fault):
    faces = BRACKET.mesh.faces.copy()
    if fault == "open":
        faces = faces[BRACKET.mesh.normals[:, 2] > -0.99]
    else:
        step = 1 if fault == "all reversed" else 3
        faces[::step] = faces[::step, ::-1]
    trained = uploaded(Mesh(BRACKET.mesh.vertices, faces))
    assert trained.part.mesh.repairs
    assert error("bracket", only(find(look([BRACKET]), trained)).T_camera_part, ABOVE @ BRACKET.T_world_part) < 0.4


def test_a_far_origin_gives_the_pose_of_the_files_own_frame():
    T_file_part = turn(np.array([0.3, 1.0, -2.0]), (1500, -900, 700))
    trained = learn("far", moved(BRACKET.mesh, T_file_part))
    found = only(find(look([BRACKET]), trained))
    assert error(trained, found.T_camera_part, ABOVE @ BRACKET.T_world_part @ invert(T_file_part)) < 0.4


@pytest.mark.parametrize("form", ["12 triangles", "50,000", "slivers"])
def test_a_box_gives_the_same_pose_however_it_is_cut_into_triangles(form):
    box = block((70, 44, 25))
    cut = {
        "12 triangles": box,
        "50,000": box.refine(65),
        "slivers": block((70, 4400, 25)).refine_to_length(60).scale((1, 0.01, 1)),
    }
    trained, item = learn("box", to_mesh(cut[form])), laid("box", to_mesh(box))
    assert len(trained.ranging.faces.centres) == 6
    assert error(trained, only(find(look([item]), trained)).T_camera_part, ABOVE @ item.T_world_part) < 0.5


@pytest.mark.parametrize(("name", "attitude"), [("shaft", ON_ITS_SIDE), ("hex_nut", None)])
def test_a_symmetric_part_keeps_one_pose_from_frame_to_frame(name, attitude):
    T_file_part = turn(np.array([0.5, -0.2, 0.9]), (40, 80, -30))
    trained, item = learn(name, moved(sample(name), T_file_part)), laid(name, attitude=attitude)
    assert not trained.part.symmetry.trivial
    poses = [only(find(look([item], seed), trained)).T_camera_part for seed in range(20)]
    assert max(error(trained, T, ABOVE @ item.T_world_part @ invert(T_file_part)) for T in poses) < 0.7
    assert max(np.degrees(angle_between(T, poses[0])) for T in poses) < 2


def test_a_pocket_decides_the_pose_when_it_shows_and_leaves_it_ambiguous_when_not():
    up, down = laid("pocket_plate"), laid("pocket_plate", attitude=FLIP)
    assert error("pocket_plate", only(find(look([up]), "pocket_plate")).T_camera_part, ABOVE @ up.T_world_part) < 0.4
    (found,) = find(look([down]), "pocket_plate").detections
    assert found.ambiguous and not found.accepted and found.reason
    poses = [found.T_camera_part] + [rival.T_camera_part for rival in found.rivals]
    assert min(error("pocket_plate", T, ABOVE @ down.T_world_part) for T in poses) < 0.6


def test_only_the_keyway_tells_a_gears_teeth_apart():
    accepted = 0
    for spin in (0.1, 1.3, 2.9, 4.4):  # in some the projector's shadow fills the keyway, and leaves rivals
        item = laid("gear", spin=spin)
        (found,) = find(look([item]), "gear").detections
        assert error("gear", found.T_camera_part, ABOVE @ item.T_world_part) < 0.6
        assert found.accepted or found.rivals
        accepted += found.accepted
    assert accepted >= 1


@pytest.mark.parametrize(("name", "attitude"), [("bent_sheet", None), ("bent_sheet", FLIP), ("washer", None)])
def test_thin_parts_are_found(name, attitude):
    item = laid(name, attitude=attitude)
    assert error(name, only(find(look([item]), name)).T_camera_part, ABOVE @ item.T_world_part) < 0.5


@pytest.mark.parametrize("name", ["bracket", "flange", "l_block", "shaft"])
def test_a_look_alike_a_tenth_larger_is_not_the_part(name):
    larger = Mesh(sample(name).vertices * 1.1, sample(name).faces)
    findings = find(look([laid(name, larger, attitude=ON_ITS_SIDE if name == "shaft" else None)]), name)
    assert (findings.outcome, findings.detections) == ("no_match", [])


@pytest.mark.parametrize("spin", [0.4, 2.0, 3.9])
def test_a_mirror_image_is_not_the_part(spin):
    mirrored = Mesh(BRACKET.mesh.vertices * (1, -1, 1), BRACKET.mesh.faces[:, ::-1].copy())
    findings = find(look([laid("mirror", mirrored, spin=spin)]), "bracket")
    assert (findings.outcome, findings.detections) == ("no_match", [])


def test_shafts_a_millimetre_apart_are_named_rightly_or_called_ambiguous():
    meshes = {f"{d} mm": to_mesh(rod(d, 60) + rod(12, 85)) for d in (20, 21)}
    models = [learn(name, mesh) for name, mesh in meshes.items()]
    for seed in range(8):
        name = list(meshes)[seed % 2]
        (found,) = find(look([laid(name, meshes[name], spin=seed, attitude=ON_ITS_SIDE)], seed), *models).detections
        assert found.model == name or (found.ambiguous and name in [rival.model for rival in found.rivals])


def test_parts_of_20_and_500_mm_are_found_in_one_scan():
    nut, big = sample("hex_nut"), sample("l_block")
    meshes = {
        "nut": Mesh(nut.vertices * 0.42, nut.faces),
        "big": Mesh(big.vertices * 500 / model("l_block").part.diameter, big.faces),
    }
    models = {name: learn(name, mesh) for name, mesh in meshes.items()}
    items = {"nut": laid("nut", meshes["nut"], at=(330, 150)), "big": laid("big", meshes["big"], at=(-60, 0), spin=0.2)}
    view = overhead(1400, 10)
    findings = find(look(items.values(), view=view, camera=Camera.centred(1600, 1200, 2400.0)), *models.values())
    assert sorted(d.model for d in findings.detections if d.accepted) == ["big", "nut"]
    for found in findings.detections:
        assert error(models[found.model], found.T_camera_part, view @ items[found.model].T_world_part) < 0.8


def test_a_sphere_gets_an_answer():
    ball = trimesh.creation.icosphere(4, 25)
    mesh = Mesh(np.array(ball.vertices), np.int32(ball.faces))
    item = Item("ball", mesh, pose(translation=(10, 0, 25)))
    found = only(find(look([item]), learn("ball", mesh)))
    assert np.linalg.norm(found.T_camera_part[:3, 3] - (ABOVE @ item.T_world_part)[:3, 3]) < 0.3


def test_300000_triangles_and_5_megapixels_are_reduced_to_a_bounded_size():
    fine = trimesh.remesh.subdivide_to_size(BRACKET.mesh.vertices, BRACKET.mesh.faces, 0.62, max_iter=12)
    trained = uploaded(Mesh(fine[0], np.int32(fine[1])))
    assert len(trained.part.mesh.faces) > 300_000
    assert sum(array.nbytes for array in trained.ranging.to_arrays().values()) < 12e6
    findings = find(look([BRACKET], camera=Camera.centred(2592, 1944, 3400.0)), trained)
    assert findings.stats["points"] > 4.5e6
    assert error("bracket", only(findings).T_camera_part, ABOVE @ BRACKET.T_world_part) < 0.4
