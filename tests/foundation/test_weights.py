"""Finding, downloading and recording weights. The hub is a stand-in that fills a real cache layout."""

import dataclasses
import hashlib
import subprocess
import sys

import huggingface_hub.constants
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from stresscast_domain.errors import InvalidInputError, UnavailableError
from stresscast_forecasters import registry
from stresscast_forecasters.foundation import REFERENCES, checkpoints, families
from stresscast_forecasters.foundation.__main__ import main
from tests.foundation import tiny_checkpoints
from tests.foundation.entries import MODELS, load, predict
from tests.foundation.tiny_checkpoints import contexts

TTM = families.FAMILIES["ttm"]


def digest(folder):
    return hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Maps each revision that can be downloaded to its commit and the folder of its files."""
    revisions = {}

    def download(repository, name, revision):
        if revision not in revisions:
            raise LocalEntryNotFoundError(revision)
        commit, source = revisions[revision]
        cache = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        content = (source / name).read_bytes()
        # The store that repositories share names a blob by another hash than the file's SHA-256.
        blob = tmp_path / "hub" / "blobs" / hashlib.blake2s(content).hexdigest()
        link = cache / "snapshots" / commit / name
        for path in (blob, link):
            path.parent.mkdir(parents=True, exist_ok=True)
        blob.write_bytes(content)
        link.symlink_to(blob)
        return str(link)

    monkeypatch.delenv(checkpoints.FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return revisions


def offer(hub, checkpoint, folder):
    hub[checkpoint.revision] = checkpoint.revision, folder


def test_the_entries_are_listed_without_torch():
    script = (
        "import sys; from stresscast_forecasters.foundation import REFERENCES;"
        "[(entry.unavailable(), entry.reduction({})) for entry in REFERENCES]; sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    medians = {entry.name for entry in REFERENCES if entry.protocol == "frozen" and entry.point == "median"}
    assert medians == {"chronos-2", "timesfm", "moirai"}
    assert {entry.name for entry in REFERENCES} == {
        *(name + arm for name in MODELS for arm in ("", "-adapted", "-random")),
        *(f"{name}-mean" for name in medians),
    }


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(families, "find_spec", lambda module: None)
    for entry in REFERENCES:
        assert "pip install 'stresscast[foundation]'" in entry.unavailable()
        with pytest.raises(UnavailableError, match="pip install"):
            entry.load({})


def test_missing_weights_give_the_command_that_then_fixes_it(hub, tiny_folder):
    entry, command = registry.REFERENCES["moirai-mean"], "python -m stresscast_forecasters.foundation moirai"
    assert command in entry.unavailable()
    with pytest.raises(UnavailableError, match=f"could not be downloaded.*{command}"):
        entry.load({})
    assert main(["moirai"]) == 1

    offer(hub, families.FAMILIES["moirai"].checkpoint, tiny_folder / "moirai")
    assert main(["moirai"]) == 0
    hub.clear()
    assert entry.unavailable() is None
    assert entry.load({}).provenance()["revision"].startswith("30f43ff08c84")


def test_first_use_downloads_both_of_ttms_checkpoints_and_each_serves_its_horizons(hub, tiny_folder, tmp_path):
    tiny_checkpoints.write(tmp_path / "long", *tiny_checkpoints.ttm(horizon=192))
    offer(hub, TTM.checkpoint, tiny_folder / "ttm-512-96")
    offer(hub, TTM.long_checkpoint, tmp_path / "long")
    forecaster = load("ttm")
    record = forecaster.provenance()
    assert (record["revision"][:12], record["long_revision"][:12]) == ("d6a79570cac0", "25f4a00a25e1")
    assert registry.parse("ttm").reduction is None
    assert not forecaster.horizons_are_prefixes

    points = {horizon: predict("ttm", contexts(3), horizon).point for horizon in (96, 97, 192)}
    np.testing.assert_allclose(points[96][2, [0, 70], 0], [0.33922, 0.96971], atol=3e-5)
    np.testing.assert_array_equal(points[97], points[192][:, :97])
    # The tiny checkpoints' heads begin alike, so they part only where the short one would have been rolled.
    assert abs(points[192][2, -1, 0] - 0.46187) > 0.01


def test_ttm_without_its_long_checkpoint_runs_and_says_so(hub, tiny_folder):
    offer(hub, TTM.checkpoint, tiny_folder / "ttm-512-96")
    assert "rolled forward" in load("ttm").provenance()["long_revision"]
    assert "rolled forward" in registry.parse("ttm").reduction
    assert "rolled forward" in registry.parse("ttm-adapted").reduction


def test_a_branch_stands_in_for_the_revision_only_with_the_same_weights(hub, tiny_folder):
    pinned = dataclasses.replace(TTM.checkpoint, sha256=digest(tiny_folder / "ttm-512-96"))
    hub["main"] = "1" * 40, tiny_folder / "moirai"
    with pytest.raises(UnavailableError):
        checkpoints.download(pinned)
    assert checkpoints.find(pinned) is None

    hub["main"] = "2" * 40, tiny_folder / "ttm-512-96"
    assert checkpoints.download(pinned).provenance()["revision"] == pinned.revision
    assert checkpoints.find(pinned).folder.name == "2" * 40


def test_a_named_folder_is_the_only_source_until_the_command_fills_it(hub, tiny_folder, own_weights):
    offer(hub, TTM.checkpoint, tiny_folder / "ttm-512-96")
    with pytest.raises(UnavailableError, match="STRESSCAST_WEIGHTS_DIR lacks"):
        load("ttm")
    assert main(["ttm"]) == 0
    assert sorted(path.name for path in (own_weights / "ttm-512-96").iterdir()) == ["config.json", "model.safetensors"]
    assert load("ttm").provenance()["weights_sha256"] == digest(tiny_folder / "ttm-512-96")


def test_other_weights_are_never_recorded_as_the_pinned_revision(tiny_weights):
    assert load("chronos-2").provenance()["revision"] == "not the pinned one"


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "model.safetensors").write_bytes(b"version https://git-lfs.github.com/spec/v1"),
        lambda folder: (folder / "config.json").write_text("{"),
        lambda folder: (folder / "config.json").write_text("[]"),
        lambda folder: tiny_checkpoints.write(folder, *tiny_checkpoints.moirai()),
        lambda folder: tiny_checkpoints.write(folder, tiny_checkpoints.ttm()[0], tiny_checkpoints.ttm(192)[1]),
        lambda folder: (folder / "config.json").write_text((folder / "config.json").read_text().replace("std", "mean")),
    ],
)
def test_a_damaged_or_foreign_checkpoint_is_refused(own_weights, damage):
    tiny_checkpoints.write(own_weights / "ttm-512-96", *tiny_checkpoints.ttm())
    damage(own_weights / "ttm-512-96")
    with pytest.raises(UnavailableError, match="damaged or are not a checkpoint of TTM"):
        load("ttm")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("timesfm@steps=3", "no setting 'steps'"),
        ("timesfm@precision=int8", "one of auto, float32, bfloat16; got 'int8'"),
        ("ttm-adapted@seeds=0", "from 1 to 3; got '0'"),
        ("ttm-random@steps=1.5", "whole number"),
    ],
)
def test_bad_settings_are_refused_before_anything_loads(own_weights, name, message):
    choice = registry.parse(name)
    for call in (choice.reference.load, choice.reference.reduction):
        with pytest.raises(InvalidInputError, match=message):
            call(choice.settings)


def test_smaller_budgets_are_labelled(tiny_weights):
    assert registry.parse("timesfm-adapted").reduction is None
    assert registry.parse("timesfm-adapted@seeds=1,steps=10").reduction == "seeds 1 (paper: 3), steps 10 (paper: 40)"
