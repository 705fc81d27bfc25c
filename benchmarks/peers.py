"""Runs an open-source peer on a data set in the BOP layout, and writes BOP's results CSV.

Each peer is told which parts each frame holds and how many, and gets what a careful user would give it: outward
normals, the table plane removed, ICP afterwards. Time covers a frame from its decoded depth image to poses; training
is left out. With --stereo the depth comes from the set's stereo pairs, through OpenCV's semi-global matching.
OpenCV's matcher needs an environment of its own, which `benchmarks.compare` makes: its package overwrites ours.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import open3d as o3d
import trimesh

from benchmarks.bop import Dataset, Estimate, Frame, write_results

registration = o3d.pipelines.registration
Cloud = o3d.geometry.PointCloud
Finder = Callable[[Cloud, int], list[tuple[float, np.ndarray]]]
Trainer = Callable[[trimesh.Trimesh, float], Finder]


def stereo_depth(dataset: Dataset, frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Depth in the rectified left camera, its intrinsics, and the motion back to the left camera."""
    store = cv2.FileStorage(str(dataset.stereo_calibration), cv2.FILE_STORAGE_READ)
    k1, d1, k2, d2, rotation, shift = (store.getNode(n).mat() for n in ("M1", "D1", "M2", "D2", "R", "T"))
    pair = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in frame.pair]
    size = pair[0].shape[::-1]
    r1, r2, p1, p2, q, *_ = cv2.stereoRectify(k1, d1, k2, d2, size, rotation, shift, flags=0)
    left, right = (
        cv2.remap(image, *cv2.initUndistortRectifyMap(*camera, size, cv2.CV_32FC1), cv2.INTER_LINEAR)
        for image, camera in zip(pair, [(k1, d1, r1, p1), (k2, d2, r2, p2)], strict=True)
    )
    matcher = cv2.StereoSGBM_create(-32, 128, 5, 200, 800, 1, 0, 10, 100, 2, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
    disparity = matcher.compute(left, right).astype(np.float32) / 16
    back = np.eye(4)
    back[:3, :3] = r1.T
    return cv2.reprojectImageTo3D(disparity, q)[..., 2] * (disparity >= -32), p1[:, :3], back


def cloud(points: np.ndarray, normals: np.ndarray | None = None) -> Cloud:
    result = Cloud(o3d.utility.Vector3dVector(points))
    if normals is not None:
        result.normals = o3d.utility.Vector3dVector(normals)
    return result


def rows(points: Cloud) -> np.ndarray:
    return np.hstack([points.points, points.normals]).astype(np.float32)


def surface(mesh: trimesh.Trimesh, spacing: float) -> Cloud:
    count = int(mesh.area / spacing**2)
    points, faces = trimesh.sample.sample_surface_even(mesh, count, seed=0)
    return cloud(points, mesh.face_normals[faces])


def prepare(depth: np.ndarray, intrinsics: np.ndarray, diameter: float) -> Cloud:
    v, u = np.nonzero(depth)
    rays = np.column_stack([u, v, np.ones(len(u))]) @ np.linalg.inv(intrinsics).T
    scan = cloud(rays * depth[v, u, None]).voxel_down_sample(0.02 * diameter)
    _, table = scan.segment_plane(0.015 * diameter + 0.003 * np.median(depth[v, u]), 3, 200)
    scan = scan.select_by_index(table, invert=True)
    scan.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(0.06 * diameter, 30))
    scan.orient_normals_towards_camera_location()
    return scan


def polish(model: Cloud, scan: Cloud, pose: np.ndarray, diameter: float) -> tuple[float, np.ndarray]:
    """Point-to-plane ICP on the model's camera-facing side; the score is its fitness."""
    for reach in (0.1, 0.03):
        placed = rows(Cloud(model).transform(pose))
        facing = model.select_by_index(np.flatnonzero((placed[:, :3] * placed[:, 3:]).sum(1) < 0))
        method = registration.TransformationEstimationPointToPlane()
        stop = registration.ICPConvergenceCriteria(1e-3, 1e-3, 15)
        fit = registration.registration_icp(facing, scan, reach * diameter, pose, method, stop)
        pose = fit.transformation
    return fit.fitness, pose


def distinct(found: list, model: Cloud, diameter: float, count: int) -> list:
    kept, centre = [], np.append(model.get_center(), 1)
    for score, pose in sorted(found, key=lambda f: -f[0]):
        if all(np.linalg.norm((pose - other) @ centre) > 0.2 * diameter for _, other in kept):
            kept.append((score, pose))
    return kept[:count]


def opencv(mesh: trimesh.Trimesh, diameter: float) -> Finder:
    """Point pair features (Drost 2010) from opencv_contrib's surface_matching."""
    model = surface(mesh, 0.02 * diameter)
    detector = cv2.ppf_match_3d_PPF3DDetector(0.05, 0.05)
    # Left to sample by itself it cuts each side of the bounding box in 20 and trains for minutes.
    detector.trainModel(rows(surface(mesh, 0.05 * diameter)))

    def find(scan: Cloud, count: int) -> list:
        sparse = scan.voxel_down_sample(0.05 * diameter).normalize_normals()
        votes = detector.match(rows(sparse), 0.2, 0.01)[: 5 + 3 * count]
        found = []
        for vote in votes:
            pose = np.array(vote.pose)
            u, _, vt = np.linalg.svd(pose[:3, :3])  # its averaged rotations are not orthonormal
            pose[:3, :3] = u @ vt
            found.append(polish(model, scan, pose, diameter))
        return distinct(found, model, diameter, count)

    return find


def open3d(mesh: trimesh.Trimesh, diameter: float) -> Finder:
    """FPFH and RANSAC as in Open3D's global registration tutorial, once for each instance."""
    voxel = 0.04 * diameter
    model = surface(mesh, 0.02 * diameter)

    def describe(points: Cloud) -> tuple[Cloud, registration.Feature]:
        sparse = points.voxel_down_sample(voxel).normalize_normals()
        near = o3d.geometry.KDTreeSearchParamHybrid(5 * voxel, 100)
        return sparse, registration.compute_fpfh_feature(sparse, near)

    keys, features = describe(model)

    def find(scan: Cloud, count: int) -> list:
        found = []
        while len(found) < count and len(scan.points) > 50:
            scan_keys, scan_features = describe(scan)
            checks = [
                registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                registration.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
            ]
            rough = registration.registration_ransac_based_on_feature_matching(
                keys, scan_keys, features, scan_features, False, 1.5 * voxel,
                registration.TransformationEstimationPointToPoint(), 3, checks,
                registration.RANSACConvergenceCriteria(100_000, 0.999),
            )  # fmt: skip
            found.append(polish(model, scan, rough.transformation, diameter))
            gaps = np.asarray(scan.compute_point_cloud_distance(Cloud(model).transform(found[-1][1])))
            scan = scan.select_by_index(np.flatnonzero(gaps > voxel))
        return found

    return find


def run(train: Trainer, dataset: Dataset, stereo: bool) -> Iterator[Estimate]:
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    o3d.utility.random.seed(0)
    trimesh.util.log.setLevel("ERROR")
    finders: dict[int, Finder] = {}
    for frame in dataset.frames:
        wanted = {number: count for number, count in frame.counts.items() if number in dataset.parts}
        if not wanted:
            continue
        for number in sorted(wanted.keys() - finders.keys()):
            finders[number] = train(trimesh.load_mesh(dataset.parts[number].path), dataset.parts[number].diameter)
        decoded = None if stereo else (frame.depth(), frame.K, np.eye(4))
        start = time.perf_counter()
        depth, intrinsics, back = decoded or stereo_depth(dataset, frame)
        scan = prepare(depth, intrinsics, min(dataset.parts[number].diameter for number in wanted))
        found = [(number, *fit) for number, count in wanted.items() for fit in finders[number](scan, count)]
        seconds = time.perf_counter() - start
        yield from (Estimate(frame.key, number, score, back @ pose, seconds) for number, score, pose in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=["opencv", "open3d"])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=1, help="run every Nth frame")
    parser.add_argument("--stereo", action="store_true")
    options = parser.parse_args()
    dataset = Dataset(options.dataset, options.split, options.every)
    write_results(options.results, run({"opencv": opencv, "open3d": open3d}[options.peer], dataset, options.stereo))


if __name__ == "__main__":
    main()
