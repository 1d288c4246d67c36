"""The pages in real Chromium."""

import csv
import os
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from playwright.sync_api import expect

from stresscast_store import ledger
from tests.pages.browsing import answer, await_charts, download, file_of, follow, sign_in
from tests.pages.reading import MARKUP, labels_of
from tests.service.forecasting import leaderboard, report
from tests.service.models import naive_model
from tests.service.test_guards import PLAN
from tests.service.test_twins import sales_file

pytestmark = pytest.mark.browser


def test_a_file_is_submitted_scored_read_and_shared(page, embedded, small_batch):
    entrant = embedded.account()
    sample = entrant.get(f"/v1/batches/{small_batch}/sample?format=csv").content
    sign_in(page, entrant.token, f"/submit?batch={small_batch}")
    page.get_by_label("Model name").fill("mine & more")
    page.get_by_label("Forecast file").set_input_files(file_of("short.csv", b"\n".join(sample.splitlines()[:17])))
    page.get_by_role("button", name="Upload and score").click()
    expect(page.locator("output.failed")).to_contain_text("task")

    page.get_by_label("Forecast file").set_input_files(file_of("forecasts.csv", sample))
    page.get_by_role("button", name="Upload and score").click()
    expect(page.locator(".lede")).to_be_visible()
    scored = report(entrant, page.url.rpartition("/")[2])
    assert scored["model"] == "mine & more"
    expect(page.locator(".lede")).to_contain_text(scored["findings"]["headline"])
    # The sample repeats the last value, as the reference forecaster `naive` does.
    expect(page.locator(".tiles")).to_contain_text(f"{leaderboard(entrant, small_batch)['naive']['value']:.4f}")
    await_charts(page)
    expect(page.locator(".canvas svg")).to_have_count(1 + 4)

    chart = page.locator("[data-name=private_mechanism-change]")
    chart.scroll_into_view_if_needed()
    chart.locator("svg").hover()
    expect(page.locator("#tip")).to_contain_text(re.compile(r"Lead \d+ΔB, environmental risk: "))
    svg, png = (download(page, chart.get_by_role("button", name=kind)) for kind in ("SVG", "PNG"))
    assert "What the stress adds, by lead" in labels_of(svg) and png.startswith(b"\x89PNG")

    page.get_by_role("button", name="Make a share link").click()
    link = page.locator("#sharing pre").inner_text()
    follow(page, link.partition("?")[0])
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Not Found")).to_be_visible()
    follow(page, f"{link}&mechanism=private_mechanism")
    page.get_by_label("Second model").select_option(label="ar")
    expect(page.locator("[data-name=private_mechanism-change] svg")).to_contain_text("ΔD of ar")


def test_the_leaderboard_is_filtered_by_keyboard_and_its_address_holds_the_selection(page, embedded):
    def expect_board(**selection):
        rows = leaderboard(embedded.anonymous, "discovery", **selection)
        expect(page.locator(".board tbody a")).to_have_text(list(rows))
        for name in ("naive", "seasonal-naive"):
            expect(page.locator(".board")).to_contain_text(f"{rows[name]['value']:.4f}")
        return rows

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    page.goto("/leaderboard?batch=discovery")
    tab_to("[name=leads]")
    page.keyboard.type("169-192\n")
    expect_board(leads="169-192")
    tab_to("[value=switching]")
    page.keyboard.press("Space")
    rows = expect_board(leads="169-192", mechanism="switching")
    expect(page.get_by_label("switching")).to_be_focused()
    expect(page.locator(".formula")).to_contain_text(re.compile("switching.*169.192"))

    page.reload()
    expect(page.get_by_label("switching")).to_be_checked()
    table = csv.DictReader(download(page, page.get_by_text("Download CSV")).decode("utf-8-sig").splitlines())
    assert {row["model"]: float(row["oracle_distance"]) for row in table} == {
        name: pytest.approx(row["value"]) for name, row in rows.items()
    }
    assert rb"\begin{tabular}" in download(page, page.get_by_text("Download LaTeX"))
    page.go_back()
    expect_board(leads="169-192")

    # Leaving the box applies it, which must not swallow the slow click that left it.
    page.get_by_label("Leads").fill("1-24")
    page.get_by_label("trend").click(delay=400)
    expect_board(leads="1-24", mechanism="trend")
    page.get_by_label("Leads").fill("24-1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").first).to_contain_text("got '24-1'")


def test_an_admin_runs_a_sealed_batch_from_its_creation_to_its_deletion(page, embedded, small_suite):
    name = f"round-{embedded.account().name}"

    def create():
        page.get_by_label("Batch name").fill(name)
        page.get_by_label("Suite").select_option(small_suite)
        page.get_by_label("Pairs").fill("3")
        page.get_by_text("More", exact=True).click()
        page.get_by_label("naive", exact=True).check()
        page.get_by_role("button", name="Create batch").click()

    sign_in(page, embedded.admin_token, "/admin")
    create()
    expect(page.locator("h1")).to_contain_text(name)
    # The page changes several times while the batch is built, and what is typed outlasts that.
    page.get_by_label("Deadline").fill("2999-01-02T03:04")
    page.get_by_label("forecasters to add").fill("ar, ets")
    expect(page.locator(".runs")).to_contain_text(re.compile(r"naive\s+withheld"))
    page.get_by_role("button", name="Add forecasters").click()
    expect(page.locator(".runs")).to_contain_text("ets")
    page.get_by_role("button", name="Set the deadline").click()
    expect(page.locator("#managing")).to_contain_text("it closes at 2999-01-02 03:04 UTC")
    page.get_by_label("Deadline").fill("")
    page.get_by_role("button", name="Set the deadline").click()
    expect(page.locator("#managing")).to_contain_text("only an admin closes it")
    batch = embedded.settle(name)
    assert (batch["kind"], batch["pairs"], batch["closes_at"]) == ("sealed", 3, None)
    assert {run["name"] for run in batch["forecasters"]} - {"oracle", "informed"} == {"naive", "ar", "ets"}

    close = page.get_by_role("button", name="Close")
    assert "cannot be undone" in answer(page, close, accept=False)
    assert embedded.settle(name)["state"] == "accepting"
    answer(page, close)
    expect(page.locator("h1")).to_contain_text("closed")
    expect(page.locator("main")).to_contain_text(batch["commitment"])

    page.get_by_role("link", name="Admin").first.click()
    create()
    expect(page.locator("output.failed")).to_contain_text("exists already, in the state 'closed'")
    assert "every account's submissions" in answer(page, page.get_by_role("button", name=f"Delete {name}"))
    expect(page.locator("#batches")).not_to_contain_text(name)
    assert embedded.admin.get(f"/v1/batches/{name}").status_code == 404


def test_a_refusal_names_the_forms_own_fields_and_seeds_may_be_ranges(page, embedded, small_suite):
    name = f"seeds-{embedded.account().name}"
    sign_in(page, embedded.admin_token, "/admin")
    page.get_by_label("Batch name").fill(name)
    page.get_by_label("Suite").select_option(small_suite)
    page.get_by_label("Pairs").fill("3")  # It does not apply to an open batch, so it must not be sent.
    page.get_by_label("Kind").select_option("open")
    for seeds, refusal in {"1, x": "Entry 2 of “Seeds” must be a whole number.", "9-1": "must rise"}.items():
        page.get_by_label("Seeds").fill(seeds)
        page.keyboard.press("Enter")
        expect(page.locator("output.failed")).to_contain_text(refusal)
    page.get_by_label("Seeds").fill("1-3, 7 9")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(name)
    assert embedded.settle(name)["seeds"] == [1, 2, 3, 7, 9]


def test_a_button_acts_only_on_what_it_shows(page, embedded):
    with embedded.database.write() as connection:
        job = ledger.enqueue(connection, "estimate", "unserved", "admin")

    def state():
        return embedded.admin.get(f"/v1/jobs/{job}").json()["state"]

    sign_in(page, embedded.admin_token, "/admin/jobs")
    cancel, retry = (page.get_by_role("button", name=f"{verb} job {job}") for verb in ("Cancel", "Retry"))
    answer(page, cancel)
    # A second click lands on the button that has taken the first one's place.
    assert answer(page, retry, accept=False) == f"Run job {job} (estimate, for admin) again?"
    assert state() == "cancelled"
    answer(page, retry)
    expect(cancel).to_be_visible()
    assert state() == "queued"
    answer(page, cancel)
    expect(retry).to_be_visible()

    page.clock.install()
    page.clock.pause_at(2**31)
    page.reload()
    expect(retry).to_be_visible()
    embedded.admin.post(f"/v1/jobs/{job}/retry").raise_for_status()
    assert answer(page, retry).startswith("Nothing was done")
    expect(cancel).to_be_visible()
    embedded.admin.post(f"/v1/jobs/{job}/cancel").raise_for_status()


def test_an_open_page_learns_of_a_close_and_keeps_what_was_typed(page, embedded, small_suite):
    name = embedded.create_batch(suite=small_suite, pairs=2, forecasters=[])
    page.clock.install()
    sign_in(page, embedded.account().token, f"/submit?batch={name}")
    page.get_by_label("Model name").fill("slow")
    sample = embedded.anonymous.get(f"/v1/batches/{name}/sample?format=csv").content
    page.get_by_label("Forecast file").set_input_files(file_of("forecasts.csv", sample))
    expect(page.get_by_label("Send it late")).to_be_hidden()
    embedded.close_batch(name)
    page.clock.fast_forward(10_000)
    expect(page.locator("#forecasts-batch :checked")).to_have_text(f"{name} (closed)")
    page.get_by_role("button", name="Upload and score").click()
    expect(page.locator("output.failed")).to_contain_text("the option “Send it late”")
    page.get_by_label("Send it late").check()
    page.get_by_role("button", name="Upload and score").click()
    expect(page.locator(".heading")).to_contain_text(re.compile("slow.*late, so unranked", re.DOTALL))


def test_an_account_is_made_used_and_deleted(page, embedded, small_batch, tmp_path):
    name = f"new-{embedded.account().name}"
    sign_in(page, embedded.admin_token, "/accounts")
    page.get_by_label("Account name").fill(name)
    page.keyboard.press("Enter")
    first = page.locator("output code").inner_text()
    expect(page.locator("#accounts")).to_contain_text(name)

    # Whoever signs in elsewhere, a tab shows the account that it acts as.
    other = page.context.new_page()
    sign_in(other, first, "/sign-in")
    expect(page.get_by_role("heading", name="Forbidden")).to_be_visible()
    other.close()
    page.get_by_role("link", name=name).click()
    page.get_by_label("What a new token is for").fill(MARKUP)
    page.keyboard.press("Enter")
    second = embedded.client(page.locator("output code").inner_text())
    assert second.get("/v1/me").json()["name"] == name
    assert MARKUP in answer(page, page.get_by_role("button", name=f"Revoke {MARKUP}"))
    expect(page.locator("#tokens")).to_contain_text("revoked")
    assert second.get("/v1/me").status_code == 401

    follow(page, f"/submit?batch={small_batch}")
    (file := tmp_path / "forecasts.csv").write_text("id,lead,point\n")
    os.utime(file, (1e9, 1e9))
    page.get_by_label("Model name").fill("a&b #1")
    page.get_by_label("Forecast file").set_input_files(file)
    upload = page.get_by_role("button", name="Upload and score")
    upload.click()
    expect(page.locator("output.failed")).to_contain_text("no rows")
    file.write_bytes(embedded.anonymous.get(f"/v1/batches/{small_batch}/sample?format=csv").content)
    upload.click()
    expect(page.locator("output.failed")).to_contain_text("forecasts.csv has changed since you chose it")
    page.get_by_label("Forecast file").set_input_files(file)
    upload.click()
    expect(page.locator("h1")).to_have_text("a&b #1")

    page.get_by_role("link", name=name).click()
    assert "its report" in answer(page, page.get_by_role("button", name="Delete the submission"))
    expect(page.locator("#holdings")).to_contain_text("There are none")
    answer(page, page.get_by_role("button", name="Delete the model"))
    expect(page.locator("#holdings")).not_to_contain_text("a&b")
    assert "twins, data sets" in answer(page, page.get_by_role("button", name="Delete the account"))
    expect(page.get_by_role("link", name="Sign in").first).to_be_visible()
    assert embedded.admin.get(f"/v1/accounts/{name}/tokens").status_code == 404


def test_a_plan_is_checked_before_it_is_locked(page, embedded, small_suite):
    name = f"plan-{embedded.account().name}"
    lock = page.get_by_role("button", name="Check and lock")

    def choose(model):
        text = PLAN.format(name=name, suite=small_suite).replace("naive", model)
        page.get_by_label("Plan, in TOML").set_input_files(file_of("plan.toml", text.encode()))

    sign_in(page, embedded.admin_token, "/admin")
    page.get_by_role("link", name="lock a plan").click()
    choose("niave")
    lock.click()
    expect(page.locator("output.failed")).to_contain_text("Did you mean 'naive'?")
    choose("ets")
    assert "ets is not among the forecasters" in answer(page, lock, accept=False)
    assert embedded.admin.get(f"/v1/plans/{name}").status_code == 404
    answer(page, lock)
    expect(page.locator(".caution")).to_contain_text("ets is not among the forecasters")
    embedded.settle(f"{name}-a")
    assert f"its batches {name}-a" in answer(page, page.get_by_role("button", name="Delete this plan"))
    expect(page.locator("#plans")).not_to_contain_text(name)


def test_markup_stays_text_and_every_page_fits_a_phone(page, embedded, contest):
    page.set_viewport_size({"width": 360, "height": 740})
    start = MARKUP[:10]  # a chart may shorten a label
    sign_in(page, contest.owner.token, "/submit")
    for address, holder in {
        "/submit": "#submissions",
        f"/leaderboard?batch={contest.name}": ".board",
        f"/reports/{contest.submission}?mechanism=trend": "h1",
        f"/reports/{contest.references['ar']}?mechanism=trend&against={contest.submission}": ".canvas svg",
        f"/plans/{contest.name}": "#plan",
        **{
            f"/atlas?batch={contest.name}&mechanism=switching&view={view}": ".canvas svg"
            for view in ("leads", "disagreement", "portraits", "fraction")
        },
        **dict.fromkeys(("/", "/api", "/channels", "/batches", f"/batches/{contest.name}")),
    }.items():
        follow(page, address)
        if page.locator(".chart").count():
            await_charts(page)
        if holder:
            expect(page.locator(holder, has_text=start).first).to_be_visible()
        assert not page.locator("#x").count(), address
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address

    follow(page, f"/atlas?batch={contest.name}&mechanism=switching&protocol=trained")
    await_charts(page)
    page.locator(".canvas .mark-path").scroll_into_view_if_needed()
    page.locator(".canvas .mark-path").hover(force=True)
    expect(page.locator("#tip div").first).to_have_text(MARKUP)


def test_actions_and_verdicts_are_on_a_phones_screen(page, embedded, contest, small_batch):
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, embedded.admin_token, "/admin")
    lists = ("/admin", "/admin/jobs", "/admin/audit", "/accounts", f"/accounts/{contest.owner.name}", "/suites")
    for address in (*lists, f"/plans/{contest.name}", f"/batches/{small_batch}"):
        follow(page, address)
        edges = page.locator("main :is(button, .tag, td)").evaluate_all(
            "all => all.map(one => one.getBoundingClientRect().right)"
        )
        assert 0 < max(edges) <= 360, address


def test_another_site_cannot_post_for_a_signed_in_admin(page, embedded, small_batch, tmp_path):
    sign_in(page, embedded.admin_token, "/admin")
    form = f'<form method="post" action="{embedded.url}/v1/batches/{small_batch}/close"><button>Go</button></form>'
    (tmp_path / "index.html").write_text(form)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        elsewhere = page.context.new_page()
        elsewhere.goto(f"http://127.0.0.1:{site.server_port}/")
        with elsewhere.expect_response("**/close") as posting:
            elsewhere.get_by_role("button").click()
        # Left running, the thread would spin on its closed socket for the rest of the session.
        site.shutdown()
        assert posting.value.status == 401
        assert embedded.settle(small_batch)["state"] == "accepting"


def test_the_onnx_model_that_was_uploaded_last_is_run_on_the_batch_that_was_chosen(page, embedded, small_batch):
    sign_in(page, embedded.account().token, "/submit")
    page.get_by_text("run an ONNX model").click()
    for model in ("v1", "v2"):
        page.get_by_label("Name of the ONNX model").fill(model)
        page.get_by_label("ONNX file").set_input_files(file_of("net.onnx", naive_model(32, 16)))
        page.get_by_role("button", name="Upload the model").click()
        expect(page.get_by_label("Uploaded model")).to_have_value(model)
        if model == "v1":
            page.locator("#run-batch").select_option(small_batch)
    page.get_by_role("button", name="Run it").click()
    expect(page.locator("h1")).to_have_text("v2")
    expect(page.locator(".findings")).to_contain_text("private_mechanism")


def test_a_data_set_is_uploaded_and_studied(page, embedded):
    noise = np.random.default_rng(0).normal(size=(1200, 3))
    noise[1:, 1] += 2 * noise[:-1, 0]
    series = "\n".join(["<b id=x>,follower,other", *(",".join(f"{value:.4f}" for value in row) for row in noise)])
    sign_in(page, embedded.account().token, "/channels")
    page.get_by_label("Series file").set_input_files(file_of("series.csv", series.encode()))
    page.get_by_role("button", name="Show how it is read").click()
    expect(page.locator(".reading strong")).to_have_text("1,200 rows of 3 channels, without dates.")
    expect(page.locator(".reading tbody th")).to_have_text(["<b id=x>", "follower", "other"])
    expect(page.locator("#datasets")).to_contain_text("Upload a data set first")
    page.get_by_role("button", name="Upload", exact=True).click()
    page.locator("#datasets").get_by_label("Horizons").fill("900")
    page.get_by_role("button", name="Start the study").click()
    expect(page.locator("#datasets output.failed")).to_contain_text("this one has 1,200")
    page.locator("#datasets").get_by_label("Horizons").fill("1")
    page.get_by_role("group", name="Targets").get_by_label("follower").check()
    page.get_by_role("button", name="Start the study").click()
    await_charts(page)
    expect(page.locator("h1")).to_have_text("series.csv")
    expect(page.get_by_role("region", name="To keep at horizon 1").locator("b")).to_have_text(["<b id=x>"])
    expect(page.locator(".thirds .title")).to_have_text(["Related", "Useful", "Used by ridge"])
    related = page.locator(".thirds svg").first
    expect(related).to_contain_text("<b id=x>")
    expect(related).to_contain_text(re.compile(r"0\.(8[789]|9[01])"))  # 2 / √5
    assert not page.locator("#x").count()


def test_a_series_gets_a_twin_whose_tasks_only_its_owner_downloads(page, embedded):
    sign_in(page, embedded.account().token, "/twins")
    page.get_by_label("Series file").set_input_files(file_of("sales.csv", sales_file()))
    page.get_by_label("Twin name").fill("<b id=x>")
    page.get_by_label("Context").fill("2000")
    page.get_by_role("button", name="Fit a twin").click()
    expect(page.locator("output.failed")).to_contain_text("need 2,500 rows")
    page.get_by_label("Context").fill("28")
    page.get_by_label("Horizons").fill("1, 7")
    page.get_by_label("gap", exact=True).check()
    page.get_by_role("button", name="Show how it is read").click()
    expect(page.locator(".reading strong")).to_contain_text("400 rows of 1 channel, in steps of 1d, from 2021-01-04")
    page.get_by_role("button", name="Fit a twin").click()
    await_charts(page)
    expect(page.locator("h1")).to_have_text("<b id=x>")
    expect(page.locator(".lede")).to_contain_text("The twin is a fair likeness")
    expect(page.locator("main")).to_contain_text("Context 28, horizon 1, 7: unstressed, gap.")
    page.get_by_role("link", name="download the tasks").click()
    with page.expect_download() as started:
        page.get_by_role("link", name="Download tasks as csv").click()
    assert started.value.path().read_text().startswith("unique_id,")
    follow(page, "/twins")
    assert "Delete the twin <b id=x>," in answer(page, page.get_by_role("button", name="Delete").first)
    expect(page.locator("#twins .tag")).to_have_text(["refused"])


def test_a_page_outlives_a_wrong_token_an_outage_and_a_revoked_token(page, embedded):
    entrant = embedded.account()
    page.clock.install()
    page.goto("/submit")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("output")).to_have_text("This token is unknown or revoked.")
    sign_in(page, entrant.token, "/submit")

    page.route("**/batches", lambda route: route.abort(), times=1)
    page.get_by_role("link", name="Batches").click()
    expect(page.locator("#outage")).to_contain_text("does not answer")
    page.clock.fast_forward(4_000)
    expect(page.locator("h1")).to_have_text("Batches")
    expect(page.locator("#outage")).to_be_hidden()

    (token,) = entrant.get(f"/v1/accounts/{entrant.name}/tokens").json()["items"]
    entrant.delete(f"/v1/accounts/{entrant.name}/tokens/{token['id']}").raise_for_status()
    page.reload()
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()
    expect(page.locator("h1")).to_have_text("Batches")
