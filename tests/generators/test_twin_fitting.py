"""What a twin finds in a series."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import co2
from statsmodels.regression.linear_model import burg

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_evaluator.scoring.losses import LOSSES
from stresscast_evaluator.scoring.oracle import Distribution
from stresscast_formats import read_each_series
from stresscast_generators import builtin_suite, draw_open, draw_sealed, parse_suite, resized, stored_suite
from stresscast_generators.streams import SeededStreams
from stresscast_generators.twins import fit_twin
from stresscast_generators.twins.noise import fit_memory
from tests.generators.catalogue import KEY, process_from


def dated(values, step="D", start="2015-01-01"):
    return pd.DataFrame(values, pd.date_range(start, periods=len(values), freq=step))


def fitted(data, **options):
    return fit_twin(read_each_series(data), **{"stresses": ()} | options)


def risks(process, origin):
    """B under each loss."""
    mean, variance, law = process.simulate(SeededStreams(range(8)), origin + 24).oracle(origin, 24)
    oracle = Distribution(*np.broadcast_arrays(mean, variance), law)
    levels = [np.reshape(DECILES if loss.of_quantiles else 0.5, (-1, 1, 1, 1)) for loss in LOSSES.values()]
    return [
        loss.expected(loss.best(at, oracle), at, oracle).mean()
        for loss, at in zip(LOSSES.values(), levels, strict=True)
    ]


KNOWN = {
    "two seasons and memory": builtin_suite("shocks").mechanisms[0].base,
    "a line": builtin_suite("discovery").mechanisms[0].shift,
    "heavy tails": process_from({"innovation": {"kind": "student_t", "df": 5}, "centre": {"slope": 0.001}}),
    "skew and a damped wave": process_from({"innovation": {"kind": "skew_normal", "shape": 6}, "memory": [1.2, -0.4]}),
    "two modes on an odd period": process_from(
        {"innovation": {"kind": "mixture", "weight": 0.3, "offset": 2}, "cycle": {"period": 37.3}}
    ),
    "long memory": process_from({"memory": [0.95]}),
}


@pytest.mark.parametrize("name", KNOWN)
def test_a_twin_of_a_known_process_has_its_risk_under_every_loss(name):
    twin = fitted(KNOWN[name].sample([1], 50_000)[0], horizon=24).suite.mechanisms[0].base
    assert risks(twin, twin.origin) == pytest.approx(risks(KNOWN[name], 500), rel=0.05)


def test_clear_memory_is_that_of_burgs_method():
    noise = process_from({"memory": [1.2, -0.5]}).sample([2], 5_000)[0, :, 0]
    assert fit_memory(noise, np.ones(len(noise)), 2)[0] == pytest.approx(burg(noise, 2, demean=False)[0], abs=1e-4)


def wave(count, period, size=1.0):
    return size * np.sin(2 * np.pi * np.arange(count) / period)


@pytest.mark.parametrize(
    ("step", "count", "periods"),
    [
        ("15min", 3_000, [96]),
        ("h", 3_000, [24, 168]),
        ("D", 1_100, [7, 365.25]),
        ("B", 300, [5]),
        ("W", 260, [365.25 / 7]),
        ("MS", 100, [12]),
        ("QS", 100, [4]),
        (None, 1_000, [17]),
        (None, 3_000, [24, 168]),
        ("D", 600, [7, 29.53]),
    ],
)
def test_seasons_come_from_the_calendar_and_the_values(step, count, periods):
    values = np.random.default_rng(3).normal(size=count) + 0.01 * np.arange(count)
    values += sum(wave(count, period, 2 / (1 + at)) for at, period in enumerate(periods))
    suite = fitted(dated(values, step) if step else values).suite
    assert suite.calendar.seasons == pytest.approx(periods, rel=0.01)


def test_noise_and_random_walks_get_hardly_any_season():
    noise = np.random.default_rng(4).normal(size=(400, 40))
    twin = fitted(dated(np.hstack([noise[:, :20], noise[:, 20:].cumsum(axis=0)])))
    assert sum(bool(one.seasons) for one in twin.fit) <= 2
    assert twin.suite.calendar.seasons == ()


def test_periods_replace_those_that_would_be_found():
    values = dated(wave(400, 7, 3) + np.random.default_rng(5).normal(size=400))
    assert fitted(values, periods=[30, 7]).suite.calendar.seasons == (30, 7)
    assert fitted(values, periods=[]).fit[0].seasons == ()


def test_a_twin_has_its_season_on_the_true_dates():
    frame = dated(np.random.default_rng(6).normal(size=500), start="2021-03-03")
    frame[0] += 20 * (frame.index.dayofweek == 5)
    draw = draw_open(fitted(frame).suite, range(30))
    for table in (draw.tasks, draw.histories):
        steps = table.starts[:, None] + np.arange(table.values.shape[1])
        saturdays = pd.DatetimeIndex(table.calendar.times(steps).ravel()).dayofweek == 5
        assert ((table.values.ravel() > 10) == saturdays).all()
    assert len(set(draw.tasks.starts % 7)) == 7


def test_missing_values_are_left_out_of_the_fit():
    random = np.random.default_rng(7)
    values = process_from({"memory": [0.5], "scale": {"sigma": 1}}).sample([7], 20_000)[0, :, 0] + wave(20_000, 24, 3)
    values[random.random(20_000) < 0.3] = np.nan
    (fit,) = fitted(dated(values, "h")).fit
    unit = (fit.values[1] - fit.values[0]) / (fit.knots[1] - fit.knots[0])
    # Carrying the last value forward would raise the memory to about 0.65.
    assert (fit.memory[0], fit.sigma * unit) == pytest.approx((0.5, 1), abs=0.04)
    assert np.ptp(fit.seasonal(np.arange(24))) * unit == pytest.approx(6, abs=0.2)


RANDOM = np.random.default_rng(15)


def counts(rate):
    return np.random.default_rng(8).poisson(rate * (1 + wave(1_500, 7, 0.6)))


@pytest.mark.parametrize(
    "values",
    [counts(0.15), 12 * counts(0.5), counts(40), counts(0.6) * np.random.default_rng(9).gamma(0.7, 5, 1_500)],
    ids=["rare", "packs", "many", "rain"],
)
def test_zeros_counts_and_the_floor_survive_every_stress(values):
    whole = (values % 1 == 0).all()
    suite = fitted(dated(values), stresses=None, context=28, horizon=3).suite
    plain = draw_open(fitted(dated(values)).suite, range(40)).tasks.values
    assert np.mean(plain == 0) == pytest.approx(np.mean(values == 0), abs=0.04)
    assert (plain.mean(), plain.std()) == pytest.approx((values.mean(), values.std()), rel=0.12)
    sealable = fitted(dated(values), stresses=["spike", "season_change", "units"], context=28, horizon=3).suite
    for draw in (draw_open(suite, range(4)), draw_sealed(sealable, KEY, 3, histories=True)):
        for drawn in (draw.tasks.values[~draw.tasks.has_gap], draw.histories.values, draw.truth.future):
            assert drawn.min() >= 0
            assert (drawn % 1 == 0).all() == whole


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.random(1_500) < 0.9,
        RANDOM.choice([2, 3, 4, 5], 1_500, p=[0.1, 0.1, 0.2, 0.6]),
        RANDOM.normal(80, 25, 1_500).clip(0, 100),
    ],
    ids=["yes or no", "ratings", "capped"],
)
def test_a_series_with_ends_keeps_them_and_its_shares(values):
    values = values.astype(float)
    drawn = draw_open(fitted(values).suite, range(20)).tasks.values
    near = 0.01 * np.ptp(values)
    assert np.mean((drawn > values.max() + near) | (drawn < values.min() - near)) < 0.002
    assert np.mean(drawn > values.max() - near) == pytest.approx(np.mean(values > values.max() - near), abs=0.03)


def test_a_rare_sale_is_not_in_the_file():
    values = np.zeros(400)
    values[10::60] = [1234, 876, 5612, 436, 77777, 195, 953]
    assert not np.isclose(np.array(fitted(values).fit[0].values)[:, None], values[10::60], atol=0.6, rtol=0).any()


def test_an_undated_frames_missing_values_keep_their_places():
    values = np.where(
        np.random.default_rng(16).random(2_000) < 0.05,
        np.nan,
        wave(2_000, 24, 10) + np.random.default_rng(17).normal(size=2_000),
    )
    assert fitted(pd.Series(values)).suite.calendar.seasons == (24,)


def test_a_gross_outlier_is_left_out_with_a_note():
    twin = fitted(np.append(1e6, 100 + np.random.default_rng(17).normal(size=1_000))[::-1])
    assert draw_open(twin.suite, range(5)).tasks.values.std() == pytest.approx(1, abs=0.1)
    assert "leaves out 1 of the values" in twin.notes[0]


def test_opening_hours_keep_their_season_and_their_dates():
    times = pd.date_range("2021-01-04", periods=24 * 200, freq="h")
    times = times[(times.hour >= 9) & (times.hour < 17) & (times.dayofweek < 6)]
    suite = fitted(
        pd.DataFrame(wave(len(times), 8, 3) + np.random.default_rng(17).normal(size=len(times)), times)
    ).suite
    assert suite.calendar.seasons == (8,)
    assert np.array_equal(stored_suite(suite.definition()).calendar.times(np.arange(len(times))), times)


def test_shops_that_open_on_different_days_line_up_and_one_with_other_hours_is_left_out():
    times = pd.date_range("2021-01-04", periods=24 * 70, freq="h")
    weekdays, random = times[times.dayofweek < 5], np.random.default_rng(18)
    own = {"old": weekdays, "new": weekdays[24 * 8 + 5 :], "always": times}
    shops = {name: pd.Series(9.0 * (at.dayofweek == 2) + random.normal(size=len(at)), at) for name, at in own.items()}
    twin = fitted(pd.concat(shops, names=["shop", "time"]).reset_index(name="sold"))
    assert "'always' skips other hours or days than most" in twin.notes[0]
    tasks = draw_open(twin.suite, range(10)).tasks
    days = pd.DatetimeIndex(tasks.calendar.times(tasks.starts[:, None] + np.arange(512)).ravel()).dayofweek
    assert pd.Series(tasks.values.ravel()).groupby(days).mean().tolist() == pytest.approx([0, 0, 9, 0, 0], abs=0.3)


def test_a_shorter_context_moves_a_change_of_the_noise():
    noisy = resized(
        fitted(np.random.default_rng(17).normal(size=300), stresses=["noise"]).suite, context=16
    ).mechanisms[-1]
    assert noisy.shift.origin - noisy.shift.since == noisy.shock.age == 8


def test_many_series_keep_their_own_units_and_count_alike():
    random, sizes = np.random.default_rng(10), [1, 30, 1_000]
    stores = [
        pd.DataFrame({"store": f"s{size}", "day": pd.date_range(f"2020-0{at + 1}-01", periods=300), "sold": sold})
        for at, size in enumerate(sizes)
        for sold in [size * (20 + wave(300, 7, 3) + random.normal(size=300))]
    ]
    draw = draw_open(fitted(pd.concat(stores)).suite, range(60))
    nearest = np.abs(np.log(draw.tasks.values.mean(axis=1)[:, None] / 20 / sizes)).argmin(axis=1)
    assert np.bincount(nearest) == pytest.approx([20, 20, 20], abs=2)
    assert draw.truth.variance.mean(axis=1) == pytest.approx(1, abs=0.15)
    assert draw.truth.scale / np.take(sizes, nearest) == pytest.approx(1, abs=0.2)


def test_the_file_holds_no_row_and_draws_the_same(tmp_path):
    values = np.exp(np.random.default_rng(11).normal(size=3_000) + wave(3_000, 7))
    suite = fitted(dated(values), stresses=["noise", "spike"]).suite
    text = suite.save(tmp_path / "twin.json").read_text()
    numbers = []
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    assert len(numbers) < len(values) / 5
    assert not np.isclose(np.array(numbers)[:, None], values, rtol=1e-7, atol=0).any()
    again = parse_suite(text)
    assert again.fingerprint == suite.fingerprint
    assert (draw_open(again, [1]).tasks.values == draw_open(suite, [1]).tasks.values).all()


def test_defaults_suit_the_step_and_the_length():
    noise = np.random.default_rng(12).normal(size=2_000)
    suites = [fitted(data).suite for data in (dated(noise, "h"), dated(noise), co2.load_pandas().data, noise[:100])]
    assert [(suite.context, *suite.horizons) for suite in suites] == [(512, 24), (112, 14), (156, 13), (50, 12)]
    assert suites[2].calendar.seasons == pytest.approx([52.18], abs=0.01)


@pytest.mark.parametrize("size", [1e-12, 1e13])
def test_extreme_values_are_given_in_a_stated_unit(size):
    suite = fitted(size * (5 + np.random.default_rng(13).normal(size=200))).suite
    unit = float(suite.description.rpartition("units of ")[2].rstrip(".").replace(",", ""))
    assert np.median(draw_open(suite, range(9)).tasks.values) * unit == pytest.approx(5 * size, rel=0.5)


def test_counts_stay_whole_beside_a_series_of_extreme_size():
    revenue = 1e11 * (5 + np.random.default_rng(13).normal(size=1_500))
    contexts = draw_open(fitted(dated(np.column_stack([counts(40), revenue]))).suite, range(20)).tasks.values
    sold = contexts[contexts.mean(axis=1) < 1_000]
    assert (sold % 1 == 0).all()
    assert sold.mean() == pytest.approx(40, rel=0.1)


NOISE = np.random.default_rng(14).normal(size=200)
UNEVEN = pd.DataFrame(NOISE, pd.Timestamp("2020") + pd.to_timedelta(np.exp(NOISE).cumsum().round(3), "D"))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (NOISE[:50], {}, "has 50 values, and a twin needs at least 80"),
        (np.ones(200), {}, "No channel ever changes"),
        (np.eye(1, 200, 7)[0], {}, "only 1 values that differ from the rest, and a twin needs at least 5"),
        (dated(np.arange(200.0) + wave(200, 7)), {}, "has no noise"),
        (UNEVEN, {}, "uneven times, and a twin needs a regular step. Resample"),
        (NOISE, {"periods": [150]}, "a period of 150 needs 300"),
        (NOISE, {"stresses": ["spikes"]}, "Did you mean 'spike'"),
        (NOISE, {"stresses": ["clock_change"]}, "needs a season, and none was found"),
    ],
)
def test_unfit_data_is_refused_with_what_would_be_needed(data, options, message):
    with pytest.raises(InvalidInputError, match=message):
        fitted(data, **options)
