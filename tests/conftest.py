import gc
import os
from pathlib import Path

import pytest

from tests.servers.backends import Postgres
from tests.servers.services import Embedded, Production

# Test processes run side by side, so each keeps its numeric libraries to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# These need libraries of their own: see `make test-libraries`.
collect_ignore = ["libraries"]


def pytest_collection_modifyitems(items):
    """Start with the service's tests, which are the longest, so that no core idles at the end."""
    items.sort(key=lambda item: item.path.parent.name != "service")
    # The modules loaded by now stay to the end, and every full collection would walk them again.
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    """The folder of published series, which the project does not ship."""
    if not (folder := os.environ.get("STRESSCAST_TEST_DATA")):
        pytest.skip("set STRESSCAST_TEST_DATA to the folder of real series (see docs/architecture.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """A running `stresscast serve`, shared by all tests: make your own accounts and batches on it."""
    service = Embedded(tmp_path_factory.mktemp("embedded"))
    yield service
    service.stop()


@pytest.fixture(scope="session")
def production(tmp_path_factory, postgres):
    """The same on Postgres, Redis and Celery."""
    service = Production(tmp_path_factory.mktemp("production"), postgres)
    service.create_batch(name="discovery", suite="discovery", kind="open")
    yield service
    service.stop()


@pytest.fixture(scope="session", params=["embedded", "production"])
def service(request):
    return request.getfixturevalue(request.param)
