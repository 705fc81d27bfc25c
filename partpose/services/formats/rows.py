"""Rows of numbers in text whose header states how many there are: ASCII PLY, PCD and OFF."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from partpose.services.formats.files import cut_short

NOT_A_NUMBER = re.compile(r"-?(nan\(\w*\)|1[.,]#(QNAN|SNAN|IND|INF)\d*)", re.IGNORECASE)  # as Visual C++ prints it
TAIL_BYTES = 4096
TAIL_ROWS = 12  # so many equally long fractions in a row are a fixed format, and no chance


def load(
    lines: Iterable[str],
    columns: Sequence[int],
    delimiter: str | None = None,
    whole_rows: bool = False,
    convert: Callable[[str], float] | None = None,
) -> np.ndarray:
    """(N, len(columns)) float64, by NumPy's parser. With `whole_rows`, there may be no further columns."""
    used = None if whole_rows else columns
    with warnings.catch_warnings(action="ignore"):  # it warns of input without rows
        table = np.loadtxt(lines, float, None, delimiter, convert, usecols=used, quotechar='"', ndmin=2)
    return table.reshape(len(table), len(columns))


def counted_rows(lines: Iterator[str], count: int, columns: Sequence[int], width: int, filename: str) -> np.ndarray:
    """(count, len(columns)) from the next `count` lines, each of at least `width` numbers."""
    rows = (NOT_A_NUMBER.sub("nan", line) if "(" in line or "#" in line else line for line in islice(lines, count))
    table = load(rows, [*columns, width - 1])
    if len(table) < count:
        raise cut_short(filename, f"it has {len(table):,} of the {count:,} rows that its header states")
    return table[:, :-1]


def named_columns(
    lines: Iterator[str], count: int, names: Sequence[str], wanted: Sequence[str], filename: str
) -> dict[str, np.ndarray]:
    """Those of the `wanted` columns that are among the `names`, from the next `count` lines."""
    present = [name for name in wanted if name in names]
    table = counted_rows(lines, count, [names.index(name) for name in present], len(names), filename)
    return dict(zip(present, table.T, strict=True))


def filled(lines: Iterator[str]) -> Iterator[str]:
    return (line for line in lines if not line.isspace())


def check_last_number(data: bytes, filename: str) -> None:
    """A file may end without a line break, but not with fewer digits than all the rows before it have."""
    if data[-1:].isspace():
        return
    endings = [re.split(rb"[\s;,]", row.strip())[-1] for row in data[-TAIL_BYTES:].splitlines()[1:]]
    before = [ending for ending in endings[:-1] if ending[-1:].isdigit()][-TAIL_ROWS:]
    if len(before) < TAIL_ROWS or endings[-1].lower().endswith((b"nan", b"inf", b")")):
        return
    *others, last = (len(ending.partition(b".")[2]) for ending in (*before, endings[-1]))
    keeps_zeros = any(ending.endswith(b"0") for ending in before)  # as no shortest-form printer does
    if keeps_zeros and last < min(others) == max(others):
        raise cut_short(filename, "its last number lacks digits")
