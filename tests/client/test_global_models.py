"""What a global model is fitted on, and what reports say about fitting. tests/libraries has the real libraries."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl

import stresscast
from stresscast.adapters import open_model
from stresscast.adapters.libraries import ADAPTERS
from stresscast.adapters.training import Unfitted, training_set
from stresscast_generators import builtin_suite, draw_open, draw_sealed, parse_suite
from tests.client.conftest import SMALL_SUITE
from tests.client.models import last_value


class Mean(stresscast.Forecaster):
    def __init__(self, value):
        self._value = value

    def predict(self, contexts, horizon, background):
        return np.full((len(contexts), horizon), self._value)


class GlobalMean(Unfitted):
    def __init__(self):
        self.fitted_on = []

    def fit(self, series, horizon):
        self.fitted_on.append(series)
        return Mean(series.values.mean())


def base_history_ids(draw):
    return sorted(
        {name for name, key in zip(draw.tasks.history_ids, draw.truth.keys, strict=True) if key.arm == "base"}
    )


def test_an_open_batch_gives_exactly_bases_histories():
    for name in ("discovery", "shocks", "relations"):
        draw = draw_open(builtin_suite(name), [1, 2])
        series = training_set(draw.tasks, draw.histories, draw.layout).series
        assert list(series.ids) == base_history_ids(draw)
        assert series.values.shape[1] <= min(key.origin for key in draw.truth.keys)


def test_a_server_fits_on_the_same_histories_once(user, name):
    here, there = GlobalMean(), GlobalMean()
    local = stresscast.evaluate(here, "discovery")
    served = stresscast.evaluate(there, name=name)
    (first,), (second,) = here.fitted_on, there.fitted_on
    assert first.ids == second.ids and np.array_equal(first.values, second.values)
    assert served.summary.mse == local.summary.mse


def test_a_sealed_batch_gives_all_histories_or_else_its_contexts():
    draw = draw_sealed(parse_suite(SMALL_SUITE), bytes(32), pairs=3, histories=True)
    chosen = training_set(draw.tasks, draw.histories, draw.layout)
    assert np.array_equal(chosen.series.values, draw.histories.values) and "both arms" in chosen.description
    draw = draw_sealed(parse_suite(SMALL_SUITE), bytes(32), pairs=3)
    assert np.array_equal(training_set(draw.tasks, None, draw.layout).series.values, draw.tasks.values)


def test_without_histories_only_unrelated_contexts_of_the_first_origin_are_seen():
    draw, model = draw_open(builtin_suite("discovery"), [1, 2, 3]), GlobalMean()
    with open_model(model) as opened:
        opened.run(draw.tasks, None, False)
    keys = [draw.truth.keys[draw.tasks.positions[name]] for name in model.fitted_on[0].ids]
    assert sorted((key.replicate, key.origin) for key in keys) == [(1, 3712), (2, 3712), (3, 3712)]


def test_histories_are_cut_at_the_earliest_origin_of_any_task():
    draw = draw_open(parse_suite(SMALL_SUITE))
    starts = np.full(len(draw.tasks.ids), 120)
    starts[-1] = 10
    series = training_set(replace(draw.tasks, starts=starts), draw.histories, None).series
    assert np.array_equal(series.values, draw.histories.values[:, : 10 + 48])


def test_a_function_that_fits_is_told_how_few_contexts_it_learns_from(small_suite):
    def pooled(contexts, horizon):
        line = np.polynomial.Polynomial.fit(contexts[:, :-1].ravel(), contexts[:, 1:].ravel(), 1)
        return line(last_value(contexts, horizon))

    report = stresscast.evaluate(pooled, small_suite)
    assert "learns from at most 3 of them" in report.about["fitting"]
    assert "learns from" in repr(report) and "learns from" in report.to_html()
    assert stresscast.evaluate(last_value, small_suite).about["fitting"] is None


def test_a_parameter_that_takes_either_kind_of_frame_gets_pandas(small_suite):
    given = set()

    def forecast(table: pd.DataFrame | pl.DataFrame, horizon):
        given.add(type(table))
        return last_value(table["y"].to_numpy().reshape(3, -1), horizon)

    stresscast.evaluate(forecast, small_suite)
    assert given == {pd.DataFrame}


def test_evaluating_a_function_imports_none_of_the_libraries(small_suite):
    code = "import sys, stresscast; stresscast.evaluate(lambda x, h: x[:, -h:], sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code, small_suite], text=True).split()
    assert "stresscast.adapters.libraries" in imported
    assert not {name.partition(".")[0] for name in ADAPTERS} & set(imported)
