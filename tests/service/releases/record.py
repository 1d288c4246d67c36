"""Write a small database with this release, and what it answers: `python -m tests.service.releases.record`.

Every later release must open each archive here and give the same answers. Never write a released one again.
"""

import hashlib
import json
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from stresscast_store.batches import ADMIN_ACCOUNT, BatchRequest, request_batch
from stresscast_store.database import Database, embedded_url
from stresscast_worker.runtime.embedded import migrate_in_child
from tests.servers.services import Embedded
from tests.service.forecasting import as_json, constant, report, submit, tasks_of, upload_suite
from tests.service.models import naive_model
from tests.service.test_guards import PLAN, series_file

# Fields that later releases may add or reword are not recorded; everything that a user stored or was told is.
_WORDING = {"sentence", "formula", "label", "description", "metrics", "weights", "evaluator_version", "jobs_done"}


def _leaves(value, path):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in _WORDING:
                yield from _leaves(inner, f"{path} {key}")
    else:
        yield path, value


def answers_to(client, addresses, only=None):
    """Every value in the answers, by its path. With `only`, values at other paths are left out."""
    found = {}
    for address in addresses:
        answer = client.get(address).raise_for_status()
        is_json = answer.headers["content-type"] == "application/json"
        found.update(_leaves(answer.json() if is_json else hashlib.sha256(answer.content).hexdigest(), address))
    return {path: value for path, value in found.items() if only is None or path in only}


def _fill(service):
    owner = service.account("owner")
    suites = [upload_suite(service.admin) for _ in range(3)]
    service.create_batch(name="open", suite=suites[0], kind="open", forecasters=["naive"])
    service.create_batch(name="closed", suite=suites[1], pairs=2, histories=True, forecasters=["ar"])
    service.create_batch(name="accepting", suite=suites[2], pairs=2, forecasters=[])
    service.admin.post("/v1/plans", content=PLAN.format(name="plan", suite=suites[0])).raise_for_status()
    service.settle("plan-a")
    tasks = {batch: tasks_of(owner, batch) for batch in ("open", "closed", "accepting")}
    submissions = [submit(owner, batch, tasks[batch], constant(tasks[batch], 1), "kept")["id"] for batch in tasks]
    body = as_json(tasks["open"], constant(tasks["open"], 0), "quantiles")
    for forecast in body["forecasts"]:
        forecast["quantiles"] = {"0.1": [-0.3] * 16, "0.9": [0.3] * 16}
    owner.put("/v1/models/onnx?model=net", content=naive_model(32, 16)).raise_for_status()
    for accepted in (
        owner.post("/v1/batches/open/submissions", json=body),
        owner.post("/v1/batches/open/runs", json={"model": "net"}),
    ):
        submissions.append(report(owner, accepted.json()["id"])["id"])
    service.close_batch("closed")
    dataset = owner.post("/v1/datasets", content=series_file(600, 3)).json()["id"]
    study = owner.post("/v1/studies", json={"dataset": dataset, "settings": {"horizons": [4]}}).json()["id"]
    addresses = [
        *(f"/v1/submissions/{one}/forecasts?format=json" for one in submissions),
        *(f"/v1/batches/{batch}/tasks" for batch in tasks),
        # Restoring closes the accepting batch, so its state and its submission's are not recorded.
        *(f"/v1/submissions/{one}" for one in submissions if one != submissions[2]),
        *(f"/v1/batches/{batch}{part}" for batch in ("open", "closed") for part in ("", "/leaderboard")),
        *(f"/v1/batches/closed/{part}" for part in ("histories", "revelation")),
        f"/v1/submissions/{submissions[1]}/examples",
        f"/v1/suites/{suites[0]}",
        f"/v1/studies/{study}?wait=60",
        *("/v1/datasets", "/v1/models", "/v1/plans/plan", "/v1/accounts/owner/tokens"),
    ]
    return {"token": owner.token, "addresses": addresses, "answers": answers_to(owner, addresses)}


def _forestall_discovery(data_dir):
    """A database that already has a batch gets no `discovery`, which would make the archive large."""
    data_dir.mkdir()
    migrate_in_child(embedded_url(data_dir))
    database = Database(embedded_url(data_dir))
    with database.write() as connection:
        request_batch(
            connection,
            BatchRequest("failed", "absent", "open", None, None, True, [], None, None, None, False),
            ADMIN_ACCOUNT,
        )
    database.close()


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _forestall_discovery(folder / "data")
        service = Embedded(folder)
        try:
            (folder / "recorded.json").write_text(json.dumps(_fill(service)))
        finally:
            service.stop()
        # The last connection to close folds the write-ahead logs into the two files.
        with service.database.read():
            pass
        service.database.close()
        with tarfile.open(Path(__file__).with_name(f"{version('stresscast')}.tar.xz"), "x:xz") as archive:
            for name in ("recorded.json", "data/stresscast.sqlite", "data/vault.sqlite"):
                archive.add(folder / name, name)


if __name__ == "__main__":
    main()
