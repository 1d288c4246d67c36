import pytest

from tests.service.forecasting import tasks_of, upload_suite


@pytest.fixture(scope="session")
def small(service):
    """An open batch of six short tasks, and those tasks."""
    batch = service.create_batch(suite=upload_suite(service.account()), kind="open", forecasters=["naive"])
    return batch, tasks_of(service.anonymous, batch)


@pytest.fixture
def entrant(service):
    return service.account()
