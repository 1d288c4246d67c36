import pytest

from stresscast_forecasters.foundation.checkpoints import FOLDER_VARIABLE
from tests.foundation import tiny_checkpoints


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    for name, describe in tiny_checkpoints.CHECKPOINTS.items():
        tiny_checkpoints.write(folder / name, *describe())
    return folder


@pytest.fixture
def tiny_weights(tiny_folder, monkeypatch):
    """Names a weights folder that holds a tiny checkpoint of each model."""
    monkeypatch.setenv(FOLDER_VARIABLE, str(tiny_folder))
    return tiny_folder


@pytest.fixture
def own_weights(tmp_path, monkeypatch):
    """Names an empty weights folder."""
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "weights"))
    return tmp_path / "weights"
