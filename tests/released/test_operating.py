"""The page on operating, and the commands that the docs give for a clone."""

import logging
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import stresscast
from tests.released.terminal import attempt, parse, run
from tests.servers.processes import Process, eventually, free_port
from tests.servers.services import STRESSCAST, environment

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "max_upload_mib": 1,
    "max_storage_mib": 7,
    "max_queued_jobs": 100,
    "requests_per_second": 1000,
    "max_sealed_models": 1,
    "onnx_seconds": 900,
    "onnx_memory_mib": 4096,
    "max_job_seconds": 43200,
    "lease_seconds": 30,
    "max_job_losses": 5,
}


def command(*words, **settings):
    return subprocess.run([*STRESSCAST, *words], env=environment(**settings), capture_output=True, text=True)


def test_a_service_with_settings_is_backed_up_and_restored(folder, monkeypatch):
    port = free_port()
    line = [*STRESSCAST, "serve", "--port", port, "--data-dir", "DIR"]
    service = Process(line, folder / "log", env=environment(**SETTINGS))
    try:
        eventually(lambda: service.require_alive() or f"http://127.0.0.1:{port}" in (folder / "log").read_text(), "it")
        monkeypatch.setenv("STRESSCAST_DATA_DIR", "DIR")
        run("stresscast batch create round-1 --suite discovery --pairs 2 --forecasters naive")
        token = run("stresscast accounts create entrant").strip()
        with stresscast.Client(f"http://127.0.0.1:{port}", Path("DIR/admin-token").read_text().strip()) as admin:
            assert admin.get("/v1/me")["is_admin"]
        with stresscast.Client(f"http://127.0.0.1:{port}", token) as client:
            assert client.get("/v1/me")["max_stored_bytes"] == 7 * 2**20
            sample = client.download("round-1", "sample")
            client.submit("round-1", sample, "first")
            with pytest.raises(stresscast.ConflictError):
                client.submit("round-1", sample, "second")
            with pytest.raises(stresscast.TooLargeError):
                client.submit("round-1", bytes(2**20 + 1), "first")
        assert command("backup", "FOLDER", "--data-dir", "DIR").returncode == 0
    finally:
        service.stop()

    assert command("restore", "FOLDER", "--data-dir", "COPY").returncode == 0
    assert any(b"entrant" in path.read_bytes() for path in Path("COPY").iterdir() if path.is_file())


@pytest.fixture
def own_logging(monkeypatch):
    """Undoes what a service's command does to the logging of the process that it runs in."""
    monkeypatch.setattr(logging.root, "handlers", [])
    levels = {logger: logger.level for logger in (logging.root, logging.getLogger("stresscast"))}
    yield
    logging.captureWarnings(False)
    for logger, level in levels.items():
        logger.setLevel(level)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_is_read(setting, monkeypatch, own_logging):
    monkeypatch.setenv(f"STRESSCAST_{setting.upper()}", "many")
    result = attempt("stresscast scheduler")
    assert result.exit_code == 1 and setting in result.output.lower()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("serve", {"--host": "127.0.0.1", "--port": 8000}),
        ("serve --host localhost --port 8001 --data-dir DIR", {"--host": "localhost", "--data-dir": "DIR"}),
        ("api", {"--host": "127.0.0.1", "--port": 8000}),
        ("worker --queues score", {"arguments": []}),
        ("scheduler", {"arguments": []}),
        ("migrate", {"arguments": []}),
        ("backup backups/NAME", {"arguments": ["backups/NAME"], "--data-dir": None}),
        ("restore FOLDER", {"arguments": ["FOLDER"], "--data-dir": None}),
    ],
)
def test_the_lines_of_a_production_service_parse(line, expected):
    parsed = parse(f"stresscast {line}")
    assert {option: parsed[option] for option in expected} == expected


def test_the_compose_file_has_what_the_docs_name():
    text = (ROOT / "docker-compose.yml").read_text()
    for name in ("migrate:", "gpu", "PUBLISH", "settings.env", "backups"):
        assert name in text
    for name in ("DATABASE_URL", "REDIS_URL", "ADMIN_TOKEN", "API_PASSWORD", "WORKER_PASSWORD", "HEARTBEAT_FILE"):
        assert f"STRESSCAST_{name}" in text


def test_the_targets_of_make_and_the_extras():
    targets = re.findall(r"^([\w.-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {"demo", "test", "test-browser", "lint", "reproduce", "bench", ".env"} <= set(targets)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {"torch", "foundation"} <= set(project["optional-dependencies"])


def test_the_installed_command_and_the_module_that_fills_the_cache(folder):
    assert "evaluate" in subprocess.check_output([Path(sys.executable).with_name("stresscast"), "--help"], text=True)
    cached = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    script = subprocess.check_output([sys.executable, "-m", "stresscast_figures.runtime"], env=cached)
    assert script in [path.read_bytes() for path in (folder / "cache" / "stresscast").iterdir()]
