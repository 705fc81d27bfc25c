"""The models that a worker keeps loaded. Each job asks the database which are current, never for their arrays."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy import Connection, Row

from partpose.db import catalogue, derived
from partpose.db.derived import Key
from partpose.db.store import Store
from partpose.services.engine import ENGINE_VERSION, Model
from partpose.services.parts import Part
from partpose.worker import lessons


class Taken(NamedTuple):
    model: Model
    revision: int
    priors: str  # generic, sensor or stereo
    grasps: list[dict[str, Any]]


class Untrained(Exception):
    """What this engine has yet to learn, after an upgrade."""

    def __init__(self, keys: list[Key]) -> None:
        self.keys = keys


class Shelf:
    def __init__(self, store: Store, budget_bytes: float) -> None:
        self.store, self.budget_bytes = store, budget_bytes
        self.models: OrderedDict[str, tuple[Model, int]] = OrderedDict()  # by derived id, least lately used first
        self.parts: WeakValueDictionary[str, Part] = WeakValueDictionary()  # by revision id
        self.offered: set[str] = set()  # each is loaded ahead once at most, or eviction and restocking would chase
        self.lock = threading.Lock()

    def take(self, database: str, names: Collection[str] | None, kind: str, variant: str) -> dict[str, Taken]:
        """The models as they are at this moment, with the sensor's priors where those are current."""
        with self.lock, self.store.reading() as connection:
            rows = [row for row in catalogue.serving(connection, database) if names is None or row.model in names]
            if len(rows) < len(names or [None]):
                catalogue.check_names(connection, database, names or ())
            stored = derived.stored(connection, database, ENGINE_VERSION)
            keys = _choose(rows, stored, kind, variant)
            if untrained := [key for key in keys if key not in stored]:
                raise Untrained(untrained)
            taken = {}
            for row, key in zip(rows, keys, strict=True):
                priors = "stereo" if kind == "stereo" else "sensor" if key.variant else "generic"
                taken[row.model] = Taken(self._model(connection, key, stored[key]), row.number, priors, row.grasps)
            while len(self.models) > len(taken) and self._bytes() > self.budget_bytes:
                self.models.popitem(last=False)
            return taken

    def restock(self, idle: Callable[[], bool], most_bytes: float | None = None) -> None:
        """Drop what was deleted, and while no job runs load what is new, up to a quarter of the budget."""
        if not idle():
            return
        with self.lock, self.store.reading() as connection:
            rows = derived.newest_first(connection, ENGINE_VERSION)
            current = {row.id for row in rows}
            self.offered &= current
            for gone in self.models.keys() - current:
                del self.models[gone]
        for row in rows:
            if row.kind == "part" or row.id in self.offered:
                continue
            with self.lock, self.store.reading() as connection:
                if not idle() or self._bytes() + row.size > min(most_bytes or self.budget_bytes, self.budget_bytes / 4):
                    return
                self.offered.add(row.id)
                self._model(connection, Key(row.revision_id, row.kind, row.variant), row.id)

    def _model(self, connection: Connection, key: Key, derived_id: str) -> Model:
        if derived_id not in self.models:
            part = self.parts.get(key.revision_id)
            if part is None:
                row = derived.require(connection, Key(key.revision_id, "part"), ENGINE_VERSION)
                part = self.parts[key.revision_id] = lessons.restore_part(row.model, row.arrays, row.description)
            arrays = derived.require(connection, key, ENGINE_VERSION).arrays
            self.models[derived_id] = lessons.restore_model(part, key.kind, arrays), len(arrays)
        self.models.move_to_end(derived_id)
        return self.models[derived_id][0]

    def _bytes(self) -> int:
        return sum(size for _, size in self.models.values())


def _choose(rows: list[Row], stored: dict[Key, str], kind: str, variant: str) -> list[Key]:
    if kind == "stereo":
        learned = {key.revision_id: key for key in stored if key.kind == kind}
    else:
        learned = {key.revision_id: key for key in stored if key.kind == kind and key.variant == variant}
    return [learned.get(row.id) or Key(row.id, kind) for row in rows]
