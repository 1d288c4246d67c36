"""Accepting submissions: bad ones store nothing, and good ones are stored once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.forecasting import as_json, constant, leaderboard, post, report, submit


def own_submissions(client):
    return client.get("/v1/submissions").json()["total"]


def spoil_value(text):
    def spoil(forecasts):
        forecasts[2]["point"][6] = "SPOILT"

    return spoil, text, 7


SPOILERS = {
    "missing": (lambda forecasts: forecasts.pop(2), None, None),
    "repeated": (lambda forecasts: forecasts.append(forecasts[2]), None, None),
    "short": (lambda forecasts: forecasts[2]["point"].pop(), None, None),
    "nested": (lambda forecasts: forecasts[2].update(point=[[0.0, 0.0]] * 16), None, None),
    **{text: spoil_value(text) for text in ("NaN", "Infinity", "1e999", "-1.1e12", "null", "true", '"1.5"')},
}


@pytest.mark.parametrize("fault", SPOILERS)
def test_bad_forecasts_are_refused_by_task_and_lead_and_nothing_is_stored(entrant, small, fault):
    batch, tasks = small
    spoil, text, lead = SPOILERS[fault]
    body = as_json(tasks, constant(tasks, 0))
    spoil(body["forecasts"])
    answer = entrant.post(f"/v1/batches/{batch}/submissions", content=json.dumps(body).replace('"SPOILT"', text or ""))
    assert (answer.status_code, answer.headers["content-type"]) == (422, "application/problem+json")
    assert answer.json()["task"] == tasks.ids[2]
    assert lead is None or answer.json()["lead"] == lead
    assert own_submissions(entrant) == entrant.get("/v1/models").json()["total"] == 0


def test_an_unknown_task_is_named(entrant, small):
    batch, tasks = small
    body = as_json(tasks, constant(tasks, 0))
    body["forecasts"].append({"id": "t_stranger", "point": [0.0] * 16})
    answer = entrant.post(f"/v1/batches/{batch}/submissions", json=body)
    assert (answer.status_code, answer.json()["task"]) == (422, "t_stranger")


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "once"}])
def test_a_request_repeated_even_at_the_same_moment_makes_one_submission(entrant, small, headers):
    batch, tasks = small
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: post(entrant, batch, tasks, constant(tasks, 1), headers=headers), range(6)))
    assert {answer.status_code for answer in answers} == {202}
    assert len({answer.json()["id"] for answer in answers}) == own_submissions(entrant) == 1


def test_a_key_cannot_be_used_for_other_forecasts(entrant, small):
    batch, tasks = small
    answers = [post(entrant, batch, tasks, constant(tasks, c), headers={"Idempotency-Key": "k"}) for c in (1, 2)]
    assert [answer.status_code for answer in answers] == [202, 409]


def test_going_back_to_earlier_forecasts_counts_as_the_last_submission(entrant, small):
    batch, tasks = small
    assert len({submit(entrant, batch, tasks, constant(tasks, value))["id"] for value in (2, 3, 2)}) == 3
    assert leaderboard(entrant, batch)["mine"]["value"] == pytest.approx(4)


def test_a_dry_run_says_how_the_file_was_read_and_stores_nothing(entrant, small):
    batch, _ = small
    sample = entrant.get(f"/v1/batches/{batch}/sample?format=csv").content
    answer = entrant.post(f"/v1/batches/{batch}/submissions?model=m&dry_run=true", content=sample)
    assert (answer.status_code, answer.json()["reading"]["format"]) == (200, "csv")
    assert own_submissions(entrant) == 0


@pytest.mark.parametrize("file_format", ["json", "csv", "parquet", "npz"])
def test_the_sample_submission_scores_as_naive(entrant, small, file_format):
    batch, _ = small
    sample = entrant.get(f"/v1/batches/{batch}/sample", params={"format": file_format}).content
    accepted = entrant.post(f"/v1/batches/{batch}/submissions?model=m", content=sample).json()
    distance = report(entrant, accepted["id"])["summary"]["oracle_distance"]
    assert distance == pytest.approx(leaderboard(entrant, batch)["naive"]["value"], rel=1e-12)


def test_a_shorter_horizon_given_apart_is_scored_apart(entrant, small):
    batch, tasks = small
    body = as_json(tasks, constant(tasks, 1))
    body["forecasts"] += as_json(tasks, constant(tasks, 3)[:, :4])["forecasts"]
    submission = entrant.post(f"/v1/batches/{batch}/submissions", json=body).json()["id"]
    distances = [report(entrant, submission, horizon=horizon)["summary"]["oracle_distance"] for horizon in (4, 16)]
    assert distances == pytest.approx([9, 1])


def test_quantiles_are_scored(entrant, small):
    batch, tasks = small
    body = as_json(tasks, constant(tasks, 0))
    for forecast in body["forecasts"]:
        forecast["quantiles"] = {f"0.{tenths}": [-50.0 if tenths < 5 else 50.0] * 16 for tenths in range(1, 10)}
    scored = report(entrant, entrant.post(f"/v1/batches/{batch}/submissions", json=body).json()["id"])
    assert scored["summary"]["coverage"] == pytest.approx(1)
    assert scored["summary"]["pinball"] == pytest.approx(
        50 * (0.1 + 0.2 + 0.3 + 0.4 + 0.5 + 0.4 + 0.3 + 0.2 + 0.1) / 9, 1e-3
    )
    assert scored["nominal_coverage"] == pytest.approx(0.8)
    assert set(leaderboard(entrant, batch, metric="pinball")) == {"mine", "naive", "oracle"}


def test_on_an_open_batch_a_model_is_private_until_shared_by_link(service, entrant, small):
    batch, tasks = small
    submission = submit(entrant, batch, tasks, constant(tasks, 0.1))["id"]
    address = f"/v1/submissions/{submission}"
    assert leaderboard(entrant, batch)["mine"]["rank"] == 1
    for outsider in (service.anonymous, service.account(), service.admin):
        assert set(leaderboard(outsider, batch)) == {"oracle", "naive"}
    share = entrant.post(f"{address}/share").json()["share"]
    other = submit(entrant, batch, tasks, constant(tasks, 0.2), "other")["id"]
    assert service.anonymous.get(address, params={"share": share}).json()["state"] == "scored"
    assert service.anonymous.get(f"/v1/submissions/{other}", params={"share": share}).status_code == 404
    entrant.delete(f"{address}/share").raise_for_status()
    assert service.anonymous.get(address, params={"share": share}).status_code == 404


def test_an_open_batch_hands_out_no_future_or_oracle(entrant, small):
    batch, tasks = small
    oracle = leaderboard(entrant, batch)["oracle"]["submission"]
    for submission in (oracle, submit(entrant, batch, tasks, constant(tasks, 1))["id"]):
        for example in entrant.get(f"/v1/submissions/{submission}/examples").json()["items"]:
            assert example["future"] is example["oracle"] is None
            assert example["forecast"] == (None if submission == oracle else [1.0] * 16)
    assert entrant.get(f"/v1/submissions/{oracle}/forecasts").is_client_error
    assert entrant.get(f"/v1/batches/{batch}/truth").status_code == 409


def test_a_formula_as_a_models_name_stays_text_in_downloads(entrant, small):
    batch, tasks = small
    submit(entrant, batch, tasks, constant(tasks, 0.1), r"=1+1 \input{x}")
    address = f"/v1/batches/{batch}/leaderboard"
    assert "'=1+1" in entrant.get(address, params={"format": "csv"}).text
    assert r"\input{" not in entrant.get(address, params={"format": "latex"}).text


def test_a_revoked_token_stops_working_at_once(service, entrant):
    issued = entrant.post(f"/v1/accounts/{entrant.name}/tokens", json={"label": "laptop"}).json()
    laptop = service.client(issued["token"])
    assert laptop.get("/v1/me").json()["name"] == entrant.name
    entrant.delete(f"/v1/accounts/{entrant.name}/tokens/{issued['token_id']}").raise_for_status()
    assert (laptop.get("/v1/me").status_code, entrant.get("/v1/me").status_code) == (401, 200)
