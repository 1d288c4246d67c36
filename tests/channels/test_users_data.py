import json

import msgspec
import numpy as np
import onnx.parser
import pandas as pd
import pytest

import stresscast
from stresscast_channels import Study
from stresscast_figures.documents import study_html
from stresscast_forecasters.uploaded import OnnxForecaster
from tests.channels.samples import last_value, matrix

LIGHT = {"windows": 32, "donors": 2, "gates": False, "horizons": [2], "lookback": 16}


def shop(rows=700, step="D"):
    """Sales rise on a holiday and on the day of a promotion, and fall two days after a high price."""
    rng = np.random.default_rng(0)
    price, other, noise = rng.standard_normal((3, rows))
    holiday, offer = rng.random(rows) < 0.08, rng.choice(["none", "small", "large"], rows)
    return pd.DataFrame(
        {
            "date": pd.date_range("2001-01-01", periods=rows, freq=step),
            "sales": noise - 2 * np.roll(price, 2) + 5 * holiday + 2 * (offer == "large"),
            "price": price,
            "other": other,
            "holiday": np.where(holiday, rng.choice(["Easter", "May Day"], rows), ""),
            "offer": offer,
        }
    )


@pytest.mark.parametrize(
    ("rows", "step", "horizons"), [(100, "D", [1]), (120, "MS", [1, 3]), (156, "W", [1, 4]), (700, "D", [1, 7, 28])]
)
def test_a_short_series_gets_horizons_that_suit_it(rows, step, horizons):
    frame = shop(rows, step).assign(sales=lambda one: one.other / 2 - one.price.shift(1, fill_value=0))
    study = stresscast.channels(frame[["date", "sales", "price"]])
    assert [result.horizon for result in study.horizons] == horizons
    assert study.horizons[0].keep["sales"].names == ("price",) and f"to suit {rows} rows" in repr(study)
    json.dumps(study.to_dict(), allow_nan=False)


def lags(study):
    return {source.name: source.lag for source in study.horizons[0].keep["sales"].sources}


def test_holidays_are_known_ahead_and_other_categories_only_if_named():
    study = stresscast.channels(shop(), **LIGHT)
    assert lags(study) == {"price": 2, "holiday": 0} and study.channels == ("sales", "price", "other")
    assert stresscast.channels(shop(), split=(70, 10, 20), **LIGHT).horizons == study.horizons
    named = stresscast.channels(shop(), known_ahead=["offer"], **LIGHT)
    assert lags(named) == {"price": 2, "offer=large": 0}
    assert lags(stresscast.channels(shop()[["date", "sales", "holiday"]], **LIGHT)) == {"holiday": 0}
    with pytest.raises(stresscast.InvalidInputError, match=r"known ahead 'promo'.*holiday, offer="):
        stresscast.channels(shop(), known_ahead=["promo"], **LIGHT)


def test_a_measurement_that_is_named_holiday_is_not_read_ahead():
    mood, first, second = np.random.default_rng(0).standard_normal((3, 600))
    trips = pd.DataFrame({"Business": mood + first / 3, "Holiday": mood + second / 3})
    study = stresscast.channels(trips, **LIGHT)
    assert study.horizons[0].keep["Business"].names == () and "known ahead" not in repr(study)


def test_a_long_tables_column_is_known_ahead_in_every_series():
    rng, shared = np.random.default_rng(1), shop()[["date"]].assign(holiday=(shop().holiday != "").astype(int))
    stores = [shared.assign(store=name, price=rng.standard_normal(700)) for name in "AB"]
    table = pd.concat(stores).assign(sales=lambda one: 5 * one.holiday - one.price + rng.standard_normal(1400))
    (holiday,) = stresscast.channels(table, **LIGHT).horizons[0].keep["A/sales"].sources
    assert (holiday.lag, {holiday.name, *holiday.near_copies}) == (0, {"A/holiday", "B/holiday"})
    keep = stresscast.channels(table, known_ahead=["price"], **LIGHT).horizons[0].keep
    assert (keep["A/sales"].names, keep["B/sales"].names) == (("A/price",), ("B/price",))


def test_a_long_tables_categories_are_each_series_own_unless_all_share_them():
    rng, shared = np.random.default_rng(1), shop()[["date", "holiday"]]
    stores = [
        shared.assign(store=name, region=region, offer=rng.choice(["none", "small", "large"], 700))
        for name, region in (("A", "north"), ("B", "south"))
    ]
    table = pd.concat([stores[0], stores[1][20:]]).sample(frac=1, random_state=0)
    table["sales"] = 5 * (table.holiday != "") + 3 * (table.offer == "large") + rng.standard_normal(len(table))
    for asked in ("offer", "offer=large"):
        study = stresscast.channels(table, keys=["store"], known_ahead=["holiday", asked], **LIGHT)
        for store, keep in study.horizons[0].keep.items():
            assert {one.name: one.lag for one in keep.sources} == {"holiday": 0, f"{store}/offer=large": 0}
    assert not any("/region" in note for note in study.notes)


@pytest.mark.parametrize(("rows", "asked", "context"), [(100, None, 80), (200, None, 96), (200, 20, 20)])
def test_a_model_gets_its_usual_context_on_a_short_series(rows, asked, context):
    seen = set()

    def model(contexts, horizon):
        seen.add(contexts.shape[1])
        return last_value(contexts, horizon)

    study = stresscast.channels(shop(rows), model=model, **LIGHT | {"lookback": asked})
    assert seen == {context} and (f"get {context} rows of context" in repr(study)) == (asked is None)


@pytest.mark.parametrize(("output", "price"), [("n, 2", "int64 price = {1}"), ("n, 2, 1", "int64[1] price = {1}")])
def test_an_onnx_model_may_forecast_one_target(output, price):
    text = f"""
    <ir_version: 8, opset_import: ["": 17]>
    sales (double[n, 2, 3] context) => (double[{output}] point) <{price}, double slope = {{-2}}> {{
        prices = Gather <axis = 2> (context, price)
        point = Mul (prices, slope)
    }}"""
    with OnnxForecaster(onnx.parser.parse_model(text).SerializeToString()) as model:
        result = stresscast.channels(shop(), model=model, targets=["sales"], **LIGHT).horizons[0]
        with pytest.raises(stresscast.ForecastFailedError, match="name that as the study's only target"):
            stresscast.channels(shop(), model=model, **LIGHT)
    assert matrix(result, "used:model")[0, 1] > 50 and matrix(result, "used:model")[0, 2] == 0


def test_a_channels_own_name_stands_for_it_alone():
    study = stresscast.channels(shop().rename(columns={"other": "rival/price"}), known_ahead=["price"], **LIGHT)
    assert "Taken as known ahead, so that what is kept may read their future: price." in study.notes


def test_a_model_is_not_blamed_for_a_future_that_it_is_not_given():
    def best(contexts, horizon):
        return np.pad(-2 * contexts[:, -2:, 1], ((0, 0), (0, horizon - 2)))

    settings = LIGHT | {"horizons": [2, 64], "targets": ["sales"], "known_ahead": ["price"]}
    study = stresscast.channels(shop(), model={"best": best, "naive": last_value}, **settings)
    keeps = [result.keep["sales"] for result in study.horizons]
    assert [keep.names for keep in keeps] == [("price",), ("price",)]
    assert [[one.needed_but_unused for one in keep.mismatches] for keep in keeps] == [[(), ("price",)], [(), ()]]


class Regression:
    """Many inputs and one target: the first channel from all channels two rows before."""

    fitted_on = ()

    def fit(self, history):
        Regression.fitted_on += (len(history),)
        self.weights = np.linalg.lstsq(history[:-2], history[2:, 0], rcond=None)[0]

    def predict(self, contexts, horizon):
        return contexts[:, -2:] @ self.weights


def test_several_models_of_which_one_is_fitted_and_forecasts_one_target():
    Regression.fitted_on = ()
    study = stresscast.channels(shop(), model=[Regression(), last_value, last_value], targets=["sales"], **LIGHT)
    result = study.horizons[0]
    assert [one.model for one in result.used] == ["Regression", "last_value", "last_value-2", "ridge"]
    assert Regression.fitted_on == (490,) and matrix(result, "used:Regression")[0, 1] > 50
    assert [one.needed_but_unused for one in result.keep["sales"].mismatches] == [(), ("price",), ("price",)]
    with pytest.raises(stresscast.ForecastFailedError, match="name that as the study's only target"):
        stresscast.channels(shop(), model=Regression(), **LIGHT)
    with pytest.raises(stresscast.InvalidInputError, match="uses the name 'ridge' itself"):
        stresscast.channels(shop(), model={"ridge": last_value}, **LIGHT)


def test_a_model_gets_its_contexts_dates_whichever_channels_are_replaced():
    frame = shop().assign(sales=lambda one: one.date.dt.day.astype(float))

    class ByDate(stresscast.Forecaster):
        def predict(self, contexts, horizon, background):
            times = background.calendar.times(background.starts[:, None] + contexts.shape[1] + np.arange(horizon))
            return pd.DatetimeIndex(times.ravel()).day.to_numpy().reshape(times.shape)

    used = stresscast.channels(frame, model=ByDate(), targets=["sales"], **LIGHT).horizons[0].used[0]
    assert used.mse == pytest.approx(0) and not used.uses_other_channels


def test_a_study_saves_converts_and_draws(tmp_path):
    study = stresscast.channels(shop().rename(columns={"price": "<b>price"}), **LIGHT)
    assert study.to_frame().set_index("target").keep.to_dict() == {
        "sales": "<b>price; holiday",
        "<b>price": "",
        "other": "",
    }
    assert study.to_frame("source").lag.tolist() == [2, 0]
    pairs = study.to_frame("pair").set_index(["target", "source"])
    assert len(pairs) == 6 and pairs["used:ridge"].idxmax() == ("sales", "<b>price")
    assert pd.read_csv(study.save(tmp_path / "study.csv")).gain.tolist() == pytest.approx(
        study.to_frame().gain.tolist()
    )
    saved = json.loads(study.save(tmp_path / "study.json").read_text())
    assert msgspec.convert(saved, Study).horizons == study.horizons
    page = study._repr_html_()
    assert page.index("Channels to keep") < page.index("&lt;b&gt;price") < page.index("Related, useful and used")

    for result in saved["horizons"]:
        del result["keep"], result["soft"]
    as_first_released = msgspec.convert(saved, Study)
    assert "Channels to keep" not in study_html(as_first_released) and "To keep" not in repr(as_first_released)


def test_a_server_checks_settings_first_lists_channels_and_keeps_categories(embedded):
    owner, frame = embedded.account(), shop().rename(columns={"other": "a, b"})
    dataset = owner.post("/v1/datasets", content=frame.to_csv(index=False)).json()["id"]
    for settings, cause in [
        ({"horizons": [500]}, "this one has 700"),
        ({"targets": ["sale"]}, "Choose from: sales, price"),
        ({"donors": 1}, "from 2 to 64"),
        ({"block": 400}, "block must be at most"),
    ]:
        refusal = owner.post("/v1/studies", json={"dataset": dataset, "settings": settings})
        assert refusal.status_code == 422 and cause in refusal.json()["detail"]
    assert owner.get("/v1/studies").json()["total"] == 0
    assert 'name="settings.targets" value="a, b"' in owner.get("/channels").text

    started = owner.post("/v1/studies", json={"dataset": dataset, "settings": LIGHT}).json()
    study = owner.get(f"/v1/studies/{started['id']}?wait=60").json()["study"]
    assert [source["name"] for source in study["horizons"][0]["keep"]["sales"]["sources"]] == ["price", "holiday"]


def test_a_module_of_time_series_library_is_studied_at_its_own_context_length():
    torch = pytest.importorskip("torch")

    class FromPrice(torch.nn.Module):
        seq_len, label_len, pred_len = 24, 12, 2

        def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec):
            return -2 * x_enc[:, -2:, [1, 1, 1]]

    result = stresscast.channels(shop(), model=FromPrice(), targets=["sales"], **LIGHT).horizons[0]
    assert matrix(result, "used:model")[0, 1] > 50 and matrix(result, "used:model")[0, 2] == 0
