"""Writes this release's sample of stored data: `python -m tests.server.stored.write`.

Run it once for each release that changes a stored form. Never rewrite or remove an earlier release's folder.
"""

import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np

from partpose.services.geometry.poses import invert, pose
from tests.harness import Server
from tests.server import bench

MODEL = "/v1/databases/bench/models/wedge"


def fill(server):
    """One of every kind of record. Returns the addresses that show them."""
    http = server.http
    bench.stock(server)
    server.finish(bench.put_model(server, "bench"))
    server.finish(bench.put_model(server, "declared", symmetry={"axis": [0, 0, 1], "order": 2}))
    bench.put_sensor(server, working_distance_mm=650, T_base_camera=invert(bench.T_CAMERA_WORLD)).raise_for_status()
    bench.put_sensor(server, "rig", bench.RIG_FILE).raise_for_status()
    server.finish(http.post("/v1/databases/bench/trainings", data={"sensor": "bench"}))
    T_part_tcp = invert(bench.T_CAMERA_PART) @ pose(translation=bench.T_CAMERA_PART[:3, 3])
    http.put(f"{MODEL}/grasps", json=[{"name": "top", "T_part_tcp": T_part_tcp.tolist()}]).raise_for_status()
    http.put("/v1/cells/line", json={"database": "bench", "sensor": "bench", "pose_format": "kuka"}).raise_for_status()
    images = {side: cv2.imdecode(np.frombuffer(data, np.uint8), 0) for side, (_, data) in bench.pair().items()}
    files = {side: (f"{side}.jpg", cv2.imencode(".jpg", image)[1].tobytes()) for side, image in images.items()}
    view = bench.form(sensor="rig", T_camera_part=bench.T_CAMERA_PART)
    server.finish(http.post(f"{MODEL}/views", data=view, files=files))
    job = server.finish(bench.ask(server, cell="line"))
    lists = ["/v1/databases", "/v1/sensors", "/v1/cells", f"{MODEL}/grasps", f"{MODEL}/views"]
    return [*lists, "/v1/databases/bench", "/v1/databases/declared", f"/v1/jobs/{job['id']}"]


def main():
    target = Path(__file__).with_name(version("partpose"))
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder)).ready()
        try:
            replies = {path: server.http.get(path).raise_for_status().json() for path in fill(server)}
            (target / "export.zip").write_bytes(server.http.get("/v1/databases/bench/export").content)
        finally:
            server.stop()
        with closing(sqlite3.connect(store := Path(folder, "data", "partpose.sqlite"))) as database:
            database.executescript("DELETE FROM derived; DELETE FROM files WHERE field != 'scan'; VACUUM;")
        (target / "partpose.sqlite.xz").write_bytes(lzma.compress(store.read_bytes()))
    (target / "replies.json").write_text(json.dumps(replies) + "\n")


if __name__ == "__main__":
    main()
