import httpx
import pytest

import stresscast
from stresscast import Client
from stresscast.data_folder import find_server, holding
from stresscast.http import transport

URL = "http://stresscast.invalid"


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(transport.time, "sleep", taken.append)
    return taken


def problem(status, headers=None, **fields):
    headers = {"Content-Type": "application/problem+json", **(headers or {})}
    return httpx.Response(status, json={"detail": "The cause.", **fields}, headers=headers)


def answering(*answers, url=URL):
    """A client whose server gives these answers in turn, and the requests that it got."""
    requests = []

    def handle(request):
        requests.append(request)
        answer = answers[min(len(requests), len(answers)) - 1]
        if isinstance(answer, Exception):
            raise answer
        return answer

    return Client(url, "secret", transport=httpx.MockTransport(handle)), requests


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (401, stresscast.UnauthenticatedError),
        (403, stresscast.ForbiddenError),
        (404, stresscast.NotFoundError),
        (409, stresscast.ConflictError),
        (413, stresscast.TooLargeError),
        (422, stresscast.InvalidInputError),
        (429, stresscast.RateLimitError),
        (500, stresscast.UnavailableError),
        (503, stresscast.UnavailableError),
    ],
)
def test_a_problem_becomes_its_error(status, kind, pauses):
    client, requests = answering(problem(status, task="t_1", lead=3, column="point"))
    with pytest.raises(kind, match="The cause") as caught:
        client.get("/v1/me")
    assert (caught.value.task, caught.value.lead, caught.value.column) == ("t_1", 3, "point")
    assert len(requests) == (5 if status in (429, 503) else 1)


def test_every_try_of_a_request_carries_one_key(pauses):
    failures = (httpx.ReadError("reset"), problem(429, {"Retry-After": "3"}), httpx.Response(502))
    client, requests = answering(*failures, httpx.Response(202, json={"id": "s1"}))
    assert client.post("/v1/x", content=b"file") == {"id": "s1"}
    client.post("/v1/x", content=b"file")
    keys = [request.headers["Idempotency-Key"] for request in requests]
    assert len(set(keys[:4])) == 1
    assert keys[4] != keys[0]
    assert pauses == [0.25, 3, 1]
    assert {request.content for request in requests} == {b"file"}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (httpx.ConnectError("refused"), "does not answer: refused"),
        (httpx.Response(200, text="<html>"), "does not answer as a Stresscast server does"),
        (httpx.Response(404, text="nginx"), "404 Not Found, and not as Stresscast does"),
        (httpx.Response(301, headers={"Location": "https://elsewhere.invalid"}), "points to https://elsewhere"),
    ],
)
def test_what_is_not_a_service_is_named(answer, message, pauses):
    client, requests = answering(answer)
    with pytest.raises(stresscast.UnavailableError, match=message):
        client.get("/v1/me")
    assert {request.url.host for request in requests} == {"stresscast.invalid"}


def test_a_list_is_read_page_by_page():
    pages = (httpx.Response(200, json={"items": items, "total": 3}) for items in ([1, 2], [3]))
    client, requests = answering(*pages)
    assert client.items("/v1/jobs") == [1, 2, 3]
    assert [request.url.params["offset"] for request in requests] == ["0", "2"]


def test_a_name_stays_one_segment_under_the_servers_prefix():
    client, requests = answering(httpx.Response(200, json={}), url=f"{URL}/behind/")
    client.download("a?b#c")
    assert requests[0].url.raw_path == b"/behind/v1/batches/a%3Fb%23c/tasks?format=npz"
    for name in ("..", "", "a/close"):
        with pytest.raises(stresscast.InvalidInputError, match="not a valid name"):
            client.batch(name)


@pytest.mark.parametrize(
    ("url", "token"), [("stresscast.invalid:8000", None), ("http://", None), (URL, "a\nb"), (URL, "é")]
)
def test_a_malformed_address_or_token_is_refused(url, token):
    with pytest.raises(stresscast.InvalidInputError):
        Client(url, token)


def test_the_local_services_token_goes_only_to_its_own_address(tmp_path, monkeypatch):
    monkeypatch.setenv("STRESSCAST_DATA_DIR", str(tmp_path))
    (tmp_path / "url").write_text("http://local.invalid\n")
    (tmp_path / "admin-token").write_text("local")
    with pytest.raises(stresscast.UnavailableError, match="stresscast serve"):
        find_server(None, None)
    with holding(tmp_path):
        assert find_server(None, None) == ("http://local.invalid", "local")
        assert find_server(None, "own") == ("http://local.invalid", "own")
        assert find_server(URL, None) == (URL, None)
        monkeypatch.setenv("STRESSCAST_URL", URL)
        assert find_server(None, None) == (URL, None)
