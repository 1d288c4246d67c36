import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.servers.services import STRESSCAST, Embedded, Production, environment
from tests.service.forecasting import tasks_of, upload_suite


@pytest.fixture(scope="session")
def small(service):
    """An open batch of six short tasks, and those tasks."""
    batch = service.create_batch(suite=upload_suite(service.account()), kind="open", forecasters=["naive"])
    return batch, tasks_of(service.anonymous, batch)


@pytest.fixture
def entrant(service):
    return service.account()


@pytest.fixture(params=["embedded", "production"])
def mode(request):
    return request.param


@pytest.fixture
def start(mode, tmp_path, request):
    """Starts services of their own in each mode, perhaps from a backup, and stops them afterwards."""

    def start_service(backup=None, postgres=None, **settings):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        if mode == "production":
            service = Production(folder, postgres or request.getfixturevalue("postgres"), backup=backup, **settings)
        else:
            if backup:
                subprocess.run(
                    [*STRESSCAST, "restore", backup, "--data-dir", folder / "data"], check=True, env=environment()
                )
            service = Embedded(folder, **settings)
        request.addfinalizer(service.stop)
        return service

    return start_service
