"""From forecasts to per-lead scores."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Integers, Scores, Truth
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Cell, Layout
from stresscast_evaluator.scoring.losses import Loss, PointBlock, QuantileBlock, scored_levels
from stresscast_evaluator.scoring.metrics import METRICS, Metric
from stresscast_evaluator.scoring.pairing import PairedTruth, channel_means, gather, pair_truth

# One metric of one submission, averaged over replicates: cell -> [arm, origin, lead].
LeadMeans = Mapping[Cell, Floats]

# Values in one block of series. A block's arrays fit the processor's cache together, so main memory is read once.
_BLOCK_VALUES = 32_768
_RISK = METRICS["environmental_risk"]


class Scorer:
    """Scores submissions to one batch. Keep it for the next one, which then finds the tasks already paired."""

    def __init__(self, truth: Truth, layout: Layout) -> None:
        self.truth = truth
        self.layout = layout
        self._paired = tuple(pair_truth(truth, layout))

    def score(self, runs: Sequence[Forecasts]) -> Scores:
        """Score every cell in the suite's own units: metric -> cell -> `[arm, replicate, origin, lead]`.

        Scores are averaged over a task's channels and over runs. A horizon that no run forecast on its own
        is a view of the longest one's scores.
        """
        _check_runs(self.truth, runs)
        metrics = self._metrics(len(scored_levels(runs[0].levels)))
        own_horizons = {horizon for run in runs for horizon in (*run.points, *run.quantiles)}
        served: dict[tuple[PairedTruth, int], list[int]] = {}  # (mechanism, horizon forecast) -> horizons it serves
        for paired in self._paired:
            for horizon in paired.mechanism.horizons:
                source = horizon if horizon in own_horizons else max(own_horizons)
                served.setdefault((paired, source), []).append(horizon)

        # One large piece of memory is much cheaper to map than many small ones.
        memory = np.empty(len(metrics) * sum(len(paired.risk) * source for paired, source in served))
        scores: dict[str, dict[Cell, Floats]] = {metric.name: {} for metric in (*metrics, _RISK)}
        for (paired, source), horizons in served.items():
            size = len(metrics) * len(paired.risk) * source
            by_metric, memory = memory[:size].reshape(len(metrics), -1, source), memory[size:]
            self._fill(by_metric, paired, runs, metrics)
            for metric, by_task in (*zip(metrics, by_metric, strict=True), (_RISK, paired.risk)):
                scores[metric.name].update(paired.cells(by_task, horizons, metric.whole_path))
        return scores

    def _metrics(self, level_count: int) -> list[Metric]:
        return [
            metric
            for metric in METRICS.values()
            if (metric.of_point or metric.of_quantiles)
            and level_count >= metric.min_levels
            and (self.layout.scale_band is not None or not metric.needs_band)
        ]

    def _fill(self, scores: Floats, paired: PairedTruth, runs: Sequence[Forecasts], metrics: Sequence[Metric]) -> None:
        """Write `scores[metric, task, lead]`, a block of tasks at a time."""
        _, tasks, horizon = scores.shape
        channels = paired.mechanism.channels
        step = max(1, _BLOCK_VALUES // (channels * horizon))
        # With nothing to average, a loss can be computed where it belongs, which spares a copy.
        names = [metric.name for metric in metrics] if channels == len(runs) == 1 else []
        for start in range(0, tasks, step):
            block, totals = slice(start * channels, (start + step) * channels), scores[:, start : start + step]
            places = dict(zip(names, totals, strict=False))
            for number, run in enumerate(runs):
                losses = self._losses(run, paired, block, horizon, metrics, places)
                for total, loss in zip(totals, losses, strict=True):
                    by_task = channel_means(loss, channels)
                    total[...] = total + by_task if number else by_task
            if len(runs) > 1:
                totals /= len(runs)

    def _losses(
        self,
        run: Forecasts,
        paired: PairedTruth,
        block: slice,
        horizon: int,
        metrics: Sequence[Metric],
        places: Mapping[str, Floats],
    ) -> Iterator[Loss]:
        rows = paired.rows[block]
        quantiles = _quantile_block(self.truth, run, rows, horizon) if run.levels else None
        point = gather(run.point(horizon), rows)
        point -= paired.level[block]
        point *= paired.inverse_scale[block]
        error = gather(self.truth.future[:, :horizon], rows, places.get("mse"))
        error -= point
        distance = gather(self.truth.mean[:, :horizon], rows, places.get("oracle_distance"))
        distance -= point
        points = PointBlock(
            squared_error=np.square(error, out=error),
            squared_distance=np.square(distance, out=distance),
            variance=paired.variance[block, :horizon],
            scale_band=self.layout.scale_band or 0.0,
            smse_place=places.get("smse"),
        )
        for metric in metrics:
            if metric.of_point:
                yield metric.of_point(points)
            elif metric.of_quantiles and quantiles:
                yield metric.of_quantiles(quantiles)


def score(truth: Truth, layout: Layout, runs: Sequence[Forecasts]) -> Scores:
    """Score one submission. See `Scorer.score`."""
    return Scorer(truth, layout).score(runs)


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


def _quantile_block(truth: Truth, run: Forecasts, rows: Integers, horizon: int) -> QuantileBlock:
    sent, levels = np.array(run.levels), np.array(scored_levels(run.levels))
    kept = np.abs(sent - levels[:, None]).argmin(axis=1)
    quantiles = run.quantile(horizon)[kept[:, None], rows].astype(np.float64, copy=False)
    crossed_pairs = (quantiles[:-1] > quantiles[1:]).sum(axis=0, dtype=np.uint16)
    scale = truth.scale[rows, None]
    quantiles -= truth.level[rows, None] + scale * truth.future[rows, :horizon]
    return QuantileBlock(levels, quantiles, crossed_pairs, scale)
