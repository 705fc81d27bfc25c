"""What each process loads, and what it keeps."""

import subprocess
import sys

import pytest
from sqlalchemy import event

from partpose.db import derived
from partpose.db.store import Store
from partpose.worker.shelf import Shelf
from tests.harness import Server


@pytest.mark.parametrize(
    ("module", "too_heavy"),
    [
        ("partpose.api.serving, partpose.worker.embedded", {"numba", "trimesh", "open3d", "celery"}),
        ("partpose.worker.broker", {"numba", "cv2"}),  # only the pool's processes compute
        ("partpose.cli", {"numpy", "pydantic", "fastapi", "sqlalchemy", "httpx"}),
    ],
)
def test_a_process_imports_only_what_it_needs(module, too_heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert too_heavy.isdisjoint(loaded)


def test_the_warm_up_runs_through(server):
    log = server.log.read_text()
    assert "Worker ready" in log and "warm-up failed" not in log


def test_a_server_whose_worker_cannot_start_stops_and_shows_why(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('numba is broken')")
    broken = Server(tmp_path, {"PYTHONPATH": str(tmp_path)})
    try:
        assert broken.process.wait(120) != 0
    finally:
        broken.kill()
    assert "numba is broken" in broken.log.read_text()


def test_a_second_job_reads_no_arrays_even_past_the_budget(stocked):
    store, statements = Store(f"sqlite:///{stocked.folder}/data/partpose.sqlite"), []
    event.listen(store.engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    shelf = Shelf(store, budget_bytes=0)
    first = shelf.take("bench", None, "range", derived.GENERIC)
    assert any("arrays" in statement for statement in statements)
    statements.clear()
    assert shelf.take("bench", None, "range", derived.GENERIC)["wedge"].model is first["wedge"].model
    assert not any("arrays" in statement for statement in statements)
    shelf.take("bench", None, "stereo", derived.GENERIC)
    assert len(shelf.models) == 1
    store.engine.dispose()
