"""The data of a scan that a believed part claims."""

import numpy as np

from partpose.services.depth.scan import Scan, tolerance
from partpose.services.jit import kernel
from partpose.services.model.drawing import Shape, draw, window
from partpose.services.recognise.channel import NOBODY

CLAIM = 3.0  # tolerances: data this near a believed part is its own


@kernel
def claim(scan: Scan, shape: Shape, T: np.ndarray, number: int) -> None:
    """Give a part the cells where it is the nearest believed thing, and the data is its own or missing."""
    (height, width), near = scan.cells.shape, CLAIM * tolerance(scan, shape.diameter, T[2, 3])
    drawing = draw(shape, T, scan.cell_lens, window(shape, T, scan.cell_lens, height, width, 0))
    for y in range(drawing.depth.shape[0]):
        for x in range(drawing.depth.shape[1]):
            v, u, z = y + drawing.top, x + drawing.left, drawing.depth[y, x]
            if z == np.inf or (scan.owners[v, u] != NOBODY and scan.front[v, u] < z + near):
                continue
            if scan.cells[v, u] == 0 or abs(scan.cells[v, u] - z) * max(drawing.facing[y, x], 0.3) < near:
                scan.owners[v, u], scan.front[v, u] = number, z
