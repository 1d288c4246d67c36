"""A service at one end of the dependencies' range, and a client at the other."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.servers import services
from tests.service.forecasting import last_value, submit, tasks_of, upload_suite

pytestmark = pytest.mark.lowest

ROOT = Path(__file__).parents[2]
LOWEST, NEWEST = ([ROOT / venv / "bin" / "python", "-P", "-m", "stresscast"] for venv in (".venv-lowest", ".venv"))
EVERY_KIND = ROOT / "tests" / "service" / "releases" / "every_kind.toml"


@pytest.fixture(scope="module", params=[(LOWEST, NEWEST), (NEWEST, LOWEST)], ids=["lowest serves", "newest serves"])
def served(request, tmp_path_factory):
    """A running service, whose `other` is the command line at the other end."""
    server, other = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(services, "STRESSCAST", server)
        service = services.Embedded(tmp_path_factory.mktemp("across"))
    service.other = other
    yield service
    service.stop()


@pytest.mark.parametrize("suite", ["discovery", "relations", EVERY_KIND], ids=["discovery", "relations", "every kind"])
def test_a_sealed_batch_verifies_at_the_other_end(served, suite):
    name = upload_suite(served.admin, suite.read_bytes()) if suite == EVERY_KIND else suite
    batch, entrant = served.create_batch(suite=name, pairs=2, histories=True, forecasters=[]), served.account()
    commitment, tasks = served.settle(batch)["commitment"], tasks_of(entrant, batch)
    submit(entrant, batch, tasks, last_value(tasks), "mine")
    served.close_batch(batch)

    command = [*served.other, "batch", "verify", batch, "--commitment", commitment, "--json"]
    variables = services.environment(url=served.url, token=entrant.token)
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    passed = {check["name"] for check in json.loads(result.stdout)["checks"] if check["passed"]}
    assert passed >= {"commitment", "draw", "scores of mine"}


def test_production_scores_a_submission_at_the_lowest_versions(production):
    entrant = production.account()
    tasks = tasks_of(entrant, "discovery")
    report = submit(entrant, "discovery", tasks, last_value(tasks), "mine")
    assert report["summary"]["oracle_distance"] == pytest.approx(0.2186, abs=1e-4)  # naive's, in Table 14
    assert "notice failed" not in production.log.read_text()


def test_the_pages_and_the_schema_are_served(served):
    served.settle("discovery")
    for path in ("/", "/batches/discovery", "/openapi.json", "/health"):
        assert served.anonymous.get(path, follow_redirects=True).status_code == 200, path
