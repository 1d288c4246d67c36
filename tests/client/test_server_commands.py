"""Commands on a real service."""

import json

import pytest

PLAN = """
name = "{name}"

[[batches]]
name = "{name}-a"
suite = "discovery"
kind = "open"
seeds = [1, 2, 3, 4]

[[contrasts]]
name = "stale"
direction = "positive"
terms = [{{ models = ["naive"], mechanism = "switching", leads = "1-4" }}]
"""


def test_from_download_to_report(cli, user, tmp_path):
    files = cli.json("download", "--format", "parquet", "--histories", "-o", "data")
    assert all((tmp_path / files[what]).exists() for what in ("tasks", "sample", "histories"))
    assert "would be accepted" in cli("submit", files["sample"], "--dry-run")
    assert "no submission yet" in cli.error("report")

    submitted = cli.json("submit", files["sample"], "--protocol", "frozen")
    assert (submitted["model"], submitted["protocol"]) == ("discovery-sample", "frozen")
    assert submitted["summary"]["mse"] == pytest.approx(0.4464, abs=1e-4)
    assert submitted["id"] in cli("submissions")
    assert "+0.2538" in cli("report", "--mechanism", "switching", "--details")
    assert [one["name"] for one in cli.json("report", submitted["id"], "--mechanism", "garch,trend")["mechanisms"]] == [
        "trend",
        "garch",
    ]


def test_a_json_file_that_names_no_model_is_named_after_itself(cli, user, tmp_path):
    sample = json.loads(user.download("discovery", "sample", "json"))
    (tmp_path / "mine.json").write_text(json.dumps({"forecasts": sample["forecasts"]}))
    assert cli.json("submit", "mine.json", "--dry-run", "--url", f"{user.url}/v1/")["model"] == "mine"


def test_a_download_does_not_replace_a_filled_in_sample(cli, user, tmp_path):
    cli("download", "--format", "npz")
    cli("download", "--format", "npz")
    (sample := tmp_path / "discovery-sample.npz").write_text("my work")
    assert "--force" in cli.error("download", "--format", "npz")
    assert sample.read_text() == "my work"


def test_a_shared_link_opens_a_report_until_it_is_withdrawn(cli, user, embedded):
    cli("evaluate", "naive", "--name", "shared")
    link, stranger = cli("report", "--share").strip(), embedded.account().token
    assert cli.json("report", link, "--token", stranger)["model"] == "shared"
    cli("report", "--unshare")
    assert cli.error("report", link, "--token", stranger).startswith("Error: No submission")


def test_commands_find_the_service_of_the_default_folder(cli, embedded, monkeypatch):
    monkeypatch.setenv("STRESSCAST_DATA_DIR", str(embedded.data_dir))
    monkeypatch.setenv("STRESSCAST_ADMIN_TOKEN", embedded.admin_token)
    assert cli.json("accounts", "me")["is_admin"]


def test_rankings_and_tests_reach_the_server_with_their_options(cli, user):
    late = ("--mechanism", "switching", "--leads", "169-192")
    values = {row["model"]: row["value"] for row in cli.json("leaderboard", "--metric", "mse", *late)["rows"]}
    difference = cli.json("compare", "ar", "naive", "--metric", "mse", *late)["overall"]["difference"]
    assert difference == pytest.approx(values["ar"] - values["naive"])
    assert f"{values['ar']:.4f}" in cli("leaderboard", "--metric", "mse", *late)
    assert f"{difference:+.4f}" in cli("compare", "ar", "naive", "--metric", "mse", *late)
    assert cli("leaderboard", "--format", "csv", "--limit", 2, "--weights", "long-lead").count("\n") == 3
    assert "Rank correlation" in cli("leaderboard", "--reordering")
    assert "2.25%" in cli("bounds", "--model", "ar", "--mechanism", "outlier_feedback")
    assert "all 1,024 sign patterns" in cli("omnibus", "--model", "ar,naive")
    assert "-0.0711" in cli("changes", "--model", "ar", "--mechanism", "switching", "--metric", "delta_oracle_distance")


def test_a_sealed_batch_from_creation_to_verification(cli, admin_cli, user, name):
    outline = ("batch", "create", name, "--suite", "discovery", "--pairs", 2, "--forecasters", "naive")
    assert "for 20 tasks" in admin_cli(*outline, "--estimate")
    assert cli.error(*outline).startswith("Error: ")
    created = admin_cli.json(*outline, "--closes-at", "2999-01-01T02:00+02:00")
    assert created["closes_at"] == "2999-01-01T00:00:00Z"
    assert "withheld" in admin_cli("batch", "add", name, "ar")
    assert name in cli("batch", "list")
    assert "regime-heavy" in cli("batch", "show", name)

    files = cli.json("download", name)
    assert "when the batch closes" in cli("submit", files["sample"], "--batch", name)
    assert "sealed" in cli("leaderboard", name)
    assert "until it closes" in cli.error("batch", "verify", name)

    admin_cli("batch", "close", name)
    records = ("--tasks", files["tasks"], "--forecasts", files["sample"], "--commitment")
    assert cli("batch", "verify", name, *records, files["commitment"]).count(" pass") == 5
    assert cli.error("batch", "verify", name, *records, "00") == "Error: 1 of 5 checks failed."


def test_an_uploaded_suite_scores_as_it_does_locally(cli, admin_cli, user, small_suite, name):
    cli("suites", "upload", small_suite, "--name", f"{name}-spare")
    cli("suites", "delete", f"{name}-spare")
    assert cli.json("suites", "upload", small_suite, "--name", name)["state"] == "ready"
    assert [one["name"] for one in cli.json("suites", "list")["items"] if name in one["name"]] == [name]
    admin_cli("batch", "create", name, "--suite", name, "--kind", "open", "--seeds", "5-8", "--forecasters", "")
    there = cli.json("evaluate", "ar", "--batch", name)
    here = cli.json("evaluate", "ar", "--suite", small_suite, "--seeds", "5-8")
    assert there["summary"]["mse"] == pytest.approx(here["summary"]["mse"])
    assert (bool(there["id"]), bool(here["id"])) == (True, False)


def test_a_plan_is_locked_and_judged(admin_cli, name, tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN.format(name=name))
    locked = admin_cli.json("plan", "create", "plan.toml", "--forecasters", "naive")
    contrast = locked["results"]["contrasts"][0]
    text = admin_cli("plan", "show", name)
    for part in (f"stale (positive): {contrast['verdict']}", f"{contrast['pool']['effect']:+.4f}", "a reproduction"):
        assert part in text
    assert locked["sha256"] in admin_cli("plan", "list")


def test_the_controls_pass(admin_cli, name):
    table = admin_cli("controls", "--name", name)
    assert table.count(" pass\n") == 8
    assert "ΔB = 0.120000" in table


def test_a_failed_forecaster_is_shown_and_can_be_retried(admin_cli, name):
    outline = ("--kind", "open", "--seeds", "1,2", "--forecasters", "ets@lags=3")
    assert "ets has no setting" in admin_cli("batch", "create", name, *outline)
    (job,) = admin_cli.json("jobs", "list", "--batch", name, "--state", "failed")["items"]
    assert "already ended" in admin_cli.error("jobs", "cancel", job["id"])
    assert admin_cli.json("jobs", "retry", job["id"])["id"] == job["id"]
    assert "retry job" in admin_cli("audit")


def test_accounts_and_tokens(cli, admin_cli, embedded, name):
    first = ("--url", embedded.url, "--token", admin_cli("accounts", "create", name).strip())
    assert name in admin_cli("accounts", "list")
    issued = cli.json("tokens", "create", "--label", "laptop", *first)
    second = ("--url", embedded.url, "--token", issued["token"])
    assert name in cli("accounts", "me", *second)
    assert "laptop" in admin_cli("tokens", "list", "--account", name)
    cli("tokens", "revoke", issued["token_id"], *first)
    assert "token" in cli.error("accounts", "me", *second)
    assert "STRESSCAST_TOKEN" in cli.error("accounts", "me", "--url", embedded.url)


def test_a_saved_report_can_show_another_model(cli, user, tmp_path):
    cli("evaluate", "naive", "--name", "ar")
    assert "Choose from: reference/ar, " in cli.error("report", "--against", "ar", "--save", "both.html")
    cli("report", "--mechanism", "garch", "--against", "seasonal-naive", "--html", "both.html")
    assert "seasonal-naive" in (tmp_path / "both.html").read_text()
