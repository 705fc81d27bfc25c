"""The closer look at a chosen pose, over all views: the cues of its verdict, and of its lead over each rival."""

from collections.abc import Sequence

import numpy as np

from partpose.services.depth import evidence
from partpose.services.depth.closeup import look_closely, misfits, take_sides, verification
from partpose.services.depth.scan import tolerance
from partpose.services.depth.view import View
from partpose.services.geometry.views import likeness, nearest_view
from partpose.services.image.contour import edge_width, edges_alone, trace
from partpose.services.model.samples import columns
from partpose.services.recognise.alternatives import LOOSE, loosest_turns
from partpose.services.recognise.channel import ODDS, Candidate, Inspection, lead_cues, logarithm, odds_cues

SIZES = {  # what speaks for one of two poses. Areas and lengths enter by their logarithms
    "other_seen_through": 1,
    "explains_alone": 1,
    "other_seen_through_widely": 1,
    "explains_alone_widely": 1,
    "own_edges_found": 1,
    "own_edges_missing": -1,
}
SIDE = SIZES | ODDS
CONDITIONS = "coarseness", "noisiness", "picture", "unmeasured", "close_match", "seen_through"  # how good the data is
LEAD = SIDE | {f"rival_{name}": -sign for name, sign in SIDE.items()} | dict.fromkeys(CONDITIONS, 0)
CLOSEUP = {
    "alpha": 1,
    "beta": 1,
    "matched_area": 1,
    "missing_patch": -1,  # the largest patch of the part that is seen through
    "missing_patch_depth": -1,
    "missing_elsewhere": 0,
    "raised_patch": -1,  # the largest where the data lies just in front
    "raised_patch_depth": 0,
    "raised_elsewhere": 0,
    "overhanging_patch": -1,  # and where a face goes on past its edge
    "overhanging_patch_depth": -1,
    "overhanging_elsewhere": 0,
}
SMALLEST_PATCH, CONSPICUOUS = 1.0, 3.0  # in tolerances squared, and times the misfit elsewhere
PATCH_SHARE = 0.001  # of the matched area
DROPPED_SHARE = 0.1  # and of the area that gave no data: a sensor that loses a flank may also see past it
RAISED = 1 / 3  # such a patch counts for less, as it may be where a neighbour touches
_CONDITIONS = [list(evidence.CUES).index(name) for name in CONDITIONS]
VERDICT = ODDS | CLOSEUP | {"conspicuous_patch": -1} | evidence.CUES
AREAS = [index for index, name in enumerate(CLOSEUP) if name.endswith(("area", "patch", "elsewhere"))]


def inspect(
    views: Sequence[tuple[View, np.ndarray]],
    weights: np.ndarray,
    candidate: Candidate,
    rivals: Sequence[Candidate],
    own: int,
) -> Inspection:
    """`views` come with `T_scan_channel`. Misfits and errors are averaged by `weights`, and leads add up.

    Views from one side count as one.
    """
    model, sides, closeups = candidate.model, np.zeros((len(rivals), 2, len(SIZES))), []
    turns = loosest_turns(model, candidate.T, candidate.evidence.system) if candidate.log_odds > 0 else []
    against, alike = np.zeros(len(turns)), likeness(np.array([T @ candidate.T for _, T in views]))
    for (view, T_scan_channel), repeats in zip(views, alike.sum(axis=1).tolist(), strict=True):
        scan, T = view.scan, T_scan_channel @ candidate.T
        closeup = look_closely(scan, model.shape_in(scan), T, own)
        alpha, beta, area = verification(closeup)
        closeups.append((alpha, beta, area, *misfits(closeup).ravel()))
        against += [_net(take_sides(closeup, model.shape_in(scan), T_scan_channel @ each)) for each in turns]
        ours = _trace(view, candidate, T, own) if rivals and len(view.gradient) else None
        for rival, side in zip(rivals, sides, strict=True):
            T_rival = T_scan_channel @ rival.T
            side[:, :4] += take_sides(closeup, rival.model.shape_in(scan), T_rival) / repeats
            if ours is not None:
                theirs, width = _trace(view, rival, T_rival, own), edge_width(scan, model.diameter, T[2, 3])
                alone = np.array([edges_alone(ours, theirs, width), edges_alone(theirs, ours, width)])
                side[:, 4:6] += alone / (width * repeats)
    cues, close = candidate.evidence.cues, weights @ np.array(closeups)
    conspicuous = _conspicuous(dict(zip([*CLOSEUP, *evidence.CUES], [*close.tolist(), *cues.tolist()], strict=True)))
    close[AREAS] = logarithm(close[AREAS])
    leads = lead_cues(sides, [candidate, *rivals], cues[_CONDITIONS])
    free_mm = LOOSE * model.diameter * bool((against < SMALLEST_PATCH).any())
    cues = np.concatenate([odds_cues([candidate])[0], close, [conspicuous], cues])
    return Inspection(cues, leads, free_mm, float(np.sqrt(weights @ alike @ weights)))


def _net(areas: np.ndarray) -> float:
    """Of `take_sides`: the area that speaks for the pose, less that for its rival."""
    return float(areas[0, :2].sum() - areas[1, :2].sum())


def _conspicuous(cues: dict[str, float]) -> float:
    """0 to 1 for how far one patch misfits more than all the rest. A sensor that makes one makes others too."""
    patch = max(cues["missing_patch"], cues["overhanging_patch"], RAISED * cues["raised_patch"])
    elsewhere = cues["missing_elsewhere"] + cues["raised_elsewhere"] + RAISED * cues["overhanging_elsewhere"]
    dropped = cues["unmeasured"] / (cues["match"] + 1e-9)
    least = SMALLEST_PATCH + (PATCH_SHARE + DROPPED_SHARE * dropped) * cues["matched_area"]
    return patch**2 / (patch**2 + (least + CONSPICUOUS * elsewhere) ** 2)


def _trace(view: View, candidate: Candidate, T: np.ndarray, own: int) -> np.ndarray:
    template, diameter = candidate.model.template, candidate.model.diameter
    stored = nearest_view(template.lookup, T)
    samples = template.contour[stored, : template.contour_counts[stored]]
    return trace(
        columns(), view.scan, view.gradient, samples, T, own, diameter, tolerance(view.scan, diameter, T[2, 3])
    )
