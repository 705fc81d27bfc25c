"""All that the range engine learns about one part, and its stored form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from partpose.services.depth.faces import find_faces
from partpose.services.depth.priors import Priors, describe_priors, learn_priors
from partpose.services.depth.regions import Patches
from partpose.services.depth.sampling import DIFFERENT
from partpose.services.depth.scan import Scan
from partpose.services.depth.sensor_model import TRAINING_VIEWS, Experience, simulate
from partpose.services.geometry.camera import Camera
from partpose.services.geometry.mesh import Mesh
from partpose.services.geometry.render import render
from partpose.services.geometry.simplify import lighter
from partpose.services.geometry.thinning import spread, thin
from partpose.services.geometry.views import view_directions, view_lookup, view_pose
from partpose.services.matching.voting import EDGE, SURFACE, Samples, Table, build_table
from partpose.services.model.drawing import Shape
from partpose.services.model.features import Features, find_features
from partpose.services.model.known import Known
from partpose.services.model.mirrors import find_mirrors
from partpose.services.model.solids import Solid, make_solid
from partpose.services.model.template import VIEWS, Template, make_template
from partpose.services.observations import SensorProfile
from partpose.services.parts import Part

LIGHT_TRIANGLES = 8000
CRUDE_TRIANGLES = 1500
CRUDE_NOISE = 0.0035  # of the diameter: the tolerance is then several times the crude mesh's error
STEP = 1 / 20  # of the diameter: the spacing of voting samples
REACH = 0.62  # of the diameter: partners further off are mostly other things
MOST_REFERENCES = 1200
MOST_EDGES = 1200
EDGE_SIGHTINGS = 0.03  # the share of views in which an edge must turn up at the same place


@dataclass(frozen=True, eq=False)
class RangeModel(Known):
    light: Mesh
    crude: Mesh
    template: Template
    faces: Patches
    priors: Priors
    table: Table

    @cached_property
    def features(self) -> Features:
        return find_features(self.part, self.light)

    @cached_property
    def outer_shape(self) -> Shape:
        """The mesh to draw where only its rough extent matters."""
        return Shape.of(self.crude, self.diameter)

    def shape_in(self, scan: Scan) -> Shape:
        """The mesh to draw over a scan. Noise hides the detail that makes drawing slow."""
        if scan.noise[0] > CRUDE_NOISE * self.diameter:
            return self.outer_shape
        return Shape.of(self.light, self.diameter)

    @cached_property
    def silhouette(self) -> tuple[float, float]:
        """As the part is typically seen: its least width, and the most it fills of a square that wide."""
        camera, rows = Camera.centred(97, 97, 48 * 20), []
        for direction in view_directions(15):
            covered = (render(camera, [(self.light, view_pose(direction, 20 * self.diameter))])[1] >= 0).astype(
                np.uint8
            )
            if covered.any():
                width = round(min(cv2.minAreaRect(cv2.findNonZero(covered))[1])) + 1
                rows.append((width, cv2.blur(covered.astype(np.float32), (width, width)).max()))
        width, fill = np.median(np.array(rows), axis=0).tolist()
        return width * self.diameter / 48, fill

    @cached_property
    def face_spans(self) -> np.ndarray:
        """(F, F, 2): how far below and above the plane of face i face j reaches."""
        heights = np.einsum("ijkd,id->ijk", self.faces.rims - self.faces.centres[:, None, None], self.faces.axes[:, 2])
        return np.stack([heights.min(axis=2), heights.max(axis=2)], axis=2)

    def describe(self) -> dict[str, Any]:
        """The learned distributions as plain JSON. Positions are relative to the part's centre."""
        described = describe_priors(self.priors, self.faces, self.diameter)
        return {"views": TRAINING_VIEWS, "vote_table_entries": len(self.table.entries), **described}

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            f"{group}.{name}": array for group in _GROUPS for name, array in getattr(self, group)._asdict().items()
        }
        del arrays["template.lookup"]
        for name in _MESHES:
            arrays |= {f"{name}.vertices": getattr(self, name).vertices, f"{name}.faces": getattr(self, name).faces}
        return arrays | {"mirrors": self.mirrors}

    @classmethod
    def from_arrays(cls, part: Part, arrays: dict[str, np.ndarray]) -> RangeModel:
        # Kernels are compiled for arrays that are contiguous and writeable.
        arrays = {name: np.require(array, requirements=["C", "W", "A"]) for name, array in arrays.items()}
        arrays["template.lookup"] = view_lookup(VIEWS)
        groups = {group: kind(*(arrays[f"{group}.{name}"] for name in kind._fields)) for group, kind in _GROUPS.items()}
        light, crude = (Mesh(arrays[f"{name}.vertices"], arrays[f"{name}.faces"]) for name in _MESHES)
        return cls(part, mirrors=arrays["mirrors"], light=light, crude=crude, **groups)


_MESHES = "light", "crude"
_GROUPS: dict[str, Any] = {"template": Template, "faces": Patches, "priors": Priors, "table": Table, "solid": Solid}


def train(part: Part, profile: SensorProfile | None = None) -> RangeModel:
    """Learn a centred part for one sensor, or for a generic one."""
    diameter = part.diameter
    light = lighter(part.mesh, LIGHT_TRIANGLES)
    template, seen = make_template(part.mesh, light, diameter)
    faces, face_of = find_faces(light, diameter)
    experiences = simulate(light, face_of, diameter, STEP * diameter, profile or SensorProfile())
    priors = learn_priors([experience.sighting for experience in experiences], len(faces.centres), diameter)
    table = _learn_table(part, template, seen, experiences)
    known = part, make_solid(light), find_mirrors(light, diameter)
    return RangeModel(*known, light, lighter(light, CRUDE_TRIANGLES), template, faces, priors, table)


def _learn_table(part: Part, template: Template, seen: np.ndarray, experiences: list[Experience]) -> Table:
    """Pair surface points with each other and with the edges that the simulated scans showed again and again."""
    step = STEP * part.diameter
    seen = seen[:, np.argmax(view_directions(TRAINING_VIEWS) @ view_directions(VIEWS).T, axis=1)]
    shown = seen.any(axis=1)
    points, normals, seen = template.points[shown], template.normals[shown], seen[shown]
    references = spread(points, normals, 0.8 * step, DIFFERENT, part.symmetry.copies(128))[:MOST_REFERENCES]
    surface = spread(points, normals, 0.6 * step, DIFFERENT)[: 2 * MOST_REFERENCES]

    views = np.repeat(np.arange(len(experiences)), [len(e.edge_points) for e in experiences])
    edge_points = np.concatenate([e.edge_points for e in experiences], dtype=np.float32)
    tangents = np.concatenate([e.edge_tangents for e in experiences], dtype=np.float32)
    _, owners = np.unique(thin(edge_points, tangents, 0.6 * step, DIFFERENT, np.eye(4)[None]), return_inverse=True)
    edges_seen, sums = (
        np.zeros((owners.max(initial=-1) + 1, len(experiences)), bool),
        np.zeros((owners.max(initial=-1) + 1, 7)),
    )
    edges_seen[owners, views] = True
    np.add.at(sums, owners, np.column_stack([edge_points, tangents, np.ones(len(owners))]))
    edges = np.argsort(-edges_seen.sum(axis=1), kind="stable")[:MOST_EDGES]
    edges = edges[edges_seen[edges].mean(axis=1) >= EDGE_SIGHTINGS]
    sums = sums[edges]

    partners = Samples(
        np.concatenate([points[surface], sums[:, :3] / sums[:, 6:]], dtype=np.float32),
        np.concatenate(
            [normals[surface], sums[:, 3:6] / np.linalg.norm(sums[:, 3:6], axis=1)[:, None]], dtype=np.float32
        ),
        np.repeat(np.array([SURFACE, EDGE], np.uint8), [len(surface), len(edges)]),
    )
    anchors = Samples(points[references], normals[references], np.zeros(len(references), np.uint8))
    partners_seen = np.concatenate([seen[surface], edges_seen[edges]])
    return build_table(anchors, seen[references], partners, partners_seen, step, REACH * part.diameter)
