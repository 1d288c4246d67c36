"""Every request that is retried acts once, and every option that is not understood is refused."""

import httpx
import pytest
from sqlalchemy import func, select

from stresscast import Client
from stresscast_store.tables import answers, audit_log, datasets, jobs, shares, studies, submissions, suites, tokens
from tests.service.forecasting import SMALL_SUITE, as_npz, constant, post
from tests.service.test_guards import series_file


class LosesFirstAnswers(httpx.HTTPTransport):
    """The server acts on every request, but the first answer to each change never arrives."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def handle_request(self, request):
        response = super().handle_request(request)
        if request.method != "GET" and (key := request.headers["Idempotency-Key"]) not in self.seen:
            self.seen.add(key)
            response.close()
            raise httpx.ReadError("lost")
        return response


def rows_of(service, account):
    with service.database.read() as connection:
        tables = (datasets, studies, submissions, suites, tokens)
        return {one.name: connection.scalar(select(func.count()).where(one.c.account == account)) for one in tables}


def test_a_change_whose_answer_is_lost_acts_once_and_its_secret_still_arrives(service, small):
    batch, tasks = small
    name = f"unlucky-{service.account().name}"
    last_job = service.admin.get("/v1/jobs").json()["items"][0]["id"]
    with Client(service.url, service.admin_token, transport=LosesFirstAnswers()) as admin:
        token = admin.post("/v1/accounts", {"name": name})["token"]
        estimate = admin.post("/v1/estimates", {"suite": "discovery", "forecasters": ["naive"]})
    with Client(service.url, token, transport=LosesFirstAnswers()) as client:
        second_token = client.post(f"/v1/accounts/{name}/tokens")["token"]
        dataset = client.post("/v1/datasets", content=series_file(600, 3).encode())["id"]
        study = client.post("/v1/studies", {"dataset": dataset, "settings": {"horizons": [4]}})["id"]
        client.post("/v1/suites", content=SMALL_SUITE.encode(), name=name)
        submission = client.post(
            f"/v1/batches/{batch}/submissions", content=as_npz(tasks, constant(tasks, 1)), model="m"
        )["id"]
        share = client.post(f"/v1/submissions/{submission}/share")["share"]
        assert rows_of(service, name) == {"datasets": 1, "studies": 1, "submissions": 1, "suites": 1, "tokens": 2}
        client.request("DELETE", f"/v1/studies/{study}")

    assert service.client(second_token).get("/v1/me").json()["name"] == name
    assert service.anonymous.get(f"/v1/submissions/{submission}", params={"share": share}).status_code == 200
    with service.database.read() as connection:
        assert connection.scalars(select(jobs.c.id).where(jobs.c.kind == "estimate", jobs.c.id > last_job)).all() == [
            estimate["id"]
        ]
        stored = repr([connection.execute(select(table)).all() for table in (answers, audit_log, shares, tokens)])
    assert not [secret for secret in (token, second_token, share) if secret in stored]


def test_submitting_the_same_file_again_makes_no_second_submission(service, entrant, small):
    batch, tasks = small
    file = as_npz(tasks, constant(tasks, 1))
    with Client(service.url, entrant.token, progress=False) as client:
        first, again, median = (client.submit(batch, file, "m", point=point).id for point in (None, None, "median"))
    assert first == again != median


def test_a_key_belongs_to_one_request_of_one_account(service, entrant):
    def declare(client, name):
        return client.post("/v1/models", json={"name": name}, headers={"Idempotency-Key": "k"})

    assert [declare(entrant, name).status_code for name in ("a", "a", "b")] == [200, 200, 409]
    assert declare(service.account(), "b").json()["name"] == "b"


def test_a_misspelt_option_is_refused_naming_the_nearest(service, entrant, small):
    batch, tasks = small
    for answer, meant in (
        (post(entrant, batch, tasks, constant(tasks, 1), dryrun="true"), "dry_run"),
        (entrant.get(f"/v1/batches/{batch}/leaderboard?mechanisms=switching"), "mechanism"),
    ):
        assert (answer.status_code, f"Did you mean {meant!r}" in answer.json()["detail"]) == (422, True)
    assert entrant.get("/v1/submissions").json()["total"] == 0


def test_every_route_refuses_an_unknown_option(embedded):
    for path, operations in embedded.anonymous.get("/openapi.json").json()["paths"].items():
        for method in operations if path.startswith("/v1") else ():
            answer = embedded.admin.request(method, path.replace("{", "").replace("}", ""), params={"nonsense": 1})
            assert (answer.status_code, "'nonsense'" in answer.json()["detail"]) == (422, True), (method, path)


@pytest.mark.parametrize(
    ("method", "address", "body", "cause"),
    [
        ("GET", "/v1/batches/discovery/leaderboard?metric=mse&metric=smse", None, "several values"),
        ("POST", "/v1/batches/absent/close", b'{"dry_run": true}', "takes no body"),
        ("POST", "/v1/plans?shipped=paper", b'name = "mine"', "not both"),
    ],
)
def test_a_request_of_which_a_part_would_be_ignored_is_refused(embedded, method, address, body, cause):
    answer = embedded.admin.request(method, address, content=body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)
