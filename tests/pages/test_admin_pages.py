"""The pages that submit and administer, and the API's answers that they show, without a browser."""

import html
import json
import re

import pytest

from stresscast_domain.plan import parse_plan
from stresscast_domain.study_settings import StudySettings
from tests.pages.reading import MARKUP
from tests.pages.test_pages import read
from tests.service.forecasting import constant, submit, tasks_of


def plan_of(name, suite, models, forecasters):
    terms = [[{"models": [model], "mechanism": "private_mechanism"}] for model in models]
    contrasts = [{"name": f"c{at}", "direction": "positive", "terms": one} for at, one in enumerate(terms)]
    batches = [{"name": f"{name}-a", "suite": suite, "pairs": 2, "forecasters": forecasters}]
    return {"name": name, "batches": batches, "contrasts": contrasts}


def test_the_pages_refuse_whom_the_routes_refuse(embedded, contest):
    stranger, own = embedded.account(), f"/accounts/{contest.owner.name}"
    for address in ("/accounts", "/admin/jobs", "/admin/audit", own):
        assert "Sign in to" in read(embedded.anonymous, address).text
        assert contest.owner.name not in read(stranger, address, 403).text
    for address in (f"/batches/{contest.name}", f"/plans/{contest.name}", "/plans", "/batches/discovery"):
        assert not read(stranger, address).attributes("form", "data-path")
    listed = f"/v1/submissions?account={contest.owner.name}"
    assert stranger.get(listed).status_code == 403
    assert [one["id"] for one in embedded.admin.get(listed).json()["items"]] == [contest.submission]
    for manager in (contest.owner, embedded.admin):
        page = read(manager, own)
        assert MARKUP in page.text and "Stays with its batch" in page.text
        assert not any(contest.submission in path for path in page.attributes("form", "data-path"))


def test_an_unknown_address_gets_a_page_except_in_the_api(embedded):
    assert "There is no page at /studies." in read(embedded.anonymous, "/studies", 404).text
    assert embedded.anonymous.get("/v1/nothing").json()["status"] == 404
    assert embedded.anonymous.get("/batches/").headers["location"].endswith("/batches")


def test_a_link_to_a_batch_that_takes_no_submission_chooses_no_other(embedded):
    page = read(embedded.account(), "/submit", batch="gone")
    assert [one["value"] for tag, one in page.elements if tag == "option" and "selected" in one] == [""]


def test_a_plan_says_what_each_contrast_waits_for(embedded, small_suite):
    entrant, broken = embedded.account(), "ar@order=x"
    name, entry = f"waits-{entrant.name}", f"{entrant.name}/mine"
    plan = plan_of(name, small_suite, ["naive", "ets", broken, entry, "nobody/x"], ["naive", broken])
    tried = embedded.admin.post("/v1/plans?dry_run=true", json=plan).json()
    assert set(tried["obstacles"]) == {"ets", entry, "nobody/x"}
    assert embedded.admin.get(f"/v1/batches/{name}-a").status_code == 404
    assert embedded.admin.post("/v1/plans", json=plan).json()["sha256"] == tried["sha256"]
    embedded.settle(f"{name}-a")
    text = read(embedded.admin, f"/plans/{name}").text
    assert text.count(f"Nothing is scored until an admin or a deadline closes {name}-a.") == 1
    for words in (f"{broken} failed.", "ets is not among", f"{entry} has not been submitted", "no account is named"):
        assert words in text

    # Whether an account exists or has entered is not public.
    before = embedded.anonymous.get(f"/v1/plans/{name}").json()["obstacles"]
    tasks = tasks_of(entrant, f"{name}-a")
    submit(entrant, f"{name}-a", tasks, constant(tasks, 1))
    assert embedded.anonymous.get(f"/v1/plans/{name}").json()["obstacles"] == before
    assert set(before) == set(entrant.get(f"/v1/plans/{name}").json()["obstacles"]) == {"ets", broken}
    shouted = embedded.admin.post("/v1/plans", json=plan_of(name.upper(), small_suite, ["naive"], []))
    assert f"Plan {name!r} is locked" in shouted.json()["detail"]


@pytest.mark.parametrize(
    ("model", "words"),
    [("niave", "mean 'naive'"), ("Naive", "mean 'naive'"), ("dlinear@seeds=1,epochs=2", "'dlinear@epochs=2,seeds=1'")],
)
def test_a_plan_that_could_never_run_is_not_locked(embedded, small_suite, model, words):
    assert words in embedded.admin.post("/v1/plans", json=plan_of("never", small_suite, [model], [])).json()["detail"]
    assert embedded.admin.get("/v1/plans/never").status_code == 404


def test_the_example_of_a_plan_would_run(embedded):
    example = re.search(
        r'name = "late-trend".*?(?=</pre>)', html.unescape(embedded.admin.get("/plans").text), re.DOTALL
    )[0]
    tried = embedded.admin.post("/v1/plans?dry_run=true", content=example).json()
    assert (tried["sha256"], tried["obstacles"]) == (parse_plan(example).sha256, {})


def test_the_api_pages_examples_are_read_and_its_names_are_the_real_ones(embedded, small_batch):
    entrant, text = embedded.account(), read(embedded.anonymous, "/api").text
    offered = embedded.anonymous.get("/v1/batches/discovery").json()["metrics"]
    for name in (*offered, *vars(StudySettings()), "seasonal-naive", "admin-token", "--data-binary @forecasts.csv"):
        assert name.removeprefix("delta_") in text
    assert "donors2 to 64 (default 16)" in text

    tasks = tasks_of(entrant, small_batch)
    example, _ = json.JSONDecoder().raw_decode(text, text.index('{"model": "my-model"'))
    (first,) = example["forecasts"]
    longer = {"point": first["point"] * 8, "quantiles": {level: row * 8 for level, row in first["quantiles"].items()}}
    as_json = json.dumps(example | {"forecasts": [{"id": task, **longer} for task in tasks.ids]})
    heading, row = re.search(r"(id,lead\S+) TASK_ID,1,(\S+)", text).groups()
    as_csv = "\n".join([heading, *(f"{task},{lead},{row}" for task in tasks.ids for lead in range(1, 17))])
    for file in (as_json, as_csv):
        entrant.post(f"/v1/batches/{small_batch}/submissions?model=m&dry_run=true", content=file).raise_for_status()


@pytest.mark.parametrize("address", ["/v1/batches/discovery/submissions?model=m", "/v1/datasets", "/v1/plans"])
def test_a_file_that_curl_stripped_of_its_line_breaks_gets_a_hint(embedded, address):
    file = b"id,lead,point\n" + b"a,1,0.5\n" * 20_000

    def refusal(content, **headers):
        return embedded.admin.post(address, content=content, headers=headers).json()["detail"]

    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    assert "--data-binary" in refusal(file.replace(b"\n", b""), **as_curl)
    assert "--data-binary" not in refusal(b'{"name": 1}', **as_curl) + refusal(file.replace(b"\n", b""))


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({"name": "a", "seeds": [1, "1-10"]}, "Entry 2 of `seeds` must be a whole number."),
        ({"kind": "shut"}, "`name` is missing. `kind` must be 'open' or 'sealed'."),
        ({"name": "a", "pears": 2}, "`pears` is no field of this request."),
        ([], "The body must be a JSON object."),
    ],
)
def test_a_bad_request_is_refused_in_the_callers_words(embedded, body, detail):
    assert embedded.admin.post("/v1/batches", json=body).json()["detail"] == detail
