"""Clouds as tables of text: XYZ, CSV and PTS, from scanners, scripts and spreadsheets."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from partpose.services.errors import InputError
from partpose.services.formats import limits, rows
from partpose.services.formats.files import cut_short, extension, reading, text_lines
from partpose.services.formats.units import MM_PER_UNIT

HEAD_LINES = 200  # titles and notes come before this line
BLOCK_LINES = 20_000
DELIMITERS = (";", "\t", "|", ",", None)  # None is any run of spaces; the comma is late, being a decimal mark too
MISSING = {"", "na", "n/a", "null", "none"}
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
COMMENTS = ("#", "//")
AXIS = re.compile(r"(?:(?:pos|position|point|points|coord|coordinate|p)[ _.:]?)?([xyz])(?:[ _]?(mm|cm|m|in|inch))?")
SHORTEST_COUNTER = 8  # rows; so many steps of exactly 1 are no coordinate


@dataclass(frozen=True)
class Layout:
    delimiter: str | None
    columns: tuple[int, ...]  # x, y and z; without a header, also the next one in case the first only counts the rows
    width: int  # every row reaches this far
    first_line: int  # from 0


def read_table(data: bytes, filename: str, units: str | None) -> np.ndarray:
    """(N, 3) points in the file's units. `units` are only held against those that its header names."""
    limits.check_points(filename, max(data.count(b"\n"), data.count(b"\r")) - HEAD_LINES)
    with reading(filename, "a table of points"):
        lines = text_lines(data, filename)
        head = list(islice(lines, HEAD_LINES))
        layout = _layout(head, filename, units)
        if layout is None:
            return np.zeros((0, 3))
        reader = _Reader(layout, filename, has_counts=extension(filename) == "pts")
        points = reader.read(chain(head, lines))
    rows.check_last_number(data, filename)
    is_counter = len(points) >= SHORTEST_COUNTER and (np.diff(points[:, 0]) == 1).all()
    return points[:, 1:] if len(layout.columns) > 3 and is_counter else points[:, :3]


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _number(cell: str) -> float | None:
    """With either decimal mark, and with the minus sign of word processors."""
    try:
        return float(rows.NOT_A_NUMBER.sub("nan", cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _numeric(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if _number(cell) is not None]


def _is_flawed_row(line: str, delimiter: str | None, width: int) -> bool:
    """Shaped like the rows below it, so no title: it must be read, or refused, and not passed over."""
    cells = _split(line, delimiter)
    return len(cells) == width and len(_numeric(cells)) >= max(2, width - 1)


def _named_axes(line: str, delimiter: str | None) -> tuple[list[str], dict[str, tuple[int, str | None]]]:
    """A header's names, and the column and unit of each axis among them: `x`, `//X`, `pos_x`, `X [mm]`."""
    line = re.sub(r" ?[(\[](\w+)[)\]]", r"_\1", line.lower().lstrip("#/% "))
    line = re.sub(r"points:([012])", lambda match: "xyz"[int(match[1])], line)  # ParaView
    names = _split(line, delimiter)
    matches = [(column, AXIS.fullmatch(name)) for column, name in enumerate(names)]
    return names, {match[1]: (column, match[2]) for column, match in reversed(matches) if match}


def _layout(head: list[str], filename: str, units: str | None) -> Layout | None:
    """From the first row of numbers and the header above it. None for a table without rows."""
    header = None
    for number, line in enumerate(head):
        for delimiter in DELIMITERS:
            cells = _split(line, delimiter)
            if len(_named_axes(line, delimiter)[1]) == 3:
                header = number
                break
            if len(_numeric(cells)) < 3 or line.lstrip().startswith(COMMENTS):
                continue
            first = number
            while first and _is_flawed_row(head[first - 1], delimiter, len(cells)):
                first -= 1
            if header is not None:
                return _layout_by_header(head[header], cells, delimiter, first, filename, units)
            below = [_numeric(_split(row, delimiter)) for row in head[number + 1 :]]
            numeric = sorted(set().union(*(row for row in below if len(row) > 2))) or _numeric(cells)
            if set(numeric[:3]) <= set(_numeric(cells)):  # else a title that holds numbers
                return _layout_by_position(head, numeric, delimiter, first, filename)
    if header is not None and not any(line.strip() for line in head[header + 1 :]):
        return None
    if [line.strip() for line in head if line.strip()] == ["0"]:  # a PTS file's count
        return None
    if header is not None and len(head) == HEAD_LINES:  # an organised cloud can start with many rows of blanks
        delimiter = next(d for d in DELIMITERS if len(_named_axes(head[header], d)[1]) == 3)
        return _layout_by_header(head[header], _split(head[-1], delimiter), delimiter, header + 1, filename, units)
    raise InputError(f"{filename!r} has no rows of numbers. Write one point on each line, as x, y and z.")


def _layout_by_header(
    header: str, cells: list[str], delimiter: str | None, first_line: int, filename: str, units: str | None
) -> Layout:
    names, axes = next(found for d in (delimiter, *DELIMITERS) if len((found := _named_axes(header, d))[1]) == 3)
    columns = tuple(axes[axis][0] for axis in "xyz")
    width = max((column + 1 for column, cell in enumerate(cells) if cell), default=0)
    if delimiter is None and len(names) > width and columns[1:] == (columns[0] + 1, columns[0] + 2):
        start = max(0, columns[0] - len(names) + width)  # prose before the names, as in "columns: x y z"
        columns = (start, start + 1, start + 2)
    elif width > len(names):
        raise InputError(
            f"Line {first_line + 1} of {filename!r} has {width} values under {len(names)} names. "
            "If its commas are decimal marks, separate the columns with semicolons."
        )
    for stated in {unit.replace("inch", "in").replace("in", "inch") for _, unit in axes.values() if unit}:
        if units in MM_PER_UNIT and stated != units:
            raise InputError(f"The header of {filename!r} says {stated}, but `units` is {units}. Correct one of them.")
    return Layout(delimiter, columns, max(columns) + 1, first_line)


def _layout_by_position(head: list[str], numeric: list[int], delimiter: str | None, line: int, filename: str) -> Layout:
    names = _split(head[line - 1], delimiter) if line and delimiter else []
    if len(numeric) > 3 and len(names) > numeric[-1] and all(names) and all(_number(name) is None for name in names):
        raise InputError(
            f"The header of {filename!r} does not say which columns are the coordinates. Name them x, y, z."
        )
    sample = "".join(head[line:])
    if delimiter == "," and len(numeric) > 3 and "." not in sample and re.search(r",0\d", sample):
        raise InputError(f"{filename!r} uses commas both in and between numbers. Separate the columns with semicolons.")
    columns = tuple(numeric[:4])
    return Layout(delimiter, columns, columns[-1] + 1, line)


class _Reader:
    """Clean blocks go to NumPy's parser. The others are read cell by cell, so that an error can name its place."""

    def __init__(self, layout: Layout, filename: str, has_counts: bool) -> None:
        self.layout, self.filename, self.has_counts = layout, filename, has_counts
        self.marks: set[str] = set()
        self.stated: int | None = None  # PTS gives a count before each of its scans

    def read(self, lines: Iterator[str]) -> np.ndarray:
        for line in islice(lines, self.layout.first_line):
            self._took_count(line)
        blocks, number = [np.zeros((0, len(self.layout.columns)))], self.layout.first_line + 1
        while block := list(islice(lines, BLOCK_LINES)):
            try:
                blocks.append(self._clean(block))
            except ValueError:
                found = [self._row(line, number + offset) for offset, line in enumerate(block)]
                blocks.append(np.array([row for row in found if row]).reshape(-1, len(self.layout.columns)))
            number += len(block)
        points = np.concatenate(blocks)
        if self.stated is not None and len(points) < self.stated:
            raise cut_short(self.filename, f"it has {len(points):,} of the {self.stated:,} points that it states")
        return points

    def _clean(self, block: list[str]) -> np.ndarray:
        text = "".join(block)
        marks = {mark for mark in ".," if mark in text and mark != self.layout.delimiter}
        if len(marks | self.marks) > 1:
            raise ValueError("the cells must show which decimal mark the coordinates have")
        lines = text.replace(",", ".").split("\n") if "," in marks else block
        table = rows.load(lines, self.layout.columns, self.layout.delimiter)
        self.marks |= marks
        return table

    def _took_count(self, line: str) -> bool:
        if is_count := self.has_counts and line.strip().isdecimal():
            self.stated = (self.stated or 0) + int(line)
        return is_count

    def _row(self, line: str, number: int) -> list[float]:
        """Empty for a line that holds no point."""
        layout, place = self.layout, f"Line {number} of {self.filename!r}"
        cells = _split(line, layout.delimiter)
        is_comment = line.lstrip().startswith(COMMENTS) and not SPREADSHEET_ERROR.fullmatch(cells[0])
        if not any(cells) or is_comment or self._took_count(line):
            return []
        if len(cells) < layout.width:
            raise InputError(f"{place} has only {len(cells)} of {layout.width} values. Is the file cut short?")
        row = []
        for cell in (cells[column] for column in layout.columns):
            value = np.nan if cell.lower() in MISSING or SPREADSHEET_ERROR.fullmatch(cell) else _number(cell)
            if value is None and len(_named_axes(line, layout.delimiter)[1]) == 3:  # files joined with their headers
                return []
            if value is None:
                raise InputError(
                    f"{place} has {cell[:40]!r} for a coordinate. Write a plain number, or delete the line."
                )
            self.marks |= {mark for mark in ".," if mark in cell}
            if len(self.marks) > 1:
                raise InputError(
                    f"{place} has {cell[:40]!r}, but other numbers have the other decimal mark. "
                    "Use one mark throughout, and no thousands separators."
                )
            row.append(value)
        return row
