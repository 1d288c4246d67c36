from dataclasses import replace

import numpy as np
import pytest

from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_domain.layout import ARMS, Cell
from stresscast_evaluator.scoring.losses import scored_levels
from stresscast_evaluator.scoring.scorer import Scorer, lead_means, score
from tests.evaluator.batches import LAYOUT, layout_of, mechanism, oracle_forecasts, random_forecasts, random_truth

MIXED = layout_of(
    mechanism("one", (1, 6, 16), replicates=(5, 3, 9)),
    mechanism("three", (6,), origins=(200,), replicates=(3, 4), channels=3),
    scale_band=0.5,
)


def losses_by_loop(truth, run, row, horizon):
    def undo(values):
        return (values - truth.level[row]) / truth.scale[row]

    future, mean, variance = (values[row, :horizon] for values in (truth.future, truth.mean, truth.variance))
    point, quantiles = undo(run.point(horizon)[row]), undo(run.quantile(horizon)[:, row])
    crossed = np.diff(quantiles, axis=0) < 0
    pinballs = [
        np.where(future >= quantile, level * (future - quantile), (1 - level) * (quantile - future))
        for level, quantile in zip(run.levels, quantiles, strict=True)
    ]
    return {
        "mse": (future - point) ** 2,
        "mae": abs(future - point),
        "oracle_distance": (point - mean) ** 2,
        "environmental_risk": variance,
        "smse": ((future - point) / np.sqrt(variance)) ** 2,
        "outside_band": abs(point - mean) > 0.5 * np.sqrt(variance),
        "pinball": np.mean(pinballs, axis=0),
        "coverage": (quantiles[0] <= future) & (future <= quantiles[-1]),
        "interval_width": np.maximum(quantiles[-1] - quantiles[0], 0),
        "crossing_lead": crossed.any(axis=0),
        "crossing_pair": crossed.mean(axis=0),
        "crossing_path": np.full(horizon, crossed.any()),
    }


def test_every_score_matches_a_loop_over_tasks_channels_and_runs():
    truth = random_truth(MIXED)
    levels = (0.05, 0.5, 0.55, 0.6, 0.9)
    runs = [random_forecasts(truth, 1, horizons=(6,), levels=levels), random_forecasts(truth, 2, levels=levels)]
    scores = score(truth, MIXED, runs)
    assert 0 < scores["crossing_path"][Cell("one", 6)].mean() < 1

    mechanisms = {each.name: each for each in MIXED.mechanisms}
    rows = np.split(np.arange(len(truth.level)), np.cumsum(truth.channels)[:-1])
    for key, task_rows in zip(truth.keys, rows, strict=True):
        own = mechanisms[key.mechanism]
        place = ARMS.index(key.arm), own.replicates.index(key.replicate), own.origins.index(key.origin)
        for horizon in own.horizons:
            losses = [losses_by_loop(truth, run, row, horizon) for run in runs for row in task_rows]
            assert set(scores) - {"level_pinball"} == set(losses[0])
            for name in losses[0]:
                cells = scores[name]
                expected = np.mean([loss[name] for loss in losses], axis=0)
                np.testing.assert_allclose(cells[Cell(own.name, horizon)][place], expected, atol=1e-12, err_msg=name)
    assert set(scores["mse"]) == {Cell("one", 1), Cell("one", 6), Cell("one", 16), Cell("three", 6)}


def test_blocks_join_up_in_a_large_mechanism():
    layout = layout_of(mechanism("big", (192,), origins=(1,), replicates=range(333)))
    truth = random_truth(layout)
    run = random_forecasts(truth)
    order = sorted(range(len(truth.keys)), key=truth.keys.__getitem__)
    expected = ((run.point(192) - truth.level[:, None]) / truth.scale[:, None] - truth.future)[order] ** 2
    np.testing.assert_allclose(score(truth, layout, [run])["mse"][Cell("big", 192)].reshape(-1, 192), expected)


def test_single_precision_and_strided_forecasts_score_as_their_values():
    truth = random_truth(LAYOUT)
    single = np.asfortranarray(random_forecasts(truth).point(16), dtype=np.float32)
    found, expected = (score(truth, LAYOUT, [Forecasts({16: point})]) for point in (single, single.astype(float, "C")))
    np.testing.assert_array_equal(found["smse"][Cell("trend", 6)], expected["smse"][Cell("trend", 6)])


def test_deciles_in_single_precision_are_the_deciles():
    assert scored_levels(tuple(np.float32([0.05, *DECILES]).tolist())) == DECILES


def test_scoring_changes_none_of_its_inputs():
    truth = random_truth(MIXED)
    run = random_forecasts(truth, levels=DECILES)
    arrays = [truth.future, truth.mean, truth.variance, run.point(16), run.quantile(16)]
    before = [array.copy() for array in arrays]
    score(truth, MIXED, [run])
    assert all(map(np.array_equal, arrays, before))


@pytest.mark.parametrize("offset", [0.0, 0.25])
def test_the_oracle_plus_an_offset_is_that_far_from_the_oracle(offset):
    truth = random_truth(MIXED)
    for values in score(truth, MIXED, [oracle_forecasts(truth, offset)])["oracle_distance"].values():
        np.testing.assert_allclose(values, offset**2, atol=1e-14)


def test_a_kept_scorer_gives_each_submission_its_own_scores():
    truth = random_truth(LAYOUT)
    scorer, run, cell = Scorer(truth, LAYOUT), random_forecasts(truth), Cell("trend", 6)
    first = scorer.score([run])
    scorer.score([oracle_forecasts(truth)])
    for name, cells in score(truth, LAYOUT, [run]).items():
        np.testing.assert_array_equal(first[name][cell], cells[cell])
    assert not first["environmental_risk"][cell].flags.writeable


def test_runs_average_their_scores_and_not_their_forecasts():
    truth = random_truth(LAYOUT)
    scores = score(truth, LAYOUT, [oracle_forecasts(truth, 0.5), oracle_forecasts(truth, -0.5)])
    np.testing.assert_allclose(scores["oracle_distance"][Cell("trend", 16)], 0.25)


def test_extra_levels_beside_the_deciles_do_not_change_the_scores():
    truth = random_truth(LAYOUT)
    wide = random_forecasts(truth, levels=(0.01, *(0.1 * step for step in range(1, 10)), 0.99))
    plain = Forecasts(wide.points, DECILES, {16: wide.quantile(16)[1:-1]})
    for name, cells in score(truth, LAYOUT, [plain]).items():
        np.testing.assert_array_equal(cells[Cell("trend", 6)], score(truth, LAYOUT, [wide])[name][Cell("trend", 6)])


@pytest.mark.parametrize(("levels", "added"), [((), set()), ((0.5,), {"pinball", "level_pinball"})])
def test_only_the_metrics_that_the_forecasts_allow_are_stored(levels, added):
    truth = random_truth(LAYOUT)
    scores = score(truth, LAYOUT, [random_forecasts(truth, levels=levels)])
    assert set(scores) == {"mse", "mae", "oracle_distance", "environmental_risk", "smse", "noise_distance"} | added
    means = lead_means(scores)["mse"][Cell("trend", 6)]
    assert means[1, 0, 5] == pytest.approx(scores["mse"][Cell("trend", 6)][1, :, 0, 5].mean())


@pytest.mark.parametrize("horizons", [(), (6,)])
def test_every_horizon_has_the_means_of_its_own_scores(horizons):
    truth = random_truth(LAYOUT)
    run = random_forecasts(truth, horizons=horizons, levels=DECILES)
    for quantiles in run.quantiles.values():
        # They cross only at the last lead, so that the rate by path differs among horizons.
        quantiles.sort(axis=0)
        quantiles[..., -1] *= -1
    scores = score(truth, LAYOUT, [run])
    for name, means in lead_means(scores).items():
        for cell, values in scores[name].items():
            np.testing.assert_allclose(means[cell], values.mean(axis=1), rtol=1e-12, err_msg=name)


def test_forecasts_of_the_wrong_shape_are_refused():
    truth = random_truth(LAYOUT)
    run = random_forecasts(truth)
    for runs, message in [
        ([], "no forecasts"),
        ([Forecasts({6: run.point(6)})], "longest horizon must be 16"),
        ([Forecasts({16: run.point(16)[1:]})], r"shape \(120, 16\)"),
        ([replace(run, levels=(0.5,))], "longest horizon"),
        ([run, random_forecasts(truth, levels=(0.5,))], "share their quantile levels"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            score(truth, LAYOUT, runs)
