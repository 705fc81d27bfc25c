"""Fits the judge: runs the recogniser on frames of known truth, and trains its networks on what it was asked there.

    python -m benchmarks.judge WORK [--simulate] [--rendered SET ...] [--real SET ...] [--crossed PARTS@SET ...]

A SET is a folder in the BOP layout, followed by the ways in which to use it: `shop:depth,picture,stereo`. --simulate
adds sets from our own simulator. WORK keeps those, the trained models and the examples, and a later run adds to them.

A round runs every set twice, with the weights of the round before, so that the judge meets its own mistakes. The first
pass fits what looks at poses, and the second what decides on their answers. The eye needs `pip install torch`, and
goes on from its present weights. The weights are written into the package. With --left-out they stay as they are, and
each SET is scored with weights fitted afresh on WORK's examples from our simulator alone.
"""

import argparse
import itertools
import json
import pickle
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import trimesh

from benchmarks.bop import Dataset, Part
from benchmarks.judge_examples import Recorder
from benchmarks.judge_training import train
from benchmarks.markdown import print_table
from benchmarks.offline import Trained
from benchmarks.stereo_real import RealPairs
from partpose.services.depth import glance
from partpose.services.depth import sketch as scan_sketch
from partpose.services.depth.channel import Scans
from partpose.services.recognise import eye, judge
from partpose.services.stereo import sketch as pair_sketch
from partpose.services.stereo.channel import Pair

# Of a set's examples, against those of one from our simulator, of which there are many.
REAL_WORTH = defaultdict(lambda: 3.0, eye=1.5, lead=6.0, verdict=8.0, error=15.0)
RENDERED_WORTH = defaultdict(lambda: 3.0, eye=1.0, verdict=4.0)
NEAR_WORTH = defaultdict(lambda: 1.0, eye=0.6, verdict=0.3)  # few cells hold as many look-alikes as the `near` sets
EYE_STEPS = {Scans: 20_000, Pair: 8_000}
RESUMED_RATE = 6e-4  # set by hand: at 2e-3 the eye lost on scenes that it had known
SIGNED = {Scans: scan_sketch.SIGNED, Pair: pair_sketch.SIGNED}
LOOKING, DECIDING = ("rough", "aligned", "presence", "eye"), ("lead", "verdict", "error")
PACKED = "--frames 8 3 2 2 2"
SIMULATED = {  # the arguments of `benchmarks.fresh`, and the ways in which the set is used
    "soft1": ("--kind turned --sensor soft --seed 31", "depth,picture"),
    "soft2": ("--kind families --sensor soft --seed 34", "depth,picture"),
    "soft3": ("--kind turned --sensor soft --seed 35 --noise 0.6", "depth,picture"),
    "soft4": ("--kind turned --sensor soft --seed 40 --noise 1.3", "depth,picture"),
    "fringe1": ("--kind families --sensor fringe --seed 1", "depth,picture,stereo"),
    "fringe2": ("--kind families --sensor fringe --seed 14 --parts 9 --noise 0.8", "depth,picture,stereo"),
    "fringe3": (f"--kind families --sensor fringe --seed 32 {PACKED}", "depth,picture,stereo"),
    "fringe4": ("--kind turned --sensor fringe --seed 36 --noise 0.7", "depth,picture,stereo"),
    "fringe5": (f"--kind families --sensor fringe --seed 38 --noise 0.6 {PACKED}", "depth,picture,stereo"),
    "fringe6": (f"--kind families --sensor fringe --seed 43 --noise 0.8 {PACKED}", "depth,picture"),
    "speckle1": ("--kind families --sensor speckle --seed 2", "depth,picture"),
    "speckle2": ("--kind families --sensor speckle --seed 6 --noise 1.3", "depth,picture"),
    "speckle3": (f"--kind families --sensor speckle --seed 33 {PACKED}", "depth,picture"),
    "speckle4": (f"--kind families --sensor speckle --seed 37 --noise 0.7 {PACKED}", "depth,picture"),
    "speckle5": (f"--kind families --sensor speckle --seed 39 --width 768 {PACKED}", "depth,picture"),
    "speckle6": (f"--kind families --sensor speckle --seed 42 {PACKED}", "depth,picture"),
    "clean1": ("--kind families --sensor clean --seed 8", "depth,stereo"),
    "clean2": ("--kind families --sensor clean --seed 41 --noise 2", "picture"),
    "clean3": ("--kind turned --sensor clean --seed 54 --frames 4 8 2 6 0", "stereo"),
    "awkward1": ("--kind awkward --sensor clean --seed 51", "depth,picture"),
    "awkward2": ("--kind awkward --sensor clean --seed 52 --noise 1.5", "depth"),
    "sheets1": ("--kind sheets --seed 61", "depth"),
    "sheets2": ("--kind sheets --sensor clean --seed 62", "depth,picture"),
    "sheets3": ("--kind sheets --sensor fringe --seed 63", "depth,picture"),
    "sheets4": ("--kind sheets --seed 64 --parts 10 --frames 0 0 2 30 0", "depth"),
    "basic1": ("--seed 3", "depth,stereo"),
    "basic2": ("--seed 45 --noise 1.5", "stereo"),
    "basic3": ("--seed 46 --noise 2", "depth"),
    "near1": ("--kind near --parts 10 --sensor fringe --seed 21 --frames 6 20", "depth"),
    "near2": ("--kind near --parts 10 --sensor fringe --seed 22 --noise 2.5 --frames 6 20", "picture"),
    "near3": ("--kind near --parts 10 --sensor clean --seed 23 --noise 4 --frames 6 20", "depth"),
    "near4": ("--kind near --parts 10 --sensor fringe --seed 44 --noise 0.7 --frames 6 14", "depth,picture"),
    "near5": ("--kind near --parts 10 --sensor clean --seed 53 --frames 2 14", "stereo"),
}
SHORTENED = ("basic1",)
SHOWN = "recall", "precision", "pickable", "wrong_picks"


def signs(channel: type[Scans] | type[Pair]) -> dict[str, list[int]]:
    presence, lead, verdict = (list(cues.values()) for cues in channel.cues)
    glances = {name: list(glance.CUES.values()) for name in ("rough", "aligned")} if channel is Scans else {}
    error = [*(-sign for sign in verdict), 1]
    return {"presence": presence, "lead": lead, "verdict": [*verdict, 0], "error": error} | glances


def open_set(folder: str | Path, every: int = 1) -> Dataset:
    return Dataset(folder, every=every) if Path(folder, "models").exists() else RealPairs(folder)


def shortened(dataset: Dataset, folder: Path) -> Dataset:
    """A set's frames with its parts made shorter, so that each of those is only a piece of what a frame shows."""
    (folder / "models").mkdir(parents=True, exist_ok=True)
    pieces = dataset.among_strangers(dataset)
    pieces.parts = {
        number: Part(folder / "models" / part.path.name, part.info) for number, part in dataset.parts.items()
    }
    for (number, part), share in zip(dataset.parts.items(), itertools.cycle((0.5, 0.65, 0.8))):
        mesh = trimesh.load_mesh(part.path)
        mesh.apply_scale(np.where(np.arange(3) == mesh.extents.argmax(), share, 1)).export(pieces.parts[number].path)
    return pieces


def record(trained: Trained, real: bool, work: Path, names: tuple[str, ...]) -> None:
    """Run a set, and keep its examples for the networks of these names."""
    owner = next(iter(trained.dataset.parts.values())).path.parents[1].name
    stem, folder = "@".join(dict.fromkeys([owner, trained.dataset.root.name])) + f".{trained.mode}", work / "examples"
    number = len(list(folder.glob(f"{stem}.*")))
    recorder = Recorder(trained, real, "eye" in names, seed=number)
    for frame in trained.dataset.frames:
        recorder.run(frame)
    examples = {name: each for name, each in recorder.examples().items() if name in names}
    if owner.endswith("-short"):  # until its neighbours are known, a flush part looks so too
        examples.pop("presence", None)
    (folder / f"{stem}.{number}.pkl").write_bytes(pickle.dumps(examples))


def fit(work: Path, real: set[str], names: tuple[str, ...], only_simulated: bool = False) -> None:
    """Train the networks of these names on the examples in `work`, and write their weights."""
    weights, sets = json.loads(judge.WEIGHTS.read_text()), defaultdict(lambda: defaultdict(list))
    for file in sorted((work / "examples").glob("*.pkl")):
        name, mode = file.name.split(".")[:2]
        if _is_simulated(name) or not only_simulated:
            for network, examples in pickle.loads(file.read_bytes()).items():
                if network in names:
                    sets[Pair if mode == "stereo" else Scans, network][name, mode].append(examples)
    for (channel, network), rounds in sets.items():
        joined = [
            (*map(np.concatenate, zip(*examples, strict=True)), _worth(name, network, real))
            for (name, _), examples in rounds.items()
        ]
        if network == "eye":
            from benchmarks.eye_training import train_eye

            resumed = () if only_simulated else (eye.eye_for(channel.kind), RESUMED_RATE)
            eye.store(channel.kind, train_eye(joined, SIGNED[channel], EYE_STEPS[channel], *resumed))
        else:
            fitted = train(network, signs(channel)[network], joined)._asdict()
            weights[channel.kind][network] = {field: values.round(4).tolist() for field, values in fitted.items()}
    judge.WEIGHTS.write_text(json.dumps(weights, separators=(",", ":")) + "\n")
    judge.judge_for.cache_clear()


def _worth(name: str, network: str, real: set[str]) -> float:
    if "@" in name:
        return 1.0
    if name.startswith("near"):
        return NEAR_WORTH[network]
    if name in real:
        return REAL_WORTH[network]
    return 1.0 if _is_simulated(name) else RENDERED_WORTH[network]


def _is_simulated(name: str) -> bool:
    return all(each.removesuffix("-short") in SIMULATED for each in name.split("@"))


def left_out(runs: list[Trained], work: Path) -> None:
    folder, rows = Path(shutil.copytree(eye.FOLDER, work / "left-out", dirs_exist_ok=True)), []
    with patch.object(judge, "WEIGHTS", folder / judge.WEIGHTS.name), patch.object(eye, "FOLDER", folder):
        fit(work, set(), LOOKING + DECIDING, only_simulated=True)
        for trained in runs:
            figures = trained.figures()
            heading = {"Set": f"`{trained.dataset.root.name}`", "Input": trained.mode}
            rows.append(heading | {name: str(figures[name]) for name in SHOWN})
    print_table("With a judge that was fitted on our simulator alone", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--rendered", nargs="+", default=[], metavar="SET")
    parser.add_argument("--real", nargs="+", default=[], metavar="SET", help="these weigh more, and have rough labels")
    parser.add_argument("--crossed", nargs="+", default=[], metavar="PARTS@SET", help="frames without those parts")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--left-out", action="store_true")
    options = parser.parse_args()
    for folder in ("models", "examples"):
        (options.work / folder).mkdir(parents=True, exist_ok=True)

    def opened(given: str) -> list[Trained]:
        folder, modes = given.rsplit(":", 1)
        return [Trained(open_set(folder), mode, options.work / "models") for mode in modes.split(",")]

    runs = [trained for given in options.rendered + options.real for trained in opened(given)]
    real = {Path(given.rsplit(":", 1)[0]).name for given in options.real}
    if options.left_out:
        return left_out(runs, options.work)
    for name, (arguments, modes) in SIMULATED.items() if options.simulate else ():
        if not (options.work / name).exists():
            subprocess.run(
                [sys.executable, "-m", "benchmarks.fresh", options.work / name, *arguments.split()], check=True
            )
        runs += opened(f"{options.work / name}:{modes}")
        if name in SHORTENED:
            pieces = shortened(Dataset(options.work / name), options.work / f"{name}-short")
            runs.append(Trained(pieces, "depth", options.work / "models"))
    for given in options.crossed:
        (parts, frames), modes = given.rsplit(":", 1)[0].split("@"), given.rsplit(":", 1)[1].split(",")
        crossed = open_set(parts).among_strangers(open_set(frames, 2))
        runs += [Trained(crossed, mode, options.work / "models") for mode in modes]
    for names in (LOOKING, DECIDING) * options.rounds:
        for trained in runs:
            record(trained, trained.dataset.root.name in real, options.work, names)
        fit(options.work, real, names)


if __name__ == "__main__":
    main()
