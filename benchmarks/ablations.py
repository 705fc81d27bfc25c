"""The recogniser with one thing changed. Inside each context, the engine runs as it always does but for that thing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from partpose.services.depth import channel
from partpose.services.depth.refinement import Schedule
from partpose.services.depth.view import View
from partpose.services.matching import mrf
from partpose.services.recognise.channel import Proposals
from partpose.services.stereo import fitting, placement


def only_source(source: str) -> AbstractContextManager[Any]:
    """Poses in a scan come from `faces` or from `votes`, and not from both."""
    return patch.object(channel, "SOURCES", (source,))


def without_hcf() -> AbstractContextManager[Any]:
    """Every match stays on. Cliques are still made of matches that support each other, in the same order."""
    return patch.object(mrf, "highest_confidence_first", lambda energies, *_: (np.ones(len(energies), bool), energies))


def gaussian_loss() -> AbstractContextManager[Any]:
    """Least squares on surface points. Their gates and normal test stay, and so does the outline's own loss."""
    refine = View.refine

    def least_squares(view: View, proposals: Proposals, schedule: Schedule) -> np.ndarray:
        return refine(view, proposals, schedule._replace(robust=False))

    return patch.object(View, "refine", least_squares)


def without_shifts(edge_radius_mm: float) -> AbstractContextManager[Any]:
    """No feature of a wireframe may shift. Its edges keep this radius."""

    def unshifted(*arguments: Any) -> fitting.Fit:
        *problem, (_, drift, looseness), widths, _ = arguments
        return fitting.fit(*problem, (edge_radius_mm, drift, looseness), widths, False)

    return patch.object(placement, "fit", unshifted)


@contextmanager
def refinements() -> Iterator[dict[str, list[int]]]:
    """Changes nothing. Notes the size of every batch of poses that is `aligned` roughly or `fitted` in a scan.

    That includes restarts and rivals, and a pose that is refined twice counts twice.
    """
    batches: dict[str, list[int]] = {"aligned": [], "fitted": []}

    def noting(sizes: list[int], refine: Callable[..., Any]) -> Callable[..., Any]:
        def noted(scans: channel.Scans, proposals: Proposals, *arguments: Any, **options: Any) -> Any:
            sizes.append(len(proposals.poses))
            return refine(scans, proposals, *arguments, **options)

        return noted

    align, fit = noting(batches["aligned"], channel.Scans.align), noting(batches["fitted"], channel.Scans.fit)
    with patch.multiple(channel.Scans, align=align, fit=fit):
        yield batches
