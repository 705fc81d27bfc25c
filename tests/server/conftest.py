import pytest

from tests.server import bench
from tests.server.services import Postgres


@pytest.fixture(scope="session")
def stocked(server):
    """The shared server, with the database and the sensor `bench`. No test changes those two."""
    return bench.stock(server)


@pytest.fixture(scope="session")
def postgres():
    started = Postgres()
    yield started
    started.remove()
