"""Which samples of a wireframe each stored viewpoint sees. A feature that is partly hidden splits by itself."""

import numpy as np

from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.render import render
from partpose.services.geometry.views import view_directions, view_pose
from partpose.services.jit import kernel, parallel
from partpose.services.stereo.wireframe import BEND, NORMAL_A, NORMAL_B, POINT, TANGENT

VIEWS = 1500  # five degrees apart
DISTANCE = 6.0  # in diameters: where the stored viewpoints stand
PIXELS = 224  # across each z-buffer
DEPTH_SLACK_PX = 1.0
END_ON = 0.95  # an edge that points at the camera more nearly than this cosine has no direction in the image


def see_all(mesh: Mesh, samples: np.ndarray, diameter: float) -> list[np.ndarray]:
    """For each stored view, the rising uint16 numbers of the samples that it sees."""
    reach = np.linalg.norm(mesh.vertices, axis=1).max()
    camera = Camera.centred(PIXELS, PIXELS, 0.48 * PIXELS * DISTANCE * diameter / reach)

    def see(direction: np.ndarray) -> np.ndarray:
        T_camera_part = view_pose(direction, DISTANCE * diameter)
        depth = render(camera, [(mesh, T_camera_part)])[0]
        return seen_samples(samples, T_camera_part, direction * DISTANCE * diameter, camera.lens, depth)

    return parallel(see, view_directions(VIEWS))


@kernel
def seen_samples(
    samples: np.ndarray, T: np.ndarray, eye: np.ndarray, lens: tuple[float, float, float, float], depth: np.ndarray
) -> np.ndarray:
    """The samples whose faces make an edge from `eye`, and that lie no deeper than some pixel around them."""
    fx, fy, cx, cy = lens
    seen, count = np.empty(len(samples), np.uint16), 0
    for index in range(len(samples)):
        s = samples[index]
        x, y, z = s[POINT], s[POINT + 1], s[POINT + 2]
        ex, ey, ez = eye[0] - x, eye[1] - y, eye[2] - z
        a = s[NORMAL_A] * ex + s[NORMAL_A + 1] * ey + s[NORMAL_A + 2] * ez > 0
        b = s[NORMAL_B] * ex + s[NORMAL_B + 1] * ey + s[NORMAL_B + 2] * ez > 0
        if not (a != b if s[BEND] > 0 else (a or b) if s[BEND] == 0 else (a and b)):
            continue
        along = s[TANGENT] * ex + s[TANGENT + 1] * ey + s[TANGENT + 2] * ez
        if along * along > END_ON**2 * (ex * ex + ey * ey + ez * ez):
            continue
        far = T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3]
        u = int((T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3]) / far * fx + cx)
        v = int((T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3]) / far * fy + cy)
        u, v = min(max(u, 0), depth.shape[1] - 2), min(max(v, 0), depth.shape[0] - 2)
        if far * (1 - DEPTH_SLACK_PX / fx) <= max(depth[v, u], depth[v, u + 1], depth[v + 1, u], depth[v + 1, u + 1]):
            seen[count] = index
            count += 1
    return seen[:count].copy()
