"""What every reader needs: a file's kind, its lines, and the errors for a broken one."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from partpose.services.errors import InputError

TABLES = ("xyz", "csv", "pts", "txt", "asc", "tsv", "xyzn", "xyzrgb")  # extensions of clouds as text
LONGEST_LINE = 2**20  # characters; room for a polygon of 50,000 corners
LONGEST_REASON = 200  # libraries quote whole lines of the file in their errors


def extension(filename: str) -> str:
    """In lower case, without the dot."""
    return PurePosixPath(filename.strip()).suffix.lower().removeprefix(".")


def cut_short(filename: str, evidence: str) -> InputError:
    return InputError(f"{filename!r} is cut short: {evidence}. Send the file once it has been written in full.")


@contextmanager
def reading(filename: str, kind: str) -> Iterator[None]:
    """Whatever a parser raises on these bytes is the file's fault, unless the machine or the install failed."""
    try:
        yield
    except InputError, MemoryError, ImportError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:LONGEST_REASON].rstrip(".")
        raise InputError(
            f"{filename!r} cannot be read as {kind}: {reason}. "
            "It is damaged, cut short or of another format. Export it again."
        ) from error


def text_lines(data: bytes, filename: str, start: int = 0) -> Iterator[str]:
    """The lines from a byte offset on, one at a time, so that a large file is never held twice."""
    stream = io.BytesIO(data)
    stream.seek(start)
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    while line := text.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE or "\0" in line:
            raise InputError(f"{filename!r} is not lines of UTF-8 text. Save it as UTF-8 or ASCII, not UTF-16.")
        yield line


def content_lines(data: bytes, filename: str, start: int = 0) -> Iterator[str]:
    """The lines without their `#` comments, and without those that hold nothing else."""
    for line in text_lines(data, filename, start):
        if content := line.partition("#")[0].strip():
            yield content
