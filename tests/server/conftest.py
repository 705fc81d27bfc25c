import pytest

pytest.register_assert_rewrite("tests.server.bench", "tests.server.plant")

from tests.server import bench  # noqa: E402
from tests.server.services import Postgres  # noqa: E402


@pytest.fixture(scope="session")
def stocked(server):
    """The shared server, with the database and the sensor `bench`. No test changes those two."""
    return bench.stock(server)


@pytest.fixture(scope="session")
def postgres():
    started = Postgres()
    yield started
    started.remove()
