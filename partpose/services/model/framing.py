"""The frame of a sketch: a small stack of maps of a pose and the data around it, for the judge's eye.

The maps are turned and stretched to the part's outline, so that a pin and a plate both fill them, and their values are
relative, so that they say nothing of the part's size or the sensor's distance. Each channel draws its own data in them.
"""

import math
from typing import NamedTuple

import numpy as np

from partpose.services.geometry.camera import Lens
from partpose.services.jit import inner, kernel
from partpose.services.model.drawing import Drawing, Shape, draw

HEIGHT, WIDTH, MAPS = 32, 48, 16  # the part's longer axis lies along the width
ON_PART, FACES, RELIEF = range(3)  # the first maps of any sketch
MARGINS = 0.16, 0.27  # of the outline's length and of its width, on either side
GREY_UNIT = 40  # levels of the picture's logarithm


class Frame(NamedTuple):
    """Rays are given by their x / z and y / z."""

    way: tuple[float, float]  # the direction of the part's longer axis
    lens: Lens  # from rays that are turned to level it, to the maps


@kernel
def frame_round(xs: np.ndarray, ys: np.ndarray, least_margin: float) -> Frame:
    xx = xy = yy = mean_x = mean_y = 0.0
    for i in range(len(xs)):
        x, y = xs[i], ys[i]
        mean_x, mean_y, xx, xy, yy = mean_x + x, mean_y + y, xx + x * x, xy + x * y, yy + y * y
    angle = 0.5 * math.atan2(2 * (len(xs) * xy - mean_x * mean_y), len(xs) * (xx - yy) - mean_x**2 + mean_y**2)
    level = Frame((math.cos(angle), math.sin(angle)), (1.0, 1.0, 0.0, 0.0))
    left, top, right, bottom = 1e3, 1e3, -1e3, -1e3
    for i in range(len(xs)):
        u, v = place_of(level, xs[i], ys[i])
        left, top, right, bottom = min(left, u), min(top, v), max(right, u), max(bottom, v)
    length, width = max(right - left, 0.0), max(bottom - top, 0.0)
    fx = WIDTH / (length + 2 * max(MARGINS[0] * length, least_margin))
    fy = HEIGHT / (width + 2 * max(MARGINS[1] * width, least_margin))
    return Frame(level.way, (fx, fy, (WIDTH - 1 - fx * (left + right)) / 2, (HEIGHT - 1 - fy * (top + bottom)) / 2))


@inner
def place_of(frame: Frame, x: float, y: float) -> tuple[float, float]:
    (a, b), (fx, fy, cx, cy) = frame
    return (a * x + b * y) * fx + cx, (a * y - b * x) * fy + cy


@inner
def ray_of(frame: Frame, u: int, v: int) -> tuple[float, float]:
    (a, b), (fx, fy, cx, cy) = frame
    x, y = (u - cx) / fx, (v - cy) / fy
    return a * x - b * y, b * x + a * y


@inner
def mark(frame: Frame, x: float, y: float, found: float, lacking: float, maps: np.ndarray, first: int) -> None:
    """Enter what an edge sample on this ray met into two maps."""
    u, v = place_of(frame, x, y)
    if -0.5 <= u < WIDTH - 0.5 and -0.5 <= v < HEIGHT - 0.5:
        cell = maps[int(v + 0.5), int(u + 0.5)]
        cell[first], cell[first + 1] = max(cell[first], found), max(cell[first + 1], lacking)


@kernel
def draw_part(frame: Frame, shape: Shape, T: np.ndarray, maps: np.ndarray) -> Drawing:
    """Fill the first maps. Off the part, the drawing has the depth of the nearest pixel on it."""
    (a, b), turned, z = frame.way, T.copy(), np.float32(T[2, 3])
    turned[0], turned[1] = a * T[0] + b * T[1], a * T[1] - b * T[0]
    drawing = draw(shape, turned, frame.lens, (0, 0, WIDTH, HEIGHT))
    depth, steps = drawing.depth, np.full((HEIGHT + 2, WIDTH + 2), 99, np.uint8)
    for v in range(HEIGHT):
        for u in range(WIDTH):
            if depth[v, u] < np.inf:
                maps[v, u, ON_PART], maps[v, u, FACES], steps[v + 1, u + 1] = 1, min(drawing.facing[v, u], 1), 0
                maps[v, u, RELIEF] = squashed(4 * (depth[v, u] - z) / shape.diameter)
            else:
                depth[v, u] = z
    for way in (1, -1):
        for v in range(0 if way > 0 else HEIGHT - 1, HEIGHT if way > 0 else -1, way):
            for u in range(0 if way > 0 else WIDTH - 1, WIDTH if way > 0 else -1, way):
                for y, x in ((v - way, u), (v, u - way)):
                    if steps[y + 1, x + 1] + 1 < steps[v + 1, u + 1]:
                        steps[v + 1, u + 1], depth[v, u] = steps[y + 1, x + 1] + 1, depth[y, x]
    return drawing


@inner
def centre_greys(greys: np.ndarray) -> None:
    """Turn a map of a picture's levels into how far each lies from their mean. One that is not lit stays 0."""
    (height, width), total, lit = greys.shape, 0.0, 1e-9
    for v in range(height):
        for u in range(width):
            total += greys[v, u]
            lit += greys[v, u] > 0
    for v in range(height):
        for u in range(width):
            if greys[v, u] > 0:
                greys[v, u] = squashed((greys[v, u] - total / lit) / GREY_UNIT)


@inner
def squashed(value: float) -> float:
    """To between -1 and 1."""
    return value / (1 + abs(value))
