"""What any release stored opens in this one. The samples hold records only, so all that is derived must be rebuilt."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import Server, until
from tests.server import bench


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then, abs=1e-6) if isinstance(then, float) else then)


@pytest.fixture(scope="module", params=sorted(Path(__file__).with_name("stored").glob("[0-9]*")), ids=lambda p: p.name)
def sample(request):
    return request.param


@pytest.fixture(scope="module")
def opened(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    (folder / "data").mkdir()
    (folder / "data/partpose.sqlite").write_bytes(lzma.decompress((sample / "partpose.sqlite.xz").read_bytes()))
    started = Server(folder, replay_cache_mb=0.5)
    yield started.ready()
    started.kill()


def past_job(sample):
    return next(path for path in json.loads((sample / "replies.json").read_text()) if path.startswith("/v1/jobs/"))


def stored_scan(opened):
    """The very scan that the sample's job was given, whatever today's simulator would make."""
    with closing(sqlite3.connect(opened.folder / "data/partpose.sqlite")) as database:
        return {"scan": ("scan.png", database.execute("SELECT data FROM files WHERE field = 'scan'").fetchone()[0])}


def test_its_records_read_as_they_did_and_its_cell_still_picks(sample, opened):
    replies, files = json.loads((sample / "replies.json").read_text()), stored_scan(opened)
    [then] = replies[past_job(sample)]["result"]["picks"]

    def picked_with(priors):
        result = opened.finish(bench.ask(opened, cell="line", files=files))["result"]
        assert result["picks"][0]["pose"][:3] == pytest.approx(then["pose"][:3], abs=0.5)
        return result["models"]["wedge"]["priors"] == priors

    assert opened.http.get(f"{past_job(sample)}/overlay.png").status_code == 200
    until(lambda: picked_with("sensor"), pause=0.5)
    until(lambda: opened.http.get("/v1/databases/bench/models/wedge/wireframe").is_success)
    for path, reply in replies.items():
        assert holds(opened.http.get(path).json(), reply), path


def test_its_export_imports_whole(sample, opened):
    archive = {"file": ("export.zip", (sample / "export.zip").read_bytes())}
    opened.finish(opened.http.post("/v1/databases/copy/import", files=archive))
    original, copy = (f"/v1/databases/{database}/models/wedge" for database in ("bench", "copy"))
    for part in ("/grasps", "/mesh", "/wireframe"):
        assert opened.http.get(copy + part).raise_for_status().content == opened.http.get(original + part).content
    assert opened.http.get(copy).json()["revision"] == 2
    assert len(opened.http.get(f"{copy}/views").json()["views"]) == 1
    opened.http.delete("/v1/databases/copy")


def test_old_inputs_leave_the_replay_cache_and_their_results_stay(sample, opened):
    bench.ask(opened, files={"scan": ("large.png", bench.scan() + bytes(600_000))})
    until(lambda: "partpose_replay_cache_bytes 0.0" in opened.http.get("/metrics").text, pause=0.2)
    assert "replay cache" in bench.refusal(opened.http.get(f"{past_job(sample)}/overlay.png"), 410)
    assert opened.http.get(past_job(sample)).json()["result"]["picks"]
