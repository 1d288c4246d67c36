import json

import numpy as np
import pytest
from statsmodels.tsa.seasonal import STL

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_generators import donor_suite, draw_open, draw_sealed, parse_suite
from tests.generators.catalogue import KEY, rows_by_key

STEPS = np.arange(2800)
SERIES = 50 + 0.01 * STEPS + 5 * np.sin(2 * np.pi * STEPS / 7) + np.random.default_rng(0).laplace(size=2800)


@pytest.fixture(scope="module")
def suite():
    return donor_suite("shop", SERIES, 7)


def test_each_seed_gets_its_own_block_of_robust_residuals(suite):
    residuals = STL(SERIES, period=7, seasonal=7, robust=True).fit().resid
    blocks = ((residuals - residuals.mean()) / residuals.std())[: 3 * 896].reshape(3, 896)
    draw, centre = draw_open(suite), 0.5 + 0.002 * np.arange(896)
    (layout,), rows = draw.layout.mechanisms, rows_by_key(draw)
    assert (layout.replicates, layout.origins, layout.has_oracle) == ((1101, 1102, 1103), (512, 704), False)
    for seed in layout.replicates:
        row = rows["real_noise", "shift", seed, 704].start
        window = np.concatenate([draw.tasks.values[row], draw.truth.future[row]])
        np.testing.assert_allclose(window, (centre + 0.2 * blocks[seed % 3])[192:], atol=1e-7)
        np.testing.assert_allclose(draw.truth.mean[row], centre[704:])


def test_the_definition_round_trips_as_json(suite):
    assert parse_suite(json.dumps(suite.definition())) == suite


def test_a_donor_cannot_be_sealed(suite):
    assert not suite.describe()["sealable"]
    with pytest.raises(InvalidInputError, match=r"cannot be sealed\. Real noise"):
        draw_sealed(suite, KEY, 2)


@pytest.mark.parametrize("seeds", [[1, 4], [1, 2, 3, 4]])
def test_seeds_may_not_share_a_block(suite, seeds):
    with pytest.raises(InvalidInputError, match="at most 3 consecutive seeds"):
        draw_open(suite, seeds)


@pytest.mark.parametrize(
    ("values", "period", "error", "message"),
    [
        (SERIES[:1000], 7, InvalidInputError, "needs 1,792 values"),
        (SERIES.reshape(2, -1), 7, InvalidInputError, "one series"),
        (np.where(STEPS == 9, np.nan, SERIES), 7, InvalidInputError, "value 10 is nan"),
        (SERIES, 1, InvalidInputError, "period must be"),
        (SERIES, 1000, InvalidInputError, "three periods"),
        (np.zeros(1800), 7, InvalidInputError, "no noise left"),
        (np.arange(1800) % 7 + 3.0, 7, InvalidInputError, "no noise left"),
        (np.zeros(400_001), 7, TooLargeError, "at most 400,000"),
        (np.zeros(300_000), 1440, TooLargeError, "values × period"),
    ],
)
def test_refusals(values, period, error, message):
    with pytest.raises(error, match=message):
        donor_suite("shop", values, period)


@pytest.mark.parametrize(
    ("file", "options", "seeds", "length"),
    [
        ("AirQualityUCI.csv", {"columns": "C6H6(GT)"}, 10, 899),
        ("Metro_Interstate_Traffic_Volume.csv", {"columns": "traffic_volume", "start": "2015-09-30"}, 5, 4096),
    ],
)
def test_the_papers_donors_give_a_seed_for_each_block_of_measured_values(real_data, file, options, seeds, length):
    from tests.formats.batches import read_donor

    series = read_donor((real_data / file).read_bytes(), **options)
    suite = donor_suite("donor", series.values[:, 0], series.period, filled=series.filled[:, 0])
    assert (len(draw_open(suite).tasks.ids), suite.length) == (seeds * 4, length)


def test_filled_values_give_no_noise():
    def residuals(values):
        (mechanism,) = donor_suite("shop", values, 7, filled=filled).definition()["mechanisms"]
        return np.array(mechanism["shift"]["innovation"]["residuals"])

    values, filled = np.random.default_rng(0).normal(size=2400), np.arange(2400) % 100 >= 80
    noise = residuals(np.where(filled, 0, values))
    np.testing.assert_array_equal(residuals(np.where(filled, 1e3, values)), noise)
    assert np.corrcoef(noise, values[~filled][: len(noise)])[0, 1] > 0.6
