"""The shipped forecasts are what the reference forecasters give, and serve only the tasks that they were made for."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import stresscast_generators as generators
from stresscast import ship_references
from stresscast_domain.errors import InvalidInputError, UnavailableError
from stresscast_domain.layout import PairingKey
from stresscast_forecasters import registry, runner, shipped

DISCOVERY = generators.builtin_suite("discovery")
TRAINED = [f"{name}@seeds=1" for name in ("dlinear", "fan-dlinear", "paifilter", "san-dlinear", "texfilter")]
FROZEN = ["chronos-2", "chronos-2-mean", "timesfm", "timesfm-mean", "ttm"]


@pytest.fixture(scope="module")
def draw():
    return generators.draw_open(DISCOVERY)


def recomputed_and_shipped(draw, name, settings, paths, horizon):
    """Both forecasts of some paths' contexts."""
    keys = [PairingKey(*path, origin) for path in paths for origin in DISCOVERY.origins]
    piece = runner.Piece(np.array([draw.truth.keys.index(key) for key in keys]), (horizon,))
    try:
        made = runner.run_piece(registry.load(name + settings), piece, draw.tasks, draw.histories)
    except UnavailableError as error:
        pytest.skip(str(error))
    [kept] = runner.run_forecaster(shipped.read_shipped()[name], draw.tasks, None)
    yield made[f"point_{horizon}"][0, :, 0], kept.point(horizon)[piece.positions]
    if kept.levels:
        yield made[f"quantiles_{horizon}"][0, :, :, 0], kept.quantile(horizon)[:, piece.positions]


@pytest.mark.parametrize(
    ("name", "path", "horizon"),
    [
        ("dlinear@seeds=1", ("trend", "shift", 1103), 24),
        ("dlinear@seeds=1", ("switching", "base", 1110), 96),
        *(pytest.param(name, ("garch", "shift", 1105), 24, marks=pytest.mark.reproduction) for name in TRAINED[1:]),
    ],
)
def test_a_network_trained_again_gives_its_shipped_forecasts(draw, name, path, horizon):
    # The noise's deviation is 0.2 or more. Another processor rounds differently, and training carries that on.
    for made, kept in recomputed_and_shipped(draw, name, "", [path], horizon):
        np.testing.assert_allclose(made, kept, atol=0.002)


@pytest.mark.parametrize(
    ("name", "horizon"),
    [
        ("chronos-2", 192),
        ("chronos-2-mean", 24),
        ("ttm", 96),  # beyond that, it would use its longer checkpoint where that can be had
        *(pytest.param(name, 192, marks=pytest.mark.reproduction) for name in ("timesfm", "timesfm-mean")),
    ],
)
def test_a_foundation_model_gives_its_shipped_forecasts(draw, name, horizon):
    paths = [("heavy_tails", "shift", 1101), ("switching", "shift", 1107)]
    for made, kept in recomputed_and_shipped(draw, name, "@precision=float32", paths, horizon):
        np.testing.assert_allclose(made, kept, atol=5e-4)


def test_they_fit_in_15_megabytes_and_say_how_they_were_made():
    assert sum(file.stat().st_size for file in shipped.FOLDER.iterdir()) <= 15e6
    assert set(shipped.read_shipped()) >= {*TRAINED, *FROZEN}
    for name, forecaster in shipped.read_shipped().items():
        about, reference = forecaster.description, registry.parse(name).reference
        assert (about.protocol, about.point) == (reference.protocol, reference.point)
        assert about.provenance["suite_sha256"] == DISCOVERY.fingerprint
        assert about.provenance["generators"] == generators.VERSION
        if name in TRAINED:
            assert (about.reduction, about.provenance["seeds"]) == ("seeds 1 (paper: 3)", "3101")
        if name in FROZEN:
            assert [len(about.provenance[key]) for key in ("revision", "weights_sha256")] == [40, 64]


def test_they_cover_the_papers_seeds_or_some_of_them_and_nothing_else(draw):
    assert shipped.shipped_for(draw.tasks).keys() == shipped.read_shipped().keys()
    assert shipped.shipped_for(generators.draw_open(DISCOVERY, [1109]).tasks).keys() == shipped.read_shipped().keys()
    rounded_otherwise = replace(draw.tasks, values=np.nextafter(draw.tasks.values, np.inf))
    assert shipped.shipped_for(rounded_otherwise)

    moved = draw.tasks.values.copy()
    moved[7, 100] += 0.01
    others = [
        replace(draw.tasks, values=moved),
        generators.draw_open(DISCOVERY, [1110, 1111]).tasks,
        generators.draw_open(generators.resized(DISCOVERY, horizon=[24]), [1101]).tasks,
        generators.draw_open(generators.resized(DISCOVERY, context=256), [1101]).tasks,
        generators.draw_sealed(DISCOVERY, bytes(generators.KEY_BYTES), 2, False).tasks,
    ]
    assert [shipped.shipped_for(tasks) for tasks in others] == [{}] * len(others)
    with pytest.raises(InvalidInputError, match="for other tasks"):
        runner.run_forecaster(shipped.read_shipped()["ttm"], others[0], None)


def test_the_command_writes_a_forecasters_forecasts_and_resumes(draw, tmp_path):
    words = [str(tmp_path / "work"), "seasonal-naive", "--to", str(tmp_path / "data")]
    first, second = (CliRunner().invoke(ship_references.main, words, catch_exceptions=False) for _ in range(2))
    assert ("Resuming" in first.stderr, "Resuming" in second.stderr) == (False, True)
    [written] = runner.run_forecaster(shipped.read_shipped(tmp_path / "data")["seasonal-naive"], draw.tasks, None)
    [direct] = runner.run_forecaster(registry.load("seasonal-naive"), draw.tasks, None)
    np.testing.assert_allclose(written.point(96), direct.point(96), rtol=1e-7)
    np.testing.assert_allclose(written.quantile(192), direct.quantile(192), rtol=1e-7)
