"""Does a twin rank forecasters as the real future does? Run it with a folder that holds one series to a file.

    python -m benchmarks.twin_ranking FOLDER

A twin and a backtest both get the first 70% of a series, and are judged by the forecasters' errors on the last 30%.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import sem, spearmanr

from benchmarks.simple_forecasters import FORECASTERS
from stresscast_domain.arrays import Floats
from stresscast_domain.recording import Recording
from stresscast_formats import read_each_series
from stresscast_generators import draw_open
from stresscast_generators.twins import fit_twin

HELD_OUT = 0.3
MOST_ORIGINS = 400


def backtest(recording: Recording, first: int, end: int, context: int, horizon: int, season: int) -> Floats:
    """Each forecaster's mean squared error on the rows from `first` to `end`."""
    origins = np.arange(max(first, context), end - horizon + 1)
    origins = np.random.default_rng(0).permutation(origins)[:MOST_ORIGINS]
    rows = origins[:, None] + np.arange(-context, horizon)
    contexts, futures = np.split(recording.values[rows, 0], [context], axis=1)
    given = ~recording.filled[rows[:, context:], 0]
    return np.array(
        [((model(contexts, horizon, season) - futures)[given] ** 2).mean() for model in FORECASTERS.values()]
    )


def judge(path: Path) -> Floats:
    """For the twin and the backtest: Spearman's correlation with the last rows, and the winner's extra error there."""
    (recording,) = read_each_series(path.read_bytes())
    twin = fit_twin([recording], stresses=(), held_out=HELD_OUT)
    context, (horizon,), split = twin.suite.context, twin.suite.horizons, twin.series[0].fitted
    season = recording.period or 1
    draw = draw_open(twin.suite)
    base = [key.arm == "base" for key in draw.truth.keys]
    contexts, mean, risk = draw.tasks.values[base], draw.truth.mean[base], draw.truth.variance[base].mean()
    on_twin = np.array(
        [((model(contexts, horizon, season) - mean) ** 2).mean() + risk for model in FORECASTERS.values()]
    )
    before = backtest(recording, 0, split, context, horizon, season)
    after = backtest(recording, split, len(recording.values), context, horizon, season)
    figures = [(spearmanr(errors, after)[0], after[errors.argmin()] / after.min() - 1) for errors in (on_twin, before)]
    levels = [np.median(np.sqrt(errors / after)) for errors in (twin.process.unit**2 * on_twin, before)]
    cells = (f"{rank:7.2f}{extra:7.0%}{level:7.2f}" for (rank, extra), level in zip(figures, levels, strict=True))
    print(f"{path.stem:24}{recording.step:>5}{len(recording.values):8,}", *cells, flush=True)
    return np.array(figures)


if __name__ == "__main__":
    print("For the twin and then the backtest: Spearman, the winner's extra error, and RMSE over the real one.")
    results = np.array([judge(path) for folder in sys.argv[1:] for path in sorted(Path(folder).iterdir())])
    for name, (ranks, extra) in zip(("Twin", "Backtest"), results.transpose(1, 2, 0), strict=True):
        print(f"{name}: Spearman has mean {ranks.mean():.3f} and median {np.median(ranks):.3f}.", end=" ")
        print(f"The winner's extra error has median {np.median(extra):.1%} and mean {extra.mean():.1%}.")
    lead = results[:, 0, 0] - results[:, 1, 0]
    print(f"Over {len(lead)} series the twin leads by {lead.mean():+.3f}, with standard error {sem(lead):.3f}.")
