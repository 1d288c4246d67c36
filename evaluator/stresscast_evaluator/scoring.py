"""From forecasts to per-lead scores."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Integers, Scores, Truth
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import ARMS, Cell, Layout, MechanismLayout
from stresscast_evaluator.losses import Loss, PointBlock, QuantileBlock, scored_levels
from stresscast_evaluator.metrics import METRICS, Metric

# One metric of one submission, averaged over replicates: cell -> [arm, origin, lead].
LeadMeans = Mapping[Cell, Floats]

# Values in one block of series. A block's arrays fit the processor's cache together, so main memory is read once.
_BLOCK_VALUES = 12_288


def score(truth: Truth, layout: Layout, runs: Sequence[Forecasts]) -> Scores:
    """Score every cell in the suite's own units: metric -> cell -> `[arm, replicate, origin, lead]`.

    Scores are averaged over a task's channels and over runs. A horizon that no run forecast on its own
    is a view of the longest one's scores.
    """
    _check_runs(truth, runs)
    level_count = len(scored_levels(runs[0].levels))
    metrics = [
        metric
        for metric in METRICS.values()
        if not metric.sum_of
        and level_count >= metric.min_levels
        and (layout.scale_band is not None or not metric.needs_band)
    ]
    own_horizons = {horizon for run in runs for horizon in (*run.points, *run.quantiles)}
    longest = max(runs[0].points)
    scores: dict[str, dict[Cell, Floats]] = {metric.name: {} for metric in metrics}
    for mechanism, rows in _rows_by_mechanism(truth, layout):
        sources = {horizon: horizon if horizon in own_horizons else longest for horizon in mechanism.horizons}
        scored = {
            source: _score_rows(truth, runs, rows, source, metrics, layout.scale_band or 0.0)
            for source in set(sources.values())
        }
        shape = (len(ARMS), len(mechanism.replicates), len(mechanism.origins), -1)
        for horizon, source in sources.items():
            for metric, by_task in zip(metrics, scored[source], strict=True):
                values = by_task.reshape(shape)[..., :horizon]
                if metric.whole_path:
                    values = np.broadcast_to(values[..., -1:], values.shape)
                scores[metric.name][Cell(mechanism.name, horizon)] = values
    return scores


def oracle_forecasts(truth: Truth, offset: float = 0.0) -> Forecasts:
    """The oracle mean plus `offset` in the suite's units, as served. Its oracle distance is offset²."""
    point = truth.level[:, None] + truth.scale[:, None] * (truth.mean + offset)
    return Forecasts({point.shape[1]: point})


def lead_means(scores: Scores) -> dict[str, LeadMeans]:
    """All that ranking reads of a submission."""
    return {name: {cell: values.mean(axis=1) for cell, values in cells.items()} for name, cells in scores.items()}


def _check_runs(truth: Truth, runs: Sequence[Forecasts]) -> None:
    if not runs:
        raise InvalidInputError("There are no forecasts to score.")
    series, longest = truth.future.shape
    for run in runs:
        if run.levels != runs[0].levels:
            raise InvalidInputError(f"Runs must share their quantile levels; got {runs[0].levels} and {run.levels}.")
        parts: list[tuple[Mapping[int, Floats], tuple[int, ...]]] = [(run.points, (series,))]
        if run.levels:
            parts.append((run.quantiles, (len(run.levels), series)))
        for arrays, leading in parts:
            if max(arrays, default=0) != longest:
                raise InvalidInputError(f"The longest horizon must be {longest}; got {sorted(arrays)}.")
            for horizon, values in arrays.items():
                if values.shape != (*leading, horizon):
                    raise InvalidInputError(f"Forecasts must have shape {(*leading, horizon)}; got {values.shape}.")


def _rows_by_mechanism(truth: Truth, layout: Layout) -> Iterator[tuple[MechanismLayout, Integers]]:
    """Each mechanism's rows `[task, channel]`, with tasks ordered by arm, replicate and origin."""
    first_rows = np.cumsum(truth.channels) - truth.channels
    positions: dict[tuple[str, str, int, int], int] = dict(zip(truth.keys, range(len(truth.keys)), strict=True))
    for mechanism in layout.mechanisms:
        keys = product((mechanism.name,), ARMS, mechanism.replicates, mechanism.origins)
        tasks = np.fromiter(map(positions.__getitem__, keys), np.int64)
        yield mechanism, first_rows[tasks, None] + np.arange(mechanism.channels)


def _score_rows(
    truth: Truth, runs: Sequence[Forecasts], rows: Integers, horizon: int, metrics: Sequence[Metric], scale_band: float
) -> Floats:
    """Scores `[metric, task, lead]` of the tasks at `rows[task, channel]`."""
    tasks, channels = rows.shape
    scores = np.empty((len(metrics), tasks, horizon))
    step = max(1, _BLOCK_VALUES // (channels * horizon))
    for start in range(0, tasks, step):
        block_rows = rows[start : start + step].ravel()
        block_scores = scores[:, start : start + step]
        for number, run in enumerate(runs):
            block_losses = _losses(truth, run, block_rows, horizon, metrics, scale_band)
            for total, loss in zip(block_scores, block_losses, strict=True):
                by_task = loss if channels == 1 else loss.reshape(-1, channels, horizon).mean(axis=1)
                total[...] = total + by_task if number else by_task
        if len(runs) > 1:
            block_scores /= len(runs)
    return scores


def _losses(
    truth: Truth, run: Forecasts, rows: Integers, horizon: int, metrics: Sequence[Metric], scale_band: float
) -> Iterator[Loss]:
    level, scale = truth.level[rows, None], truth.scale[rows, None]
    future = truth.future[rows, :horizon]
    quantiles = _quantile_block(run, rows, horizon, level + scale * future, scale) if run.levels else None

    # Indexing by rows made copies, so the arithmetic below can work in place.
    point = run.point(horizon)[rows].astype(np.float64, copy=False)
    point -= level
    point /= scale
    error = np.subtract(point, future, out=future)
    distance = np.subtract(point, truth.mean[rows, :horizon], out=point)
    points = PointBlock(
        np.square(error, out=error), np.square(distance, out=distance), truth.variance[rows, :horizon], scale_band
    )
    for metric in metrics:
        if metric.of_point:
            yield metric.of_point(points)
        elif metric.of_quantiles and quantiles:
            yield metric.of_quantiles(quantiles)


def _quantile_block(run: Forecasts, rows: Integers, horizon: int, future: Floats, scale: Floats) -> QuantileBlock:
    sent, levels = np.array(run.levels), np.array(scored_levels(run.levels))
    kept = np.abs(sent - levels[:, None]).argmin(axis=1)
    quantiles = run.quantile(horizon)[kept[:, None], rows].astype(np.float64, copy=False)
    crossed_pairs = (quantiles[:-1] > quantiles[1:]).sum(axis=0, dtype=np.uint16)
    quantiles -= future
    return QuantileBlock(levels, quantiles, crossed_pairs, scale)
