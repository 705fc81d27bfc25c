"""Wheeler and Ikeuchi's two comparisons, on a BOP-layout folder of flat-faced parts.

    python -m benchmarks.range_paper SET [constraints] [losses]

`constraints`: learned distributions against normals fitted to them and against plain bounds (their figure 2).
`losses`: whole localizations under the Lorentzian and the Gaussian, within the same gates, as more of a part is covered
(their figure 5).
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from benchmarks.ablations import gaussian_loss, only_source
from benchmarks.bop import Instance
from benchmarks.markdown import print_table
from benchmarks.offline import Trained
from benchmarks.range_sources import Run
from benchmarks.series import parse_with_series
from benchmarks.sets import open_trained, set_parser
from benchmarks.starts import rough_start
from partpose.services import engine
from partpose.services.depth.faces import find_faces
from partpose.services.depth.model import RangeModel
from partpose.services.depth.priors import SIZE_BINS, SIZE_STEP, likelihoods
from partpose.services.depth.sensor_model import ON_FACE
from partpose.services.depth.view import prepare
from partpose.services.geometry.render import render
from partpose.services.observations import DepthImage
from partpose.services.results import Search, Start

OFF_MM, OFF_DEGREES = 5.0, 6.0
COVER_MM = 12.0  # how far in front of the part its flat cover lies
COVERS = 0, 0.2, 0.4, 0.6  # shares of the part's pixels
HOME_MM = 1.0
CLEAR = 0.95  # the visible fraction of a part in full view
LOSSES = {"Lorentzian": nullcontext, "Gaussian": gaussian_loss}


def as_normals(densities: np.ndarray) -> np.ndarray:
    """Normals with the histograms' means and variances, cut off at three deviations."""
    lengths = np.exp(-SIZE_STEP * (np.arange(SIZE_BINS) + 0.5))
    values, shares = lengths ** np.array([[2], [2], [2], [1]]), densities * SIZE_STEP
    gaps = values - np.sum(shares * values, axis=2, keepdims=True)
    squares = gaps**2 / (np.sum(shares * gaps**2, axis=2, keepdims=True) + 1e-12)
    return _normalised(np.exp(-squares / 2) * values * (squares < 9))


def as_bounds(densities: np.ndarray) -> np.ndarray:
    """Anything between the least and the greatest value seen is equally likely."""
    seen = densities > 0
    return _normalised((seen.cumsum(axis=2) > 0) & (seen[..., ::-1].cumsum(axis=2)[..., ::-1] > 0))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return (weights / np.maximum(weights.sum(axis=2, keepdims=True), 1e-30) / SIZE_STEP).astype(np.float32)


def ranging(trained: Trained) -> dict[int, RangeModel]:
    return {number: model.ranging for number, model in trained.models.items() if model.ranging}


def true_matches(trained: Trained) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 4) sizes of the regions that lie on a known face, and that face, numbered on through the models."""
    firsts = np.cumsum([0] + [len(model.faces.centres) for model in ranging(trained).values()])
    labels = {}
    for first, (number, model) in zip(firsts, ranging(trained).items(), strict=False):
        faces = find_faces(model.light, model.diameter)[1]
        labels[number] = np.where(faces < 0, -1, faces + first)
    sizes, faces = [], []
    for frame in trained.dataset.frames:
        view = prepare(trained.read(frame), np.eye(4), list(ranging(trained).values()), Search())
        if view is None or not frame.instances:
            continue
        placed = [(ranging(trained)[i.part].light, trained.centred(i.part, i.poses[0])) for i in frame.instances]
        depth, triangles = render(view.scan.cell_camera, placed)
        drawn = np.concatenate([*(labels[i.part] for i in frame.instances), [-1]])[triangles]
        drawn[~(np.abs(depth - view.scan.cells) < 2)] = -1
        for region, count in enumerate(view.regions.cells):
            shares = np.bincount(drawn[view.regions.owners == region] + 1) / count
            if shares.argmax() > 0 and shares.max() > ON_FACE:
                sizes.append(view.regions.patches.sizes[region])
                faces.append(shares.argmax() - 1)
    return np.array(sizes), np.array(faces)


def compare_constraints(trained: Trained) -> None:
    (sizes, faces), learned, rows = true_matches(trained), dict(trained.models), []
    histograms = ranging(trained)
    shapes = {"Learned histograms": np.copy, "Normals fitted to them": as_normals, "Plain bounds": as_bounds}
    for name, shape in shapes.items():
        for number, model in histograms.items():
            shaped = replace(model, priors=model.priors._replace(sizes=shape(model.priors.sizes)))
            trained.models[number] = replace(learned[number], ranging=shaped)
        chances = np.hstack(
            [likelihoods(m.priors, sizes, m.diameter) * m.priors.detected for m in ranging(trained).values()]
        )
        true = chances[np.arange(len(faces)), faces]
        wrong = (np.count_nonzero(chances) - np.count_nonzero(true)) / (chances.size - len(true))
        with only_source("faces"):
            run = Run.of(trained, told=False)
        rows.append(
            {
                "Constraints": name,
                "True matches allowed": f"{np.mean(true > 0):.0%}",
                "Wrong ones allowed": f"{wrong:.0%}",
                "True match ranked first": f"{np.mean(chances.argmax(axis=1) == faces):.0%}",
                "AR, not told": str(run.figures["AR"]),
                "Verifications a part": run.verifications_a_part,
            }
        )
    trained.models.update(learned)
    print_table(f"{len(faces)} regions on known faces, with planar faces as the only source", rows)


def covered(
    trained: Trained, image: DepthImage, instance: Instance, rng: np.random.Generator
) -> Iterator[tuple[float, DepthImage]]:
    """The image with each of COVERS, which come over the part from one side."""
    placed = ranging(trained)[instance.part].light, trained.centred(instance.part, instance.poses[0])
    drawn = render(image.camera, [placed])[0]
    v, u = np.nonzero(np.isfinite(drawn))
    along = rng.normal(size=2) @ [u, v]
    for cover in COVERS:
        depth, hidden = image.depth.copy(), along < np.quantile(along, cover)
        depth[v[hidden], u[hidden]] = drawn[v[hidden], u[hidden]].min(initial=np.inf) - COVER_MM
        yield cover, replace(image, depth=depth)


def compare_losses(trained: Trained) -> None:
    rng, errors, times = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for frame in trained.dataset.frames:
        image = trained.read(frame)
        if not isinstance(image, DepthImage):
            raise SystemExit("This comparison needs depth images.")
        for instance in (each for each in frame.instances if each.visible > CLEAR):
            model, true = trained.models[instance.part], instance.poses[0]
            start = Start(model.part.name, rough_start(model.part, true, OFF_MM, OFF_DEGREES, rng))
            for cover, data in covered(trained, image, instance, rng):
                for loss, ablation in LOSSES.items():
                    with ablation():
                        began = time.perf_counter()
                        [found] = engine.localize(data, [model], [start], Search()).detections
                        times[cover, loss].append((time.perf_counter() - began) * 1000)
                    error = trained.dataset.parts[instance.part].mssd(found.T_camera_part, true, np.inf)
                    errors[cover, loss].append(error)
    rows = {cover: {"Covered": f"{cover:.0%}"} for cover in COVERS}
    for (cover, loss), mm in errors.items():
        rows[cover][f"{loss}: median error, mm"] = f"{np.median(mm):.2f}"
        rows[cover][f"{loss}: within {HOME_MM:g} mm"] = f"{np.mean(np.less(mm, HOME_MM)):.0%}"
    usual = times[0, "Lorentzian"]
    print_table(f"{len(usual)} parts, from {OFF_MM:g} mm and {OFF_DEGREES:g} degrees off", list(rows.values()))
    print(f"An uncovered localization takes {np.median(usual):.1f} ms in the engine.")


def main() -> None:
    parser, comparisons = set_parser(__doc__), {"constraints": compare_constraints, "losses": compare_losses}
    parser.add_argument("set")
    options = parse_with_series(parser, comparisons)
    trained = open_trained(options.set, options)
    for name in options.series:
        comparisons[name](trained)


if __name__ == "__main__":
    main()
