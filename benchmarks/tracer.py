"""Fits the tracer, on our simulator alone: pictures of full bins, against the edges of their parts' models.

    python -m benchmarks.tracer WORK [--frames 96]

WORK keeps the pictures. The weights are written into the package. It needs `pip install torch`.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.fresh_scenes import MOST_PARTS, family_stock
from benchmarks.offline import kept_for_seeds
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.render import render
from partpose.services.image import tracer
from partpose.services.image.picture import levels_of
from partpose.services.simulation.families import FAMILIES, TURNED
from partpose.services.simulation.scanners import Scanner, capture
from partpose.services.simulation.scenes import overhead

CREASE_COSINE, STEP_PX = 0.8, 4.0  # between two pixels: their normals, and how far one is off the other's plane
LINE_PX = 1.2  # the width of an edge in the answers
DEPTH, CROP_PX, BATCH, STEPS, RATE = 16, 80, 16, 6000, 1e-2
WINDOW = np.s_[128:640, 160:864]  # of a picture: where the bin is


def example(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A grey picture, and what the tracer should say of it."""
    rng = np.random.default_rng([seed, 11])
    stock = family_stock(TURNED if seed % 3 == 0 else list(FAMILIES), 3, seed, rng)
    scene = stock.poured(stock.some(stock.known, MOST_PARTS, MOST_PARTS), rng.uniform(15, 40))
    scanner = Scanner("clean" if seed % 4 else "fringe", rng.uniform(0.5, 1.5))
    T_camera_world = overhead(scanner.distance_mm * rng.uniform(0.7, 1.1), rng.uniform(3, 20), seed)
    designs = [stock.designs[item.name] for item in scene.items]
    picture = capture(scanner, scene, [design.finish.varied(rng, 0.1) for design in designs], T_camera_world, seed).left
    drawn = tuple(replace(item, mesh=design.cad) for item, design in zip(scene.items, designs, strict=True))
    edges = _edges(scanner.rig.left, replace(scene, items=drawn).placed(T_camera_world))
    return picture[WINDOW], edges[WINDOW].astype(np.float16)


def _edges(camera: Camera, placed: list[tuple[Mesh, np.ndarray]]) -> np.ndarray:
    """The steps and creases of a scene as lines, whose direction is that in which their blurred image bends."""
    depth, faces = render(camera, placed)
    normals = np.concatenate([mesh.normals @ T[:3, :3].T for mesh, T in placed], dtype=np.float32)[faces]
    points, lines = camera.unproject(depth), np.zeros(depth.shape, np.float32)
    for here, there in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        dot, offsets = partial(np.einsum, "vuk,vuk->vu"), points[there] - points[here]
        off = np.maximum(np.abs(dot(offsets, normals[here])), np.abs(dot(offsets, normals[there])))
        edge = (dot(normals[here], normals[there]) < CREASE_COSINE) | (off > STEP_PX * depth[here] / camera.lens[0])
        lines[here][edge] = lines[there][edge] = 1
    lines = cv2.GaussianBlur(lines, (0, 0), LINE_PX)
    xx, xy, yy = (cv2.Sobel(lines, -1, 2 - k, k) for k in range(3))
    bend = -np.dstack([xx - yy, 2 * xy])
    size = np.linalg.norm(bend, axis=2, keepdims=True)
    return bend / (size + 0.1) * np.minimum(lines / 0.55, 1)[..., None] ** 2 * (xx + yy < 0)[..., None]


def _crop(picture: np.ndarray, edges: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random piece, turned over, and with another exposure, more grain and glints."""
    margin, (height, width) = tracer.AROUND_PX // 2, picture.shape
    side = CROP_PX + 2 * margin
    v, u = rng.integers(height - side), rng.integers(width - side)
    grey, edges = picture[v : v + side, u : u + side] / 255, edges[v : v + side, u : u + side].astype(np.float32)
    if rng.random() < 0.5:
        grey, edges = grey.T, edges.swapaxes(0, 1) * np.float32((-1, 1))
    if rng.random() < 0.5:
        grey, edges = grey[::-1], edges[::-1] * np.float32((1, -1))
    grain = rng.uniform(0, 0.33) ** 2 * rng.standard_t(4, grey.shape) * grey ** rng.uniform(0.3, 1.2)
    glints = rng.exponential(0.08, grey.shape) * (rng.random(grey.shape) < rng.uniform(0, 0.6) ** 3)
    grey = (255 * (rng.uniform(0.6, 1.4) * grey ** rng.uniform(0.6, 1.3) + grain + glints)).clip(0, 255)
    packed = cv2.imencode(".jpg", grey.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 101))])[1]
    inner = np.s_[margin:-margin, margin:-margin]
    return tracer.contrasts(levels_of(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE)))[inner], edges[inner]


def train(examples: list[tuple[np.ndarray, np.ndarray]], steps: int = STEPS) -> list[np.ndarray]:
    import torch

    from benchmarks.eye_training import convolutions, fused

    torch.manual_seed(0)
    rng, layers = np.random.default_rng(0), convolutions(1, [DEPTH] * len(tracer.LAYERS), tracer.LAYERS)
    output = torch.nn.Conv2d(DEPTH, 2, 1, bias=False)
    network = torch.nn.Sequential(*layers, output, torch.nn.Upsample(scale_factor=2, mode="bilinear"))
    optimiser = torch.optim.AdamW(network.to(memory_format=torch.channels_last).parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps, pct_start=0.1)
    for rows in rng.integers(len(examples), size=(steps, BATCH)):
        crops = zip(*(_crop(*examples[row], rng) for row in rows), strict=True)
        pictures, edges = (torch.from_numpy(np.array(each)) for each in crops)
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(network(pictures[:, None]), edges.permute(0, 3, 1, 2)).backward()
        optimiser.step()
        schedule.step()
    return [*fused(layers), np.ascontiguousarray(output.weight.detach().numpy()[..., 0, 0].T)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--frames", type=int, default=96)
    options = parser.parse_args()
    np.savez(tracer.WEIGHTS, *train(kept_for_seeds(example, options.frames, options.work)))


if __name__ == "__main__":
    main()
