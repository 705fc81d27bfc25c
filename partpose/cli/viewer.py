"""A job's scan and parts in an Open3D window."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from partpose.client import Client, Job, PartposeError

SCAN, ACCEPTED, AMBIGUOUS, REJECTED = (0.62, 0.65, 0.7), (0.15, 0.87, 0.59), (1.0, 0.75, 0.16), (1.0, 0.36, 0.42)
SKIN_POINTS = 20_000  # of each part's surface: about 1% of its size apart
ON_PART = 0.02  # of its size: scan points this near a part take its colour
NO_SCAN = {404, 410}  # a stereo pair has no points, and an old job's input has left the replay cache


def show(client: Client, job: Job, save: Path | None = None) -> None:
    """Open a window, or write everything as one coloured cloud."""
    try:
        import open3d
    except ImportError as error:
        raise PartposeError(
            f"The viewer needs Open3D ({error}). In partpose's folder, run: pip install '.[open3d]'. "
            "On Debian it also needs libgl1, libegl1, libusb-1.0-0 and libx11-6."
        ) from error
    if job.outcome is None:
        raise PartposeError(f"Job {job.id} ({job.kind}, {job.status}) has no scan and no parts to show.")
    cloud, parts = _cloud(open3d, client, job), _parts(open3d, client, job)
    if not cloud.has_points() and not parts:
        raise PartposeError(f"Job {job.id} has no points and found no parts. Its overlay.png shows a stereo pair.")
    skins = [part.sample_points_uniformly(SKIN_POINTS) for part in parts]
    for skin in skins:
        _tint(cloud, skin)
    if save:
        for skin in skins:
            cloud += skin
        if not open3d.io.write_point_cloud(save, cloud):
            raise PartposeError(f"Could not write {save}. Name a .ply or .pcd file in a folder that exists.")
        return

    window = open3d.visualization.Visualizer()
    # With no screen, Open3D opens an invisible window that nobody could close.
    screenless = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if screenless or not window.create_window(f"partpose {job.id}", 1280, 860):
        raise PartposeError("No window could be opened here. Write a file with --save FILE.ply instead.")
    size = max((np.linalg.norm(part.get_max_bound() - part.get_min_bound()) for part in parts), default=0)
    axes = open3d.geometry.TriangleMesh.create_coordinate_frame
    tools = [axes(size / 3).transform(pick.T_camera_tcp) for pick in job.result.picks]
    for geometry in ([cloud] if cloud.has_points() else []) + parts + tools:
        window.add_geometry(geometry)
    window.get_render_option().point_size = 1.5
    window.get_render_option().background_color = (0.09, 0.11, 0.13)
    window.get_view_control().set_front((0, 0.35, -1))  # from near the sensor, a little to one side for depth
    window.get_view_control().set_up((0, -1, 0))
    if parts:
        window.get_view_control().set_lookat(np.mean([part.get_center() for part in parts], axis=0))
    window.get_view_control().set_zoom(0.4)
    window.run()
    window.destroy_window()


def _cloud(open3d: Any, client: Client, job: Job) -> Any:
    try:
        points = client.points(job.id).astype(float)
    except PartposeError as error:
        if error.status not in NO_SCAN:
            raise
        return open3d.geometry.PointCloud()
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    if len(points):
        near, far = np.percentile(points[:, 2], (1, 99))
        shade = np.interp(points[:, 2], (near, far), (1.4, 0.55))
        cloud.colors = open3d.utility.Vector3dVector(shade[:, None] * SCAN)
    return cloud


def _tint(cloud: Any, skin: Any) -> None:
    """The scan lies on a part's surface and would hide its colour."""
    box = skin.get_axis_aligned_bounding_box()
    box.scale(1.1, box.get_center())
    near = np.array(box.get_point_indices_within_bounding_box(cloud.points), int)
    if len(near):
        gaps = np.asarray(cloud.select_by_index(near.tolist()).compute_point_cloud_distance(skin))
        np.asarray(cloud.colors)[near[gaps < ON_PART * box.get_max_extent()]] *= skin.colors[0]


def _parts(open3d: Any, client: Client, job: Job) -> list[Any]:
    listed = job.result.detections or job.result.rejected
    meshes, parts = {}, []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "part.ply")
        for name in {found.model for found in listed}:
            file.write_bytes(client.mesh(job.json["database"], name))
            meshes[name] = open3d.io.read_triangle_mesh(str(file))
    for found in listed:
        part = open3d.geometry.TriangleMesh(meshes[found.model]).transform(found.T_camera_part)
        colour = ACCEPTED if found.accepted else AMBIGUOUS if found.ambiguous else REJECTED
        parts.append(part.compute_triangle_normals().paint_uniform_color(colour))
    return parts
