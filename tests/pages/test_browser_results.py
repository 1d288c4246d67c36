"""The pages of results in real Chromium."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.pages.browsing import await_charts, download, follow, sign_in
from tests.pages.reading import Document, labels_of
from tests.service.forecasting import leaderboard

pytestmark = pytest.mark.browser


@pytest.fixture
def phone(browser, embedded):
    size = {"width": 390, "height": 800}
    context = browser.new_context(base_url=embedded.url, viewport=size, has_touch=True, is_mobile=True)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    yield page
    context.close()
    assert not faults


def test_a_click_that_leaves_a_text_box_acts_on_what_was_typed(page, small_batch):
    page.goto(f"/leaderboard?batch={small_batch}")
    for leads, delay in (("2-3", 0), ("5-9", 300)):
        page.get_by_label("Leads").fill(leads)
        with page.expect_download() as downloading:
            page.get_by_text("Download CSV").click(delay=delay)
        row = next(csv.DictReader(downloading.value.path().read_text("utf-8-sig").splitlines()))
        assert f"leads {leads.replace('-', '–')};" in row["selection"]
        expect(page.locator(".formula")).to_have_text(row["selection"])

    page.get_by_label("Leads").fill("4-6")
    page.get_by_role("link", name="naive").click()
    expect(page).to_have_url(re.compile(r"/reports/\w+\?leads=4-6$"))
    await_charts(page)
    page.get_by_label("Leads").fill("7-8")
    saved = download(page, page.get_by_label("Save private_mechanism-change as SVG"))
    assert f"naive on {small_batch}; private_mechanism; leads 7–8." in " ".join(labels_of(saved))


def test_an_open_board_follows_its_batch_and_leaves_the_filters_alone(page, embedded, small_suite):
    def look_again():
        script = page.locator("script[type=module]").get_attribute("src").replace("site.js", "navigation.js")
        page.evaluate("async (script) => (await import(script)).refresh()", script)

    batch = embedded.create_batch(suite=small_suite, pairs=2, forecasters=["naive"])
    page.goto(f"/leaderboard?batch={batch}")
    naive = next(run for run in embedded.close_batch(batch)["forecasters"] if run["name"] == "naive")
    look_again()
    expect(page.locator(".heading")).to_contain_text("has closed")
    page.get_by_label("Leads").fill("9-1")
    page.keyboard.press("Enter")
    expect(page.locator(".notice.failed")).to_be_visible()
    page.get_by_label("Leads").fill("1-")
    look_again()
    page.keyboard.type("9\n")
    expect(page.locator(".formula")).to_contain_text("leads 1–9")

    follow(page, f"/reports/{naive['submission']}?leads=99")
    page.get_by_label("Leads").fill("2-3")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Base beside Shift", exact=True)).to_contain_text("SMSE")


def test_on_a_phone_charts_name_24_models_and_a_tap_gives_one_in_full(phone, crowd):
    sign_in(phone, crowd.token, "/sign-in")
    follow(phone, f"/atlas?batch={crowd.batch}&view=portraits")
    for tab in ("Early to late", "Weightings", "Disagreement"):
        phone.get_by_role("link", name=tab).tap()
        expect(phone.locator(".tabs [aria-current]")).to_have_text(tab)
        await_charts(phone)
        for chart in phone.locator(".canvas").all():
            names = chart.locator("text", has_text="run").all_text_contents()
            assert len(set(names)) == len(crowd.long_names), tab
        assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth"), tab
    expect(phone.get_by_label("Chart: Raw error against oracle distance")).to_contain_text("Both changes are clear")
    phone.locator(".canvas text", has_text="run07").first.tap()
    expect(phone.locator("#tip")).to_have_text(crowd.long_names[7])
    phone.locator("[data-name=rank-change] .mark-symbol.role-mark path").last.tap(force=True)
    expect(phone.locator("#tip")).to_contain_text(re.compile(r": rank \d+ → \d+"))
    phone.get_by_role("heading", name="All selected").tap()
    expect(phone.locator("#tip")).to_be_hidden()
    phone.get_by_role("link", name="Adaptation").tap()
    expect(phone.get_by_role("row", name="From random weights")).to_be_visible()


def test_ticked_models_are_the_drawn_ones(page, crowd):
    sign_in(page, crowd.token, "/sign-in")
    follow(page, f"/atlas?batch={crowd.batch}&view=fraction")
    page.get_by_text("More", exact=True).click()
    ticked, rows = page.locator("[name=model]:checked + span"), page.locator("tbody th")
    expect(ticked).to_have_count(7)
    assert set(ticked.all_text_contents()) == set(rows.all_text_contents())
    page.get_by_label("Origins", exact=True).first.select_option("Apart")
    expect(page.locator("tbody")).to_contain_text("origin 240")
    assert "model=" not in page.url
    page.locator("[name=model]:checked").first.click()
    expect(rows).to_have_count(6)
    assert set(ticked.all_text_contents()) == set(rows.all_text_contents())


def test_a_share_link_keeps_the_second_model_and_the_page_knows_of_it_after_a_reload(page, embedded, crowd):
    ids = {model: row["submission"] for model, row in leaderboard(crowd, crowd.batch).items()}
    report, sharing = f"/reports/{ids['net-adapted']}", page.locator("#sharing")
    sign_in(page, crowd.token, "/sign-in")
    follow(page, f"{report}?against={ids['net']}")
    expect(sharing).to_contain_text("No link opens it")
    page.get_by_label("Leads").fill("2-3")
    page.get_by_role("button", name="Make a share link").click()
    link, difference = sharing.locator("pre").inner_text(), page.locator(".comparison > p").inner_text()
    assert "leads=2-3" in link
    page.reload()
    expect(sharing.locator("pre")).to_have_text(link)
    follow(page, report)
    expect(sharing).to_contain_text(re.compile(r"has its share link.*also opens net", re.DOTALL))
    page.get_by_role("button", name="Make another share link").click()
    expect(sharing).to_contain_text("2 share links")

    assert difference in Document(embedded.anonymous.get(link).text).text
    page.get_by_role("button", name="Withdraw every link").click()
    expect(sharing).to_contain_text("No link opens it")
    assert embedded.anonymous.get(link).status_code == 404


def test_a_plans_saved_profile_names_its_model_and_mechanism(page, contest):
    page.goto(f"/plans/{contest.name}")
    words = " ".join(labels_of(download(page, page.get_by_label("Save contrast-trend-leads-1 as SVG"))))
    assert "Δ(naive; trend; leads 169–192)" in words and contest.name in words
