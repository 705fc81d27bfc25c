"""A quick path for the PNG that depth cameras write: 16-bit grey, not interlaced.

Every recognition waits for it. libdeflate and a kernel for this one pixel format take about half the time of libpng.
"""

import struct

import deflate
import numpy as np

from partpose.services.jit import kernel

DEPTH_HEADER = bytes([16, 0, 0, 0, 0])  # bits, colour type, compression, filter method, interlacing
SUB, UP, AVERAGE, PAETH = 1, 2, 3, 4  # how a row predicts its bytes


def is_depth(data: bytes) -> bool:
    return data[24:29] == DEPTH_HEADER


def decode_depth(data: bytes, width: int, height: int) -> np.ndarray:
    """(H, W) uint16. The stream's own checksum covers the pixels."""
    view, offset, pieces = memoryview(data), 8, []
    while (chunk := struct.unpack_from(">I4s", data, offset))[1] != b"IEND":
        if chunk[1] == b"IDAT":
            pieces.append(view[offset + 8 : offset + 8 + chunk[0]])
        offset += chunk[0] + 12
    stride = 1 + 2 * width
    rows = np.frombuffer(deflate.zlib_decompress(b"".join(pieces), height * stride), np.uint8).reshape(height, stride)
    if rows[:, 0].max() > PAETH:
        raise ValueError("a row has an unknown filter")
    image = np.empty((height + 1, width), np.uint16)
    image[0] = 0
    _unfilter(rows, image)
    return image[1:]


@kernel
def _unfilter(rows: np.ndarray, image: np.ndarray) -> None:
    """(H, 1 + 2W) filtered bytes into (1 + H, W) pixels, below a row of zeros. The two bytes are predicted apart."""
    for y in range(len(rows)):
        row, above, pixels = rows[y], image[y], image[y + 1]
        kind, high, low, corner = row[0], 0, 0, 0
        for x in range(len(pixels)):
            up = int(np.int64(above[x]))  # signed, for the differences
            high = (row[2 * x + 1] + _predicted(kind, high, up >> 8, corner >> 8)) & 255
            low = (row[2 * x + 2] + _predicted(kind, low, up & 255, corner & 255)) & 255
            pixels[x], corner = high << 8 | low, up


@kernel
def _predicted(kind: int, left: int, up: int, corner: int) -> int:
    """Paeth's choice is made with masks: on a noisy scan, branches would be mispredicted."""
    if kind == PAETH:
        to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
        other = up ^ ((up ^ corner) & ((to_corner - to_up) >> 63))
        return left ^ ((left ^ other) & (((to_up - to_left) | (to_corner - to_left)) >> 63))
    if kind == AVERAGE:
        return (left + up) >> 1
    return left if kind == SUB else up if kind == UP else 0
