"""Made-up batches whose right answers a loop can find."""

from itertools import product

import numpy as np

from stresscast_domain.arrays import Forecasts, Truth
from stresscast_domain.layout import ARMS, Cell, Layout, MechanismLayout, PairingKey
from stresscast_domain.selection import Selection

SEEDS = tuple(range(1, 11))


def mechanism(name, horizons=(6, 16), origins=(100, 200), replicates=SEEDS, **options):
    return MechanismLayout(name, f"About {name}.", horizons, origins, tuple(replicates), **options)


def layout_of(*mechanisms, kind="open", scale_band=None):
    return Layout("made-up", kind, mechanisms, scale_band)


LAYOUT = layout_of(mechanism("trend", (1, 6, 16)), mechanism("switching"), mechanism("outliers", (16,)))
SELECTIONS = [
    Selection(),
    Selection(arms=("shift",), origins=(200,)),
    Selection(leads=(4, 13)),
    Selection(horizons=(1, 6)),
    Selection(mechanisms=("switching", "trend"), horizons=(6, 16), leads=(2, 6)),
]


def random_truth(layout, seed=0):
    """Tasks in a shuffled order, each series with its own level and scale."""
    rng = np.random.default_rng(seed)
    tasks = [
        (PairingKey(each.name, *rest), each.channels)
        for each in layout.mechanisms
        for rest in product(ARMS, each.replicates, each.origins)
    ]
    keys, channels = zip(*(tasks[position] for position in rng.permutation(len(tasks))), strict=True)
    shape = (sum(channels), layout.horizons[-1])
    mean, variance = rng.normal(size=shape), rng.uniform(0.5, 2, shape)
    future = mean + np.sqrt(variance) * rng.normal(size=shape)
    level, scale = rng.uniform(-10, 10, shape[0]), rng.uniform(0.5, 2, shape[0])
    return Truth(keys, np.array(channels), future, mean, variance, level, scale)


def random_forecasts(truth, seed=0, horizons=(), levels=()):
    rng = np.random.default_rng([1, seed])
    points, quantiles = {}, {}
    for horizon in (*horizons, truth.mean.shape[1]):
        mean = truth.mean[:, :horizon]
        points[horizon] = truth.level[:, None] + truth.scale[:, None] * rng.normal(mean, 0.5)
        if levels:
            spread = 4 * (np.array(levels)[:, None, None] - 0.5)
            quantiles[horizon] = points[horizon] + spread + rng.normal(0, 0.1, (len(levels), *mean.shape))
    return Forecasts(points, levels, quantiles)


def oracle_forecasts(truth, offset=0.0):
    point = truth.level[:, None] + truth.scale[:, None] * (truth.mean + offset)
    return Forecasts({point.shape[1]: point})


def scores_from(layout, **metrics):
    """Scores from functions of (mechanism, shape), or from values that broadcast to each cell's shape."""
    scores = {}
    for name in dict.fromkeys(("environmental_risk", "oracle_distance", "mse", "smse", *metrics)):
        source = metrics.get(name, 1.0)
        scores[name] = {}
        for each in layout.mechanisms:
            for horizon in each.horizons:
                shape = (2, len(each.replicates), len(each.origins), horizon)
                values = source(each, shape) if callable(source) else source
                if name == "mse" and name not in metrics:  # far below the distance, it would show foresight
                    values = np.maximum(1, scores["oracle_distance"][Cell(each.name, horizon)])
                scores[name][Cell(each.name, horizon)] = np.broadcast_to(np.asarray(values, float), shape)
    return scores


def by_arm(base, shift):
    """Values for `scores_from`: each arm is one number, or one per replicate."""
    return np.stack(np.broadcast_arrays(np.atleast_1d(base), np.atleast_1d(shift)))[:, :, None, None]


def random_scores(layout, seed=0, extra=()):
    rng = np.random.default_rng([2, seed])
    names = ("environmental_risk", "oracle_distance", "mse", "smse", *extra)
    return scores_from(layout, **dict.fromkeys(names, lambda _, shape: rng.exponential(size=shape)))


def replicate_values(scores, layout, selection, metric):
    """A selection's figure for each replicate, by a loop. The mechanisms must share their replicates."""
    name = metric.removeprefix("delta_")
    terms = (
        ("environmental_risk", "oracle_distance")
        if name == "expected_risk"
        else (name.replace("realized_loss", "mse"),)
    )
    cells = []
    for each in layout.mechanisms:
        if selection.mechanisms and each.name not in selection.mechanisms:
            continue
        horizons = selection.horizons or (each.horizons[-1:] if selection.leads else each.horizons)
        for horizon in set(horizons) & set(each.horizons):
            first, last = selection.leads or (1, horizon)
            origins = [each.origins.index(origin) for origin in selection.origins or each.origins]
            values = sum(scores[term][Cell(each.name, horizon)] for term in terms)
            base, shift = values[:, :, origins, first - 1 : last].mean(axis=(2, 3))
            arms = {"base": base, "shift": shift}
            cells += [shift - base] if metric != name else [arms[arm] for arm in selection.arms or ARMS]
    return np.mean(cells, axis=0)
