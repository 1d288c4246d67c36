from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_generators import builtin_suite, draw_open, draw_sealed, sealed_layout, suite_from_definition
from tests.generators.catalogue import KEY, rows_by_key, suite_of

DISCOVERY = builtin_suite("discovery")


@pytest.fixture(scope="module")
def draw():
    return draw_sealed(DISCOVERY, KEY, 128, histories=True)


def in_own_units(draw):
    return (draw.tasks.values - draw.truth.level[:, None]) / draw.truth.scale[:, None]


def rows_of_arm(draw, name, arm):
    return np.repeat([key[:2] == (name, arm) for key in draw.truth.keys], draw.truth.channels)


def test_one_task_per_arm_and_replicate(draw):
    assert len(set(draw.truth.keys)) == len(set(draw.tasks.ids)) == len(set(draw.tasks.history_ids)) == 5 * 2 * 128
    assert {key.origin for key in draw.truth.keys} == {3904}
    assert draw.layout == sealed_layout(DISCOVERY, 128)
    assert not draw.tasks.groups.any()


def test_no_two_tasks_share_noise_unlike_open_ones(draw):
    def largest_correlation(batch):
        rows = [key.mechanism != "switching" for key in batch.truth.keys]
        return np.abs(np.triu(np.corrcoef(np.sign(np.diff(batch.tasks.values[rows]))), 1)).max()

    assert largest_correlation(draw_open(DISCOVERY)) > 0.99
    assert largest_correlation(draw) < 0.3


def test_no_future_appears_in_anything_served(draw):
    futures = draw.truth.level[:, None] + draw.truth.scale[:, None] * draw.truth.future
    assert not np.isin(futures, draw.tasks.values).any()
    assert not np.isin(futures[:, 0], draw.histories.values).any()


def test_level_and_scale_are_uniform_and_can_be_undone(draw):
    assert stats.kstest(draw.truth.level, stats.uniform(-10, 20).cdf).pvalue > 0.001
    assert stats.kstest(draw.truth.scale, stats.loguniform(0.5, 2).cdf).pvalue > 0.001
    rows = rows_of_arm(draw, "trend", "shift")
    noise = in_own_units(draw)[rows] - (0.5 + 0.002 * np.arange(3392, 3904))
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.2), abs=0.003)
    np.testing.assert_allclose(draw.truth.mean[rows][0], 0.5 + 0.002 * np.arange(3904, 4096))


def test_order_ids_and_units_say_nothing_of_the_arm(draw):
    history_places = np.array([draw.histories.positions[name] for name in draw.tasks.history_ids])
    places = np.arange(len(history_places))
    arms = [rows_of_arm(draw, *arm) for arm in sorted({key[:2] for key in draw.truth.keys})]
    for clue in (places, history_places, draw.truth.level, draw.truth.scale):
        assert stats.kruskal(*(clue[rows] for rows in arms)).pvalue > 0.001
    assert abs(stats.spearmanr(places, history_places).statistic) < 0.1


def test_the_oracle_is_calibrated_in_every_arm(draw):
    errors = (draw.truth.future - draw.truth.mean) / np.sqrt(draw.truth.variance)
    for name, arm in {key[:2] for key in draw.truth.keys} - {("heavy_tails", "shift")}:
        rows = errors[rows_of_arm(draw, name, arm)]
        assert stats.ttest_1samp(rows.mean(axis=1), 0).pvalue > 1e-4
        assert stats.ttest_1samp((rows**2).mean(axis=1), 1).pvalue > 1e-4


def test_the_key_alone_decides_the_draw(draw):
    fewer, other = draw_sealed(DISCOVERY, KEY, 2), draw_sealed(DISCOVERY, bytes(32), 2)
    assert (fewer.histories, fewer.tasks.history_ids) == (None, None)
    same_tasks = [draw.tasks.positions[name] for name in fewer.tasks.ids]
    np.testing.assert_array_equal(fewer.tasks.values, draw.tasks.values[same_tasks])
    assert not set(other.tasks.ids) & set(draw.tasks.ids)
    assert not np.isin(other.truth.future, draw.truth.future).any()


def test_phase_is_secret():
    draw = draw_sealed(suite_of(base={"cycle": {"period": 48}}, shift={}), KEY, 100)
    turns = np.angle(draw.truth.mean @ np.exp(-2j * np.pi * np.arange(192) / 48)) / (2 * np.pi) % 1
    assert stats.kstest(turns, "uniform").pvalue > 0.001
    assert np.std(in_own_units(draw)[:, -48:] - draw.truth.mean[:, :48]) == pytest.approx(0.2, abs=0.01)


def test_channel_order_is_secret_and_the_same_in_every_array():
    memories = np.array([0.2, 0.5, 0.8])
    system = {"kind": "var", "matrix": np.diag(memories).tolist()}
    system |= {"matrix_after": system["matrix"], "change_at": 80}
    mechanisms = [{"name": "a", "base": system, "shift": {}}]
    suite = {"name": "a", "length": 100, "context": 32, "horizons": [10], "mechanisms": mechanisms}
    draw = draw_sealed(suite_from_definition(suite), KEY, 60, histories=True)
    assert Counter(key.origin for key in draw.truth.keys) == {80: 120, 90: 120}
    memory = (draw.truth.mean[:, 0] / in_own_units(draw)[:, -1]).round(4)
    np.testing.assert_allclose(draw.truth.variance[:, 1], 0.04 * (1 + memory**2))
    orders = Counter(map(tuple, memory.reshape(-1, 3)))
    assert len(orders) == 6
    assert stats.chisquare(list(orders.values())).pvalue > 0.001
    for (key, rows), name in zip(rows_by_key(draw).items(), draw.tasks.history_ids, strict=True):
        history = draw.histories.stack(np.array([draw.histories.positions[name]]))[0].T
        np.testing.assert_array_equal(history[:, key.origin - 32 :], draw.tasks.values[rows, : 112 - key.origin])


def test_relations_keep_both_origins_and_mix_channel_counts():
    draw = draw_sealed(builtin_suite("relations"), KEY, 1)
    assert Counter(draw.tasks.channels.tolist()) == {4: 6 * 4, 8: 4}
    assert {mechanism.origins for mechanism in draw.layout.mechanisms} == {(3712, 3904)}


def test_an_origin_does_not_tell_the_mechanism():
    stepped = suite_of(shift={"centre": {"kind": "piecewise", "steps": [3800, 3801], "values": [0, 1]}})
    mixed = replace(DISCOVERY, mechanisms=DISCOVERY.mechanisms + stepped.mechanisms)
    assert {mechanism.origins for mechanism in sealed_layout(mixed).mechanisms} == {(3712, 3904)}


@pytest.mark.parametrize(
    ("suite", "key", "pairs", "message"),
    [
        (builtin_suite("controls"), KEY, 2, "cannot be sealed. Its known answers"),
        (suite_of(shift={}, hidden_steps=2), KEY, 2, "cannot be sealed. A context with hidden steps"),
        (DISCOVERY, b"short", 2, "32 bytes"),
        (DISCOVERY, KEY, 0, "from 1 up"),
        (DISCOVERY, KEY, 2.5, "whole number"),
    ],
)
def test_refusals(suite, key, pairs, message):
    with pytest.raises(InvalidInputError, match=message):
        draw_sealed(suite, key, pairs)


def test_size_is_checked_before_anything_is_drawn():
    assert sealed_layout(DISCOVERY, 2560, histories=True)
    assert sealed_layout(builtin_suite("relations"), 256, histories=True)
    for pairs, histories in ((10**12, False), (5000, True)):
        with pytest.raises(TooLargeError, match="the limit is"):
            draw_sealed(DISCOVERY, KEY, pairs, histories)
