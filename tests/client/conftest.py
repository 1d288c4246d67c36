import json
import os
import secrets

import pytest
from click.testing import CliRunner

from stresscast import Client
from stresscast.cli import main

SMALL_SUITE = """
name = "small"
length = 200
context = 48
horizons = [2, 8]
seeds = [1, 2, 3]

[[mechanisms]]
name = "louder"
base = { scale = { sigma = 0.2 } }
shift = { scale = { sigma = 0.4 } }
"""


@pytest.fixture(autouse=True)
def no_server_named(monkeypatch, tmp_path):
    """No test may find the developer's own service, or write in the checkout."""
    for name in [name for name in os.environ if name.startswith("STRESSCAST_") and "TEST" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STRESSCAST_DATA_DIR", str(tmp_path / "no-service"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_suite(tmp_path):
    (path := tmp_path / "small.toml").write_text(SMALL_SUITE)
    return path


@pytest.fixture
def name():
    return f"n{secrets.token_hex(4)}"


@pytest.fixture
def user(embedded, monkeypatch):
    """A new account, which the environment names."""
    token = embedded.account().token
    monkeypatch.setenv("STRESSCAST_URL", embedded.url)
    monkeypatch.setenv("STRESSCAST_TOKEN", token)
    with Client() as client:
        yield client


@pytest.fixture
def admin(embedded):
    with Client(embedded.url, embedded.admin_token) as client:
        yield client


class CommandLine:
    def __init__(self, *extra):
        self._extra = extra

    def run(self, *words):
        return CliRunner().invoke(main, [*map(str, words), *self._extra], catch_exceptions=False)

    def __call__(self, *words):
        result = self.run(*words)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def error(self, *words):
        result = self.run(*words)
        assert result.exit_code != 0, result.output
        return result.stderr.splitlines()[-1]


@pytest.fixture
def cli():
    return CommandLine()


@pytest.fixture
def admin_cli(embedded):
    return CommandLine("--url", embedded.url, "--token", embedded.admin_token)
