from dataclasses import replace

import numpy as np
import pytest

from stresscast_channels import hierarchical_mean, run_study
from stresscast_channels.data.features import history_features
from stresscast_channels.measures import utility
from stresscast_channels.measures.estimates import gain_with_interval
from stresscast_channels.measures.useful import Endpoints
from stresscast_channels.measures.utility import lead_utility
from tests.channels.samples import QUICK, coupled, prepared


def summaries(values, origins, channels):
    def summary(history):
        return [history[-1], history[-3:].mean(), history[-12:].mean(), history[-1] - history[-12]]

    return np.array([np.concatenate([summary(values[:origin, one]) for one in channels]) for origin in origins])


def ridge(inputs, labels, penalty, intercept=True):
    """By least squares on an augmented table, which shares nothing with the normal equations."""

    def padded(rows):
        return np.column_stack([rows, np.full(len(rows), float(intercept))])

    prior = np.sqrt(penalty) * np.eye(inputs.shape[1], inputs.shape[1] + 1)
    zeros = np.zeros((len(prior), *labels.shape[1:]))
    weights = np.linalg.lstsq(np.vstack([padded(inputs), prior]), np.concatenate([labels, zeros]), rcond=None)[0]
    return lambda rows: padded(rows) @ weights


def errors_before_and_after(own, other, labels):
    """Rows with a label that is NaN are not fitted."""
    cut = int(0.7 * len(own) + 1e-9)
    rows = np.flatnonzero(~np.isnan(labels[:cut]).reshape(cut, -1).any(axis=1))
    residuals, left = (part - ridge(own[rows], part[rows], 1e-3)(own) for part in (labels, other))
    corrected = residuals - ridge(left[rows], residuals[rows], 1e-2, intercept=False)(left)
    return residuals[cut:], corrected[cut:]


def saving(errors, power):
    before, after = (np.nanmean(np.abs(part) ** power, axis=0).mean() for part in errors)
    return 100 * (1 - after / before)


@pytest.mark.parametrize("filled_share", [0, 0.2])
@pytest.mark.parametrize("targets", [[0, 1, 2, 3, 4], [4, 1]])
def test_utility_matches_a_loop_of_fits_even_for_a_duplicate_channel(targets, filled_share, monkeypatch):
    monkeypatch.setattr(utility, "_TARGETS_AT_ONCE", 2)
    values = coupled()
    values[:, 3] = 2 * values[:, 1]
    filled = np.random.default_rng(0).random(values.shape) < filled_share
    series = replace(prepared(values)[0], filled=filled)
    training = series.training
    origins, targets = np.arange(16, 320), np.array(targets)
    endpoint = Endpoints.at(series, origins, [2, 6]).utility(targets)
    by_lead = lead_utility(history_features(training, origins), training, origins, targets, 40, filled)
    features = [summaries(training, origins, [channel]) for channel in range(5)]
    for row, target in enumerate(targets):
        assert np.isnan(endpoint[:, row, target]).all()
        for source in set(range(5)) - {target}:
            labels = np.where(filled[: len(training)], np.nan, training)[origins + np.arange(40)[:, None], target]
            errors = np.stack([errors_before_and_after(features[target], features[source], one) for one in labels], -1)
            at = row, source
            assert endpoint[1][at] == pytest.approx(saving(errors[..., 5], 2), abs=1e-7)
            assert by_lead.at_offset(3)[at] == pytest.approx(saving(errors[..., 2], 2), abs=1e-7)
            assert by_lead.mse(6)[at] == pytest.approx(saving(errors[..., :6], 2), abs=1e-7)
            assert by_lead.mae(40)[at] == pytest.approx(saving(errors, 1), abs=1e-3)


def test_selection_gates_and_caps_match_a_loop():
    values = coupled(channels=6, seed=3)
    study = run_study(values, None, QUICK | {"models": [], "budget": 2})
    scaled = prepared(values)[0].values
    training, test, horizons = np.arange(16, 625), np.arange(720, 895), (2, 6)
    table = summaries(scaled, np.arange(16, 895), range(6)).reshape(-1, 6, 4)

    def losses(target, fitting, judging, cap=5):
        """Own, Shared and Adaptive MSE at horizon 6."""
        closeness = np.abs(np.corrcoef(table[fitting - 16, :, 0].T)[target])
        sources = np.argsort(-closeness)[1 : cap + 1]
        labels = scaled[fitting[:, None] + np.array(horizons) - 1, target]
        own = table[fitting - 16, target]
        errors = [np.array(errors_before_and_after(own, table[fitting - 16, one], labels)) for one in sources]
        scores = np.array([[saving(pair[..., index], 2) for pair in errors] for index in range(2)])
        result = []
        for chosen in ([], sources[np.argsort(-scores.mean(axis=0))[:2]], sources[np.argsort(-scores[1])[:2]]):
            inputs = table[:, [target, *sorted(chosen)]].reshape(len(table), -1)
            forecast = ridge(inputs[fitting - 16], labels[:, 1], 1e-3)(inputs[judging - 16])
            result.append(np.mean((forecast - scaled[judging + 5, target]) ** 2))
        return result

    useful = study.horizons[1].useful
    own, shared, adaptive = np.transpose([losses(target, training, test) for target in range(6)])
    reported = [(gain.own_mse, gain.shared_mse, gain.adaptive_mse) for gain in useful.ridge.by_target]
    np.testing.assert_allclose(np.transpose(reported), [own, shared, adaptive], rtol=1e-9)

    blocks = np.array_split(training, 5)
    past = np.array([[losses(i, np.concatenate(blocks[:k]), blocks[k]) for i in range(6)] for k in range(1, 5)])
    gains = past[..., 1] - past[..., 2]
    rolling = (np.median(gains, axis=0) > 0) & ((gains > 0).sum(axis=0) >= 3)
    assert rolling.any() and not rolling.all()
    for gate, gain in ((rolling, useful.gates.rolling_gain), (gains[-1] > 0, useful.gates.last_window_gain)):
        assert gain == pytest.approx(100 * (1 - np.where(gate, adaptive, shared).sum() / shared.sum()))

    _, shared, adaptive = np.sum([losses(target, training, test, cap=4) for target in range(6)], axis=0)
    capped = useful.sensitivity.cap_gains[0]
    assert (capped.candidates, capped.adaptive_gain) == (4, pytest.approx(100 * (1 - adaptive / shared)))
    asked = run_study(values, None, QUICK | {"models": [], "budget": 2, "candidates": 4})
    assert asked.horizons[1].adaptive_gain == pytest.approx(capped.adaptive_gain)


def test_the_interval_reaches_zero_when_one_target_or_one_period_supplies_the_gain():
    before = np.ones((7, 10))
    for part in (np.s_[0], np.s_[:, 0]):
        after = before.copy()
        after[part] = 0.1
        assert gain_with_interval(before, after, 0).low == 0
    assert gain_with_interval(before, 0.9 * before, 0).low == pytest.approx(10)


def test_the_hierarchical_bootstrap_does_not_take_seeds_for_horizons():
    # Four horizons with fifty equal seeds each are four observations: the interval is that of a binomial of four.
    estimate = hierarchical_mean([np.repeat([[0.0], [0], [1], [1]], 50, axis=1)], seed=0)
    assert (estimate.value, estimate.low, estimate.high) == (0.5, 0, 1)
    across = hierarchical_mean([np.zeros((4, 5)), np.ones((2, 3))], seed=0)
    assert (across.value, across.low, across.high) == (0.5, 0, 1)
