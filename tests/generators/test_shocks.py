"""Shocks, memory, seasons and ranges, against plain loops and arithmetic."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from stresscast_domain.arrays import Forecasts
from stresscast_domain.errors import InvalidInputError
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_forecasters import registry
from stresscast_forecasters.runner import run_forecaster
from stresscast_generators import (
    builtin_suite,
    commitment,
    draw_open,
    draw_sealed,
    informed_forecast,
    parse_suite,
    resized,
    sealed_layout,
    stored_suite,
    verify_sealed,
)
from stresscast_generators.streams import SeededStreams
from tests.generators.catalogue import KEY, process_from, rows_by_key

SHOCKS = draw_open(builtin_suite("shocks"), [1])
# √B of an AR(1) with coefficient 0.7 over 48 leads.
UNIT = np.mean((1 - 0.49 ** np.arange(1, 49)) / 0.51) ** 0.5
HEAD = 'name = "own"\nlength = 200\ncontext = 32\nhorizons = [8]\nseeds = [1, 2]\n'


def change(name):
    """Shift minus Base, over the context and then the future. The oracle's mean must move as the future does."""
    mechanism = next(one for one in SHOCKS.layout.mechanisms if one.name == name)
    base, shift = (rows_by_key(SHOCKS)[mechanism.key(arm, 1, 3904)].start for arm in ("base", "shift"))
    truth, path = SHOCKS.truth, np.hstack([SHOCKS.tasks.values, SHOCKS.truth.future])
    np.testing.assert_allclose(
        truth.future[shift] - truth.mean[shift], truth.future[base] - truth.mean[base], atol=1e-12
    )
    return path[shift] - path[base], path[base]


def test_each_shock_does_what_its_name_says():
    step, base = np.arange(-512, 48), change("gap_1")[1]
    seasons = builtin_suite("shocks").mechanisms[0].base.simulate(SeededStreams([1]), 4096).seasons[0, 0]
    expected = {
        "level_shift_2_down": -2 * UNIT * (step >= -6),
        "recovery_96_up": 4 * UNIT * (step >= -96),
        "trend_break_1_up": UNIT * (step + 25).clip(0) / 48,
        "season_change_1_down": -seasons[3904 + step] * (step >= -48),
        "clock_change_2_up": (seasons[3902 + step] - seasons[3904 + step]) * (step >= -48),
        "spike_8_up": 8 * UNIT * (step == -1),
        "stuck_3": (base[508] - base) * np.isin(step, [-3, -2, -1]),
        "gap_6": np.where((step >= -6) & (step < 0), np.nan, 0),
        "units_10_factor": 9 * base * (step < 0),
        "units_10_offset": 10 * UNIT * (step < 0),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(change(name)[0], values, atol=1e-12, err_msg=name)


def test_shocks_is_small_and_trains_on_base_alone():
    suite = builtin_suite("shocks")
    assert len(SHOCKS.layout.sweeps) == 12
    assert len(SHOCKS.tasks.ids) * len(suite.mechanisms[0].seeds) * len(suite.horizons) <= 2500
    assert len(SHOCKS.histories.ids) == 1
    contexts = SHOCKS.tasks.values[[row.start for key, row in rows_by_key(SHOCKS).items() if "noise" in key.mechanism]]
    assert (np.ptp(contexts, axis=0) > 0).tolist() == [False] * 416 + [True] * 96


def test_memory_and_seasons_follow_a_plain_loop():
    cycle = {"kind": "seasons", "periods": [4, 6], "amplitudes": [1, 10], "shapes": [[0, 2], [1, 0, 0, 0, 0, 0]]}
    path = process_from({"memory": [0.5, -0.3], "cycle": cycle}).sample([3], 24)[0, :, 0]
    noise = [0.0, 0.0]
    for shock in 0.2 * np.random.default_rng(3).standard_normal(24):
        noise.append(0.5 * noise[-1] - 0.3 * noise[-2] + shock)
    np.testing.assert_allclose(path - noise[2:], np.tile([0, 1, 2, 1], 6) + np.tile([10, 0, 0, 0, 0, 0], 4), atol=1e-12)


def test_each_path_draws_its_parameters_and_its_oracle_knows_them():
    table = {
        "centre": {"intercept": {"low": -5, "high": 5}},
        "scale": {"sigma": {"low": 0.1, "high": 10, "log": True}},
        "innovation": {"kind": "student_t", "df": {"low": 5, "high": 9, "points": 3}},
    }
    simulation = process_from(table).simulate(SeededStreams(range(400)), 24)
    mean, variance, law = simulation.oracle(4, 20)
    assert stats.kstest(mean[:, 0, 0], stats.uniform(-5, 10).cdf).pvalue > 0.001
    assert stats.kstest(variance[:, 0, 0] ** 0.5, stats.loguniform(0.1, 10).cdf).pvalue > 0.001
    assert {one.df for one in law.laws} == {5, 7, 9}
    shares = law.cdf((simulation.values[..., 4:] - mean) / np.sqrt(variance))
    assert stats.kstest(shares.ravel(), "uniform").pvalue > 0.001
    # A path that stops at the origin has the same oracle, so the oracle has not seen the future.
    process = process_from({"memory": [{"low": 0, "high": 0.9}]})
    long, short = (process.simulate(SeededStreams([1, 2]), length).oracle(20, 1).mean for length in (60, 21))
    np.testing.assert_array_equal(long, short)


def test_a_stored_shift_does_not_inherit_what_it_took_away():
    suite = parse_suite(HEAD + 'base.memory = [0.5]\n[[mechanisms]]\nname = "forgets"\nshift.memory = []')
    assert stored_suite(suite.definition()).mechanisms[0].shift.memory == ()


def test_wild_verifies_is_balanced_and_defeats_the_informed_forecaster():
    suite = builtin_suite("wild")
    draw = draw_sealed(suite, KEY, 12)
    assert np.isfinite(draw.tasks.values).all()
    scorer, informed = Scorer(draw.truth, draw.layout), informed_forecast(draw.tasks.values, 192, "sealed")
    runs = [run_forecaster(registry.load("ar"), draw.tasks, None), [Forecasts({192: informed})]]
    plain, tailored = (build_report(scorer.score(run), draw.layout) for run in runs)
    assert plain.summary.oracle_distance < 0.8 * tailored.summary.oracle_distance
    distances = np.sort(
        np.mean(
            (runs[0][0].point(24) - draw.truth.level[:, None]) / draw.truth.scale[:, None] - draw.truth.mean[:, :24],
            axis=1,
        )
        ** 2
    )
    assert distances[-len(distances) // 100 :].sum() < 0.25 * distances.sum()
    small = draw_sealed(suite, KEY, 1, histories=True)
    assert verify_sealed(KEY, stored_suite(suite.definition()), small, commitment(KEY, suite, small)).ok


def test_no_few_tasks_of_wild_outweigh_the_rest():
    weights = Counter()
    for mechanism in sealed_layout(builtin_suite("wild"), 1).mechanisms:
        weights.update(dict.fromkeys(mechanism.task_keys(), len(mechanism.horizons)))
    assert max(weights.values()) / weights.total() < 0.07


def test_sealed_units_show_neither_the_risk_nor_the_true_level():
    wild = builtin_suite("wild")
    draw = draw_sealed(replace(wild, mechanisms=[one for one in wild.mechanisms if one.sweep == "units"]), KEY, 20)
    names = np.array([key.mechanism.rpartition("_")[2] * (key.arm == "shift") for key in draw.truth.keys])
    contexts, level = draw.tasks.values, draw.truth.level
    # Undone as an entrant can, each task has a secret level on ±10 like any other, and so tells no more.
    for secret in ((level - 1000 * contexts.std(axis=1))[names == "offset"], level[names == "factor"] / 1000):
        assert stats.kstest(secret, "uniform", (-10, 20)).pvalue > 0.01


@pytest.mark.parametrize("name", ["shocks", "wild", "discovery", "relations", "controls", "factorial"])
def test_a_built_in_suite_takes_a_short_context_and_a_long_horizon(name):
    draw = draw_open(resized(builtin_suite(name), context=16, horizon=250), [1])
    assert (draw.tasks.values.shape[1], draw.tasks.horizons) == (16, (250,))
    assert list(draw.layout.sweeps) == list(draw_open(builtin_suite(name), [1]).layout.sweeps) or name == "wild"


def sweep_of(**keys):
    return "[[sweeps]]\nname = 'hit'\n" + "\n".join(
        f"{key} = {json.dumps(value) if key != 'shock' else value}" for key, value in keys.items()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (sweep_of(shock="{kind='gap'}", parameter="shock.age", strengths=[4, 32]), "hit_32 has a shock.age of 32"),
        (
            sweep_of(shock="{kind='gap'}", parameter="shock.age", strengths=[1.5]),
            r"\['hit_1p5'\].shock.age must be a whole",
        ),
        (sweep_of(shock="{kind='spik'}", parameter="shock.size", strengths=[1]), "Did you mean 'spike'"),
        (
            sweep_of(shock="{kind='gap'}", parameter="shock.age", strengths=[1], both_signs=True),
            r"\['hit'\].shock.size, which",
        ),
        (sweep_of(shock="{kind='clock_change', age=4}", parameter="shock.size", strengths=[1]), "hit_1.*with a cycle"),
        (
            "base.cycle.period = 8\n"
            + sweep_of(shock="{kind='clock_change', age=4}", parameter="shock.size", strengths=[-1]),
            "hit_-1 has a shock.size",
        ),
        (
            "base.memory = [0.5, 0.2]\n" + sweep_of(parameter="memory.1", strengths=[0.3, 0.5]),
            r"\['hit_0p5'\].shift.*memory is unstable",
        ),
        (
            "base.memory = [{low = 0, high = 1}]\n" + sweep_of(parameter="scale.sigma", strengths=[1]),
            "hit_1.*memory is unstable",
        ),
        (
            "base.centre.slope = {low = 1, high = 0}\n" + sweep_of(parameter="scale.sigma", strengths=[1]),
            "centre.slope needs low < high",
        ),
        (
            "base.events = {size = 1, probability = {low = 0, high = 2}}\n"
            + sweep_of(parameter="scale.sigma", strengths=[1]),
            "events.probability must be a number from 0 to 1",
        ),
        (
            "base.events = {size = {low = 1, high = 2}, probability = 0.1}\n"
            + sweep_of(parameter="scale.sigma", strengths=[1]),
            "events.size needs its own table",
        ),
    ],
)
def test_what_cannot_be_built_is_refused_by_its_key(text, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_suite(HEAD + text)
