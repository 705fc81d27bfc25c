"""Calibration files in JSON, YAML or XML, as one kind of tree. They are read in the API's own process."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from partpose.services.errors import InputError
from partpose.services.formats import limits
from partpose.services.formats.files import reading, text_lines

DEEPEST = 16  # levels of nesting; libyaml's composer recurses in C and would overflow the stack
MOST_NUMBERS = 16  # a 4x4 matrix; also stops YAML aliases from multiplying
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # builds only text, lists and mappings, whatever the tags say


def plain(key: object) -> str:
    """`camera_matrix`, `cameraMatrix` and `Camera Matrix` are one name."""
    return re.sub(r"[\W_]", "", str(key)).lower()


def of_side(names: tuple[str, ...], side: int) -> tuple[str, ...]:
    """The names that an entry has for camera 1 or 2 of a stereo file. Side 0 is a camera on its own."""
    if not side:
        return names
    word = ("left", "right")[side - 1]
    forms = (f"{{}}{side}", f"{{}}_{word}", f"{word}_{{}}", f"{{}}_{word[0]}")
    return tuple(form.format(name) for name in names for form in forms)


@dataclass(frozen=True)
class Document:
    """A mapping whose entries are looked up by any of their usual names."""

    filename: str
    entries: dict[str, Any]
    is_json: bool = False

    @classmethod
    def of(cls, filename: str, mapping: dict[Any, Any], is_json: bool = False) -> Document:
        entries = {plain(key): value for key, value in mapping.items() if value not in (None, "", "null")}
        return cls(filename, entries, is_json)

    def has(self, *names: str) -> bool:
        return any(plain(name) in self.entries for name in names)

    def get(self, *names: str) -> Any:
        return next((self.entries[plain(name)] for name in names if self.has(name)), None)

    def sections(self) -> dict[str, Document]:
        """The entries that are mappings themselves."""
        mappings = {key: value for key, value in self.entries.items() if isinstance(value, dict)}
        return {key: Document.of(self.filename, value, self.is_json) for key, value in mappings.items()}

    def opened(self, *names: str) -> Document:
        """With the entries of these sections in the sections' place. A matrix with its `data` is no section."""
        sections = {k: s for k, s in self.sections().items() if k in map(plain, names) and not s.has("data")}
        inner = {key: value for section in sections.values() for key, value in section.entries.items()}
        return Document(
            self.filename, {k: v for k, v in self.entries.items() if k not in sections} | inner, self.is_json
        )

    def walk(self) -> Iterator[tuple[str, Any]]:
        """Every name and value, at any depth. What YAML aliases repeat is entered once."""
        pending: list[Any] = [self.entries]
        entered = set()
        while pending:
            if id(value := pending.pop()) in entered:
                continue
            entered.add(id(value))
            if isinstance(value, dict):
                yield from ((plain(key), inner) for key, inner in value.items())
            pending += [v for v in (value.values() if isinstance(value, dict) else value) if isinstance(v, dict | list)]

    def numbers(self, names: tuple[str, ...], *sizes: int) -> np.ndarray:
        """An entry's numbers, row by row. There must be as many as one of `sizes`."""
        name = next((name for name in names if self.has(name)), None)
        if name is None:
            raise InputError(f"{self.filename!r} has no `{names[0]}`. Send the whole calibration.")
        values = numbers_in(self.get(name))
        if (
            len(values) not in sizes
            or len(values) != len(_flattened(self.get(name)))
            or not (np.abs(values) < 1e12).all()
        ):
            wanted = " or ".join(map(str, sizes))
            raise InputError(f"`{name}` in {self.filename!r} must hold {wanted} finite numbers, with decimal points.")
        return values

    def number(self, *names: str) -> float:
        return float(self.numbers(names, 1)[0])


def numbers_in(value: Any) -> np.ndarray:
    """Row by row, and none unless all are numbers."""
    try:
        return np.array([float(item) for item in _flattened(value)])
    except TypeError, ValueError, OverflowError:
        return np.zeros(0)


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, dict):  # the matrices of OpenCV and ROS
        value = value.get("data")
    if isinstance(value, str):  # XML
        value = value.split()
    rows = value if isinstance(value, list) else [value]
    rows = [row if isinstance(row, list) else [row] for row in rows[: MOST_NUMBERS + 1]]
    return [item for row in rows for item in row[: MOST_NUMBERS + 1]]


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} if len(element) else (element.text or "").strip()


def _from_yaml(text: str) -> Any:
    text = re.sub(r"(?m)^%YAML.*", "", text)  # OpenCV's `%YAML:1.0` is not YAML
    depth = 0
    for event in yaml.parse(text, LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > DEEPEST:
            raise ValueError("it is nested too deeply")
    return next(filter(None, yaml.load_all(text, LOADER)), None)  # `rostopic echo` prints a document a message


def read_document(filename: str, data: bytes) -> Document:
    """The syntax is told from the content: ROS dumps have no extension."""
    limits.check_file(filename, data, limits.MAX_CALIBRATION_BYTES)
    text = "".join(text_lines(data, filename)).strip()
    syntax = {"{": "JSON", "<": "XML"}.get(text[:1], "YAML")
    with reading(filename, syntax):
        if syntax == "XML":
            tree = _from_xml(ElementTree.fromstring(text))
        else:
            tree = json.loads(text) if syntax == "JSON" else _from_yaml(text)
    if not isinstance(tree, dict):
        raise InputError(f"{filename!r} is not a calibration. Send named values in JSON, YAML or XML.")
    return Document.of(filename, tree, syntax == "JSON")
