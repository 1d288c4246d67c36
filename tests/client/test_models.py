"""Every form of the last-value forecast scores as the reference forecaster does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import stresscast
from stresscast import Forecast, ForecastFailedError, InvalidInputError
from stresscast_forecasters.uploaded import export_onnx
from stresscast_generators import builtin_suite, draw_open, parse_suite
from tests.client.models import last_value, with_band

TWO_CHANNELS = """
name = "pair"
length = 200
context = 48
horizons = [2, 8]
seeds = [1, 2]

[[mechanisms]]
name = "coupling"
base = { kind = "var", matrix = [[0.5, 0.1], [0.0, 0.2]] }
shift = { kind = "var", matrix = [[0.5, 0.4], [0.0, 0.2]] }
"""


def on_frames(df, horizon):
    last = df.groupby("unique_id").y.last()
    leads = pd.DataFrame({"lead": range(1, horizon + 1)})
    return last.rename("point").reset_index().merge(leads, how="cross").sample(frac=1, random_state=0)


def on_polars(table: pl.DataFrame, h):
    return (
        table.group_by("unique_id")
        .agg(point=pl.col("y").last())
        .join(pl.DataFrame({"lead": range(1, h + 1)}), how="cross")
    )


class Fixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(1))
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, contexts, mask=None):
        return self.dropout(self.gain * contexts[:, -1:]).repeat_interleave(10, dim=1)


class WithHorizon(torch.nn.Module):
    def forward(self, contexts, length):
        return contexts[:, -1:].repeat_interleave(length, dim=1)


class Frozen:
    def predict(self, contexts, *, horizon):
        return last_value(contexts, horizon)


class Fitted(Frozen):
    def fit(self, history):
        assert not hasattr(self, "history")
        self.history = history


class FittedOnFrames:
    def fit(self, df):
        assert len(df) == 160 * df.unique_id.nunique()

    def predict(self, df, horizon):
        return on_frames(df, horizon)


FORMS = {
    "arrays": last_value,
    "lists": lambda contexts, horizon: last_value(contexts, horizon).tolist(),
    "no horizon": lambda contexts: last_value(contexts, 10),
    "any arguments": lambda *arguments: last_value(*arguments),
    "median": lambda contexts, horizon: Forecast(quantiles={np.float32(0.5): last_value(contexts, horizon)}),
    "samples": lambda contexts, horizon: Forecast(
        samples=np.stack([last_value(contexts, horizon) + offset for offset in (-2, 1, 1)], 1)
    ),
    "dictionary": with_band,
    "pandas": on_frames,
    "polars": on_polars,
    "pandas series": lambda df, h: on_frames(df, h).set_index(["unique_id", "lead"]).point,
    "reference": "tests.client.models:last_value",
    "parallel module": torch.nn.DataParallel(Fixed()),
    "module": Fixed(),
    "double module": Fixed().double(),
    "module with horizon": WithHorizon(),
    "predict": Frozen(),
    "class": Fitted,
    "fit on frames": FittedOnFrames(),
}


@pytest.fixture(params=["one channel", "two channels"])
def suite(request, small_suite):
    if request.param == "two channels":
        small_suite.write_text(TWO_CHANNELS)
    return small_suite


def assert_scores_as_naive(model, suite, **options):
    ours, naive = stresscast.evaluate(model, suite, **options), stresscast.evaluate("naive", suite)
    assert ours.summary.oracle_distance == pytest.approx(naive.summary.oracle_distance, rel=1e-6)
    assert ours.overall.delta_mse == pytest.approx(naive.overall.delta_mse, rel=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_is_taken_as_it_comes(form, suite):
    assert_scores_as_naive(FORMS[form], suite)


@pytest.mark.parametrize(("inputs", "axes"), [("univariate", 2), ("multivariate", 3)])
def test_inputs_fixes_the_number_of_axes(inputs, axes, suite):
    class Strict:
        def fit(self, history):
            assert history.ndim == axes - 1

        def predict(self, contexts, horizon):
            assert contexts.ndim == axes
            return with_band(contexts, horizon)

    assert_scores_as_naive(Strict().predict, suite, inputs=inputs)
    assert_scores_as_naive(Strict(), suite, inputs=inputs)


def test_a_frame_made_from_arrays_is_an_array(small_suite):
    assert_scores_as_naive(lambda x, h: pd.DataFrame(last_value(x, h)), small_suite)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_traced_module_is_called_without_a_horizon(small_suite):
    assert_scores_as_naive(torch.jit.trace(Fixed().eval(), torch.zeros(2, 48)), small_suite)


def test_levels_that_were_float32_are_the_round_ones(small_suite):
    def rounded(contexts, horizon):
        band = with_band(contexts, horizon)
        return band | {"quantiles": {float(np.float32(level)): ends for level, ends in band["quantiles"].items()}}

    assert stresscast.evaluate(rounded, small_suite).summary == stresscast.evaluate(with_band, small_suite).summary


def test_an_onnx_file_scores_as_its_module(small_suite, tmp_path):
    (tmp_path / "fixed.onnx").write_bytes(export_onnx(Fixed(), steps=48))
    assert_scores_as_naive(tmp_path / "fixed.onnx", small_suite)


def test_a_module_is_left_in_the_mode_it_came_in(small_suite):
    module = Fixed()
    module.dropout.eval()
    stresscast.evaluate(module, small_suite)
    assert (module.training, module.dropout.training) == (True, False)


@pytest.mark.parametrize("per_horizon", [False, True])
def test_each_history_is_fitted_once_and_serves_only_its_own_contexts(per_horizon, small_suite):
    fits = []

    class Checking:
        def remember(self, history, horizon=None):
            fits.append((history.tobytes(), horizon))
            self.history, self.horizon = history, horizon

        fit = remember if per_horizon else lambda self, history: self.remember(history)

        def predict(self, contexts, horizon):
            assert all(context[0] in self.history for context in contexts)
            assert self.horizon in (None, horizon)
            return last_value(contexts, horizon)

    stresscast.evaluate(Checking(), small_suite)
    histories = draw_open(parse_suite(small_suite.read_bytes())).histories.values
    horizons = (2, 8) if per_horizon else (None,)
    assert sorted(fits) == sorted((history.tobytes(), horizon) for history in histories for horizon in horizons)


def test_no_call_holds_a_future_or_two_contexts_of_one_seed():
    draw = draw_open(builtin_suite("discovery"), [1, 2])
    keys = {context.tobytes(): key for context, key in zip(draw.tasks.values, draw.truth.keys, strict=True)}
    calls = []

    def spy(contexts, horizon):
        calls.append([keys[context.tobytes()] for context in contexts])
        return last_value(contexts, horizon)

    stresscast.evaluate(spy, seeds=[1, 2])
    assert all(len({key.replicate for key in call}) == len(call) for call in calls)
    origins = [key.origin for call in calls for key in call]
    assert origins == sorted(origins)


@pytest.mark.parametrize(("longest_only", "asked"), [(False, {2, 8}), (True, {8})])
def test_each_horizon_is_asked_for_unless_the_longest_will_do(longest_only, asked, small_suite):
    seen = set()
    stresscast.evaluate(lambda x, h: seen.add(h) or last_value(x, h), small_suite, longest_only=longest_only)
    assert seen == asked


def test_samples_give_the_deciles(small_suite):
    offsets = np.linspace(-0.625, 0.625, 11)[:, None]
    sampled = stresscast.evaluate(lambda x, h: Forecast(samples=last_value(x, h)[:, None] + offsets), small_suite)
    assert sampled.summary.coverage == stresscast.evaluate(with_band, small_suite).summary.coverage
    assert 0 < sampled.summary.coverage < 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x, h: None, "returned no forecast"),
        (lambda x, h: last_value(x, h).T, r"shape \(8, 3\); expected \(contexts=3, leads=8\)"),
        (lambda x, h: last_value(x, h + 1), r"shape \(3, 9\)"),
        (lambda x, h: last_value(x, 8), "use longest_only=True"),
        (lambda x, h: np.zeros(h), "many contexts in one call"),
        (lambda df, h: df, "data frame for horizon 8 cannot be used.*a step of the context"),
        (lambda x: last_value(x, 7), r"shape \(3, 7\); expected \(contexts=3, leads=8\)"),
        (lambda x, h: (last_value(x, h), x), "not one array of real numbers"),
        (lambda x, h: last_value(x, h) * 1j, "not one array of real numbers"),
        (lambda x, h: last_value(x, h).astype(str), "not one array of real numbers"),
        (lambda x, h: last_value(x, h) * np.nan, r"task t_\w+ at lead 1 is nan"),
        (lambda x, h: np.ma.masked_all((len(x), h)), "at lead 1 is nan"),
        (lambda x, h: {"mean": x}, "the key 'mean'. Choose from: point, quantiles, samples"),
        (lambda x, h: Forecast(last_value(x, h), x), "must map each level"),
        (lambda x, h: Forecast(last_value(x, h), {90: last_value(x, h)}), "between 0 and 1"),
        (lambda x, h: Forecast(last_value(x, h), {"p90": last_value(x, h)}), "got 'p90'"),
        (lambda x, h: Forecast(samples=np.full((len(x), 3, h), np.inf)), "is inf"),
    ],
)
def test_a_wrong_answer_is_explained(model, message, small_suite):
    with pytest.raises(ForecastFailedError, match=message):
        stresscast.evaluate(model, small_suite)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (3, {}, "A model is a function"),
        (lambda h: 0, {}, "does not take the contexts first"),
        (lambda x, h, season: 0, {}, "also needs season"),
        (lambda x, y: 0, {}, "also needs y"),
        ("weights.pt", {}, "is a pickle"),
        (torch.nn.Linear, {}, "Pass an instance of Linear"),
        (last_value, {"inputs": "pandas"}, "no form of inputs 'pandas'. Choose from: arrays"),
        (last_value, {"point": "mode"}, "no kind of point 'mode'. Choose from: mean, median"),
        (last_value, {"seeds": 5}, "lists the seeds"),
        (last_value, {"batch": "discovery"}, "Give one or the other"),
        ("ar", {"longest_only": True}, "describe Python models"),
    ],
)
def test_a_wrong_model_or_option_is_explained(model, options, message, small_suite):
    with pytest.raises(InvalidInputError, match=message):
        stresscast.evaluate(model, small_suite, **options)
