"""From forecasts to per-lead scores."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Integers, MetricScores, Scores, Truth
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import ARMS, Cell, Layout
from stresscast_evaluator.scoring.losses import Loss, PointBlock, QuantileBlock, scored_levels
from stresscast_evaluator.scoring.metrics import METRICS, Metric
from stresscast_evaluator.scoring.pairing import PairedTruth, channel_means, pair_truth

# One metric of one submission, averaged over replicates: cell -> [arm, origin, lead].
LeadMeans = Mapping[Cell, Floats]

# Series are scored in blocks of this many values, so that the working arrays stay small however large the batch.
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
        metrics = _own_metrics(self.layout, runs[0].levels)
        own_horizons = {horizon for run in runs for horizon in (*run.points, *run.quantiles)}
        served: dict[tuple[PairedTruth, int], list[int]] = {}  # (mechanism, horizon forecast) -> horizons it serves
        for paired in self._paired:
            for horizon in paired.mechanism.horizons:
                source = horizon if horizon in own_horizons else max(own_horizons)
                served.setdefault((paired, source), []).append(horizon)

        scores: dict[str, dict[Cell, Floats]] = {metric.name: {} for metric in (*metrics, _RISK)}
        for (paired, source), horizons in served.items():
            by_metric = self._score_mechanism(paired, source, runs, metrics)
            for metric, by_task in (*zip(metrics, by_metric, strict=True), (_RISK, paired.risk)):
                scores[metric.name].update(paired.cells(by_task, horizons, metric.whole_path))
        return scores

    def _score_mechanism(
        self, paired: PairedTruth, horizon: int, runs: Sequence[Forecasts], metrics: Sequence[Metric]
    ) -> Floats:
        """Scores `[metric, task, lead]` of the forecasts for one horizon."""
        channels = paired.mechanism.channels
        step = max(1, _BLOCK_VALUES // (channels * horizon))
        scores = np.zeros((len(metrics), len(paired.risk), horizon))
        for start, run in product(range(0, len(paired.risk), step), runs):
            losses = self._losses(run, paired, slice(start * channels, (start + step) * channels), horizon, metrics)
            for total, loss in zip(scores[:, start : start + step], losses, strict=True):
                total += channel_means(loss, channels)
        return scores / len(runs) if len(runs) > 1 else scores

    def _losses(
        self, run: Forecasts, paired: PairedTruth, block: slice, horizon: int, metrics: Sequence[Metric]
    ) -> Iterator[Loss]:
        """Each metric's loss `[series, lead]` on a block of a mechanism's series."""
        rows = paired.rows[block]
        quantiles = _quantile_block(self.truth, run, rows, horizon) if run.levels else None
        point = (run.point(horizon)[rows] - paired.level[block]) * paired.inverse_scale[block]
        points = PointBlock(
            squared_error=np.square(self.truth.future[rows, :horizon] - point),
            squared_distance=np.square(self.truth.mean[rows, :horizon] - point),
            variance=paired.variance[block, :horizon],
            scale_band=self.layout.scale_band or 0.0,
        )
        for metric in metrics:
            if metric.of_point:
                yield metric.of_point(points)
            elif metric.of_quantiles and quantiles:
                yield metric.of_quantiles(quantiles)


def score(truth: Truth, layout: Layout, runs: Sequence[Forecasts]) -> Scores:
    """Score one submission. See `Scorer.score`."""
    return Scorer(truth, layout).score(runs)


def score_bytes(layout: Layout, horizons: Collection[int], levels: tuple[float, ...]) -> int:
    """At most how many bytes the stored scores of forecasts at these horizons and levels take, with their means."""
    values = sum(
        len(ARMS)
        * (len(one.replicates) + 1)
        * len(one.origins)
        * sum({*horizons} & {*one.horizons} | {max(one.horizons)})
        for one in layout.mechanisms
    )
    return 8 * values * len(_own_metrics(layout, levels))


def _own_metrics(layout: Layout, levels: tuple[float, ...]) -> list[Metric]:
    """The metrics that are worked out from a forecast with these quantile levels."""
    return [
        metric
        for metric in METRICS.values()
        if (metric.of_point or metric.of_quantiles)
        and len(scored_levels(levels)) >= metric.min_levels
        and (layout.scale_band is not None or not metric.needs_band)
    ]


def oracle_forecasts(truth: Truth, offset: float = 0.0) -> Forecasts:
    """The oracle mean plus `offset` in the suite's units, as served. Its oracle distance is offset²."""
    point = truth.level[:, None] + truth.scale[:, None] * (truth.mean + offset)
    return Forecasts({point.shape[1]: point})


def lead_means(scores: Scores) -> dict[str, LeadMeans]:
    """Average scores over replicates. This is all that ordering a leaderboard reads of a submission."""
    return {name: _means_of(cells) for name, cells in scores.items()}


def _means_of(cells: MetricScores) -> LeadMeans:
    """A horizon whose scores are a view of the longest's gets a view of the longest's means."""
    longest = {cell.mechanism: cell for cell in sorted(cells)}
    means = {cell: cells[cell].mean(axis=1) for cell in longest.values()}

    def means_at(cell: Cell) -> Floats:
        values, whole = cells[cell], longest[cell.mechanism]
        is_view = values.__array_interface__ == cells[whole][..., : cell.horizon].__array_interface__
        # NumPy adds a lone lead's replicates in another order, so its mean can differ in the last digit.
        own: Floats = means[whole][..., : cell.horizon] if is_view and cell.horizon > 1 else values.mean(axis=1)
        return own

    return {cell: means_at(cell) for cell in cells}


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
