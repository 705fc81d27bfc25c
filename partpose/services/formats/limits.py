"""How much one upload may hold. Readers hold a file's header against these before they allocate."""

from partpose.services.errors import InputError

MAX_FILE_BYTES = 512 * 2**20  # a 12-megapixel scan as text, or with colours and normals
MAX_UNPACKED_BYTES = 2**30  # what a compressed file may grow to
MAX_CALIBRATION_BYTES = 2**20  # room for the corner lists that OpenCV's samples save with their result
MAX_PIXELS = 25_000_000  # twice a 12-megapixel sensor
MAX_POINTS = MAX_PIXELS  # an organised cloud has a point for each pixel
MAX_TRIANGLES = 4_000_000  # twice a finely scanned part
MAX_VERTICES = 3 * MAX_TRIANGLES  # no two triangles need share one


def _check(filename: str, count: int, limit: int, things: str, cure: str) -> None:
    if count > limit:
        raise InputError(f"{filename!r} holds {count:,} {things} or more, and the limit is {limit:,}. {cure}")


def check_file(filename: str, data: bytes, limit: int = MAX_FILE_BYTES) -> None:
    if not data:
        raise InputError(f"{filename!r} is empty. Send the file once it has been written in full.")
    _check(filename, len(data), limit, "bytes", "Send a smaller file.")


def check_unpacked(filename: str, size: int) -> None:
    _check(filename, size, MAX_UNPACKED_BYTES, "bytes when unpacked", "Export the geometry alone, or less of it.")


def check_pixels(filename: str, count: int) -> None:
    _check(filename, count, MAX_PIXELS, "pixels", "Use a lower resolution, with a calibration to match.")


def check_points(filename: str, count: int) -> None:
    _check(filename, count, MAX_POINTS, "points", "Crop or thin the cloud.")


def check_mesh(filename: str, triangles: int = 0, vertices: int = 0) -> None:
    cure = "Export the part with a coarser tolerance."
    _check(filename, triangles, MAX_TRIANGLES, "triangles", cure)
    _check(filename, vertices, MAX_VERTICES, "vertices", cure)
