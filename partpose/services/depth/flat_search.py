"""The first source of poses: planar faces explain what they can, cheaply."""

from collections.abc import Iterator, Mapping

import numpy as np

from partpose.services.depth.alignment import align_cliques, align_outlines
from partpose.services.depth.planar import MOST_REGIONS, match_regions
from partpose.services.depth.regions import Patches
from partpose.services.depth.scan import FREE
from partpose.services.depth.view import View
from partpose.services.model.known import SAME_PLACE
from partpose.services.model.sameness import distinct
from partpose.services.recognise.channel import NOBODY, Candidate, Progress, Proposals

CLIQUE_PROMISE = 0.35  # a pose that a glance contradicts is not aligned
PARTIAL_PROMISE = 0.25
SMALLEST_PARTIAL = 0.15  # of the diameter: the root of the area of a partly hidden region worth aligning
PER_REGION = 4  # poses of one model


class FlatSearch:
    """A view's planar regions, matched to the models' faces."""

    def __init__(self, view: View, stats: dict[str, int | float]) -> None:
        regions = view.regions
        free = np.flatnonzero(view.scan.labels.ravel()[regions.seeds] == FREE)
        free = free[np.argsort(-regions.patches.sizes[free, 0], kind="stable")][:MOST_REGIONS]
        self.view, self.seeds = view, regions.seeds[free]
        self.patches = Patches(*(field[free] for field in regions.patches))
        stats["regions"] = len(free)
        self.matches = match_regions(self.patches, view.models, stats)

    def propose(self, progress: Progress) -> Iterator[list[Proposals]]:
        """The MRF's cliques and whole single faces; then, on regions still unexplained, partly hidden faces."""
        proposals, patches = [], self.patches
        for model, observed, faces, cliques in self.matches:
            poses, sources = align_cliques(observed[cliques], faces[cliques], patches, model.faces, model.diameter)
            singles, alone = align_outlines(observed, faces, patches, model.faces, model.diameter, True)
            regions = observed[np.concatenate([cliques[sources, 0], alone])]
            proposals.append(self._best(Proposals.of(model, np.concatenate([poses, singles])), regions, CLIQUE_PROMISE))
        yield proposals
        proposals, models, owners = [], progress.wanted(), self.view.scan.owners.ravel()[self.seeds]
        for model, observed, faces, _ in self.matches:
            left = (owners[observed] == NOBODY) & (patches.sizes[observed, 0] > SMALLEST_PARTIAL * model.diameter)
            if model in models and left.any():
                poses, alone = align_outlines(observed[left], faces[left], patches, model.faces, model.diameter, False)
                proposals.append(self._best(Proposals.of(model, poses), observed[left][alone], PARTIAL_PROMISE))
        yield proposals

    def propose_instead(self, flat: Mapping[int, Candidate]) -> list[Proposals]:
        """For parts that show little but one plane: every other way of laying a face on that plane."""
        owners, proposals = self.view.scan.owners.ravel()[self.seeds].astype(np.int64), []
        numbers, largest = np.unique(owners, return_index=True)
        held = np.zeros(len(owners), bool)
        held[largest[[number in flat for number in numbers.tolist()]]] = True
        for model, observed, faces, _ in self.matches:
            if (mine := held[observed]).any():
                poses, alone = align_outlines(
                    observed[mine], faces[mine], self.patches, model.faces, model.diameter, False
                )
                regions = observed[mine][alone]
                proposals.append(self._best(Proposals(model, poses, owners[regions]), regions, PARTIAL_PROMISE))
        return proposals

    def _best(self, batch: Proposals, regions: np.ndarray, least: float) -> Proposals:
        """The best few poses of each region that survive a glance, one for each symmetry class."""
        model, promises = batch.model, self.view.glance(batch, rough=True)[0]
        rows = np.argsort(-promises, kind="stable")[: np.count_nonzero(promises > least)]
        rows = rows[distinct(model.probes, batch.poses[rows], batch.poses[:0], 2 * SAME_PLACE * model.diameter)]
        rows = rows[np.argsort(regions[rows], kind="stable")]
        ranks = np.arange(len(rows)) - np.searchsorted(regions[rows], regions[rows])
        return batch.only(rows[ranks < PER_REGION])
