import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import planted
from stresscast_channels import run_study
from stresscast_channels.keep.ridge import JointRidge, Task, judged_leads
from stresscast_channels.keep.scoring import gain_between, score
from stresscast_channels.keep.seasons import without_seasons
from stresscast_channels.keep.windows import Source, WindowMeans, own_windows
from stresscast_domain.study_settings import StudySettings
from tests.channels.samples import QUICK, coupled, last_value

LIGHT = QUICK | {"models": [], "gates": False}


def draws(systems):
    return [system(np.random.default_rng(seed), 2000, 8) for system in systems for seed in range(500, 505)]


def test_planted_drivers_are_kept_with_their_lags_and_copies():
    counts, lags, copies = [], [], []
    for draw in draws(planted.DRIVEN):
        keep = planted.kept_sources(draw.values, (1,))[0]["0"]
        counts.append(planted.tally(draw, set(map(int, keep.names))))
        for source in keep.sources:
            for group, lag in (driver for driver in draw.drivers if int(source.name) in driver[0]):
                lags.append(source.lag == lag)
                copies.append({int(name) for name in (source.name, *source.near_copies)} == group)
    right, kept, drivers = np.sum(counts, axis=0)
    assert min(right / kept, right / drivers, np.mean(lags), np.mean(copies)) >= 0.9


def test_unrelated_channels_are_not_kept():
    empty = [not planted.kept_sources(draw.values, (4,))[0]["0"].sources for draw in draws(planted.UNRELATED)]
    assert np.mean(empty) >= 0.9


def test_only_a_true_season_is_taken_out():
    noise = np.random.default_rng(0).standard_normal((1500, 20))
    noise[:, 10:] = noise[:, 10:].cumsum(axis=0)
    filled = np.zeros(noise.shape, dtype=bool)
    np.testing.assert_array_equal(without_seasons(noise, filled, 1050), noise)
    seasonal = noise + 3 * np.sin(2 * np.pi * np.arange(1500) / 52.18)[:, None] * (np.arange(20) < 10)
    assert np.square(without_seasons(seasonal, filled, 1050) - noise)[1200:, :10].mean() < 0.1


def plain_errors(values, filled, source, fitting, judging, lead):
    windows = own_windows(0, 16, 7, lead) + source.windows(lead)
    parts = [part[~filled[part + lead - 1]] for part in (fitting, judging)]
    x, new = (np.array([[1, *(values[o + a : o + b, c].mean() for c, a, b in windows)] for o in p]) for p in parts)
    weights = np.linalg.solve(x.T @ x + np.diag([0] + [0.5] * len(windows)), x.T @ values[parts[0] + lead - 1, 0])
    return np.square(new @ weights - values[parts[1] + lead - 1, 0])


def small_task(horizon, filled_share):
    values = coupled(400, 3)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    filled = np.random.default_rng(0).random(400) < filled_share
    return values, filled, Task(0, horizon, 16, 7, values[:, 0], filled, np.full(3, 0.5))


def test_held_out_errors_equal_those_of_plain_fits():
    values, filled, task = small_task(3, 0.1)
    sources, origins = [Source(1, 5, False), Source(2, 2, False)], np.arange(16, 296)
    block = origins[70:105]
    apart = origins[(origins <= block[0] - 3) | (origins >= block[-1] + 3)]
    shares = [
        plain_errors(values, filled, sources[1], apart, block, k).sum() / (~filled[origins + k - 1]).sum()
        for k in (1, 2, 3)
    ]
    held_out = JointRidge(task, sources, WindowMeans(values, origins, 16, 3)).held_out()
    assert held_out.errors([[1]])[0, 2] == pytest.approx(np.mean(shares))


@pytest.mark.parametrize(("filled_share", "known_ahead"), [(0, False), (0.1, False), (0.1, True)])
def test_every_leads_test_error_equals_that_of_a_plain_fit(filled_share, known_ahead):
    values, filled, task = small_task(12, filled_share)
    source, training, test = Source(2, 2, known_ahead), np.arange(16, 100), np.arange(350, 380)
    shares = score(task, [source], *(WindowMeans(values, origins, 16, 12) for origins in (training, test)))
    expected = [plain_errors(values, filled, source, training, test, lead).mean() for lead in range(1, 13)]
    np.testing.assert_allclose(shares.sum(axis=1), expected, rtol=1e-5)


@pytest.mark.parametrize("horizon", [1, 8, 9, 720])
def test_the_judged_leads_give_the_mean_of_a_line_and_of_a_step_over_all_leads(horizon):
    leads, weights = judged_leads(horizon, [20])
    assert (leads[0], leads[-1], weights.sum(), weights @ leads) == pytest.approx((1, horizon, 1, (horizon + 1) / 2))
    assert weights @ (leads <= 20) == pytest.approx(min(1, 20 / horizon))


def test_a_passing_effect_has_its_true_gain_and_worth_at_long_horizons():
    values = np.random.default_rng(0).normal(size=(12000, 2))
    values[:, 0] = 0.5 * values[:, 0] + np.roll(values[:, 1], 3)
    for horizon, keeps in zip((28, 96), planted.kept_sources(values, (28, 96)), strict=True):
        keep, true_gain = keeps["0"], 80 * 3 / horizon  # It removes 80% of the error at three leads.
        assert keep.gain.low < true_gain < keep.gain.high
        assert (keep.gain.value, keep.sources[0].worth) == pytest.approx((true_gain, true_gain), rel=0.05)


@pytest.mark.parametrize(("rows", "horizon"), [(16, 1), (40, 4), (100, 4)])
def test_the_gains_interval_covers_the_truth_on_a_short_test_period(rows, horizon):
    """A source halves the variance of heavy-tailed errors, and each origin scores the next `horizon` of them."""
    noise, effect = np.random.default_rng(0).standard_t(5, (2, 1500, rows + horizon - 1))
    before, after = (sliding_window_view(one**2, horizon, axis=1).mean(axis=2) for one in (noise + effect, noise))
    gains = [gain_between(*errors, rows, horizon) for errors in zip(before, after, strict=True)]
    assert 0.925 <= np.mean([gain.low < 50 < gain.high for gain in gains]) <= 0.975


@pytest.mark.parametrize("noise", [40, 10], ids=["no lag is found", "many lags tie"])
def test_a_source_that_acts_by_its_level_has_no_lag(noise):
    rng = np.random.default_rng(0)
    level = rng.standard_normal(3000).cumsum()
    values = np.column_stack([level + noise * rng.standard_normal(3000), level])
    (source,) = planted.kept_sources(values, (1,))[0]["0"].sources
    assert (source.lag, str(source)) == (None, "1 (no clear lag)")


def sales(rows=1500):
    """Sales follow price after 2 rows and adverts after 20. With both, a sixth of their variance is left."""
    price, adverts, other, noise, blur = np.random.default_rng(0).standard_normal((5, rows))
    target = noise - 2 * np.roll(price, 2) + np.roll(adverts, 20) + 4 * np.sin(np.arange(rows) * 2 * np.pi / 7)
    return np.column_stack([target, adverts, price, price + 0.2 * blur, other])


NAMES = ["sales", "adverts", "price", "list price", "other"]


def test_a_study_leads_with_what_to_keep_and_sets_it_against_each_model():
    def misled(contexts, horizon):
        return np.repeat(3 * contexts[:, -1:, 4] - 2 * contexts[:, -2:-1, 3], horizon, axis=1)

    settings = LIGHT | {"horizons": [1], "lookback": 32, "targets": ["sales"], "windows": 256}
    study = run_study(sales(), NAMES, settings, model={"misled": misled, "naive": last_value})
    keep = study.horizons[0].keep["sales"]
    found = [(source.name, source.lag, source.near_copies) for source in keep.sources]
    assert found == [("price", 2, ("list price",)), ("adverts", 20, ())]
    assert [source.worth for source in keep.sources] == pytest.approx([80, 50], abs=5)
    assert keep.gain.low < 100 * 5 / 6 < keep.gain.high < keep.gain.low + 15
    target = sales()[:, 0]
    beyond_season = (target - 4 * np.sin(np.arange(1500) * 2 * np.pi / 7))[1200:].var() / target[:1050].var()
    assert keep.own_mse == pytest.approx(beyond_season, rel=0.05) and keep.all_mse == pytest.approx(keep.mse, rel=0.1)
    mismatches = [(one.model, one.needed_but_unused, one.used_but_not_needed) for one in keep.mismatches]
    assert mismatches == [("misled", ("adverts",), ("other",)), ("naive", ("price", "adverts"), ())]
    answer = "For sales, keep price (lag 2, interchangeable with list price), then adverts (lag 20)."
    assert 0 < repr(study).index(answer) < repr(study).index("Related:")
    assert list(study.to_dict()["horizons"][0])[:2] == ["horizon", "keep"]


def test_a_passing_effect_is_read_only_at_its_leads():
    (keep,) = planted.kept_sources(sales()[:, [0, 2]], (48,))
    assert [(source.lag, source.last_lead) for source in keep["0"].sources] == [(2, 3)]


def test_the_choice_sees_no_test_row_and_no_filled_label():
    values = sales()
    other = values.copy()
    other[1050:] = other[1050:][::-1]
    first, second = (run_study(one, NAMES, LIGHT).horizons[0].keep["sales"] for one in (values, other))
    assert first.sources == second.sources and first.mse != second.mse

    # Where it is filled, the target copies a source exactly. Scored, that would make the source look useful.
    values = np.random.default_rng(1).standard_normal((1500, 3))
    filled = np.zeros(values.shape, dtype=bool)
    filled[:, 0] = np.arange(1500) % 50 >= 30
    values[:, 0] = np.where(filled[:, 0], np.roll(values[:, 1], 2), values[:, 0])
    assert run_study(values, None, LIGHT).horizons[0].keep["0"].names == ("1",)
    assert run_study(values, None, LIGHT, filled=filled).horizons[0].keep["0"].names == ()


def test_a_driver_is_found_among_many_channels():
    values = np.random.default_rng(2).standard_normal((1200, 100))
    values[:, 0] += 0.6 * np.roll(values[:, 90], 9)
    keep = planted.kept_sources(values, (2,))[0]["0"]
    assert [(source.name, source.lag) for source in keep.sources] == [("90", 9)] and keep.all_mse is None


def test_a_driver_is_kept_rather_than_its_delayed_copies():
    """The copies fit as well one step ahead, but give less warning."""
    noise, price = np.random.default_rng(0).standard_normal((2, 900))
    values = np.column_stack([noise + 2 * np.roll(price, 10), np.roll(price, 7), price, np.roll(price, 1)])
    for keeps in planted.kept_sources(values, (1, 10)):
        assert [(source.name, source.lag) for source in keeps["0"].sources] == [("2", 10)]
        assert keeps["0"].gain.value == pytest.approx(80, abs=6)


def test_the_summary_says_where_the_test_rows_do_not_confirm_the_choice():
    values = np.random.default_rng(0).standard_normal((1000, 3))
    values[1:, 1] += values[:-1, 0]
    values[1:700, 2] += values[:699, 0]  # only in the training rows
    study = run_study(values, ["driver", "lasting", "passing"], StudySettings(horizons=(1,), models=(), gates=False))
    assert "targets: lasting, passing. The test rows do not confirm it for passing." in " ".join(str(study).split())
