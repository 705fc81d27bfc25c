"""Image files as arrays of their own type, with the size checked before a pixel is decoded."""

import io
import struct

import cv2
import numpy as np
import OpenEXR
from PIL import Image, TiffImagePlugin, TiffTags

from partpose.services.errors import InputError
from partpose.services.formats import limits, png
from partpose.services.formats.files import cut_short, reading

PNG = b"\x89PNG\r\n\x1a\n"
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
EXR = b"\x76\x2f\x31\x01"
PICTURES = ("JPEG", "BMP", "PPM", "WEBP")
DEPTH_CHANNELS = ("z", "depth", "depth.z", "depth.v")  # as renderers name them, after any layer's name


def decode(data: bytes, filename: str, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """(H, W) or (H, W, channels), as stored: an orientation tag is for display, and no part of the calibration."""
    with reading(filename, "an image"):
        if data.startswith(PNG):
            width, height = _checked_png_size(data, filename)
            if png.is_depth(data):
                return png.decode_depth(data, width, height)
        elif data.startswith(TIFF):
            _check_tiff(data, filename)
        else:
            _check_picture(data, filename)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is None:
            raise ValueError("its pixels cannot be decoded")
    return image


def _checked_png_size(data: bytes, filename: str) -> tuple[int, int]:
    width, height = struct.unpack_from(">II", data, 16)
    limits.check_pixels(filename, width * height)
    if data.rfind(b"IEND\xaeB`\x82") < 0:
        raise cut_short(filename, "the PNG's end marker is missing")
    return width, height


class _WholeReads(io.BytesIO):
    """Pillow only warns of a directory that ends early, and a lost tag can change what the pixels mean."""

    def read(self, size: int | None = -1, /) -> bytes:
        piece = super().read(size)
        if len(piece) < (size or 0):
            raise EOFError("its directory ends early")
        return piece


def _check_tiff(data: bytes, filename: str) -> None:
    """From the tags alone: Pillow opens no TIFF of doubles or of several float channels."""
    directory = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if b"+" in data[:4] else 8])
    stream = _WholeReads(data)
    stream.seek(directory.next)
    directory.load(stream)
    tags = {TiffTags.lookup(tag).name: directory[tag] for tag in directory}
    if "ImageLength" not in tags:
        raise cut_short(filename, "the TIFF's directory is missing")
    pixels = max(tags["ImageWidth"] * tags["ImageLength"], tags.get("TileWidth", 0) * tags.get("TileLength", 0))
    limits.check_pixels(filename, pixels)
    limits.check_unpacked(filename, pixels * tags.get("SamplesPerPixel", 1) * max(tags.get("BitsPerSample", [1])) // 8)
    kind = "Tile" if "TileOffsets" in tags else "Strip"
    if max(map(sum, zip(tags[f"{kind}Offsets"], tags[f"{kind}ByteCounts"], strict=True))) > len(data):
        raise cut_short(filename, "its last rows are missing")


def _check_picture(data: bytes, filename: str) -> None:
    try:
        width, height = Image.open(io.BytesIO(data), formats=PICTURES).size
    except Image.DecompressionBombError:
        width, height = limits.MAX_PIXELS + 1, 1
    except Image.UnidentifiedImageError:
        raise ValueError("it does not start as a PNG, TIFF, JPEG, BMP, PGM or WebP file does") from None
    limits.check_pixels(filename, width * height)


def decode_exr(data: bytes, filename: str) -> np.ndarray:
    """(H, W) from the depth channel, or (H, W, 3) from R, G and B if no channel is named as depth."""
    with reading(filename, "EXR"):
        headers = [part.header for part in OpenEXR.File(io.BytesIO(data), header_only=True).parts]
        values = 0
        for header in headers:
            (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
            limits.check_pixels(filename, (right - left + 1) * (bottom - top + 1))
            values += (right - left + 1) * (bottom - top + 1) * len(header["channels"])
            if header["type"] in (OpenEXR.deepscanline, OpenEXR.deeptile):
                raise InputError(f"{filename!r} is a deep EXR. Save one depth value for each pixel.")
            if not np.array_equal(header["dataWindow"], header["displayWindow"]):
                raise InputError(f"{filename!r} stores only a window of its image. Save it without cropping.")
        limits.check_unpacked(filename, 4 * values)
        parts = OpenEXR.File(io.BytesIO(data), separate_channels=True).parts
        if not parts or len(parts) != len(headers):
            raise cut_short(filename, "some of its pixels cannot be decoded")
        channels = {name.lower(): channel.pixels for part in parts for name, channel in part.channels.items()}
    depths = [name for name in channels if name in DEPTH_CHANNELS or name.endswith((".depth.z", ".depth.v", ".depth"))]
    names = depths or [name for name in channels if name != "a"]
    if len(names) == 1:
        return channels[names[0]]
    if sorted(names) == ["b", "g", "r"]:
        return np.dstack([channels[name] for name in names])
    raise InputError(f"{filename!r} has {len(channels)} channels and none is plainly the depth. Name that one `Z`.")
