"""Real draws and real forecasters."""

from functools import cache

from stresscast_evaluator.scoring.scorer import score
from stresscast_forecasters.registry import load
from stresscast_forecasters.runner import run_forecaster
from stresscast_generators import builtin_suite, draw_open


@cache
def drawn(suite, seeds=None):
    return draw_open(builtin_suite(suite), seeds)


@cache
def forecast(draw, model):
    return run_forecaster(load(model), draw.tasks, draw.histories)


def scored(draw, model):
    return score(draw.truth, draw.layout, forecast(draw, model))
