"""Write a small database with this release, and what it answers: `python -m tests.service.releases.record`.

Every later release must open each archive here and give the same answers. Never write a released one again.
"""

import hashlib
import io
import json
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

import stresscast
from stresscast_store.batches import ADMIN_ACCOUNT, BatchRequest, request_batch
from stresscast_store.database import Database, embedded_url
from stresscast_worker.runtime.embedded import migrate_in_child
from tests.servers.services import Embedded
from tests.service.forecasting import as_json, constant, last_value, report, submit, tasks_of, upload_suite
from tests.service.models import naive_model
from tests.service.test_guards import PLAN, series_file
from tests.service.test_twins import VALUES, sales_file
from tests.service.test_twins import upload as upload_twin

# Fields that later releases may add or reword are not recorded; everything that a user stored or was told is.
_WORDING = {"sentence", "formula", "label", "description", "metrics", "weights", "evaluator_version", "jobs_done"}
_WORDING |= {"headline", "closing", "remarks", "distance_name", "unranked", "contents"}
# Short and in whole numbers, since a twin's 500 histories fill the archive.
_SALES, _SHAPE = sales_file(VALUES[:84].round()), {"context": 16, "horizon": 2}


def _leaves(value, path):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{path} {key}")
    else:
        yield path, value


def answers_to(client, addresses, only=None):
    """The values in the answers, by their paths: those in `only`, or else all that are not wording."""
    found = {}
    for address in addresses:
        answer = client.get(address).raise_for_status()
        is_json = answer.headers["content-type"] == "application/json"
        found.update(_leaves(answer.json() if is_json else hashlib.sha256(answer.content).hexdigest(), address))
    paths = only or [path for path in found if _WORDING.isdisjoint(path.split())]
    return {path: found[path] for path in paths if path in found}


def _with_holidays(file):
    frame = pd.read_csv(io.StringIO(file))
    frame.iloc[100:103, -1] = None
    return frame.assign(holiday=np.where(frame.index % 50, "", "feast")).to_csv(index=False).encode()


def _use_a_twin(owner):
    """Fit a twin, submit to it and offer it. Returns the addresses of what that stored."""
    twin = upload_twin(owner, _SALES, stresses="spike", name="Corner shop", **_SHAPE)["id"]
    tasks = tasks_of(owner, twin)
    submission = submit(owner, twin, tasks, last_value(tasks), "on-twin")["id"]
    owner.post(f"/v1/twins/{twin}/offer", json={"name": "shop"}).raise_for_status()
    of_batch = (f"/v1/batches/{twin}/{part}" for part in ("tasks", "leaderboard"))
    return [f"/v1/twins/{twin}", f"/v1/submissions/{submission}", "/v1/suites/shop", *of_batch]


def _save_files(folder):
    """What a user keeps without a server: a twin, and a report on it."""
    folder.mkdir()
    stresscast.twin(pd.read_csv(io.BytesIO(_SALES)), stresses="spike", **_SHAPE).save(folder / "twin.json")
    stresscast.evaluate("naive", folder / "twin.json").save(folder / "naive.json")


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
    dataset = owner.post("/v1/datasets", content=_with_holidays(series_file(600, 3))).json()["id"]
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
        *_use_a_twin(owner),
        *("/v1/datasets", "/v1/models", "/v1/plans/plan", "/v1/accounts/owner/tokens"),
    ]
    service.await_idle()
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
        _save_files(folder / "saved")
        with tarfile.open(Path(__file__).with_name(f"{version('stresscast')}.tar.xz"), "x:xz") as archive:
            for name in ("recorded.json", "data/stresscast.sqlite", "data/vault.sqlite", "saved"):
                archive.add(folder / name, name)


if __name__ == "__main__":
    main()
