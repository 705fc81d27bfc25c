"""What any release stored opens in this one. The samples hold records only, so all that is derived must be rebuilt."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, insert, select

from partpose.db import jobs, tables
from partpose.db.migrate import migrate
from partpose.db.store import Store
from tests.harness import Server, until
from tests.server import bench

CACHE_BYTES = 20_000_000


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then, strict=True))
    return now == (pytest.approx(then, abs=1e-6) if isinstance(then, float) else then)


@pytest.fixture(scope="module", params=sorted(Path(__file__).with_name("stored").glob("[0-9]*")), ids=lambda p: p.name)
def sample(request):
    return request.param


@pytest.fixture(scope="module")
def opened(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    (folder / "data").mkdir()
    (folder / "data/partpose.sqlite").write_bytes(lzma.decompress((sample / "partpose.sqlite.xz").read_bytes()))
    started = Server(folder, replay_cache_mb=CACHE_BYTES / 1e6)
    yield started.ready()
    started.kill()


def past_job(sample):
    return past_jobs(sample)[0]


def past_jobs(sample):
    return [path for path in json.loads((sample / "replies.json").read_text()) if path.startswith("/v1/jobs/")]


def stored_scan(opened):
    """The very scan that the sample's job was given, whatever today's simulator would make."""
    with closing(sqlite3.connect(opened.folder / "data/partpose.sqlite")) as database:
        return {
            "scan": (
                "scan.png",
                database.execute("SELECT data FROM files WHERE field = 'scan' ORDER BY seq").fetchone()[0],
            )
        }


def test_its_job_runs_again_with_the_settings_that_it_had(sample, opened):
    address = past_job(sample)
    inputs = opened.http.get(f"{address}/inputs").json()
    assert [inputs["settings"][name] for name in ("pose_format", "max_tilt_deg", "sensor")] == ["kuka", 45, "bench"]
    assert {opened.http.get(f"{job}/inputs/0").content for job in past_jobs(sample)} == {stored_scan(opened)["scan"][1]}
    then = opened.http.get(address).json()["result"]["detections"][0]
    [now] = opened.finish(opened.http.post(f"{address}/replay"))["result"]["detections"]
    assert now["accepted"] and now["pose"][:3] == pytest.approx(then["pose"][:3], abs=0.5)


def test_its_records_read_as_they_did_and_its_cell_still_picks(sample, opened):
    replies, files = json.loads((sample / "replies.json").read_text()), stored_scan(opened)
    [then] = replies[past_job(sample)]["result"]["picks"]

    def picked_with(priors):
        result = opened.finish(bench.ask(opened, cell="line", files=files))["result"]
        assert result["picks"][0]["pose"][:3] == pytest.approx(then["pose"][:3], abs=0.5)
        return result["models"]["wedge"]["priors"] == priors

    assert {opened.http.get(f"{job}/overlay.png").status_code for job in past_jobs(sample)} == {200}
    until(lambda: picked_with("sensor"), pause=0.5)
    until(lambda: opened.http.get("/v1/databases/bench/models/wedge/wireframe").is_success)
    for path, reply in replies.items():
        assert holds(opened.http.get(path).json(), reply), path


def test_its_records_migrate_on_postgres_as_on_sqlite(sample, postgres, tmp_path):
    (tmp_path / "store").write_bytes(lzma.decompress((sample / "partpose.sqlite.xz").read_bytes()))
    stores = Store(f"sqlite:///{tmp_path}/store"), Store(postgres.new_database())
    with stores[0].reading() as source:
        migrate(stores[1], MigrationContext.configure(source).get_current_revision())
        with stores[1].writing() as target:
            (schema := MetaData()).reflect(source, only=lambda name, _: name != "alembic_version")
            for table in schema.sorted_tables:
                for row in source.execute(select(table)).mappings():
                    target.execute(insert(table), {name: value for name, value in row.items() if value is not None})
            counts = {table.name: len(source.execute(select(table)).all()) for table in schema.sorted_tables}

    def migrated(store):
        migrate(store)
        with store.reading() as connection:
            address = past_job(sample)
            replied = json.loads((sample / "replies.json").read_text())[address]
            assert jobs.get(connection, replied["id"]).result == replied["result"]
            ordered = {
                name: select(table).order_by(*table.primary_key) for name, table in tables.metadata.tables.items()
            }
            rows = {name: connection.execute(query).all() for name, query in ordered.items()}
        store.engine.dispose()
        return rows

    on_sqlite, on_postgres = map(migrated, stores)
    assert on_sqlite == on_postgres
    assert {name: len(on_sqlite[name]) for name in counts} == counts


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
    bench.ask(opened, files={"scan": ("large.png", bench.scan() + bytes(CACHE_BYTES))})
    until(lambda: "partpose_replay_cache_bytes 0.0" in opened.http.get("/metrics").text, pause=0.2)
    assert "replay cache" in bench.refusal(opened.http.get(f"{past_job(sample)}/overlay.png"), 410)
    assert "replay cache" in bench.refusal(opened.http.post(f"{past_job(sample)}/replay"), 410)
    assert "replay cache" in bench.refusal(opened.http.get(f"{past_job(sample)}/inputs/0"), 410)
    inputs = opened.http.get(f"{past_job(sample)}/inputs").json()
    assert (inputs["files"], inputs["settings"]["database"]) == ([], "bench")
    assert opened.http.get(past_job(sample)).json()["result"]["picks"]
    with closing(sqlite3.connect(opened.folder / "data/partpose.sqlite")) as database:
        until(lambda: not database.execute("SELECT 1 FROM retired_parts UNION SELECT 1 FROM pieces").fetchall())
