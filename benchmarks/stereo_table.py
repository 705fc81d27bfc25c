"""Table 1 of Coupe, Thacker and Bromiley on a BOP-layout set, and what they did not measure.

    python -m benchmarks.stereo_table SET

Each part is taken in its three clearest views, and localized from a start 2 mm and 2 degrees off. Without shifts, its
edges keep the radius that the fit with shifts gave them. Points verified are those of the features that pass the
paper's test. For learning, up to four other frames serve as confirmed views.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.ablations import without_shifts
from benchmarks.markdown import print_table
from benchmarks.offline import Trained
from benchmarks.sets import open_trained, set_parser
from benchmarks.starts import rough_start
from partpose.services import engine
from partpose.services.errors import InputError
from partpose.services.geometry.poses import invert, pose, turn
from partpose.services.recognise.channel import Proposals
from partpose.services.recognise.localization import locate
from partpose.services.results import Search, Start
from partpose.services.stereo import stencils
from partpose.services.stereo.channel import Pair
from partpose.services.stereo.edges import SHARPNESS
from partpose.services.stereo.learning import View, learn
from partpose.services.stereo.model import StereoModel
from partpose.services.stereo.placement import MEASURE, Placement, refine, refine_fully
from partpose.services.stereo.scene import Sight, look
from partpose.services.stereo.verification import check_features

VIEWS, CONFIRMED = 3, 4
START_MM, START_DEG, OFF_MM, OFF_DEG = 2.0, 2.0, 5.0, 10.0
WITH, WITHOUT, LEARNED = "Fitted with shifts", "Fitted without", "With shifts, after learning from views"
OFFSETS = "5 mm off, across the line of sight", "5 mm off, along it", "10 degrees off"


class Checked(NamedTuple):
    """One pose of a part in one view."""

    points: int
    verified: float  # the share of them
    error_mm: float
    present: bool  # as a verification job says


class Sample(NamedTuple):
    """A part in one view."""

    poses: dict[str, Checked]
    covered_edges: int
    edges: int


def fitted(model: StereoModel, T_start: np.ndarray, sight: Sight) -> Placement:
    located = locate(Pair(sight, [model]), Proposals.of(model, T_start[None]))
    return refine_fully(located.evidence.detail, sight, sight.bare)


def displaced(T: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The pose with each of OFFSETS. The turn is about an axis in the image, so that no symmetry undoes it."""
    sight_line = T[:3, 3] / np.linalg.norm(T[:3, 3])
    across = np.cross(sight_line, rng.normal(size=3))
    across /= np.linalg.norm(across)
    moves = pose(translation=OFF_MM * across), pose(translation=OFF_MM * rng.choice((-1, 1)) * sight_line)
    return [move @ T for move in (*moves, turn(across * np.radians(OFF_DEG), T[:3, 3]))]


def coverage(found: Placement, sight: Sight) -> tuple[int, int]:
    """Of the sharp edge points on the part, how many lie beside its wireframe, and how many there are."""
    points = sight.eyes[0].points
    inside = stencils.places(points, sight.depths, found.stencil, 0.0, sight.bare, stencils.NOBODY) != stencils.OUTSIDE
    sharp = points[:, SHARPNESS] > 0.5
    return np.count_nonzero(found.explained & sharp), np.count_nonzero((found.explained | inside) & sharp)


def usable(model: StereoModel, views: Iterator[View]) -> list[View]:
    """The first few views that the product takes as confirmed."""
    taken = []
    for view in views:
        try:
            learn(model, [view])
        except InputError:
            continue
        taken.append(view)
        if len(taken) == CONFIRMED:
            break
    return taken


def placements(
    model: StereoModel, taught: StereoModel, T_start: np.ndarray, off: list[np.ndarray], sight: Sight
) -> dict[str, Placement]:
    """The three fits from one start, and the poses that are `off`, as they are."""
    shifted = fitted(model, T_start, sight)
    with without_shifts(shifted.fit.rounding):
        unshifted = fitted(model, T_start, sight)
    fits = {WITH: shifted, WITHOUT: unshifted, LEARNED: fitted(taught, T_start, sight)}
    for name, T in zip(OFFSETS, off, strict=True):
        fits[name] = refine(model, T, sight, sight.bare, like=shifted.fit, effort=MEASURE)
    return fits


def measure(trained: Trained, number: int) -> Iterator[Sample]:
    whole, rng = trained.models[number], np.random.default_rng(number)
    model, part = whole.stereo, whole.part
    assert model is not None
    clearest = [
        (frame, max(own, key=lambda i: i.visible))
        for frame in trained.dataset.frames
        if (own := [i for i in frame.instances if i.part == number])
    ]
    clearest.sort(key=lambda view: -round(view[1].visible, 2))
    others = ((trained.read(frame), trained.centred(number, i.poses[0])) for frame, i in clearest[VIEWS:])
    taught = learn(model, usable(model, others))
    for frame, instance in clearest[:VIEWS]:
        pair, T_true, poses = trained.read(frame), instance.poses[0], {}
        sight, T_start = look(pair), trained.centred(number, rough_start(part, T_true, START_MM, START_DEG, rng))
        fits = placements(model, taught, T_start, displaced(trained.centred(number, T_true), rng), sight)
        for name, found in fits.items():
            T, tests = found.T @ invert(part.T_part_centred), check_features(found, sight)
            [verdict] = engine.verify(pair, [whole], [Start(part.name, T)], Search()).detections
            error = trained.dataset.parts[number].mssd(T, T_true)
            poses[name] = Checked(int(tests.points.sum()), tests.verified, error, verdict.state == "present")
        yield Sample(poses, *coverage(fits[WITH], sight))


def view_row(number: int, sample: Sample) -> dict[str, object]:
    shifted, unshifted = sample.poses[WITH], sample.poses[WITHOUT]
    return {
        "Part": number,
        "Points": shifted.points,
        "Verified with shifts": f"{shifted.verified:.1%}",
        "Without": f"{unshifted.verified:.1%}",
        "Difference": f"{100 * (shifted.verified - unshifted.verified):.1f}",
    }


def pose_row(name: str, checks: list[Checked]) -> dict[str, object]:
    return {
        "Pose": name,
        "Points verified": f"{np.mean([each.verified for each in checks]):.1%}",
        "Median error, mm": f"{np.median([each.error_mm for each in checks]):.2f}",
        f"`present`, of {len(checks)}": sum(each.present for each in checks),
    }


def main() -> None:
    parser = set_parser(__doc__)
    parser.add_argument("set")
    options = parser.parse_args()
    trained = open_trained(options.set, options, "stereo")
    numbered = [(number, sample) for number in trained.dataset.parts for sample in measure(trained, number)]
    samples = [sample for _, sample in numbered]
    print_table("Each view", [view_row(*each) for each in numbered])
    print_table("All views", [pose_row(name, [s.poses[name] for s in samples]) for name in samples[0].poses])
    share = sum(sample.covered_edges for sample in samples) / sum(sample.edges for sample in samples)
    print(f"The wireframes cover {share:.1%} of the edges seen on the parts.")


if __name__ == "__main__":
    main()
