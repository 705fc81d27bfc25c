"""Schemathesis sends every operation requests that follow its description, and requests that do not."""

import subprocess
import sys
from pathlib import Path

from tests.server import bench

# Half of the names in paths are those of records that exist, and recognitions get a real scan, or little would
# get past the first check.
HOOKS = """
import schemathesis

@schemathesis.hook
def map_case(context, case):
    parameters = case.path_parameters or {}
    if case.method != "DELETE" and len(repr(parameters)) % 2:
        parameters.update({name: value for name, value in KNOWN.items() if name in parameters})
    if case.path == "/v1/recognitions" and isinstance(case.body, dict):
        case.body.update(database="bench", sensor="bench", scan=SCAN, left="", right="")
    return case
"""


def test_no_request_gets_a_5xx(start_server, tmp_path):
    server = bench.stock(start_server())
    bench.put_sensor(server, "wedge")
    known = {"db": "bench", "name": "wedge", "id": bench.ask(server).json()["id"]}
    (tmp_path / "hooks.py").write_text(f"KNOWN = {known!r}\nSCAN = {bench.scan()!r}\n{HOOKS}")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--seed=1"]
    command += ["--checks=not_a_server_error,response_schema_conformance", "--phases=coverage,fuzzing"]
    command += ["--max-examples=8", "--generation-database=none", "--suppress-health-check=all", "--no-color"]
    env = {"SCHEMATHESIS_HOOKS": "hooks.py"}
    ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert " ERROR " not in server.log.read_text()
