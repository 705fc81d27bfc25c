"""Retries, against a scripted server on loopback."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from partpose.client import Client, PartposeError, transport

DONE = {"id": "j", "status": "succeeded", "progress": 1.0, "error": None, "added_later": 1}
RUNNING = DONE | {"status": "running", "progress": 0.4}
SCAN = np.arange(12.0).reshape(4, 3)


@pytest.fixture
def scripted(monkeypatch):
    """`scripted(replies)` gives a client, the requests that arrive and the pauses. None hangs up without a reply."""
    script, requests, pauses = [], [], []
    monkeypatch.setattr(transport.time, "sleep", pauses.append)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.command, self.path, self.headers, body))
            if reply := script.pop(0):
                self.send_response(reply[0])
                self.send_header("Content-Type", "application/problem+json" if reply[0] >= 400 else "application/json")
                self.send_header("Retry-After", "3")
                self.end_headers()
                self.wfile.write(json.dumps(reply[1]).encode())

        do_POST = do_DELETE = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def start(*replies, **settings):
            script.extend(replies)
            return Client(f"http://127.0.0.1:{server.server_port}", **settings), requests, pauses

        yield start
        server.shutdown()


def test_every_try_of_a_job_carries_the_same_key_and_the_whole_scan(scripted):
    client, requests, pauses = scripted(None, (503, {"detail": "busy"}), (200, DONE), (200, DONE), api_key="secret")
    assert client.recognise(SCAN, database="d").json == DONE
    client.recognise(SCAN, database="d")
    keys = [headers["Idempotency-Key"] for _, _, headers, _ in requests]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert all(SCAN.tobytes() in body and headers["Authorization"] == "Bearer secret" for *_, headers, body in requests)
    assert pauses == [0.25, 3]


def test_a_lost_poll_does_not_submit_again(scripted):
    client, requests, _ = scripted((202, RUNNING), None, (200, DONE))
    shares = []
    client.recognise(SCAN, progress=shares.append)
    assert [method for method, *_ in requests] == ["POST", "GET", "GET"]
    assert shares == [0.4, 1.0]


@pytest.mark.parametrize(
    ("replies", "settings", "status", "detail"),
    [
        ([(422, {"detail": "Send units."})], {}, 422, "Send units."),
        ([(429, {"detail": "Full."})] * 3, {"retries": 2}, 429, "Full."),
        ([None] * 2, {"retries": 1}, None, "No answer"),
        ([(200, DONE | {"status": "failed", "error": {"status": 422, "detail": "Cut short."}})], {}, 422, "Cut short."),
        ([(200, DONE | {"status": "cancelled"})], {}, None, "cancelled"),
        ([(202, RUNNING)], {"timeout": 0}, None, "still running"),
    ],
)
def test_what_does_not_succeed_raises_after_a_bounded_number_of_tries(scripted, replies, settings, status, detail):
    client, requests, _ = scripted(*replies, **settings)
    with pytest.raises(PartposeError, match=detail) as raised:
        client.recognise(SCAN)
    assert (raised.value.status, len(requests)) == (status, len(replies))


def test_a_deletion_is_sent_once_and_a_name_cannot_reach_another_address(scripted):
    client, requests, _ = scripted(None, None)
    for name in ("..", "a/b?c"):
        with pytest.raises(PartposeError):
            client.delete_model("d", name)
    assert [path for _, path, *_ in requests] == ["/v1/databases/d/models/%2E%2E", "/v1/databases/d/models/a%2Fb%3Fc"]


@pytest.mark.parametrize(("module", "also"), [("partpose.client", []), ("partpose.cli.remote", ["numpy", "httpx"])])
def test_importing_loads_nothing_heavy(module, also):
    listing = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not set(listing.split()) & {"scipy", "cv2", "numba", "open3d", "trimesh", "fastapi", "sqlalchemy", *also}
