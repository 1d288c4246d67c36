"""What holds for all five frozen forecasters."""

import gc
import weakref

import numpy as np
import pytest

from stresscast_domain.errors import InvalidInputError, UnavailableError
from stresscast_forecasters.foundation import frozen, loading
from tests.foundation.entries import MODELS, load, predict
from tests.foundation.tiny_checkpoints import contexts

pytestmark = pytest.mark.usefixtures("tiny_weights")
each_model = pytest.mark.parametrize("name", MODELS)


def afresh(forecaster, series, horizon):
    forecaster.loaded.remembered.clear()
    return forecaster.predict(series, horizon, None)[0].point


@each_model
@pytest.mark.parametrize("channels", [1, 3])
def test_no_context_influences_another(name, channels):
    forecaster, series = load(name), contexts(4, 96, channels)
    series[1] = np.abs(series[1])
    series[2] *= -1e6
    alone = np.concatenate([afresh(forecaster, context[None], 140) for context in series])
    scales = series.std(axis=1, keepdims=True)
    np.testing.assert_allclose(afresh(forecaster, series, 140) / scales, alone / scales, atol=1e-4)


@each_model
def test_only_chronos_lets_channels_inform_one_another(name):
    series = contexts(2, 96, channels=2)
    gap = np.abs(predict(name, series, 8).point[..., :1] - predict(name, series[..., :1], 8).point).max()
    assert gap > 1e-2 if name == "chronos-2" else gap < 1e-4


@each_model
def test_horizons_are_prefixes_exactly_where_declared(name):
    forecaster, series = load(name), contexts(2, 96)
    longest = afresh(forecaster, series, 192)
    gap = max(np.abs(afresh(forecaster, series, horizon) - longest[:, :horizon]).max() for horizon in (1, 24, 96))
    assert (gap < 1e-4) == forecaster.horizons_are_prefixes


def test_time_moe_gives_the_same_after_other_horizons_of_the_same_contexts():
    series = contexts(2, 64)
    forecaster = load("time-moe")
    first = afresh(forecaster, series, 24)
    afresh(forecaster, series, 96)
    np.testing.assert_array_equal(afresh(forecaster, series, 24), first)
    assert not np.allclose(afresh(forecaster, series[::-1], 24), first)


@each_model
def test_a_high_level_costs_no_precision_and_a_flat_context_stays_flat(name):
    series = contexts(2, 96) + 100
    np.testing.assert_allclose(predict(name, series + 1e9, 24).point - 1e9, predict(name, series, 24).point, atol=1e-3)
    np.testing.assert_allclose(predict(name, np.full((1, 96, 1), -7.5), 140).point, -7.5, atol=0.02)


def test_equal_contexts_and_the_mean_entry_are_not_computed_again(monkeypatch):
    computed, compute = [], frozen.forecast_rows

    def counted(network, series, *rest):
        computed.append(len(series))
        return compute(network, series, *rest)

    monkeypatch.setattr(frozen, "forecast_rows", counted)
    median, mean = load("timesfm"), load("timesfm-mean")
    series = contexts(3, seed=5)[[0, 1, 0, 2, 1]]
    (first,) = median.predict(series, 24, None)
    kept = np.array(first.quantiles)
    np.asarray(first.quantiles)[:] = 0
    (second,) = mean.predict(series, 24, None)
    assert computed == [3]
    np.testing.assert_array_equal(second.quantiles, kept)
    np.testing.assert_array_equal(second.point[2], second.point[0])


def test_memory_is_bounded_and_goes_with_the_last_forecaster(monkeypatch):
    monkeypatch.setattr(frozen, "REMEMBERED_BYTES", 3 * 24 * 8)
    forecaster, series = load("ttm"), contexts(10)
    np.testing.assert_allclose(afresh(forecaster, series, 24), forecaster.predict(series, 24, None)[0].point, atol=1e-5)
    assert len(forecaster.loaded.remembered) == 3

    loaded = weakref.ref(forecaster.loaded)
    del forecaster
    gc.collect()
    assert loaded() is None


@pytest.mark.parametrize(("name", "longest"), [("chronos-2", 256), ("timesfm", 1024)])
def test_a_horizon_beyond_the_checkpoint_is_refused(name, longest):
    assert predict(name, contexts(1), longest).point.shape == (1, longest, 1)
    with pytest.raises(InvalidInputError, match=f"at most {longest} steps; got {longest + 1}"):
        predict(name, contexts(1), longest + 1)


def test_without_the_hardware_precision_is_never_reduced(monkeypatch):
    monkeypatch.setattr(loading, "has_bfloat16", lambda device: False)
    assert load("timesfm", precision="auto").provenance()["precision"] == "float32"
    with pytest.raises(UnavailableError, match="no bfloat16"):
        load("timesfm", precision="bfloat16")


@pytest.mark.parametrize("name", ["chronos-2", "timesfm", "moirai", "time-moe"])
def test_with_the_hardware_reduced_precision_is_used_and_recorded(monkeypatch, name):
    monkeypatch.setattr(loading, "has_bfloat16", lambda device: True)
    reduced, full = load(name, precision="auto"), load(name)
    assert (reduced.provenance()["precision"], full.provenance()["precision"]) == ("bfloat16", "float32")
    series = contexts(3, 96)
    assert 0 < np.median(np.abs(afresh(reduced, series, 24) - afresh(full, series, 24))) < 0.02
