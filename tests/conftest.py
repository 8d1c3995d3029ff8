import itertools

import pytest
import threadpoolctl
from hypothesis import settings

from app.index.kinds import KINDS
from loadtest.server import Server
from nearwise import Client

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
threadpoolctl.threadpool_limits(1)

_names = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--workers", default="1", help="HTTP processes of the shared server")
    parser.addoption("--ray", action="store_true", help="spread the shared server's collections over a Ray cluster")


@pytest.fixture(scope="session")
def server(tmp_path_factory, request):
    """One Uvicorn process, shared by the tests that do not stop it."""
    spread = ["--ray-address", "local", "--shards", "2"] if request.config.getoption("--ray") else []
    flags = ["--threads", "2", "--workers", request.config.getoption("--workers"), *spread]
    with Server.nearwise(tmp_path_factory.mktemp("data"), *flags) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def name():
    """A collection name that no other test uses."""
    return f"c{next(_names)}"
