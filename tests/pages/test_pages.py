"""The pages as the server sends them, without a browser."""

import httpx
import pytest

from stresscast_figures.numerals import figure, interval
from stresscast_generators import var_systems
from tests.pages.reading import MARKUP, Document, line_of
from tests.service.forecasting import constant, last_value, leaderboard, report, submit, tasks_of, upload_suite

VIEWS = ("leads", "disagreement", "portraits", "fraction")


def read(client, address, status=200, **query):
    answer = client.get(address, params=query or None)
    assert answer.status_code == status, (address, Document(answer.text).text)
    assert answer.headers["content-type"].startswith("text/html")
    return Document(answer.text)


def addresses_of(contest):
    name = contest.name
    return [
        *("/", "/api", "/sign-in", "/submit", "/admin", "/channels", "/batches"),
        *("/admin/jobs", "/admin/audit", "/accounts", f"/accounts/{contest.owner.name}", "/plans", "/suites"),
        *(f"/batches/{name}", f"/plans/{name}", f"/leaderboard?batch={name}"),
        *(f"/reports/{submission}" for submission in (contest.submission, contest.references["oracle"])),
        *(f"/atlas?batch={name}&view={view}" for view in VIEWS),
    ]


def test_every_page_is_strict_and_names_no_other_host(embedded, contest):
    for address in addresses_of(contest):
        answer = embedded.admin.get(address)
        assert answer.status_code == 200, address
        policy, page = answer.headers["content-security-policy"], Document(answer.text)
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert answer.headers["cache-control"] == "no-store"
        links = [link for name in ("href", "src", "action") for link in page.attributes("*", name)]
        assert all(link[0] in "/#" and not link.startswith("//") for link in links), address
        ids = page.attributes("*", "id")
        assert "x" not in ids and len(ids) == len(set(ids)), address
        assert set(page.attributes("label", "for")) <= set(ids), address


def test_the_leaderboard_shows_the_apis_figures(embedded, contest):
    query = {"mechanism": ["switching", "trend"], "leads": "169-192", "metric": "mse", "arm": "shift"}
    page = read(embedded.anonymous, "/leaderboard", batch=contest.name, **query)
    board = embedded.anonymous.get(f"/v1/batches/{contest.name}/leaderboard", params=query).json()
    assert board["formula"] in page.text
    places = [page.text.index(f"{figure(row['value'])} {interval(row['low'], row['high'])}") for row in board["rows"]]
    assert places == sorted(places)
    assert MARKUP in page.text
    marks = [float(place.rstrip("%")) for place in page.attributes("circle", "cx")]
    values = [row["value"] for row in board["rows"]]
    assert [(mark - marks[0]) / (marks[-1] - marks[0]) for mark in marks] == pytest.approx(
        [(value - values[0]) / (values[-1] - values[0]) for value in values], abs=1e-3
    )


def test_a_report_shows_the_apis_figures_with_a_second_model_over_them(embedded, contest):
    query, ar = {"mechanism": "switching", "leads": "1-24"}, contest.references["ar"]
    page = read(embedded.anonymous, f"/reports/{contest.submission}", against=ar, **query)
    assert report(embedded.anonymous, contest.submission, **query)["overall"]["sentence"] in page.text
    for submission, label in ((contest.submission, "ΔD, oracle distance"), (ar, "ΔD of ar")):
        (profile,) = embedded.anonymous.get(f"/v1/submissions/{submission}/profiles", params=query).json()["mechanisms"]
        expected = profile["change"]["delta_oracle_distance"]["values"]
        assert line_of(page.specs["switching-change"], label)[1] == pytest.approx(expected, rel=1e-5)
    drawn = [line["label"] for line in page.specs["switching-example-shift"]["usermeta"]["lines"]]
    assert drawn == ["Context", "Future", "Oracle ± 1 SD", "Forecast", "Forecast of ar"]


def test_only_the_charts_of_heavy_tails_carry_a_caveat(embedded, contest):
    for mechanism, charts in (("heavy_tails", 3), ("trend", 0)):
        page = read(embedded.anonymous, f"/reports/{contest.submission}", mechanism=mechanism)
        assert page.text.count("these bands are unreliable") + page.text.count("That of ΔD is unreliable") == charts


def test_a_private_model_is_seen_only_by_its_owner_or_through_its_link(embedded):
    owner, stranger = embedded.account(), embedded.account()
    tasks = tasks_of(owner, "discovery")
    submission = submit(owner, "discovery", tasks, last_value(tasks), "kept-private")["id"]
    naive = leaderboard(stranger, "discovery")["naive"]["submission"]
    for address in ("/leaderboard?batch=discovery", "/atlas?batch=discovery", f"/reports/{naive}"):
        assert "kept-private" in owner.get(address).text
        assert "kept-private" not in stranger.get(address).text + embedded.anonymous.get(address).text
    for outsider in (stranger, embedded.anonymous):
        assert not read(outsider, f"/reports/{submission}", 404).specs
        assert "kept-private" not in outsider.get(f"/reports/{naive}?against={submission}").text

    link = owner.post(f"/v1/submissions/{submission}/share").json()["page"]
    shared = read(embedded.anonymous, link)
    assert "kept-private" in shared.text
    assert f"stresscast report '{embedded.url}{link}' --url {embedded.url} " in shared.text
    # The batch has not closed, so even an open one has released no future.
    assert [line["label"] for line in shared.specs["trend-example-base"]["usermeta"]["lines"]] == [
        "Context",
        "Forecast",
    ]
    owner.delete(f"/v1/submissions/{submission}/share")
    read(embedded.anonymous, link, 404)


def test_models_of_one_name_are_told_apart(embedded):
    owner = embedded.account()
    tasks = tasks_of(owner, "discovery")
    own = submit(owner, "discovery", tasks, last_value(tasks), "ar")["id"]
    (by_lead,) = read(owner, "/atlas", batch="discovery", mechanism="trend").specs.values()
    assert {"ar", "reference/ar", "ets"} <= set(by_lead["usermeta"]["grid"]["rows"])
    reference = leaderboard(embedded.anonymous, "discovery")["ar"]["submission"]
    page = read(owner, f"/reports/{own}", against=reference, mechanism="trend")
    assert line_of(page.specs["trend-change"], "ΔD of reference/ar")


def test_a_sealed_batch_shows_no_figure_and_no_secret_suite(embedded):
    name = embedded.create_batch(suite=upload_suite(embedded.account()), pairs=3, forecasters=["naive"])
    owner = embedded.account()
    tasks = tasks_of(owner, name)
    submission = submit(owner, name, tasks, constant(tasks, 1))["id"]
    for address, words in {
        f"/leaderboard?batch={name}": "Sealed until it closes",
        f"/atlas?batch={name}": "Sealed until it closes",
        f"/reports/{submission}": "Stored until the batch closes",
        f"/batches/{name}": "secret until the batch closes",
    }.items():
        page = read(owner, address)
        assert words in page.text and "private_mechanism" not in page.text and not page.specs
    embedded.close_batch(name)
    key = owner.get(f"/v1/batches/{name}/revelation").json()["key"]
    assert key in read(owner, f"/batches/{name}").text


def test_a_plan_shows_each_verdict(embedded, contest):
    page = read(embedded.anonymous, f"/plans/{contest.name}")
    plan = embedded.anonymous.get(f"/v1/plans/{contest.name}").json()
    judged, _, absent = plan["results"]["contrasts"]
    assert plan["sha256"] in page.text and MARKUP in page.text
    assert f"trend {judged['verdict']}" in page.text and figure(judged["pool"]["effect"], signed=True) in page.text
    assert absent["verdict"] == "not run" and "ets was not entered in time" in page.text
    assert list(page.specs) == [f"contrast-{name}{view}" for name in ("trend", "tails") for view in ("", "-leads-1")]
    assert page.text.count("* The noise has no fourth moment") == 1


def test_real_noise_is_drawn_without_attribution(embedded):
    owner = embedded.account()
    series = "value\n" + "\n".join(f"{row % 24 + (row * row % 97) / 50}" for row in range(12_000))
    suite = owner.post("/v1/donors", params={"name": owner.name, "period": 24}, content=series).json()["name"]
    assert owner.get(f"/v1/suites/{suite}?wait=60").json()["state"] == "ready"
    name = embedded.create_batch(suite=suite, kind="open", seeds=[1, 2], forecasters=["naive"])
    page = read(owner, f"/reports/{leaderboard(owner, name)['naive']['submission']}")
    assert "Not attributable" in page.text and "Environmental risk" not in page.text
    for view in VIEWS[:3]:
        assert read(owner, "/atlas", batch=name, view=view).specs
    assert owner.get("/atlas", params={"batch": name, "view": "fraction"}).status_code == 422


@pytest.mark.parametrize(
    "query",
    [
        "leads=9-1",
        "leads=1-999",
        "mechanism=%3Cb%20id%3Dx%3E&metric=%00&weights=%ff&protocol=%3Cb%20id%3Dx%3E",
        "offset=-1&horizon=many&origin=1e99",
        "offset=99999&protocol=frozen&by_origin=maybe&model=nobody&state=odd",
        "against=..%2F..&share=%0A&path=1&self=2",
        "horizon=1&metric=pinball",
        "horizon=1,24&arm=base&origin=3904",
        "leads=5&metric=delta_mse&weights=trend:0",
    ],
)
def test_a_bad_address_gets_a_page_and_never_a_crash(embedded, contest, query):
    for address in addresses_of(contest)[3:]:
        answer = embedded.admin.get(address + "&?"["?" not in address] + query)
        assert answer.status_code < 500, address
        page = Document(answer.text)
        assert "main" in page.attributes("*", "id") and "x" not in page.attributes("*", "id")


def test_a_refused_selection_keeps_the_controls_that_mend_it(embedded, contest):
    for address in (f"/leaderboard?batch={contest.name}&", f"/reports/{contest.submission}?"):
        page = read(embedded.anonymous, f"{address}leads=9-1", 422)
        assert "got '9-1'" in page.text and "9-1" in page.attributes("input", "value")
    for address in ("/batches/none", "/plans/none", "/reports/none", "/leaderboard?batch=none"):
        read(embedded.anonymous, address, 404)
    read(embedded.anonymous, "/batches/a%3Fb", 422)
    refusal = read(embedded.anonymous, f"/reports/{contest.submission}", 422, metric="msee").text
    assert "Did you mean 'mse'?" in refusal and "Unprocessable" not in refusal
    read(embedded.client("wrong"), "/", 401)


def test_filters_work_as_a_browser_without_scripts_sends_them(embedded, contest):
    for address in (
        f"/leaderboard?batch={contest.name}",
        f"/atlas?batch={contest.name}",
        f"/reports/{contest.submission}",
    ):
        page = read(embedded.anonymous, address)
        blanks = [(name, "") for name in page.attributes("input", "name") + page.attributes("select", "name")]
        sent = httpx.URL(address).copy_with(params=[*blanks, *httpx.URL(address).params.multi_items()])
        assert read(embedded.anonymous, str(sent)).text == page.text


def test_a_command_to_copy_takes_no_word_from_the_address(embedded, contest):
    page = read(embedded.anonymous, f"/reports/{contest.submission}", mechanism="trend", share="a'; echo $(b) '")
    assert "?share=a%27%3B+echo+%24%28b%29+%27' --url" in page.text


def test_a_horizon_of_one_loses_only_the_chart_of_ranks(embedded, contest):
    charts = read(embedded.anonymous, "/atlas", batch=contest.name, view="disagreement", horizon=1).specs
    assert "trend-1-delta_smse" in charts and "rank-change" not in charts


def test_only_a_token_grants_anything(embedded, contest):
    assert "Sign in to run batches" in read(embedded.anonymous, "/admin").text
    read(contest.owner, "/admin", 403)
    cookie = {"Cookie": f"stresscast_signed_in={embedded.admin_token}"}
    assert "data-unloaded" in embedded.anonymous.get("/admin", headers=cookie).text
    assert embedded.anonymous.post("/v1/batches", data={"name": "forged"}, headers=cookie).status_code in (401, 422)
    assert embedded.anonymous.post(f"/v1/batches/{contest.name}/close", headers=cookie).status_code == 401


def test_the_api_page_lists_every_route_and_pages_stay_out_of_it(embedded):
    document = embedded.anonymous.get("/openapi.json").json()
    page = read(embedded.anonymous, "/api")
    for path, methods in document["paths"].items():
        assert path.startswith("/v1/") or path in ("/health", "/metrics", "/ping")
        assert all(f"{method.upper()} {path} " in page.text for method in methods)
    assert "rows list of Row" in page.text
    anchors = {link[1:] for link in page.attributes("a", "href") if link.startswith("#")}
    assert anchors <= set(page.attributes("*", "id"))


def test_a_study_is_private_and_the_systems_on_offer_exist(embedded):
    owner = embedded.account()
    offered = [value for value in read(owner, "/channels").attributes("option", "value") if value.endswith("_shift")]
    assert offered and set(offered) <= set(var_systems())
    request = {"system": offered[0], "rows": 3000, "settings": {"horizons": [1, 2], "windows": 64}}
    study = owner.post("/v1/studies", json=request).json()["id"]
    assert owner.get(f"/v1/studies/{study}?wait=60").json()["state"] == "done"
    assert {"horizon-1-related", "horizon-2-needed", "needed-by-lead"} <= set(read(owner, f"/studies/{study}").specs)
    by_mae = read(owner, f"/studies/{study}", loss="mae")
    assert "horizon-1-useful-mae" in by_mae.specs and "With the ridge" not in by_mae.text
    read(embedded.admin, f"/studies/{study}", 404)
    assert f"{offered[0]} all 1, 2 done" in read(owner, "/channels").text


def test_pages_work_under_the_apis_own_database_role(production):
    naive = leaderboard(production.anonymous, "discovery")["naive"]
    assert figure(naive["value"]) in read(production.anonymous, "/leaderboard?batch=discovery").text
    for address in (f"/reports/{naive['submission']}?", "/atlas?batch=discovery&"):
        assert read(production.anonymous, f"{address}mechanism=switching").specs
    for address in ("/", "/submit", "/admin", "/channels", "/batches/discovery", "/admin/audit", "/accounts/admin"):
        assert "Sign out" in read(production.admin, address).text
