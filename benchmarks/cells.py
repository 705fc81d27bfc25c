"""Three simulated robot cells against a running server.

    python -m benchmarks.cells URL [bin] [wrist] [fixture] [--runs 10]

bin      A fixed range sensor, KUKA poses and proposed grasps. After hand-eye calibration, heaps of 12 are emptied.
wrist    A stereo rig on the wrist and UR poses. After hand-eye calibration, turned parts are picked from a table.
fixture  Four nests: one right, one 4 mm off, one empty and one covered.

Every error is against the simulator's truth, so it includes the error of the calibration.
"""

import argparse
import json
from collections import Counter

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.series import parse_with_series
from examples.simulated_bin import (
    BIN_MM,
    CALIBRATION,
    DEPTH_SCALE,
    T_BASE_WORLD,
    T_CAMERA_WORLD,
    SimulatedBin,
    calibration_stops,
    from_kuka,
    measure,
)
from partpose.client import Client
from partpose.services.formats.calibrations import to_native
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.poses import invert, pose, transform, turn
from partpose.services.geometry.symmetry_search import find_symmetry
from partpose.services.simulation.samples import sample
from partpose.services.simulation.scenes import WALL_MM, Item, Scene, on_table, overhead
from partpose.services.simulation.solids import block, to_mesh, turned
from partpose.services.simulation.stereo_camera import StereoCamera, photograph

DATABASE = "benchmark-cells"
BIN_PARTS = ("bracket", "flange", "step_block", "bent_sheet", "bearing_block")
PARTS_PER_BIN, MOST_SHAKES = 12, 8
CUP_MM, STEM_MM, BODY_MM = 4.0, 90.0, 25.0
BODY = {"shape": "cylinder", "radius_mm": BODY_MM, "length_mm": 60, "centre_mm": [0, 0, -STEM_MM - 30]}
CUP = {"kind": "suction", "diameter_mm": 2 * CUP_MM, "length_mm": STEM_MM, "body": [BODY]}
T_FLANGE_CAMERA = pose(translation=(-45, 70, 60)) @ turn(np.array([0.12, -0.03, 0.4]))
# The spindle's ends differ only by a groove: the hard case for telling which way round it lies.
SPINDLE = [(0, 0), (9, 0), (9, 10), (6.5, 10), (6.5, 15), (9, 15), (9, 80), (0, 80)]
NESTS = {"present": (-90, 60), "displaced": (70, 60), "absent": (-90, -70), "unseen": (70, -70)}


def add_part(client: Client, name: str, mesh: Mesh) -> None:
    if DATABASE not in client.databases() or name not in [model.name for model in client.models(DATABASE)]:
        client.add_model(DATABASE, name, (mesh.vertices, mesh.faces), "mm")


def in_cup(points: np.ndarray, margin_mm: float) -> np.ndarray:
    """Which tool-frame points the cup passes through on its way in, by more than the margin."""
    radii, heights = np.hypot(points[:, 0], points[:, 1]), -points[:, 2]
    return (heights > abs(margin_mm)) & (radii < np.where(heights > STEM_MM, BODY_MM, CUP_MM) - margin_mm)


def clear_bins(client: Client, runs: int) -> dict:
    add_part(client, "bracket", sample("bracket"))
    client.set_sensor("benchmark-bin", CALIBRATION, depth_scale=DEPTH_SCALE, working_distance_mm=650, discard=True)
    stops = [
        (client.recognise(depth, database=DATABASE, sensor="benchmark-bin", models="bracket").id, robot_pose)
        for depth, robot_pose in calibration_stops(sample("bracket"))
    ]
    hand_eye = client.calibrate_hand_eye("benchmark-bin", "fixed", stops, "kuka")
    T_base_box = T_BASE_WORLD @ pose(translation=(0, 0, BIN_MM[2] / 2))
    roi = {"frame": "base", "T_frame_box": T_base_box, "size_mm": BIN_MM, "wall_mm": WALL_MM}
    client.set_cell(
        "benchmark-bin",
        database=DATABASE,
        sensor="benchmark-bin",
        pose_format="kuka",
        roi=roi,
        gripper=CUP,
        max_results=1,
    )
    tally: Counter[str] = Counter()
    errors = [error for run in range(runs) for error in clear_bin(client, BIN_PARTS[run % len(BIN_PARTS)], run, tally)]
    return {
        "hand_eye_residual_mm": hand_eye["residual_mm"],
        "cleared": len(errors) / (runs * PARTS_PER_BIN),
        "median_error_mm": float(np.median(errors)),
        "worst_error_mm": max(errors),
        **{name: tally[name] for name in ("scans", "shakes", "collisions", "ended_empty", "wrongly_empty")},
    }


def clear_bin(client: Client, part: str, seed: int, tally: Counter[str]) -> list[float]:
    """How far each pick was from its grasp on the true part."""
    mesh = sample(part)
    add_part(client, part, mesh)
    proposed = client.propose_grasps(DATABASE, part, CUP, store=True)
    grasps = {grasp["name"]: np.array(grasp["T_part_tcp"]) for grasp in proposed}
    cell, copies, surface = (
        SimulatedBin(part, PARTS_PER_BIN, seed),
        find_symmetry(mesh).copies(3600),
        mesh.sample(5000)[0],
    )
    errors, shakes = [], 0
    while True:
        result = client.recognise(cell.scan(), cell="benchmark-bin", models=part).result
        tally["scans"] += 1
        if result.outcome == "empty":
            tally["wrongly_empty" if cell.scene.items else "ended_empty"] += 1
            return errors
        if not cell.scene.items:
            return errors + [np.inf] * len(result.picks)
        if result.picks:
            pick, before = result.picks[0], cell.scene.items
            T_part_tcp, T_tcp_world = cell.pick(pick.pose), invert(from_kuka(pick.pose)) @ T_BASE_WORLD
            errors.append(float(np.linalg.norm((copies @ grasps[pick.grasp] - T_part_tcp)[:, :3, 3], axis=1).min()))
            tally["collisions"] += any(
                in_cup(transform(T_tcp_world @ i.T_world_part, surface), 1).any() for i in before
            )
        elif shakes == MOST_SHAKES:
            return errors
        else:
            cell.shake()
            shakes, tally["shakes"] = shakes + 1, tally["shakes"] + 1


def pick_turned_parts(client: Client, runs: int, calibration_views: int = 8) -> dict:
    camera, parts = StereoCamera(), {"shaft": sample("shaft"), "spindle": to_mesh(turned(SPINDLE))}
    for name, mesh in {**parts, "bracket": sample("bracket")}.items():
        add_part(client, name, mesh)
    T_part_tcp = pose(translation=(0, 0, 45)) @ turn(np.array([0, -np.pi / 2, 0]))  # the tool's x is the part's z
    for name in parts:
        client.set_grasps(DATABASE, name, [{"name": "across", "T_part_tcp": T_part_tcp}])

    def look(scene: Scene, T_camera_world: np.ndarray, seed: int) -> tuple[dict, list[float]]:
        pair = photograph(camera, scene, T_camera_world, seed)
        T_base_flange = T_BASE_WORLD @ invert(T_camera_world) @ invert(T_FLANGE_CAMERA)
        ur_pose = [*T_base_flange[:3, 3] / 1000, *Rotation.from_matrix(T_base_flange[:3, :3]).as_rotvec()]
        return {"left": pair.left, "right": pair.right, "database": DATABASE, "sensor": "benchmark-wrist"}, ur_pose

    client.set_sensor("benchmark-wrist", to_native(camera.rig), discard=True)
    target, stops = on_table([("bracket", sample("bracket"))], 0, (1, 1)), []
    for stop in range(calibration_views):
        fields, robot_pose = look(target, turn(np.array([0, 0, stop * 0.4 - 1.4])) @ overhead(600, 22, stop), stop)
        job = client.recognise(**fields, models="bracket")
        stops += [(job.id, robot_pose)] * (len(job.result.accepted) == 1)
    hand_eye = client.calibrate_hand_eye("benchmark-wrist", "flange", stops, "ur")

    errors, backward, shown = [], 0, 0
    for run in range(runs):
        scene = on_table([*parts.items()] * 2, run, (280, 190))
        fields, robot_pose = look(scene, overhead(620, 10, run), run)
        job = client.recognise(
            **fields, models=list(parts), robot_pose=robot_pose, pose_format="ur", approach=[0, 0, -1]
        )
        truths = [T_BASE_WORLD @ item.T_world_part for item in scene.items]
        shown += len(truths)
        for pick in job.result.picks:
            position, tool_x = np.array(pick.pose[:3]) * 1000, Rotation.from_rotvec(pick.pose[3:]).as_matrix()[:, 0]
            gaps = [np.linalg.norm(transform(T, T_part_tcp[:3, 3]) - position) for T in truths]
            errors.append(float(min(gaps)))
            backward += bool(truths[np.argmin(gaps)][:3, 2] @ tool_x < 0)
    return {
        "hand_eye_residual_mm": hand_eye["residual_mm"],
        "parts": shown,
        "picks": len(errors),
        "wrong_way_round": backward,
        "median_error_mm": float(np.median(errors)) if errors else None,
        "worst_error_mm": max(errors, default=None),
    }


def check_fixtures(client: Client, runs: int) -> dict:
    T_base_camera = T_BASE_WORLD @ invert(T_CAMERA_WORLD)
    client.set_sensor("benchmark-fixture", CALIBRATION, depth_scale=DEPTH_SCALE, T_base_camera=T_base_camera)
    states: dict[str, Counter[str]] = {nest: Counter() for nest in NESTS}
    offsets = []
    for run in range(runs):
        part = BIN_PARTS[run % len(BIN_PARTS)]
        add_part(client, part, sample(part))
        scene, nominal = fixture(sample(part), run)
        poses = [{"id": nest, "model": part, "T_base_part": T_BASE_WORLD @ T} for nest, T in nominal.items()]
        for found in client.verify(
            measure(scene, run), poses=poses, database=DATABASE, sensor="benchmark-fixture"
        ).result.detections:
            states[found.id][found.state] += 1
            offsets += [found.offset_mm] * (found.id == "displaced")
    return {"states": states, "offset_of_4_mm": [min(offsets), max(offsets)]}


def fixture(mesh: Mesh, seed: int) -> tuple[Scene, dict[str, np.ndarray]]:
    """Pedestals on a plate, and the `T_world_part` that each should hold."""
    heading = np.random.default_rng(seed).uniform(0, 2 * np.pi, 2)
    upright = turn(np.array([0, 0, heading[0]])) @ pose(translation=(*-mesh.centre[:2], -mesh.vertices[:, 2].min()))
    nominal = {nest: pose(translation=(*spot, 20)) @ upright for nest, spot in NESTS.items()}
    plate = block((320, 270, 10), (-170, -140, 0))
    for x, y in NESTS.values():
        plate += block((30, 30, 20), (x - 15, y - 15, 0))
    cover = block((150, 130, 1), (NESTS["unseen"][0] - 75, NESTS["unseen"][1] - 65, 72))
    slip = pose(translation=(4 * np.cos(heading[1]), 4 * np.sin(heading[1]), 0))
    items = [Item("part", mesh, T) for T in (nominal["present"], slip @ nominal["displaced"], nominal["unseen"])]
    return Scene((*items, Item("fixture", to_mesh(plate + cover), np.eye(4)))), nominal


CELLS = {"bin": clear_bins, "wrist": pick_turned_parts, "fixture": check_fixtures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--runs", type=int, default=10, help="bins, tables or fixtures")
    options = parse_with_series(parser, CELLS)
    with Client(options.url) as client:
        client.wait_until_ready()
        for name in options.series:
            print(name, json.dumps(CELLS[name](client, options.runs)), flush=True)


if __name__ == "__main__":
    main()
