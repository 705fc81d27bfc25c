"""How time and memory grow with the input, through HTTP on an embedded server. Prints Markdown tables.

    python -m benchmarks.growth [--data FOLDER] [--seed N] [SERIES ...]

Parts and scans are simulated, and the server is not told what a scan holds. A job's time is the median of three calls,
after one more. Each series starts a new server. The worker's peak memory is that of those calls, as Linux's /proc gives
it, and includes what the worker has kept from the rows above. Ratios are to the row above, within one feature. "Cell"
is finding the bin and planning the picks.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks import workcell
from benchmarks.growth_site import DATABASE, Row, Site, shoot
from benchmarks.markdown import print_table
from benchmarks.series import parse_with_series
from benchmarks.workcell import Question, Workcell
from partpose.client import Client
from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation import heaps, samples, scenes, solids
from partpose.services.simulation.random_parts import random_part
from partpose.worker.kernels import source_version
from tests.formats import writers
from tests.harness import Server, partpose
from tests.server import bench

BIN_MM, BIN_DISTANCE_MM = (600.0, 450.0, 150.0), 1000.0  # a hundred parts lie two or three deep


class Series:
    """Each public method is a series, and its docstring the title of its table."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed

    def pixels(self) -> Iterator[Row]:
        """Depth images of one scene, with 8 models"""
        with self._site(8) as site:
            for width in (320, 1024, 2592):
                shot = shoot(self._table(), width)
                yield {"Pixels": f"{width} x {shot.camera.height}"} | site.recognise(shot)

    def binary(self) -> Iterator[Row]:
        """Binary PLY clouds of that scene"""
        return self._clouds("binary_little_endian")

    def ascii(self) -> Iterator[Row]:
        """ASCII PLY clouds of that scene"""
        return self._clouds("ascii")

    def models(self) -> Iterator[Row]:
        """Distinct models in the database, on one 0.8-megapixel scan"""
        shot = shoot(self._table())
        for count in (1, 8, 80):
            with self._site(count) as site:
                yield {"Models": count} | site.recognise(shot)

    def parts(self) -> Iterator[Row]:
        """Copies of one part in a bin, at 0.8 megapixels"""
        with self._site(1) as site:
            for count in (1, 10, 100):
                scene = heaps.in_bin(list(site.parts.items()) * count, self.seed, BIN_MM)
                yield {"Parts": count} | site.recognise(shoot(scene, distance_mm=BIN_DISTANCE_MM))

    def triangles(self) -> Iterator[Row]:
        """Upload and training: a box, then a bracket, finely divided"""
        box, bracket = solids.block((70, 45, 20)), samples.MAKERS["bracket"](float)
        divided = [bracket.refine(round((count / bracket.num_tri()) ** 0.5)) for count in (50_000, 500_000)]
        meshes = {f"{solid.num_tri():,}": samples.stl_bytes(solids.to_mesh(solid)) for solid in (box, *divided)}
        return self._uploads("Triangles", "part.stl", meshes)

    def scanned(self) -> Iterator[Row]:
        """Upload and training: a cloud of a bracket, which needs Open3D"""
        clouds = {f"{count:,}": writers.ply(samples.sample("bracket").sample(count)[0]) for count in (10_000, 100_000)}
        return self._uploads("Points", "part.ply", clouds)

    def features(self) -> Iterator[Row]:
        """Pictures, views, the bin and collision checks, on a bin of 12"""
        return self._at_each_size(Workcell.features)

    def formats(self) -> Iterator[Row]:
        """Formats of scans, on that bin"""
        return self._at_each_size(Workcell.formats)

    def views(self) -> Iterator[Row]:
        """Views of that bin, at 0.2 megapixels"""
        with self._workcells() as (site, make):
            cell = make(workcell.WIDTHS[0])
            for count in (1, 2, 8):
                yield {"Views": count} | site.ask(cell.views(count))

    def picks(self) -> Iterator[Row]:
        """Copies in a bin whose picks are checked for collisions, at 0.8 megapixels"""
        with self._workcells() as (site, make):
            for count in (3, 30):
                yield {"Parts": count} | site.ask(make(1024, count=count).picking())

    def proposals(self) -> Iterator[Row]:
        """Proposed grasps on a bracket, finely divided"""
        with self._site(0) as site:
            meshes = workcell.divided_meshes(site.server.folder)
            for mesh in meshes.values():
                site.client.add_model(DATABASE, mesh.stem, mesh, "mm")
            for name, gripper in workcell.GRIPPERS.items():
                for size, mesh in meshes.items():
                    yield {"Feature": name, "Input": size} | site.propose(mesh.stem, gripper)

    def iges(self) -> Iterator[Row]:
        """Upload and training: a block in IGES"""
        self.folder.mkdir(parents=True, exist_ok=True)
        files = {size: path.read_bytes() for size, path in workcell.iges_files(self.folder).items()}
        return self._uploads("Input", "part.igs", files)

    def _at_each_size(self, questions: Callable[[Workcell], Iterator[tuple[str, Question]]]) -> Iterator[Row]:
        with self._workcells() as (site, make):
            for feature, size, question in workcell.at_each_size(make, questions):
                yield {"Feature": feature, "Input": size} | site.ask(question)

    @contextmanager
    def _workcells(self) -> Iterator[tuple[Site, Callable[..., Workcell]]]:
        """A server with the workcell's part, and what makes a workcell on it from an image's width."""
        with self._site(0, "workcell") as site:
            workcell.stock(site.client)
            yield site, partial(Workcell, site.client, site.server.folder, self.seed)

    def _uploads(self, heading: str, filename: str, files: dict[str, bytes]) -> Iterator[Row]:
        with self._site(0) as site:
            site.server.upload(DATABASE, "first", "wedge.stl", bench.STL)  # starts the training worker
            for size, data in files.items():
                yield {heading: size} | site.upload(filename, data)

    def _clouds(self, encoding: str) -> Iterator[Row]:
        with self._site(8) as site:
            for width in (324, 1024):
                shot = shoot(self._table(), width)
                points = shot.camera.unproject(shot.depth)[shot.depth > 0]
                yield {"Points": f"{len(points):,}"} | site.recognise(shot, writers.ply(points, encoding=encoding))

    def _parts(self, count: int) -> dict[str, Mesh]:
        return {f"part-{seed}": random_part(seed) for seed in range(self.seed, self.seed + count)}

    def _table(self) -> scenes.Scene:
        return scenes.on_table(list(self._parts(6).items()), self.seed)

    @contextmanager
    def _site(self, models: int, store: str = "") -> Iterator[Site]:
        """A worker loads every stored model, so each number of them has a store of its own."""
        server = Server(self.folder / f"{self.seed}-{store or models}", replay_cache_mb=100)
        parts = self._parts(models)
        try:
            with Client(server.ready().url) as client:
                stored = client.models(DATABASE) if DATABASE in client.databases() else []
                for name in sorted(parts.keys() - {model.name for model in stored if model.status == "ready"}):
                    client.add_model(DATABASE, name, (parts[name].vertices, parts[name].faces), "mm")
                yield Site(server, client, parts)
        finally:
            server.stop()


def with_ratios(rows: list[Row]) -> list[Row]:
    shown = [dict(row) for row in rows]
    for (above, row), cells in zip(pairwise(rows), shown[1:], strict=True):
        for name, value in row.items():
            if isinstance(value, float) and above[name] and row.get("Feature") == above.get("Feature"):
                cells[name] = f"{value:,.0f} ({value / above[name]:.1f}x)"
    return shown


def main() -> None:
    names = [name for name in vars(Series) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="keep models here, to reuse until the code changes")
    parser.add_argument("--seed", type=int, default=7001, help="decides the parts and the scenes")
    options = parse_with_series(parser, names)
    subprocess.run(partpose("compile"), check=True, stdout=sys.stderr)  # or a worker's peak would be the compiler's
    with tempfile.TemporaryDirectory(prefix="partpose-growth-") as scratch:
        series = Series((options.data or Path(scratch)) / source_version(), options.seed)
        for name in options.series:
            measure = getattr(series, name)
            print_table(measure.__doc__, with_ratios(list(measure())))


if __name__ == "__main__":
    main()
