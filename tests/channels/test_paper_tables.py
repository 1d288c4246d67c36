"""The figures of "Rethinking Cross-Channel Importance in Time-Series Forecasting", from the published files."""

import numpy as np
import pytest

import stresscast

SPLITS = {"ETTh1.csv": (8640, 2880, 2880), "ETTm1.csv.gz": (34560, 11520, 11520), "weather.csv.gz": None}
# Adjusted drift, its interval, the share of positive targets and adjusted rank drift, at 96, 192, 336 and 720.
TABLE_11 = {
    "ETTh1.csv": [
        "0.1905 0.0476 0.3810 0.4286 0.0571",
        "0.3333 0.0952 0.5714 0.5714 0.1959",
        "0.2857 0.0952 0.5714 0.4286 0.2408",
        "0.2857 0.0952 0.4762 0.5714 0.4041",
    ],
    "ETTm1.csv.gz": [
        "0.1905 0.0000 0.3810 0.2857 0.0857",
        "0.2857 0.0952 0.5714 0.4286 0.0041",
        "0.3333 0.0952 0.5714 0.5714 0.3306",
        "0.2857 0.0952 0.4762 0.5714 0.4367",
    ],
    "weather.csv.gz": [
        "0.4603 0.2619 0.6429 0.7619 0.1159",
        "0.3889 0.1984 0.5635 0.7619 0.1140",
        "0.3413 0.1270 0.5635 0.7143 0.1046",
        "0.0794 -0.0238 0.1905 0.3810 -0.0453",
    ],
}
TABLE_13 = {
    "ETTh1.csv": "0.8783 1.9576 15.1233 17.2641",
    "ETTm1.csv.gz": "1.1934 0.6612 2.9182 9.4491",
    "weather.csv.gz": "-1.3256 0.8131 0.7264 -3.7116",
}


def printed(*figures):
    return " ".join(f"{figure:.4f}" for figure in figures)


def selection_only(path, **settings):
    return stresscast.channels(path, models=[], shown_targets=1, shown_sources=2, gates=False, **settings)


@pytest.fixture(scope="module")
def studies(real_data):
    return {name: selection_only(real_data / name, split=split, as_is=True) for name, split in SPLITS.items()}


@pytest.mark.parametrize("name", SPLITS)
def test_table_11(studies, name):
    for result, expected in zip(studies[name].horizons, TABLE_11[name], strict=True):
        drift, rank_drift = result.related.drifts[0], result.related.rank_drift.value
        low, high = drift.adjusted.low, drift.adjusted.high
        assert printed(result.drift, low, high, drift.positive_share, rank_drift) == expected


@pytest.mark.parametrize("name", SPLITS)
def test_table_13(studies, name):
    assert printed(*(result.adaptive_gain for result in studies[name].horizons)) == TABLE_13[name]


def test_cleaning_the_weather_file_turns_its_gains_into_losses(real_data):
    gains = [result.adaptive_gain for result in selection_only(real_data / "weather.csv.gz").horizons]
    assert np.round(gains, 2).tolist() == [-3.33, -0.94, -1.27, -2.61]


def test_overlap_and_wins_of_appendix_c(studies):
    useful = [result.useful for name in ("ETTh1.csv", "ETTm1.csv.gz") for result in studies[name].horizons]
    assert printed(*np.mean([(one.overlap, one.ridge.win_share) for one in useful], axis=0)) == "0.6964 0.2857"


def test_the_report_shows_how_fragile_the_largest_gain_is(studies, real_data):
    longest = studies["ETTh1.csv"].horizons[-1]
    ridge = longest.useful.ridge
    assert [round(loss, 3) for loss in (ridge.own_mse, ridge.shared_mse, ridge.adaptive_mse)] == [0.693, 1.261, 1.043]
    assert ridge.adaptive_gain.low < 0
    words = " ".join(finding.text for finding in longest.findings)
    assert "Own history alone does better than either" in words
    assert "One target, HULL, supplies all of the Adaptive gain" in words
    later = selection_only(real_data / "ETTh1.csv", split=SPLITS["ETTh1.csv"], lookback=97)
    assert round(later.horizons[-1].adaptive_gain, 2) == -2.00


@pytest.mark.parametrize(
    ("name", "channels", "rule"),
    [
        ("ETTh2.csv", 7, "'date'"),
        ("exchange_rate.txt.gz", 8, "no header"),
        ("AirQualityUCI.csv", 12, "-200"),
        ("Metro_Interstate_Traffic_Volume.csv", 5, "'weather_main'"),
    ],
)
def test_other_published_files_open_and_their_rules_are_repeated(real_data, name, channels, rule):
    study = stresscast.channels(real_data / name, horizons=[24], windows=32, gates=False)
    assert len(study.channels) == channels
    assert any(rule in note for note in study.notes)
