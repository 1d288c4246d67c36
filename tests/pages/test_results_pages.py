"""What the pages of results say, save and share, without a browser."""

import csv
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from stresscast.cli import main
from stresscast_figures.numerals import figure, percent
from tests.pages.reading import Document, labels_of, line_of
from tests.pages.test_pages import read
from tests.service.forecasting import constant, finish, leaderboard, post, submit, tasks_of


def test_downloads_hold_the_boards_figures_marks_and_selection(embedded, small_batch):
    owner = embedded.account()
    tasks = tasks_of(owner, small_batch)
    for model, value, point in (("tiny", 2.68e-05**0.5, "mean"), ("large", 11.111, "median")):
        submit(owner, small_batch, tasks, constant(tasks, value), model, protocol="frozen", point=point)
    query = {"protocol": "frozen", "leads": "2-3"}
    page = read(owner, "/leaderboard", batch=small_batch, **query)
    table, latex = (owner.get(link).text for link in page.attributes("a", "href") if "format=" in link)
    assert "2.68e-05" in page.text and r"2.68${\times}10^{-5}$" in latex
    assert "123.4543" in page.text and "123.4543" in latex and "median" in latex
    assert "leads 2--3" in latex and "protocol is frozen" in latex
    tiny, large = csv.DictReader(table.lstrip("\ufeff").splitlines())
    assert (tiny["model"], large["note"], large["batch"]) == ("tiny", "median", small_batch)
    assert large["selection"] in page.text


@pytest.fixture
def versions(embedded, small_batch):
    """An account with two submissions of one model, whose oracle distances are 4 and then 1."""
    owner = embedded.account()
    tasks = tasks_of(owner, small_batch)
    return owner, *(submit(owner, small_batch, tasks, constant(tasks, value))["id"] for value in (2, 1))


def test_a_link_opens_its_two_models_with_their_difference_and_nothing_else(embedded, small_batch, versions):
    owner, earlier, later = versions
    anyone, route = embedded.anonymous, f"/v1/submissions/{later}"
    sentence = "of mine (later) is 3 below that of mine (earlier)"
    page = read(owner, f"/reports/{later}", against=earlier)
    assert sentence in page.text and "No link opens it" in page.text

    alone = owner.post(f"{route}/share").json()["share"]
    both = owner.post(f"{route}/share", params={"against": earlier, "keep": True}).json()
    shared = read(anyone, both["page"])
    assert sentence in shared.text and "through a share link" in shared.text and "link made" not in shared.text
    assert "one of its 2 share links" in read(owner, f"/reports/{later}").text
    assert "which also opens mine" in read(owner, f"/reports/{earlier}").text
    paired = anyone.get(f"{route}/compare", params={"against": earlier, "share": both["share"]}).json()
    assert paired["overall"]["difference"] == pytest.approx(-3)
    assert anyone.get(f"{route}/share", params={"share": alone}).json()["links"] is None

    naive = leaderboard(anyone, small_batch)["naive"]["submission"]
    assert "that of naive" in read(anyone, f"/reports/{later}", share=alone, against=naive).text
    assert "earlier" not in read(anyone, f"/reports/{later}", 404, share=alone, against=earlier).text
    assert anyone.get(f"{route}/compare", params={"against": earlier, "share": alone}).status_code == 404
    assert "does not open mine (earlier)" in read(owner, f"/reports/{later}", share=alone, against=earlier).text
    assert "is public" in read(owner, f"/reports/{naive}").text

    owner.delete(f"/v1/submissions/{earlier}/share").raise_for_status()
    assert [anyone.get(route, params={"share": one}).status_code for one in (both["share"], alone)] == [404, 200]
    owner.post(f"{route}/share", params={"against": earlier}).raise_for_status()
    finish(owner, owner.delete(f"/v1/submissions/{earlier}", params={"confirm": earlier}))
    page = read(owner, f"/reports/{later}")
    assert "has its share link" in page.text and "also opens" not in page.text


def test_a_link_cannot_take_in_another_accounts_model(embedded, small_batch, versions):
    tasks = tasks_of(embedded.admin, small_batch)
    for account in (embedded.account(), embedded.admin):
        own = post(account, small_batch, tasks, constant(tasks, 1), "curious").json()["id"]
        assert account.post(f"/v1/submissions/{own}/share", params={"against": versions[1]}).status_code == 404
    account.delete(f"/v1/submissions/{own}", params={"confirm": own}).raise_for_status()


def test_a_sealed_batch_gives_no_difference_before_it_closes_nor_from_a_replaced_entry(embedded, small_suite):
    batch, owner = embedded.create_batch(suite=small_suite, pairs=2, forecasters=[]), embedded.account()
    tasks = tasks_of(owner, batch)
    earlier, later = (submit(owner, batch, tasks, constant(tasks, value))["id"] for value in (2, 1))
    link = owner.post(f"/v1/submissions/{later}/share", params={"against": earlier}).json()
    for status in (200, 422):
        assert "oracle distance of" not in read(embedded.anonymous, link["page"], status).text
        assert owner.get(f"/v1/submissions/{later}/compare", params={"against": earlier}).status_code == 409
        if status == 200:
            embedded.close_batch(batch)


def test_the_command_on_a_shared_page_saves_what_the_page_shows(embedded, versions, tmp_path, monkeypatch):
    owner, earlier, later = versions
    link = owner.post(f"/v1/submissions/{later}/share", params={"against": earlier}).json()["page"]
    text = read(embedded.anonymous, f"{link}&leads=2-3&arm=shift").text
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STRESSCAST_DATA_DIR", str(tmp_path))
    words = shlex.split(text[text.index("stresscast report") : text.index("report.html")])[1:]
    result = CliRunner().invoke(main, [*words, "report.html"])
    assert f"Its page: {embedded.url}/reports/{later}?arm=shift&leads=2-3&share=" in result.output
    saved = Document(Path("report.html").read_text())
    assert "leads 2–3" in saved.text and "covers Shift;" in saved.text
    assert "ΔD of mine (second)" in labels_of(saved.images[0])


def test_home_leads_to_the_batch_that_its_lines_submit_to(embedded, contest):
    page = read(embedded.anonymous, "/")
    assert "pip install" in page.text and "--batch discovery" in page.text and "sign in with the same" in page.text
    assert page.attributes("a", "href").count("/leaderboard?batch=discovery") == 2


def test_the_papers_views_show_the_apis_figures(crowd):
    def both(view, route, **query):
        answer = crowd.get(f"/v1/batches/{crowd.batch}/{route}", params=query).raise_for_status()
        return read(crowd, "/atlas", batch=crowd.batch, view=view), answer.json()

    page, atlas = both("disagreement", "atlas", signs=True)
    signs = atlas["mechanisms"][0]["signs"]
    clear = sum(all(pair) for pair in zip(signs["delta_mse"], signs["delta_oracle_distance"], strict=True))
    spec = page.specs["private_mechanism-16-delta_oracle_distance"]
    (rings,) = (mark for mark in spec["marks"] if mark["encode"]["update"].get("size") == {"value": 170})
    assert 0 < clear == len(next(one for one in spec["data"] if one["name"] == rings["from"]["data"])["values"][0]["x"])

    page, found = both("weightings", "weightings")
    grid = page.specs["weightings"]["usermeta"]["grid"]
    assert grid["rows"] == found["models"] and len(found["models"]) == 24 and found["sentence"] in page.text
    assert [int(row.split()[1]) for row in grid["cells"]] == found["weightings"][1]["ranks"]

    page, found = both("adaptation", "adaptation")
    errors = found["rows"][0]["errors"]["random"]
    figures = " ".join(figure(errors[name]) for name in ("mean", "median", "trimmed_mean", "maximum"))
    assert f"From random weights {figures} {percent(errors['top_share'])}" in page.text


def test_a_plan_draws_rolling_means_of_the_apis_profile(embedded, contest):
    profiles = embedded.anonymous.get(f"/v1/plans/{contest.name}/profiles").json()["contrasts"]
    values = profiles["trend"][0]["batches"][contest.name]["values"]
    _, drawn = line_of(read(embedded.anonymous, f"/plans/{contest.name}").specs["contrast-trend-leads-1"], contest.name)
    assert (drawn[0], drawn[99]) == pytest.approx((sum(values[:5]) / 5, sum(values[95:104]) / 9), rel=1e-5)
    assert profiles["absent"] == []
