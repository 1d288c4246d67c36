"""Every route as anonymous, another account, the owner and the admin; and the stated limits."""

import socket

import numpy as np
import pytest

from stresscast_store import blobs, documents, ledger
from stresscast_store.tables import user_blobs
from tests.servers.services import Embedded
from tests.service.forecasting import SMALL_SUITE, as_npz, constant, post, submit, tasks_of, upload_suite
from tests.service.models import constant_model

ROLES = ("anonymous", "other", "owner", "admin")
PUBLIC = (200, 200, 200, 200)
OWN_LIST = (401, 200, 200, 200)
ADMIN_READS = (401, 403, 403, 200)
ADMIN_FILES = (401, 403, 403, 202)
ANY_ACCOUNT_FILES = (401, 202, 202, 202)
PRIVATE_REPORT = (404, 404, 200, 200)
OWNER_READS = (401, 404, 200, 404)
OWNER_DELETES = (401, 404, 204, 404)
ADMIN_DELETES_FIRST = (401, 404, 404, 204)

# Each role's status, in the order of ROLES.
EXPECTED = {
    "GET /health": PUBLIC,
    "GET /metrics": PUBLIC,
    "GET /ping": (204, 204, 204, 204),
    "GET /v1/me": OWN_LIST,
    "GET /v1/audit": ADMIN_READS,
    "GET /v1/accounts": ADMIN_READS,
    "POST /v1/accounts": (401, 403, 403, 201),
    "GET /v1/accounts/{name}/tokens": (401, 403, 200, 200),
    "POST /v1/accounts/{name}/tokens": (401, 403, 201, 201),
    "DELETE /v1/accounts/{name}/tokens/{token_id}": (401, 403, 204, 204),
    "GET /v1/forecasters": PUBLIC,
    "GET /v1/suites": PUBLIC,
    "GET /v1/suites/{name}": (404, 404, 200, 200),
    "POST /v1/suites": ANY_ACCOUNT_FILES,
    "POST /v1/donors": ANY_ACCOUNT_FILES,
    "DELETE /v1/suites/{name}": ADMIN_DELETES_FIRST,
    "GET /v1/models": OWN_LIST,
    "POST /v1/models": OWN_LIST,
    "POST /v1/batches/{name}/runs": (401, 404, 202, 404),
    "PUT /v1/models/onnx": OWN_LIST,
    "GET /v1/batches": PUBLIC,
    "POST /v1/batches": ADMIN_FILES,
    "POST /v1/estimates": ADMIN_FILES,
    "GET /v1/batches/{name}": PUBLIC,
    "POST /v1/batches/{name}/forecasters": ADMIN_FILES,
    "POST /v1/batches/{name}/submissions": ANY_ACCOUNT_FILES,
    **{
        f"GET /v1/batches/{{name}}/{part}": PUBLIC
        for part in (
            "tasks",
            "histories",
            "sample",
            "leaderboard",
            "reordering",
            "weightings",
            "atlas",
            "sweeps",
            "bounds",
            "omnibus",
            "changes",
        )
    },
    "GET /v1/batches/{name}/compare": (404, 404, 200, 404),
    "GET /v1/batches/{name}/controls": (422, 422, 422, 422),
    "GET /v1/batches/{name}/adaptation": (422, 422, 200, 422),
    "GET /v1/batches/{name}/revelation": (409, 409, 409, 409),
    "GET /v1/batches/{name}/truth": (409, 409, 409, 409),
    "GET /v1/submissions": OWN_LIST,
    "GET /v1/submissions/{submission_id}": PRIVATE_REPORT,
    "GET /v1/submissions/{submission_id}/profiles": PRIVATE_REPORT,
    "GET /v1/submissions/{submission_id}/sweeps": PRIVATE_REPORT,
    "GET /v1/submissions/{submission_id}/examples": PRIVATE_REPORT,
    "GET /v1/submissions/{submission_id}/forecasts": PRIVATE_REPORT,
    "GET /v1/submissions/{submission_id}/compare": PRIVATE_REPORT,
    "GET /v1/submissions/{submission_id}/share": PRIVATE_REPORT,
    "POST /v1/submissions/{submission_id}/share": (401, 404, 201, 404),
    "DELETE /v1/submissions/{submission_id}/share": OWNER_DELETES,
    "POST /v1/plans": ADMIN_FILES,
    "GET /v1/plans": PUBLIC,
    "GET /v1/plans/{name}": PUBLIC,
    "GET /v1/plans/{name}/profiles": PUBLIC,
    "GET /v1/jobs": OWN_LIST,
    "GET /v1/jobs/{job_id}": (401, 404, 200, 200),
    "POST /v1/jobs/{job_id}/cancel": (401, 404, 409, 409),
    "POST /v1/jobs/{job_id}/retry": (401, 403, 403, 409),
    # The twin's file is too short to fit, which leaves a twin that cannot be offered.
    "GET /v1/twins": OWN_LIST,
    "POST /v1/twins": ANY_ACCOUNT_FILES,
    "GET /v1/twins/{twin_id}": OWNER_READS,
    "POST /v1/twins/{twin_id}/offer": (401, 404, 409, 404),
    "DELETE /v1/twins/{twin_id}": (401, 404, 422, 422),
    "GET /v1/datasets": OWN_LIST,
    "POST /v1/datasets": (401, 201, 201, 201),
    "GET /v1/datasets/{dataset_id}": OWNER_READS,
    "GET /v1/studies": OWN_LIST,
    "GET /v1/studies/{study_id}": OWNER_READS,
    "GET /v1/studies/{study_id}/supported": OWNER_READS,
    "DELETE /v1/studies/{study_id}": ADMIN_DELETES_FIRST,
    "POST /v1/studies": (401, 404, 202, 404),
    "DELETE /v1/datasets/{dataset_id}": ADMIN_DELETES_FIRST,
    "PUT /v1/batches/{name}/deadline": ADMIN_READS,
    "POST /v1/batches/{name}/resume": ADMIN_READS,
    "POST /v1/batches/{name}/close": ADMIN_FILES,
    # Whoever may delete these is asked to confirm.
    "DELETE /v1/submissions/{submission_id}": (401, 404, 422, 422),
    "DELETE /v1/models": (401, 403, 422, 422),
    "DELETE /v1/accounts/{name}": (401, 403, 422, 422),
    "DELETE /v1/batches/{name}": (401, 403, 403, 422),
    "DELETE /v1/plans/{name}": (401, 403, 403, 422),
}

PLAN = """
name = "{name}"
batches = [{{ name = "{name}-a", suite = "{suite}", kind = "open", seeds = [7, 8], forecasters = [] }}]
[[contrasts]]
name = "c"
direction = "positive"
terms = [{{ models = ["naive"], mechanism = "private_mechanism" }}]
"""


def series_file(rows, channels):
    values = np.random.default_rng(0).normal(size=(rows, channels))
    return "\n".join([",".join("abc"[:channels]), *(",".join(f"{value:.4f}" for value in row) for row in values)])


def test_every_route_answers_each_role_as_stated(service):
    owner = service.account()
    clients = dict(zip(ROLES, (service.anonymous, service.account(), owner, service.admin), strict=True))
    suite, unused_suite = upload_suite(owner), upload_suite(owner)
    batch = service.create_batch(suite=suite, kind="open", forecasters=["naive"])
    tasks = tasks_of(owner, batch)
    submission = submit(owner, batch, tasks, constant(tasks, 1), "mine")["id"]
    adapted = submit(owner, batch, tasks, constant(tasks, 0), "mine-adapted")["id"]
    owner.put("/v1/models/onnx?model=net", content=constant_model(32, 16)).raise_for_status()
    dataset = owner.post("/v1/datasets", content=series_file(600, 3)).json()["id"]
    study_request = {"dataset": dataset, "settings": {"horizons": [4]}}
    ids = {
        "submission_id": submission,
        "token_id": owner.post(f"/v1/accounts/{owner.name}/tokens").json()["token_id"],
        "job_id": owner.get("/v1/jobs", params={"batch": batch}).json()["items"][0]["id"],
        "dataset_id": dataset,
        "twin_id": owner.post("/v1/twins", content=series_file(50, 1)).json()["id"],
        "study_id": owner.post("/v1/studies", json=study_request).json()["id"],
    }
    with service.database.write() as connection:
        blobs.write(connection, user_blobs, {documents.supported_key(ids["study_id"], 4): b"a model"})
    names = {"accounts": owner.name, "suites": unused_suite, "batches": batch, "plans": f"plan-{batch}"}

    def request_of(route, role):
        unique = f"{batch}-{role}"
        return {
            "POST /v1/accounts": {"json": {"name": unique}},
            "POST /v1/suites": {"params": {"name": unique}, "content": SMALL_SUITE},
            "POST /v1/donors": {"params": {"name": f"{unique}-d", "period": 4}, "content": series_file(50, 1)},
            "POST /v1/models": {"json": {"name": "declared"}},
            "PUT /v1/models/onnx": {"params": {"model": "net"}, "content": constant_model(32, 16)},
            "POST /v1/batches": {"json": {"name": unique, "suite": suite, "kind": "open", "forecasters": []}},
            "POST /v1/estimates": {"json": {}},
            "PUT /v1/batches/{name}/deadline": {"json": {"closes_at": None}},
            "DELETE /v1/models": {"params": {"model": "net", "account": owner.name}},
            "POST /v1/batches/{name}/forecasters": {"json": {"forecasters": ["naive"]}},
            "POST /v1/batches/{name}/runs": {"json": {"model": "net"}},
            "POST /v1/batches/{name}/submissions": {
                "params": {"model": "m"},
                "content": as_npz(tasks, constant(tasks, 2)),
            },
            "GET /v1/batches/{name}/compare": {"params": {"first": submission, "second": "naive"}},
            "GET /v1/submissions/{submission_id}/compare": {"params": {"against": adapted}},
            "POST /v1/plans": {"content": PLAN.format(name=names["plans"], suite=suite)},
            "POST /v1/datasets": {"content": series_file(50, 2)},
            "POST /v1/twins": {"content": series_file(50, 1)},
            "POST /v1/twins/{twin_id}/offer": {"json": {"name": unique}},
            "POST /v1/studies": {"json": study_request},
            "GET /v1/studies/{study_id}/supported": {"params": {"horizon": 4}},
        }.get(route, {})

    paths = service.anonymous.get("/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == set(EXPECTED)
    found = {}
    for route in EXPECTED:
        method, path = route.split()
        address = path.format(name=names.get(path.split("/")[2]) if "{name}" in path else None, **ids)
        # The owner goes last, so that what it deletes is still there for the others to be refused.
        statuses = {
            role: clients[role].request(method, address, **request_of(route, role)).status_code
            for role in ("anonymous", "other", "admin", "owner")
        }
        found[route] = tuple(statuses[role] for role in ROLES)
        if path.startswith("/v1"):
            assert service.anonymous.request(method, address, headers={"Authorization": "Bearer no"}).status_code == 401
    assert found == EXPECTED
    actions = {entry["action"] for entry in service.admin.get("/v1/audit?limit=60").json()["items"]}
    assert actions >= {"create account", "create batch", "close batch", "lock plan", "add forecasters", "revoke token"}
    service.settle(batch)


@pytest.fixture(scope="module")
def frugal(tmp_path_factory):
    limits = {"max_upload_mib": 1, "max_storage_mib": 3, "max_queued_jobs": 5, "requests_per_second": 5}
    service = Embedded(tmp_path_factory.mktemp("frugal"), empty=True, **limits)
    service.create_batch(name="discovery", kind="open", forecasters=[])
    yield service
    service.stop()


@pytest.mark.parametrize(("authorised", "status"), [(True, b"413"), (False, b"401")])
def test_a_huge_upload_is_refused_before_any_of_it_is_sent(frugal, authorised, status):
    token = f"Authorization: Bearer {frugal.account().token}\r\n" if authorised else ""
    head = f"POST /v1/batches/discovery/submissions HTTP/1.1\r\nHost: x\r\n{token}Content-Length: {2**31}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", frugal.port), timeout=30) as upload:
        upload.sendall(head.encode())
        assert upload.recv(100).split()[1] == status


@pytest.mark.parametrize("address", ["/v1/batches/discovery/submissions", "/v1/models"])
def test_a_body_of_unstated_length_is_cut_off_at_the_limit(frugal, address):
    answer = frugal.account().post(
        address, content=iter([b" " * 2**16] * 17), headers={"Content-Type": "application/json"}
    )
    assert (answer.status_code, answer.headers["content-type"]) == (413, "application/problem+json")


def test_storage_is_limited_for_each_account(frugal):
    first, second = frugal.account(), frugal.account()
    tasks = tasks_of(first, "discovery")
    assert [post(first, "discovery", tasks, constant(tasks, value)).status_code for value in range(3)] == [
        202,
        202,
        413,
    ]
    assert post(second, "discovery", tasks, constant(tasks, 0)).status_code == 202


def test_queued_jobs_are_limited_for_each_account(frugal):
    entrant = frugal.account()
    tasks = tasks_of(entrant, "discovery")
    with frugal.database.write() as connection:
        for _ in range(5):
            ledger.enqueue(connection, "score", "unserved", entrant.name)
    answer = post(entrant, "discovery", tasks, constant(tasks, 0))
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")


def test_one_account_passing_the_rate_limit_does_not_hold_up_another(frugal):
    eager, calm = frugal.account(), frugal.account()
    answered = next(count for count in range(5000) if eager.get("/v1/me").status_code == 429)
    assert answered >= 50
    assert calm.get("/v1/me").status_code == 200
