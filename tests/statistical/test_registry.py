import subprocess
import sys

import pytest

from stresscast_domain.errors import InvalidInputError, UnavailableError
from stresscast_forecasters import registry


def test_a_name_has_one_spelling():
    choice = registry.parse(" Seasonal_Naive@seeds = 1, epochs=5")
    assert choice.name == "seasonal-naive@epochs=5,seeds=1"
    assert choice.settings == {"seeds": "1", "epochs": "5"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("arima", "no forecaster named 'arima'. Choose from: naive, "),
        ("ar@", "Settings are written as"),
        ("ar@lags", "got 'lags'"),
        ("ar@lags=1,lags=2", "'lags' appears twice"),
        ("ets@lags=3", "ets has no setting .lags.. It takes none"),
        ("a" * 201, "at most 200 characters"),
    ],
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises(InvalidInputError, match=message):
        registry.load(name)


def test_a_forecaster_stays_loaded_until_others_displace_it():
    first = registry.load("ar")
    assert registry.load("AR") is first
    registry.load("naive")
    registry.load("ets")
    assert registry.load("ar") is not first


@pytest.mark.parametrize(("name", "extra"), [("dlinear", "torch"), ("ttm", "foundation")])
def test_a_missing_extra_is_answered_with_its_command(name, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UnavailableError, match=rf"pip install .*\[{extra}\]"):
        registry.load(name)


@pytest.mark.parametrize(("name", "needs", "runs"), [("ar", False, 1), ("dlinear@seeds=2", True, 2)])
def test_a_loaded_forecaster_needs_what_its_listing_says(name, needs, runs):
    if needs:
        pytest.importorskip("torch")
    forecaster = registry.load(name)
    assert (forecaster.needs_histories, forecaster.runs) == (needs, runs)
    assert registry.parse(name).reference.needs_histories == needs


def test_listing_forecasters_imports_nothing_heavy():
    code = "import sys, stresscast_forecasters.registry; print({'torch', 'scipy', 'statsmodels'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
