"""The programs of release 0.1.0's README and docs, which every later release must run under the same names.

Each file follows the pages that it names. Sizes and the names of batches may differ from the pages'. The names of
functions, options, fields and routes may not: when a test here fails, mend the product and leave the test as it is.
"""

import os
import secrets
import sys
from pathlib import Path

import pytest

import stresscast
from tests.released.programs import FILES


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    """A working folder that holds the files which the docs tell a user to save. No server is named."""
    for name in [name for name in os.environ if name.startswith("STRESSCAST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STRESSCAST_DATA_DIR", str(tmp_path / "no-service"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield tmp_path
    sys.modules.pop("my_model", None)


@pytest.fixture
def name():
    """A name that nothing on the shared service has."""
    return f"n{secrets.token_hex(4)}"


@pytest.fixture
def user(embedded, monkeypatch):
    """An httpx client of a new account, which the environment names."""
    account = embedded.account()
    monkeypatch.setenv("STRESSCAST_URL", embedded.url)
    monkeypatch.setenv("STRESSCAST_TOKEN", account.token)
    return account


@pytest.fixture
def admin(embedded, monkeypatch):
    """The admin's httpx client. The environment names the admin too."""
    monkeypatch.setenv("STRESSCAST_URL", embedded.url)
    monkeypatch.setenv("STRESSCAST_TOKEN", embedded.admin_token)
    return embedded.admin


@pytest.fixture
def client(user):
    with stresscast.Client() as connected:
        yield connected


@pytest.fixture
def sealed(embedded):
    """The name of a small sealed batch that accepts submissions."""
    return embedded.create_batch(suite="discovery", pairs=2, forecasters=["naive"])
