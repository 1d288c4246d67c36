"""The pages in real Chromium. Every test also fails on a script error, a policy violation or a foreign request."""

import csv
import os
import re
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pages.reading import MARKUP, labels_of
from tests.service.forecasting import leaderboard, report, upload_suite
from tests.service.models import naive_model
from tests.service.test_twins import sales_file

pytestmark = pytest.mark.browser

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    installed = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("STRESSCAST_BROWSER") or next(filter(None, installed), None)
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@pytest.fixture
def page(browser, embedded):
    context = browser.new_context(base_url=embedded.url, viewport={"width": 1200, "height": 900})
    page, faults = context.new_page(), []

    def heard(message):
        # Chromium also logs each refusal that a test asks for.
        if message.type in ("error", "warning") and not re.search(r"status of 4\d\d|net::ERR_FAILED", message.text):
            faults.append(message.text)

    page.on("console", heard)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(f"{embedded.url}/") or faults.append(request.url))
    yield page
    context.close()
    assert not faults


def sign_in(page, token, address):
    page.goto(address)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def await_charts(page):
    expect(page.locator(".chart:visible").first).to_be_visible()
    expect(page.locator(".canvas:visible:not(:has(svg))")).to_have_count(0)


def download(page, control):
    with page.expect_download() as downloading:
        control.click()
    return downloading.value.path().read_bytes()


def file_of(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def test_a_file_is_submitted_scored_read_and_shared(page, embedded):
    entrant = embedded.account()
    sample = entrant.get("/v1/batches/discovery/sample?format=csv").content
    sign_in(page, entrant.token, "/submit")
    page.get_by_label("Model name").fill("mine & more")
    page.get_by_label("Forecast file").set_input_files(file_of("short.csv", b"\n".join(sample.splitlines()[:193])))
    page.get_by_role("button", name="Upload and score").click()
    expect(page.locator("output.failed")).to_contain_text("task")

    page.get_by_label("Forecast file").set_input_files(file_of("forecasts.csv", sample))
    page.get_by_role("button", name="Upload and score").click()
    expect(page.locator(".lede")).to_be_visible()
    scored = report(entrant, page.url.rpartition("/")[2])
    assert scored["model"] == "mine & more"
    expect(page.locator(".lede")).to_contain_text(scored["findings"]["headline"])
    # The sample repeats the last value, as the reference forecaster `naive` does.
    expect(page.locator(".tiles")).to_contain_text(f"{leaderboard(entrant, 'discovery')['naive']['value']:.4f}")
    await_charts(page)
    expect(page.locator(".canvas svg")).to_have_count(1 + 5 * 4)

    chart = page.locator("[data-name=switching-change]")
    chart.scroll_into_view_if_needed()
    chart.locator("svg").hover()
    expect(page.locator("#tip")).to_contain_text(re.compile(r"Lead \d+ΔB, environmental risk: "))
    svg, png = (download(page, chart.get_by_role("button", name=kind)) for kind in ("SVG", "PNG"))
    assert "What the stress adds, by lead" in labels_of(svg) and png.startswith(b"\x89PNG")

    page.get_by_role("button", name="Make a share link").click()
    link = page.locator("#sharing pre").inner_text()
    page.goto(link.partition("?")[0])
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Not Found")).to_be_visible()
    page.goto(f"{link}&mechanism=trend")
    page.get_by_label("Second model").select_option(label="ar")
    expect(page.locator("[data-name=trend-change] svg")).to_contain_text("ΔD of ar")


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


def test_an_admin_triggers_a_sealed_batch_retries_a_job_and_closes_it(page, embedded):
    name = f"round-{embedded.account().name}"
    sign_in(page, embedded.admin_token, "/admin")
    page.get_by_label("Batch name").fill(name)
    page.get_by_label("Pairs").fill("3")
    page.get_by_text("More", exact=True).click()
    page.get_by_label("naive", exact=True).check()
    page.get_by_role("button", name="Create batch").click()
    page.get_by_label("Account name").fill("half-typed")
    row = page.locator("#batches tr", has_text=name)
    expect(row).to_contain_text("accepting")
    expect(page.get_by_label("Account name")).to_have_value("half-typed")
    batch = embedded.settle(name)
    assert (batch["kind"], batch["suite"], batch["pairs"]) == ("sealed", "wild", 3)
    assert {run["name"] for run in batch["forecasters"]} - {"oracle", "informed"} == {"naive"}

    study = embedded.admin.post("/v1/studies", json={"system": "none"}).json()
    attempt = embedded.admin.get(f"/v1/jobs/{study['job']}?wait=60").json()["attempt"]
    page.get_by_label("Job state").select_option("failed")
    with page.expect_response("**/retry") as retrying:
        page.get_by_role("button", name=f"Retry job {study['job']}").click()
    assert retrying.value.status == 202
    assert embedded.admin.get(f"/v1/jobs/{study['job']}?wait=60").json()["attempt"] > attempt

    page.once("dialog", lambda dialog: dialog.dismiss())
    row.get_by_role("button", name="Close").click()
    assert embedded.settle(name)["state"] == "accepting"
    page.once("dialog", lambda dialog: dialog.accept())
    row.get_by_role("button", name="Close").click()
    expect(row).to_contain_text("closed")
    row.get_by_role("link").click()
    expect(page.locator("main")).to_contain_text(batch["commitment"])
    page.locator("main").get_by_role("link", name="Leaderboard").click()
    expect(page.locator(".board")).to_contain_text("naive")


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
        page.goto(address)
        expect(page.locator("h1")).to_be_visible()
        if page.locator(".chart").count():
            await_charts(page)
        if holder:
            expect(page.locator(holder, has_text=start).first).to_be_visible()
        assert not page.locator("#x").count(), address
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address

    page.goto(f"/atlas?batch={contest.name}&mechanism=switching&protocol=trained")
    await_charts(page)
    page.locator(".canvas .mark-path").scroll_into_view_if_needed()
    page.locator(".canvas .mark-path").hover(force=True)
    expect(page.locator("#tip div").first).to_have_text(MARKUP)


def test_another_site_cannot_post_for_a_signed_in_admin(page, embedded, tmp_path):
    name = embedded.create_batch(suite=upload_suite(embedded.account()), pairs=2, forecasters=[])
    sign_in(page, embedded.admin_token, "/admin")
    form = f'<form method="post" action="{embedded.url}/v1/batches/{name}/close"><button>Go</button></form>'
    (tmp_path / "index.html").write_text(form)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        elsewhere = page.context.new_page()
        elsewhere.goto(f"http://127.0.0.1:{site.server_port}/")
        with elsewhere.expect_response("**/close") as posting:
            elsewhere.get_by_role("button").click()
        assert posting.value.status == 401
        assert embedded.settle(name)["state"] == "accepting"


def test_an_onnx_model_is_uploaded_and_run(page, embedded):
    name = embedded.create_batch(suite=upload_suite(embedded.account()), kind="open", forecasters=[])
    sign_in(page, embedded.account().token, f"/submit?batch={name}")
    page.get_by_text("run an ONNX model").click()
    page.get_by_label("Name of the ONNX model").fill("net")
    page.get_by_label("ONNX file").set_input_files(file_of("net.onnx", naive_model(32, 16)))
    page.get_by_role("button", name="Upload the model").click()
    page.get_by_role("button", name="Run it").click()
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
    page.goto("/twins")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#twins")).to_have_text("No twin yet.")


def test_a_page_outlives_a_wrong_token_an_outage_and_a_revoked_token(page, embedded):
    entrant = embedded.account()
    page.goto("/submit")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("output")).to_have_text("This token is unknown or revoked.")
    sign_in(page, entrant.token, "/submit")

    page.route("**/batches", lambda route: route.abort(), times=1)
    page.get_by_role("link", name="Batches").click()
    expect(page.locator("#outage")).to_contain_text("does not answer")
    expect(page.locator("h1")).to_have_text("Batches")
    expect(page.locator("#outage")).to_be_hidden()

    (token,) = entrant.get(f"/v1/accounts/{entrant.name}/tokens").json()["items"]
    entrant.delete(f"/v1/accounts/{entrant.name}/tokens/{token['id']}").raise_for_status()
    page.reload()
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()
    expect(page.locator("h1")).to_have_text("Batches")
