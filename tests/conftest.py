import os
from pathlib import Path

import pytest

# Test processes run side by side, so each keeps its numeric libraries to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of published series, which the project does not ship."""
    if not (folder := os.environ.get("STRESSCAST_TEST_DATA")):
        pytest.skip("set STRESSCAST_TEST_DATA to the folder of real series (see docs/architecture.md)")
    return Path(folder)
