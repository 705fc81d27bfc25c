import os
from pathlib import Path

import pytest

from tests.harness import Server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips((yield))


def _without_skips(report):
    """CI installs all that the tests need, so there a skip is a test that silently did not run."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("PARTPOSE_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"PARTPOSE_NO_SKIPS is set. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("PARTPOSE_TEST_DATA")
    if not folder:
        pytest.skip("PARTPOSE_TEST_DATA names no folder of outside test data")
    return Path(folder)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The embedded default, warm. Each test module uses database and sensor names of its own."""
    started = Server(tmp_path_factory.mktemp("server"))
    try:
        yield started.ready()
    finally:
        started.stop()


@pytest.fixture
def start_server(tmp_path):
    """Starts a further server, with PARTPOSE_ settings in lower case."""
    started = []

    def start(**settings):
        started.append(Server(tmp_path / f"server{len(started)}", **settings))
        return started[-1].ready()

    yield start
    for each in started:
        each.http.close()
        each.kill()
