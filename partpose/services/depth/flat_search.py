"""The first source of poses: planar faces explain what they can, cheaply."""

from collections.abc import Iterator, Mapping

import numpy as np

from partpose.services.depth.alignment import align_cliques, align_outlines
from partpose.services.depth.planar import MOST_REGIONS, Matches, match_regions
from partpose.services.depth.regions import Patches
from partpose.services.depth.scan import FREE
from partpose.services.depth.view import View
from partpose.services.jit import parallel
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
        yield parallel(self._whole, self.matches)
        models, free = progress.wanted(), self._owners() == NOBODY
        sizes = self.patches.sizes[:, 0]
        yield self._partial(
            [(m, free & (sizes > SMALLEST_PARTIAL * m.model.diameter)) for m in self.matches if m.model in models]
        )

    def propose_instead(self, flat: Mapping[int, Candidate]) -> list[Proposals]:
        """For parts that show little but one plane: every other way of laying a face on that plane."""
        numbers, largest = np.unique(self._owners(), return_index=True)
        held = np.zeros(len(self.seeds), bool)
        held[largest[[number in flat for number in numbers.tolist()]]] = True
        return self._partial([(matches, held) for matches in self.matches])

    def _owners(self) -> np.ndarray:
        return self.view.scan.owners.ravel()[self.seeds].astype(np.int64)

    def _whole(self, matches: Matches) -> Proposals:
        (model, observed, faces, cliques), patches = matches, self.patches
        poses, sources = align_cliques(observed[cliques], faces[cliques], patches, model.faces, model.diameter)
        singles, alone = align_outlines(observed, faces, patches, model.faces, model.diameter, True)
        regions = observed[np.concatenate([cliques[sources, 0], alone])]
        return self._best(Proposals.of(model, np.concatenate([poses, singles])), regions, CLIQUE_PROMISE)

    def _partial(self, wanted: list[tuple[Matches, np.ndarray]]) -> list[Proposals]:
        """Each model's faces on the regions that its (R,) booleans pick, in place of whichever part owns them."""
        owners = self._owners()

        def lay(matches: Matches, rows: np.ndarray) -> Proposals:
            model, observed, faces = matches.model, matches.regions[rows], matches.faces[rows]
            poses, alone = align_outlines(observed, faces, self.patches, model.faces, model.diameter, False)
            return self._best(Proposals(model, poses, owners[observed[alone]]), observed[alone], PARTIAL_PROMISE)

        picked = [(matches, regions[matches.regions]) for matches, regions in wanted]
        return parallel(lambda each: lay(*each), [each for each in picked if each[1].any()])

    def _best(self, batch: Proposals, regions: np.ndarray, least: float) -> Proposals:
        """The best few poses of each region that survive a glance, one for each symmetry class."""
        model, promises = batch.model, self.view.glance(batch, rough=True)[0]
        rows = np.argsort(-promises, kind="stable")[: np.count_nonzero(promises > least)]
        rows = rows[distinct(model.probes, batch.poses[rows], batch.poses[:0], 2 * SAME_PLACE * model.diameter)]
        rows = rows[np.argsort(regions[rows], kind="stable")]
        ranks = np.arange(len(rows)) - np.searchsorted(regions[rows], regions[rows])
        return batch.only(rows[ranks < PER_REGION])
