"""Runs a data set in the BOP layout through partpose and its peers, and prints their figures side by side.

    python -m benchmarks.compare DATASET [--stereo | --image] [--peers open3d opencv]

`benchmarks.score` defines the figures. Our times include HTTP and decoding; the peers' start from decoded depth.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks.bop import Dataset, Estimate, read_results, write_results
from benchmarks.drive import Driver
from benchmarks.score import score
from partpose.client import Client
from partpose.demo.server import local_server

PROJECT = Path(__file__).resolve().parent.parent
PEER_PACKAGES = "open3d", "opencv-contrib-python-headless", "scipy", "trimesh"
TOLD_FIGURES = "AR", "error_mm", "seconds"
UNTOLD_FIGURES = "precision", "recall", "error_mm", "wrong_picks", "pickable", "served", "seconds"
COLUMNS = "AR", *UNTOLD_FIGURES

Runs = dict[str, list[Estimate]]


def run_ours(options: argparse.Namespace, dataset: Dataset, notes: list[str]) -> Runs:
    with ExitStack() as stack:
        client = stack.enter_context(Client(options.url) if options.url else local_server())
        driver = Driver(client, dataset, options.stereo, options.image)
        start = time.perf_counter()
        stored = driver.prepare()
        notes.append(f"Upload and training: {(time.perf_counter() - start) / len(dataset.parts):.1f} s a model.")
        runs = {mode: list(driver.run(stored, mode == "told")) for mode in options.modes}
    if not options.url:
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        notes.append(f"Peak memory of the server's largest process, training included: {peak:.0f} MB.")
    if "untold" in runs:
        bare = {frame.key for frame in dataset.frames if not frame.instances}
        invented = sum(estimate.frame in bare for estimate in runs["untold"])
        notes.append(f"Poses in the {len(bare)} frames that hold no known part: {invented}.")
    return runs


def peers_python(environment: Path) -> Path:
    """That of a virtual environment with the peers' packages, which is made if it is missing."""
    python = environment / "bin/python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    if subprocess.run([python, "-c", "import benchmarks.peers"], cwd=PROJECT, capture_output=True).returncode:
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    return python


def run_peer(
    peer: str, dataset: Dataset, stereo: bool, results: Path, python: Path | str = sys.executable
) -> list[Estimate]:
    """The peer gets every core, as our server does, whatever limit our caller has set for OpenMP."""
    command = [python, "-m", "benchmarks.peers", peer, dataset.root.resolve(), results.resolve()]
    command += ["--split", dataset.split, "--every", str(dataset.every)] + ["--stereo"] * stereo
    unlimited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    subprocess.run(command, cwd=PROJECT, env=unlimited, check=True)
    return read_results(results)


def speed_ratio(ours: list[Estimate], theirs: list[Estimate]) -> float | None:
    """Their median time over ours, on the frames that both answered."""
    our_times, their_times = ({estimate.frame: estimate.seconds for estimate in run} for run in (ours, theirs))
    shared = our_times.keys() & their_times.keys()
    if not shared:
        return None
    return float(np.median([their_times[key] for key in shared]) / np.median([our_times[key] for key in shared]))


def row(dataset: Dataset, estimates: list[Estimate], shown: tuple[str, ...]) -> list[str]:
    figures = score(dataset, estimates)
    return [
        str(len(dataset.frames)),
        *(str(figures[n]) if n in shown and figures[n] is not None else "" for n in COLUMNS),
    ]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", default="test", help="the folder of scenes, such as test_primesense")
    parser.add_argument("--stereo", action="store_true", help="use left/, right/ and stereo.yaml, not the scans")
    parser.add_argument("--image", action="store_true", help="send each scan with its picture")
    parser.add_argument("--modes", nargs="+", choices=["told", "untold"], default=["told", "untold"])
    parser.add_argument("--url", help="a running server; by default one is started")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth frame")
    parser.add_argument("--peers", nargs="*", choices=["open3d", "opencv"], default=[], help="opencv is very slow")
    parser.add_argument("--peers-every", type=int, default=1, metavar="N", help="give the peers every Nth of those")
    parser.add_argument("--peers-env", type=Path, default=PROJECT / ".venv-peers", help="made if it is missing")
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="keep each run's poses here, as BOP's CSV")
    return parser.parse_args()


def main() -> None:
    options = arguments()
    dataset = Dataset(options.dataset, options.split, options.every)
    if options.peers and not options.stereo and dataset.frames[0].scan.suffix == ".ply":
        sys.exit("The peers take depth images, and this set has point clouds. Leave out --peers.")
    table = Table(
        "run", "frames", *COLUMNS, "our speed", title=f"{dataset.root} ({'stereo' if options.stereo else 'range'})"
    )
    notes: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.results or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        ours = run_ours(options, dataset, notes)
        for mode, estimates in ours.items():
            write_results(folder / f"partpose-{mode}.csv", estimates)
            table.add_row(
                f"partpose, {mode}", *row(dataset, estimates, TOLD_FIGURES if mode == "told" else UNTOLD_FIGURES)
            )
        their_frames = Dataset(options.dataset, options.split, options.every * options.peers_every)
        for peer in options.peers:
            theirs = run_peer(
                peer, their_frames, options.stereo, folder / f"{peer}.csv", peers_python(options.peers_env)
            )
            ratio = speed_ratio(ours.get("told", []), theirs)
            table.add_row(f"{peer}, told", *row(their_frames, theirs, TOLD_FIGURES), f"{ratio:.1f}x" if ratio else "")
    Console(width=140).print(table, *notes, sep="\n", markup=False, highlight=False)


if __name__ == "__main__":
    main()
