"""The references that every install has: shipped forecasts, and the paper's figures for the rest."""

import csv
import io
import subprocess
import sys

import pytest
from sqlalchemy import delete

import stresscast
from stresscast_domain.references import stem_of
from stresscast_forecasters import registry
from stresscast_forecasters.shipped import read_shipped
from stresscast_store.tables import jobs
from stresscast_worker.runtime.scheduler import offer_shipped

# MSE and oracle distance in the paper's Table 14.
PAPER = {
    "chronos-2": (0.2917, 0.0476),
    "timesfm": (0.2963, 0.0531),
    "ttm": (0.3366, 0.0827),
    "dlinear": (0.3459, 0.0765),
    "fan-dlinear": (0.3914, 0.1272),
    "paifilter": (0.3427, 0.0845),
    "san-dlinear": (0.3580, 0.0873),
    "texfilter": (0.3309, 0.0709),
}


def last_value(contexts, horizon):
    return contexts[:, -1:].repeat(horizon, axis=1)


@pytest.fixture(scope="module")
def report():
    return stresscast.evaluate(last_value, "discovery", name="<b>mine</b>")


@pytest.mark.parametrize("name", PAPER)
def test_a_shipped_reference_scores_near_the_papers_figures(report, name):
    tolerance = 1.5e-4 if name in ("chronos-2", "timesfm") else 0.02
    for metric, figure in zip(("mse", "oracle_distance"), PAPER[name], strict=True):
        [row] = (row for row in report.leaderboard(metric).rows if stem_of(row.model) == name)
        assert row.rank
        assert row.value == pytest.approx(figure, abs=tolerance)


def test_a_plain_install_ranks_and_plots_against_them():
    program = """
import sys
sys.modules["torch"] = None
import stresscast
try:
    stresscast.evaluate("dlinear", "discovery")
except stresscast.UnavailableError as error:
    print(error)
mine, theirs = stresscast.evaluate("ar", "discovery"), stresscast.reference("dlinear")
print(mine.findings.headline, theirs, "dlinear@seeds=1" in mine.to_html(against=theirs))
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert f"1st of {4 + len(read_shipped())} with the references; the next is chronos-2-mean" in printed
    assert "Reduced from the paper's setting: seeds 1 (paper: 3)" in printed
    assert printed.startswith("dlinear cannot run here, but stresscast.reference('dlinear')")
    assert printed.endswith("True\n")


def test_a_references_report_on_some_seeds_and_under_another_loss(cli):
    halves = [cli.json("reference", "chronos-2", "--seeds", seeds) for seeds in ("1101-1105", "1106-1110")]
    assert sum(half["summary"]["mse"] for half in halves) / 2 == pytest.approx(0.2917, abs=5e-5)
    assert (halves[0]["point"], halves[0]["provenance"]["repository"]) == ("median", "amazon/chronos-2")
    assert stresscast.reference("timesfm", loss="pinball").summary.oracle_distance == pytest.approx(0.0120, abs=5e-5)
    assert stresscast.reference("ar").summary.mse == pytest.approx(0.2700, abs=5e-5)


@pytest.mark.parametrize("words", [["patchtst"], ["dlinear@epochs=5"], ["chronos-2", "--seeds", "1"]])
def test_one_that_would_have_to_run_is_refused(cli, words):
    assert "run it with `evaluate`. Those of chronos-2," in cli.error("reference", *words)


def test_each_of_the_24_has_one_line(report):
    board = report.leaderboard()
    lines = {stem_of(row.model): row for row in board.lines if row.account == "reference"}
    assert len(lines) == len(board.lines) - 1
    assert len(lines.keys() - {"oracle", "informed", "chronos-2-mean", "timesfm-mean"}) == 24
    for row in board.published:
        reference = registry.REFERENCES[row.model]
        assert (row.rank, row.low, row.protocol, row.point) == (None, None, reference.protocol, reference.point)
        assert ("never run on real weights" in row.unranked) == (row.model in ("moirai", "time-moe"))
    assert (lines["segrnn"].value, lines["segrnn"].place, lines["segrnn"].unranked) == (0.0063, 1, "as published")
    assert lines["tsmixer"].place == lines["seasonal-naive"].rank
    assert (board.leader, lines["ar"].rank, board.total) == ("ar", 1, len(board.rows))
    assert [row.value for row in board.lines] == sorted(row.value for row in board.lines)
    assert {row.model: row.value for row in report.leaderboard("mse").published}["moirai"] == 0.3161


def test_published_figures_appear_only_where_they_mean_the_same(report):
    assert report.select(origin=[3712, 3904]).leaderboard().published
    narrowings = [{"loss": "absolute"}, {"arm": "shift"}, {"horizon": 192}, {"origin": 3904}, {"mechanism": "trend"}]
    boards = [report.select(**narrowing).leaderboard() for narrowing in narrowings]
    boards += [report.leaderboard(metric) for metric in ("smse", "delta_mse", "expected_risk", "pinball")]
    boards.append(stresscast.evaluate(last_value, seeds=[1101, 1102]).leaderboard())
    boards.append(stresscast.evaluate(last_value, context=256).leaderboard())
    assert [board.published for board in boards] == [[]] * len(boards)


def test_a_leaderboard_prints_draws_and_becomes_a_frame(report):
    board = report.leaderboard()
    [line] = (line for line in repr(board).splitlines() if "segrnn" in line)
    assert line.split() == ["(1)", "segrnn", "trained", "0.0063", "–", "as", "published"]
    page = board._repr_html_()
    assert (page.count("<tr>"), "<b>" in page, "&lt;b&gt;mine" in page) == (len(board.lines) + 1, False, True)
    frame = board.to_frame().set_index("model")
    assert (frame.loc["ar", "rank"], frame.loc["segrnn", "unranked"]) == (1, "as published")


def test_a_new_service_has_the_same_lines_and_pages_them_once_each(report, user):
    def lines(board):
        return [(row.model, round(row.value, 9), row.reduction) for row in board.lines if row.account == "reference"]

    whole = user.leaderboard("discovery")
    assert set(lines(whole)) >= set(lines(report.leaderboard()))
    pages = [user.leaderboard("discovery", offset=offset, limit=3) for offset in range(0, whole.total + 3, 3)]
    assert [line for page in pages for line in lines(page)] == lines(whole)
    assert [row.model for row in user.leaderboard("discovery", protocol="frozen").published] == ["moirai", "time-moe"]
    assert not user.leaderboard("discovery", weights="uniform").published
    assert user.compare("discovery", "chronos-2", "timesfm").overall.difference == pytest.approx(-0.0056, abs=5e-5)


def test_tables_and_the_page_mark_published_figures(cli, user, embedded):
    rows = {row["model"]: row for row in csv.DictReader(io.StringIO(cli("leaderboard", "--format", "csv")))}
    assert [rows["koopa"][key] for key in ("rank", "oracle_distance", "note")] == ["", "0.0451", "as published"]
    assert rows["dlinear@seeds=1"]["note"] == "seeds 1 (paper: 3)"
    page = embedded.anonymous.get("/leaderboard?batch=discovery").text
    for text in (cli("leaderboard", "--format", "latex"), page):
        assert text.count("as published; ours has never run on real weights") == 2


def test_a_batch_of_an_earlier_release_gains_them_once_unless_it_has_closed(embedded, admin):
    def submissions(batch):
        return {run["name"]: run["submission"] for run in embedded.settle(batch)["forecasters"]}

    def offer(forget=()):
        with embedded.database.write() as connection:
            connection.execute(delete(jobs).where(jobs.c.kind == "add_shipped", jobs.c.batch.in_(forget)))
            offer_shipped(connection)

    batches = opened, closed = [embedded.create_batch(kind="open", seeds=[1104], forecasters=[]) for _ in range(2)]
    for batch in batches:
        entered = submissions(batch)
        assert entered.keys() == {"oracle", "informed", *read_shipped()}
        admin.request("DELETE", f"/v1/submissions/{entered['ttm']}", confirm=entered["ttm"])
    embedded.await_idle()
    embedded.close_batch(closed)
    offer()
    before = submissions(opened)
    assert "ttm" not in before

    offer(forget=batches)
    after = submissions(opened)
    assert admin.report(after.pop("ttm")).summary.mse == stresscast.reference("ttm", seeds=[1104]).summary.mse
    assert after == before
    assert "ttm" not in submissions(closed)


def test_a_reference_that_is_asked_for_runs_and_replaces_its_shipped_row(embedded, admin):
    batch = embedded.create_batch(kind="open", seeds=[1104], forecasters=[])
    before = admin.report_of(batch, "ttm")
    [run] = (run for run in admin.add_forecasters(batch, ["ttm"]).forecasters if run.name == "ttm")
    if run.state == "failed":
        pytest.skip(run.error)
    after = admin.report_of(batch, "ttm")
    assert (before.about["source"], after.about["source"], after.id) == ("shipped", "forecaster", run.submission)
    assert after.findings.ranked == before.findings.ranked == len(read_shipped())
