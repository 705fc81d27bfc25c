"""STL, OBJ and OFF: lists of corners, for NumPy to read.

trimesh's readers return part of a file that is cut short, and cut concave faces as if they were convex.
"""

import re
from array import array
from collections.abc import Iterator
from itertools import islice

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits, rows
from partpose.services.formats.files import content_lines, cut_short, reading, text_lines
from partpose.services.formats.polygons import Polygons

STL_HEADER = 84
STL_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
STL_PADDING = b"\0\r\n\x1a "


def read_stl(data: bytes, filename: str) -> tuple[np.ndarray, np.ndarray]:
    """(3F, 3) corners and their (F, 3) faces. A binary file may start with "solid" too, but it has zero bytes."""
    is_text = b"\0" not in data[: 2 * STL_HEADER] and b"solid" in data[:STL_HEADER].lower()
    with reading(filename, "STL"):
        corners = _text_stl(data, filename) if is_text else _binary_stl(data, filename)
        return corners, np.arange(len(corners)).reshape(-1, 3)


def _binary_stl(data: bytes, filename: str) -> np.ndarray:
    if len(data) < STL_HEADER:
        raise cut_short(filename, "its header has no end")
    if data.startswith((b"\xff\xfes\0", b"\xfe\xff\0s")) or b"\0" not in data[: 2 * STL_HEADER]:
        raise ValueError("it is neither binary nor UTF-8 text that starts with `solid`")
    stated = int.from_bytes(data[STL_HEADER - 4 : STL_HEADER], "little")
    present, rest = divmod(len(data) - STL_HEADER, STL_FACET.itemsize)
    count = present if stated == 0 and not rest else stated  # a writer that cannot seek back leaves it 0
    if present < count:
        raise cut_short(filename, f"it has {present:,} of the {count:,} triangles that its header states")
    limits.check_mesh(filename, count)
    if len(data[STL_HEADER + count * STL_FACET.itemsize :].strip(STL_PADDING)) >= STL_FACET.itemsize // 2:
        raise ValueError("it has more triangles than its header states")
    return np.frombuffer(data, STL_FACET, count, STL_HEADER)["corners"].reshape(-1, 3)


def _text_stl(data: bytes, filename: str) -> np.ndarray:
    def coordinates() -> Iterator[str]:
        closed, in_facet = False, 0
        for line in text_lines(data, filename):
            line = line.strip().lower()
            if line.startswith("vertex"):
                in_facet += 1
                yield line[6:].replace(",", ".")  # exporters follow the locale, and nothing else here is a comma
            elif line.startswith(("endfacet", "end facet")):
                if in_facet != 3:
                    raise ValueError(f"a facet has {in_facet} vertices")
                in_facet = 0
            elif line.startswith(("facet", "solid", "end")):
                closed = line.startswith(("endsolid", "end solid"))
            elif line and "solid".startswith(line):
                closed = False
        if not closed:
            raise cut_short(filename, "it does not end with `endsolid`")

    limits.check_mesh(filename, data.count(b"endfacet") + data.count(b"ENDFACET"))
    return rows.load(coordinates(), (0, 1, 2))


def read_obj(data: bytes, filename: str) -> tuple[np.ndarray, Polygons | None]:
    """All objects of the file together. Materials, textures and lines are of no use here."""
    limits.check_mesh(filename, data.count(b"\nf "), data.count(b"\nv "))
    coordinates, sizes, corners, keyword = array("d"), array("q"), array("q"), ""
    with reading(filename, "OBJ"):
        for line in _joined(content_lines(data, filename)):
            keyword, *words = line.split()
            if keyword == "v":
                x, y, z = (float(word.replace(",", ".")) for word in words[:3])
                coordinates.extend((x, y, z))
            elif keyword == "f":
                if len(words) < 3 and not data[-1:].isspace():
                    raise cut_short(filename, "a face lacks corners")
                numbers, count = [int(word.partition("/")[0]) for word in words], len(coordinates) // 3
                corners.extend([number - 1 if number >= 0 else count + number for number in numbers])
                sizes.append(len(numbers))
            elif keyword == "surf":
                raise InputError(f"{filename!r} holds free-form surfaces. Export it as polygons, or as STEP.")
    polygons = Polygons(np.asarray(sizes), np.asarray(corners), keyword == "f" and not data[-1:].isspace())
    return np.asarray(coordinates).reshape(-1, 3), polygons if sizes else None


def _joined(lines: Iterator[str]) -> Iterator[str]:
    """A backslash continues a line."""
    pieces: list[str] = []
    for line in lines:
        if line.endswith("\\") and (pieces or line.startswith(("f", "v"))):
            pieces.append(line[:-1])
        else:
            yield " ".join([*pieces, line]) if pieces else line
            pieces.clear()


def read_off(data: bytes, filename: str) -> tuple[np.ndarray, Polygons | None]:
    with reading(filename, "OFF"):
        lines = content_lines(data, filename)
        start = re.fullmatch(r"(?:ST)?C?N?OFF([\d\s]*)", next(lines, ""), re.IGNORECASE)
        if start is None:
            raise ValueError("it does not start with `OFF`")
        vertex_count, face_count = map(int, (start[1].strip() or next(lines, "")).split()[:2])
        limits.check_mesh(filename, face_count, vertex_count)
        vertices = rows.counted_rows(lines, vertex_count, (0, 1, 2), 3, filename)
        sizes, corners = array("q"), array("q")
        for line in islice(lines, face_count):
            size, *words = line.split()
            if not 0 <= int(size) <= len(words):
                raise cut_short(filename, "a face lacks corners")
            sizes.append(int(size))
            corners.extend(map(int, words[: int(size)]))
    if len(sizes) < face_count:
        raise cut_short(filename, f"it has {len(sizes):,} of the {face_count:,} faces that its header states")
    return vertices, Polygons(np.asarray(sizes), np.asarray(corners), not data[-1:].isspace()) if sizes else None
