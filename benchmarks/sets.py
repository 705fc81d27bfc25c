"""The options of a benchmark that calls the engine on data sets, and those sets with their trained models."""

import argparse
from pathlib import Path

from benchmarks.bop import Dataset
from benchmarks.offline import Trained
from partpose.worker.kernels import source_version


def set_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth frame")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep models here, to reuse until the code changes")
    return parser


def open_trained(folder: Path | str, options: argparse.Namespace, mode: str = "depth") -> Trained:
    """`mode` is depth, picture or stereo."""
    cache = options.keep and options.keep / source_version() / "models"
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
    return Trained(Dataset(folder, every=options.every), mode, cache)
