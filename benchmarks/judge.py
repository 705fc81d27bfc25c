"""Fits the judge: runs the recogniser on frames of known truth, and trains its networks on what it was asked there.

    python -m benchmarks.judge WORK [--simulate] [--rendered SET ...] [--real SET ...] [--crossed PARTS@SET ...]

A SET is a folder in the BOP layout, followed by the ways in which to use it: `shop:depth,picture,stereo`. --simulate
adds sets from our own simulator. WORK keeps those, the trained models and the examples, and a later run adds to them.
Each round runs with the weights of the one before, so that the judge meets its own mistakes. The weights are written
into the package. With --left-out they stay as they are, and each SET is scored with weights fitted on all the others.
"""

import argparse
import itertools
import json
import pickle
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
from benchmarks.offline import Trained
from benchmarks.score import score
from benchmarks.stereo_real import RealPairs
from partpose.services.depth import glance
from partpose.services.depth.channel import Scans
from partpose.services.recognise import judge
from partpose.services.stereo.channel import Pair

REAL_WORTH = 3.0  # of a real set's examples, against a rendered one's
SIMULATED = {  # the arguments of `benchmarks.fresh`, the ways in which the set is used, and every how many frames
    "fringe1": ("--kind families --sensor fringe --seed 1", "depth,picture,stereo", 1),
    "fringe2": (
        "--kind families --sensor fringe --seed 14 --parts 9 --frames 9 2 3 2 1 --noise 0.8",
        "depth,picture,stereo",
        1,
    ),
    "speckle1": ("--kind families --sensor speckle --seed 2", "depth,picture", 1),
    "speckle2": ("--kind families --sensor speckle --seed 6 --noise 1.3", "depth,picture", 1),
    "clean1": ("--kind families --sensor clean --seed 8", "depth,picture,stereo", 1),
    "basic1": ("--seed 3", "depth,stereo", 1),
    "near1": ("--kind near --parts 10 --sensor fringe --seed 21 --noise 1", "depth", 4),
    "near2": ("--kind near --parts 10 --sensor fringe --seed 22 --noise 2.5 --no-stereo", "picture", 4),
    "near3": ("--kind near --parts 10 --sensor clean --seed 23 --noise 4 --no-stereo", "depth", 4),
}
SHORTENED = ("basic1",)
SHOWN = "precision", "recall", "wrong_picks", "pickable"


def signs(channel: type[Scans] | type[Pair]) -> dict[str, list[int]]:
    presence, lead, verdict = (list(cues.values()) for cues in channel.cues)
    glances = dict.fromkeys(("rough", "aligned"), list(glance.CUES.values())) if channel is Scans else {}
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


def record(trained: Trained, real: bool, work: Path) -> None:
    recorder, folder = Recorder(trained, real), work / "examples"
    for frame in trained.dataset.frames:
        recorder.run(frame)
    examples = recorder.examples()
    owner = next(iter(trained.dataset.parts.values())).path.parents[1].name
    if owner.endswith("-short"):  # until its neighbours are known, a flush part looks so too
        examples.pop("presence", None)
    stem = "@".join(dict.fromkeys([owner, trained.dataset.root.name])) + f".{trained.mode}"
    (folder / f"{stem}.{len(list(folder.glob(f'{stem}.*')))}.pkl").write_bytes(pickle.dumps(examples))


def fit(work: Path, real: set[str], path: Path, without: str = "", kinds: tuple[str, ...] = ("scans", "pair")) -> None:
    """Train on the examples in `work`, but for one set's, and write the weights."""
    weights = json.loads(judge.WEIGHTS.read_text())
    for channel in (each for each in (Scans, Pair) if each.kind in kinds):
        rounds = defaultdict(list)
        for file in sorted((work / "examples").glob("*.pkl")):
            name, mode = file.name.split(".")[:2]
            if without not in name.split("@") and (mode == "stereo") == (channel is Pair):
                rounds[name, mode].append(pickle.loads(file.read_bytes()))
        for network, each in signs(channel).items():
            sets = [
                (*map(np.concatenate, zip(*found, strict=True)), REAL_WORTH if name in real else 1.0)
                for (name, _), examples in rounds.items()
                if (found := [some[network] for some in examples if network in some])
            ]
            if sets:
                fitted = train(network, each, sets)._asdict()
                weights[channel.kind][network] = {field: values.round(4).tolist() for field, values in fitted.items()}
    path.write_text(json.dumps(weights, separators=(",", ":")) + "\n")
    judge.judge_for.cache_clear()


def left_out(runs: list[Trained], real: set[str], work: Path) -> None:
    print("| Set left out | Input |", " | ".join(SHOWN), "|\n" + "|---" * (len(SHOWN) + 2) + "|")
    for name in dict.fromkeys(trained.dataset.root.name for trained in runs):
        own = [trained for trained in runs if trained.dataset.root.name == name]
        fit(work, real, work / "left-out.json", name, tuple({"pair" if t.mode == "stereo" else "scans" for t in own}))
        with patch.object(judge, "WEIGHTS", work / "left-out.json"):
            for trained in own:
                found = [
                    e for frame in trained.dataset.frames for e in trained.estimates(frame, trained.recognise(frame))
                ]
                figures = score(trained.dataset, found)
                print(f"| `{name}` | {trained.mode} |", *(f"{figures[each]} |" for each in SHOWN), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--rendered", nargs="+", default=[], metavar="SET")
    parser.add_argument("--real", nargs="+", default=[], metavar="SET", help="these weigh more, and have rough labels")
    parser.add_argument("--crossed", nargs="+", default=[], metavar="PARTS@SET", help="frames without those parts")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--left-out", action="store_true")
    options = parser.parse_args()
    for folder in ("models", "examples"):
        (options.work / folder).mkdir(parents=True, exist_ok=True)

    def opened(given: str, every: int = 1) -> list[Trained]:
        folder, modes = given.rsplit(":", 1)
        return [Trained(open_set(folder, every), mode, options.work / "models") for mode in modes.split(",")]

    runs = [trained for given in options.rendered + options.real for trained in opened(given)]
    real = {Path(given.rsplit(":", 1)[0]).name for given in options.real}
    if options.left_out:
        return left_out(runs, real, options.work)
    for name, (arguments, modes, every) in SIMULATED.items() if options.simulate else ():
        if not (options.work / name).exists():
            subprocess.run(
                [sys.executable, "-m", "benchmarks.fresh", options.work / name, *arguments.split()], check=True
            )
        runs += opened(f"{options.work / name}:{modes}", every)
        if name in SHORTENED:
            pieces = shortened(Dataset(options.work / name), options.work / f"{name}-short")
            runs.append(Trained(pieces, "depth", options.work / "models"))
    for given in options.crossed:
        (parts, frames), modes = given.rsplit(":", 1)[0].split("@"), given.rsplit(":", 1)[1].split(",")
        crossed = Dataset(parts).among_strangers(open_set(frames, 2))
        runs += [Trained(crossed, mode, options.work / "models") for mode in modes]
    for _ in range(options.rounds):
        for trained in runs:
            record(trained, trained.dataset.root.name in real, options.work)
        fit(options.work, real, judge.WEIGHTS)


if __name__ == "__main__":
    main()
