"""What is learned of a part for stereo pairs: its wireframe, the stored views, and the table for pair voting."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.simplify import lighter
from partpose.services.geometry.thinning import spread, thin
from partpose.services.geometry.views import view_lookup
from partpose.services.matching import voting
from partpose.services.model.features import Features, find_features
from partpose.services.model.known import Known
from partpose.services.model.mirrors import find_mirrors
from partpose.services.model.solids import Solid, make_solid
from partpose.services.parts import Part
from partpose.services.stereo import creases
from partpose.services.stereo.attitudes import attitudes_of
from partpose.services.stereo.configurations import model_primitives
from partpose.services.stereo.description import describe
from partpose.services.stereo.projection import Wire
from partpose.services.stereo.visibility import VIEWS, see_all
from partpose.services.stereo.wireframe import BEND, POINT, TANGENT, build_wireframe, key_order

MOST_TRIANGLES = 40_000  # a larger mesh keeps its creases, and has its curved faces simplified
HIDING_TRIANGLES = 8_000  # enough to tell what hides what
DRAWN_TRIANGLES = 1_200  # and to tell, job by job, what lies within a part's outline
ROUNDING_SHARE = 0.01  # of the diameter: how round a real part's edges may well be, whatever its CAD model says
ROUNDING_MM = 1.2  # and at most: a larger radius would have been drawn
VOTE_STEP = 0.045  # of the diameter
VOTE_COSINE = 0.85  # tangents that differ more are separate samples
MOST_VOTERS = 450
SPIN_STEPS = 60
ROUND = 0.1


@dataclass(frozen=True, eq=False)
class StereoModel(Known):
    """All in the frame of the centred part."""

    wire: Wire
    table: voting.Table
    shell: Mesh  # a light copy, to draw
    confirmed_views: int = 0

    @cached_property
    def features(self) -> Features:
        return find_features(self.part, self.shell)

    @cached_property
    def primitives(self) -> tuple[np.ndarray, np.ndarray]:
        """The lines and circles to match, with their priors."""
        return model_primitives(self.wire)

    @cached_property
    def attitudes(self) -> np.ndarray:
        return attitudes_of(self.part)

    @cached_property
    def is_round(self) -> bool:
        """Whether much of what its views show is the limbs of curved faces."""
        return bool(np.mean(self.wire.samples[self.wire.seen, BEND] > 0) > ROUND)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self.wire, name) for name in ("samples", "features", "starts", "seen")}
        arrays |= {f"table_{name}": value for name, value in self.table._asdict().items()}
        arrays |= {f"solid_{name}": value for name, value in self.solid._asdict().items()}
        shell = {"vertices": self.shell.vertices, "faces": self.shell.faces, "mirrors": self.mirrors}
        return (
            arrays
            | shell
            | {"rounding": np.array(self.wire.rounding), "confirmed_views": np.array(self.confirmed_views)}
        )

    @classmethod
    def from_arrays(cls, part: Part, arrays: Mapping[str, np.ndarray]) -> StereoModel:
        own = {name: np.array(arrays[name]) for name in arrays}  # kernels are compiled for writable arrays
        stored = own["samples"], own["features"], own["starts"], own["seen"]
        wire = Wire(*stored, view_lookup(VIEWS), part.diameter, tuple(own["rounding"].tolist()))
        table = voting.Table(*(own[f"table_{name}"] for name in voting.Table._fields))
        solid = Solid(*(own[f"solid_{name}"] for name in Solid._fields))
        shell = Mesh(own["vertices"], own["faces"])
        return cls(part, solid, own["mirrors"], wire, table, shell, int(own["confirmed_views"]))

    def describe(self, centre: np.ndarray | None = None) -> dict[str, Any]:
        """The wireframe and its stored views as plain values, with `centre` added back to every point."""
        return describe(self.wire, self.confirmed_views, np.zeros(3) if centre is None else centre)


def train(part: Part) -> StereoModel:
    """Derive everything from a centred part's mesh."""
    coarse = lighter(part.mesh, MOST_TRIANGLES)
    bends = creases.find_bends(coarse)
    sharp = bends if coarse is part.mesh else creases.find_sharp(part.mesh)
    samples, features = build_wireframe(part.mesh, sharp, coarse, bends, part.diameter)
    samples = samples[key_order(samples)]
    shell = lighter(coarse, HIDING_TRIANGLES)
    seen = see_all(shell, samples, part.diameter)
    starts = np.cumsum([0, *map(len, seen)])
    rounding = (0.0, min(ROUNDING_SHARE * part.diameter, ROUNDING_MM))
    wire = Wire(samples, features, starts, np.concatenate(seen), view_lookup(VIEWS), part.diameter, rounding)
    mirrors = find_mirrors(shell, part.diameter)
    return StereoModel(part, make_solid(shell), mirrors, wire, _vote_table(part, wire), lighter(shell, DRAWN_TRIANGLES))


def _vote_table(part: Part, wire: Wire) -> voting.Table:
    """Pairs of well-spread samples. A tangent has no sign, so each reference is entered both ways."""
    often = np.bincount(wire.seen, minlength=len(wire.samples))
    order = np.argsort(wire.samples[:, BEND] > 0, kind="stable")
    order = order[often[order] > 0]
    points = np.repeat(wire.samples[order, POINT : POINT + 3], 2, axis=0)
    tangents = np.stack([wire.samples[order, TANGENT : TANGENT + 3]] * 2, axis=1) * np.array([[1], [-1]], np.float32)
    tangents = tangents.reshape(-1, 3)
    spacing = VOTE_STEP * part.diameter
    while True:
        owners = thin(points, tangents, spacing, VOTE_COSINE, np.eye(4)[None])
        kept, stands_for = np.unique(owners, return_inverse=True)
        if len(kept) <= 2 * MOST_VOTERS:
            break
        spacing *= 1.1
    seen, views = np.zeros((len(kept), VIEWS), bool), np.repeat(np.arange(VIEWS), np.diff(wire.starts))
    for sign in range(2):
        number = np.zeros(len(wire.samples), int)
        number[order] = stands_for[sign::2]
        seen[number[wire.seen], views] = True
    samples = voting.Samples(points[kept], tangents[kept], np.full(len(kept), voting.LINE, np.uint8))
    unique = spread(samples.points, samples.directions, 0.8 * spacing, VOTE_COSINE, part.symmetry.copies(SPIN_STEPS))
    references = voting.Samples(*(column[unique] for column in samples))
    return voting.build_table(references, seen[unique], samples, seen, VOTE_STEP * part.diameter, 0.75 * part.diameter)
