"""Large batches: how often scores are loaded, how much memory is held, and how time grows with the layout."""

import time
import tracemalloc
import weakref
from collections import Counter
from collections.abc import Mapping
from functools import partial

import numpy as np
import pytest

from stresscast_domain.layout import Cell
from stresscast_domain.plan import parse_plan
from stresscast_evaluator.inference.adaptation import AdaptationScores, adaptation_report
from stresscast_evaluator.inference.bounds import fraction_bounds
from stresscast_evaluator.inference.comparison import check_changes, compare
from stresscast_evaluator.inference.controls import OFFSETS, check_controls
from stresscast_evaluator.inference.omnibus import omnibus
from stresscast_evaluator.inference.plans import evaluate_plan
from stresscast_evaluator.ranking.atlas import build_atlas
from stresscast_evaluator.ranking.entries import Entry, ScoresInMemory
from stresscast_evaluator.ranking.leaderboard import Ranking
from stresscast_evaluator.reports.profiles import build_profiles
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.scorer import lead_means, score
from tests.evaluator.batches import layout_of, mechanism, random_forecasts, random_scores, random_truth

QUANTILE_METRICS = ("pinball", "coverage", "crossing_lead", "crossing_pair", "crossing_path")
CONTROLS = layout_of(*map(mechanism, ("identical", "innovation_scale", "information_gap")))
PLAN = b"""
name = "many-reads"
batches = [{ name = "one", suite = "controls", kind = "open", seeds = [1, 2] }]
""" + b"".join(
    b"""
[[contrasts]]
name = "%s"
direction = "positive"
metric = "expected_risk"
terms = [{ models = ["ar", "b", "c"], mechanism = "%s" }]
"""
    % (each.name.encode(), each.name.encode())
    for each in CONTROLS.mechanisms
)


class Loaded(dict):
    """A dict that a weak reference can watch."""


class Database:
    """Loads a fresh copy at every read, and counts the reads and the most copies alive at once."""

    def __init__(self, scores):
        self.stored, self.reads, self.alive, self.most_alive = scores, Counter(), weakref.WeakValueDictionary(), 0

    def scores(self, id, metric):
        self.reads[id, metric] += 1
        loaded = Loaded({cell: values.copy() for cell, values in self.stored[metric].items()})
        self.alive[self.reads.total()] = loaded
        self.most_alive = max(self.most_alive, len(self.alive))
        return loaded

    def means(self, ids, metric):
        return [lead_means({metric: self.stored[metric]})[metric] for _ in ids]

    def remember(self, key, make):
        return make()


class LazyScores(Mapping):
    def __init__(self, database, name):
        self.database, self.name = database, name

    def __getitem__(self, metric):
        return self.database.scores(self.name, metric)

    def __contains__(self, metric):
        return metric in self.database.stored

    def __iter__(self):
        return iter(self.database.stored)

    def __len__(self):
        return len(self.database.stored)


def analyses(database, layout):
    load = partial(LazyScores, database)
    models = {name: load(name) for name in ("ar", "b", "c")}
    return {
        "report": lambda: build_report(models["ar"], layout, informed=models["b"]),
        "profiles": lambda: build_profiles(models["ar"], layout),
        "compare": lambda: compare(models["ar"], models["b"], layout, metric="expected_risk"),
        "bounds": lambda: fraction_bounds(models, layout, by_origin=True),
        "changes": lambda: check_changes(models, layout),
        "omnibus": lambda: omnibus(models, dict.fromkeys(models, "frozen"), layout),
        "plan": lambda: evaluate_plan(parse_plan(PLAN), {"one": layout}, {"one": models}),
        "controls": lambda: check_controls(models, {offset: load(offset) for offset in OFFSETS}, layout),
        "adaptation": lambda: adaptation_report({"m": AdaptationScores(*models.values())}, layout),
    }


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def ranking_of(count, layout, source):
    return Ranking(layout, [Entry(id=str(number), model=str(number)) for number in range(count)], source)


@pytest.mark.parametrize("name", analyses(None, None))
def test_an_analysis_loads_each_metric_twice_at_most_and_holds_few(name):
    database = Database(random_scores(CONTROLS, extra=QUANTILE_METRICS))
    analyses(database, CONTROLS)[name]()
    assert 1 <= max(database.reads.values()) <= 2
    assert database.most_alive <= (4 if name == "controls" else 2)


def test_a_long_page_needs_no_more_memory_than_a_short_one():
    layout = layout_of(mechanism("only", (4,), origins=(1,), replicates=range(2_560)))
    database = Database(random_scores(layout))
    ranking = ranking_of(300, layout, database)
    ranking.leaderboard(limit=1)
    short, long = (peak_bytes(partial(ranking.leaderboard, limit=limit)) for limit in (60, 300))
    assert long < 1.1 * short
    assert database.most_alive == 1


def wide_batch(mechanisms, horizons, share_seeds=True):
    seeds = [(1, 2) if share_seeds else (2 * number, 2 * number + 1) for number in range(mechanisms)]
    layout = layout_of(*(mechanism(f"m{n}", tuple(horizons), (1,), own) for n, own in enumerate(seeds)))
    truth = random_truth(layout)
    return layout, score(truth, layout, [random_forecasts(truth)])


def test_horizons_that_are_views_are_not_multiplied_into_copies():
    layout, scores = wide_batch(64, range(2_033, 2_049))
    one_metric = 64 * scores["mse"][Cell("m0", 2_048)].nbytes
    assert peak_bytes(partial(lead_means, {"mse": scores["mse"]})) < one_metric
    ranking = ranking_of(3, layout, ScoresInMemory(dict.fromkeys("012", scores)))
    assert peak_bytes(ranking.leaderboard) < 2 * one_metric
    for cell, means in lead_means(scores)["mse"].items():
        assert np.array_equal(means, scores["mse"][cell].mean(axis=1))


def test_time_grows_in_proportion_to_the_mechanisms():
    def seconds(mechanisms):
        layout, scores = wide_batch(mechanisms, (1, 2), share_seeds=False)
        ranking = ranking_of(1, layout, ScoresInMemory({"0": scores}))
        start = time.thread_time()
        compare(scores, scores, layout), ranking.leaderboard(), build_atlas(ranking), build_report(scores, layout)
        return time.thread_time() - start

    few, many = (min(seconds(mechanisms) for _ in range(3)) for mechanisms in (32, 256))
    assert many < 2 * 8 * few
