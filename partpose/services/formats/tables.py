"""Tables of text from scanners, scripts and spreadsheets: a point on each line, or a matrix of depths or heights."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, filterfalse, islice
from statistics import mode

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits, rows
from partpose.services.formats.files import cut_short, extension, reading, text_lines
from partpose.services.formats.points import MOST_COLUMNS, Points
from partpose.services.formats.units import MM_PER_UNIT

HEAD_LINES, HEAD_CHARACTERS = 200, 100_000  # titles and notes are shorter
DELIMITERS = (";", "\t", "|", ",", None)  # None is any run of spaces; the comma is late, being a decimal mark too
ERROR = r"#(n/a|[a-z/0]+[!?])"  # a spreadsheet's
MISSING = re.compile(rf"|n/?a|null|none|{ERROR}|{rows.NOT_A_NUMBER.pattern}", re.IGNORECASE)
COMMENT = re.compile(rf'[\s"]*(?!{ERROR}[\s;,|"])(#|//|(total|sum|mean|average)\b)', re.IGNORECASE)  # or a summary
AXIS = re.compile(r"(?:(?:pos|position|point|points|coord|coordinate|p)[ _.:]?)?([xyz])(?:[ _]?(mm|cm|m|in|inch))?")
CORNER = re.compile(r"y\b.{0,20}", re.IGNORECASE)  # `Y\X`, over a grid's column of y. It is read as -inf.
PLAIN_CORNER = re.compile(r"^y[\\/]x\b", re.IGNORECASE)  # the usual one, which needs no converter
COUNT = re.compile(rb"[\r\n] *+(\d{1,12}+) *+(?=[\r\n])")  # before each scan of a PTS file
GROUPED = re.compile(r"-?\d{1,3}(?:[.,'\s]\d{3})+[.,]\d+")
SHORTEST_COUNTER = 8  # rows; fewer steps of 1 are chance
LONGEST_PROFILE = 2000  # rows; so many, each at a whole x of its own, would be a line and no surface


def read_table(data: bytes, filename: str, units: str | None, image_width: int = 0) -> Points | np.ndarray:
    """Points, or an (H, W) matrix with NaN for its blanks. `units` are only held against those that a header names."""
    is_pts, count = extension(filename) == "pts", max(data.count(b"\n"), data.count(b"\r")) - HEAD_LINES
    limits.check_points(filename, count)
    with reading(filename, "a table"):
        head, middle = dict(_lines(data, filename, 0)), list(_lines(data, filename, len(data) // 2))[1:]
        sample = [(at, line) for at, line in (*head.items(), *middle) if not COMMENT.match(line)]
        found = {d: [cells for _, line in sample if len(_numeric(cells := _split(line, d))) > 2] for d in DELIMITERS}
        delimiter, filled = max(found.items(), key=lambda each: len(each[1]))
        header = next((line for line in head.values() if _axes(line)), "")
        if not filled:
            if not head or set(map(str.strip, head.values())) - {"0", header.strip()}:
                raise InputError(f"{filename!r} has no rows of 3 numbers. Write x, y and z on each line.")
            return Points(np.zeros((0, 3)))
        width = mode(map(len, filled[::-1]))
        numeric = sorted({column for cells in filled if len(cells) == width for column in _numeric(cells)})
        first = next((at for at, line in head.items() if _is_row(line, delimiter, numeric, width)), max(head) + 1)
        above = [line for at, line in head.items() if at < first]
        if header in above:
            columns = _named_columns(header, width if delimiter is None else numeric[-1] + 1, filename, units)
        elif width > MOST_COLUMNS or width == image_width > 3:
            limits.check_pixels(filename, width * count)
            section = re.split(rb"(?i)[\r\n]end[,;\t ]*(?:[\r\n]|$)", data, maxsplit=1)[0]
            matrix = _load(section, filename, first if above else 0, delimiter, range(width), gap=" *")
            return matrix[:, :-1] if np.isnan(matrix[:, -1]).all() and width != image_width else matrix
        else:
            columns = _unnamed_columns(above, filled, numeric, delimiter, filename)
        gap = r'[\s;,|"]*' + r"| *\d+ *" * is_pts + "|\ufeff?" + re.escape(header)  # files may be joined
        points = _load(data, filename, first, delimiter, columns, gap)
    rows.check_last_number(data, filename)
    counts = COUNT.findall(b"\n" + data.removeprefix(codecs.BOM_UTF8)) if is_pts else []
    if len(points) < (stated := sum(map(int, counts))):
        raise cut_short(filename, f"it has {len(points):,} of the {stated:,} points that it states")
    return Points(points[:, 1:] if len(columns) > 3 and _counts_rows(points[:, 0], filename) else points[:, :3])


def _load(
    data: bytes, filename: str, first: int, delimiter: str | None, columns: Sequence[int], gap: str
) -> np.ndarray:
    """(N, len(columns)) from line `first` on, without comments and the lines that match `gap`."""
    is_matrix, marks, last = isinstance(columns, range), set[str](), (0, "")
    is_gap = re.compile(rf"{COMMENT.pattern}|({gap})$", re.IGNORECASE).match

    def convert(cell: str) -> float:
        if (value := _number(cell := cell.strip().strip('"'))) is None and not (is_matrix and CORNER.fullmatch(cell)):
            raise ValueError(f"{cell[:40]!r} for a number. Write a plain one, or delete the line")
        marks.add("" if value != value else "," if "," in cell else "." if "." in cell else "")
        if "," in marks and "." in marks:
            raise ValueError(f"{cell[:40]!r}, and both decimal marks occur. Use one, and no thousands separators")
        return -np.inf if value is None else value

    with suppress(ValueError):  # plain numbers need no converter, and are read faster without
        plain = data if delimiter == "," or b"." in data else data.replace(b",", b".")
        text: Iterator[str] = islice(text_lines(plain, filename), first, None)
        text = chain([PLAIN_CORNER.sub("-inf", line) for line in islice(text, int(is_matrix))], text)
        # A label in the first column fails, if that is read.
        return rows.load(text if 0 in columns else filterfalse(is_gap, text), columns, delimiter, is_matrix)
    lines = (each for each in islice(enumerate(text_lines(data, filename), 1), first, None) if not is_gap(each[1]))
    try:
        return rows.load(((last := each)[1] for each in lines), columns, delimiter, is_matrix, convert)
    except ValueError as error:  # NumPy takes one line at a time, so the fault is in the last
        short = f"{len(_split(last[1], delimiter))} values, unlike the other lines. It may be cut short"
        fault = InputError(f"Line {last[0]} of {filename!r} has {error.__cause__ or short}.")
        raise error if isinstance(error, InputError) else fault from None


def _lines(data: bytes, filename: str, start: int) -> Iterator[tuple[int, str]]:
    """Some that hold anything, with their number from a byte offset. An organised cloud can start with many blanks."""
    lines = ((at, line) for at, line in enumerate(text_lines(data, filename, start)) if re.search(r"\w", line))
    size = 0
    for at, line in islice(lines, HEAD_LINES):
        yield at, line
        if (size := size + len(line)) > HEAD_CHARACTERS:
            break


def _split(line: str, delimiter: str | None) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter)) if delimiter and delimiter in line else [line]
    return [cell.strip().strip('"') for cell in (cells if delimiter else line.split())]


def _number(cell: str) -> float | None:
    """With either decimal mark, and with the minus sign of word processors. NaN for a missing value, None for text."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return np.nan if MISSING.fullmatch(cell) else None


def _numeric(cells: list[str]) -> list[int]:
    """A number with thousands separators counts, so that it is refused and the next column does not take its place."""
    return [at for at, cell in enumerate(cells) if cell and (_number(cell) is not None or GROUPED.fullmatch(cell))]


def _is_row(line: str, delimiter: str | None, numeric: list[int], width: int) -> bool:
    """As opposed to a title. One that has a flaw must be refused, and not passed over."""
    found = set(_numeric(cells := [] if COMMENT.match(line) else _split(line, delimiter)))
    if width > MOST_COLUMNS:
        return len(cells) == width and (len(found) > width / 2 or (bool(found) and None not in map(_number, cells)))
    return found >= set(numeric[:3]) or (len(cells) == width and len(found) >= max(2, len(numeric) - 1))


def _axes(line: str) -> tuple[int, list[tuple[int, str | None]]] | None:
    """A header's number of names, and the column and unit of x, y and z: `x`, `//X`, `pos_x`, `X [mm]`."""
    line = re.sub(r" ?[(\[](\w+)[)\]]", r"_\1", line.lower().lstrip("#/% "))
    line = re.sub(r"points:([012])", lambda match: "xyz"[int(match[1])], line)  # ParaView
    for names in (_split(line, delimiter) for delimiter in DELIMITERS if "z" in line):
        axes = {m[1]: (column, m[2]) for column, name in list(enumerate(names))[::-1] if (m := AXIS.fullmatch(name))}
        if len(axes) == 3:
            return len(names), [axes[axis] for axis in "xyz"]
    return None


def _named_columns(header: str, width: int, filename: str, units: str | None) -> list[int]:
    count, axes = _axes(header) or (0, [])
    if width > count:
        raise InputError(
            f"{filename!r} has {width} values under {count} names. "
            "If its commas are decimal marks, separate the columns with semicolons."
        )
    for stated in {"inch" if unit == "in" else unit for _, unit in axes if unit}:
        if units in MM_PER_UNIT and stated != units:
            raise InputError(f"The header of {filename!r} says {stated}, but `units` is {units}. Correct one of them.")
    is_spaced = not re.search(r"[;,|\t]", header)  # and so may start with prose, as in "columns: x y z"
    prose = min(count - width, *(column for column, _ in axes)) if is_spaced else 0
    return [column - prose for column, _ in axes]


def _unnamed_columns(
    above: list[str], filled: list[list[str]], numeric: list[int], delimiter: str | None, filename: str
) -> list[int]:
    """Those of x, y and z, and the next one in case the first only counts the rows."""
    names = _split(above[-1], delimiter) if above and delimiter else []
    is_header = len(names) > numeric[-1] and all(_number(name) is None for name in names)
    if is_header and (len(numeric) > 3 or names[0].lower() in ("u", "v", "row", "col", "column")):
        raise InputError(f"The header of {filename!r} does not say which columns are x, y and z. Name them so.")
    cells = [cell for row in filled for cell in row[1:]]
    if delimiter == "," and len(numeric) > 3 and "." not in "".join(cells) and any(re.match(r"0\d", c) for c in cells):
        raise InputError(f"{filename!r} uses commas both in and between numbers. Separate the columns with semicolons.")
    return numeric[:4]


def _counts_rows(column: np.ndarray, filename: str) -> bool:
    steps = np.diff(column)
    if len(column) > LONGEST_PROFILE:
        return bool((steps >= 1).all() and not (column % 1).any())
    if len(column) >= SHORTEST_COUNTER and column[0] in (0, 1) and (steps == 1).all():
        raise InputError(f"The first column of {filename!r} may be x, or number the rows. Add a header with x, y, z.")
    return False
