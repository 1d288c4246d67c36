import pytest

from stresscast_forecasters.foundation.checkpoints import FOLDER_VARIABLE
from tests.foundation import tiny_checkpoints
from tests.servers.services import Embedded

MODEL = "ttm@steps=1,seeds=1"


@pytest.fixture(autouse=True)
def tiny_ttm(no_server_named, tmp_path, monkeypatch):
    for name, describe in tiny_checkpoints.CHECKPOINTS.items():
        if name.startswith("ttm"):
            tiny_checkpoints.write(tmp_path / "weights" / name, *describe())
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "weights"))


def test_training_only_the_selection_gives_the_figures_of_a_whole_run(cli):
    scope = ("--seeds", "1,2", "--mechanism", "outlier_feedback")
    report = cli.json("adapt", MODEL, *scope)
    (repair,) = report["rows"]
    assert "horizons 24, 192" in report["formula"]
    assert "steps 1" in report["reductions"]["ttm@seeds=1,steps=1"]
    whole = cli.json("evaluate", "ttm", *scope, "--horizon", "24,192")
    assert repair["zero_shot"]["mse"] == pytest.approx(whole["summary"]["mse"], rel=1e-5)
    assert len({repair[arm]["mse"] for arm in ("random", "zero_shot", "adapted")}) == 3

    text = cli("adapt", MODEL, *scope, "--no-random")
    effect, of_random = repair["sentence"].split(" Trained from random weights")
    assert effect in text and of_random not in text
    assert "\nrandom" not in text


@pytest.mark.reproduction
def test_workers_adapt_as_this_process_does(cli, tmp_path):
    service = Embedded(tmp_path)
    try:
        batch = service.create_batch(kind="open", seeds=[1, 2], forecasters=[])
        server = ("--url", service.url, "--token", service.admin_token)
        (there,) = cli.json("adapt", MODEL, "--batch", batch, "--mechanism", "garch", *server)["rows"]
    finally:
        service.stop()
    (here,) = cli.json("adapt", MODEL, "--seeds", "1,2", "--mechanism", "garch")["rows"]
    for arm in ("random", "zero_shot", "adapted"):
        assert there[arm]["mse"] == pytest.approx(here[arm]["mse"], rel=1e-4)
