"""From forecasts to per-lead scores."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np
from cachetools import LRUCache

from stresscast_domain.arrays import (
    SHARE_STEPS,
    Floats,
    Forecasts,
    Integers,
    MetricScores,
    Scores,
    Truth,
    is_view_of_start,
)
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import DECILES
from stresscast_domain.law import TaskLaw
from stresscast_domain.layout import ARMS, Cell, Layout, MechanismLayout, PairingKey
from stresscast_evaluator.scoring.losses import LOSSES, SQUARED, Loss, Pinball, scored_levels, shared_deciles
from stresscast_evaluator.scoring.metrics import LEVEL_RISK, Block, Metric, Score, stored_metrics
from stresscast_evaluator.scoring.noise import NOISE, NoiseSplit, has_noise
from stresscast_evaluator.scoring.oracle import Distribution
from stresscast_evaluator.scoring.shocks import shock_scores, with_failures_as_misses

# One metric of one submission, averaged over replicates: cell -> [arm, origin, lead].
LeadMeans = Mapping[Cell, Floats]

# Series are scored in blocks of this many values, so that the working arrays stay small however large the batch.
_BLOCK_VALUES = 32_768
# Each loss's risk, and the pinball loss's at a few sets of levels.
_KEPT_RISKS = len(LOSSES) + 2
# Laws are good to 0.5%, so a sealed batch's large arrays keep seven digits of these, and five of a coverage.
SINGLE_PRECISION = ("absolute_distance", "pinball_distance")


class Scorer:
    """Scores submissions to one batch. Keep it for the next one, which then finds the risks already computed.

    Args:
        truth: The batch's futures and oracle moments.
        layout: Its shape.
        laws: Its `Draw.laws`. Without them, only squared loss is split into risk and distance.
    """

    def __init__(self, truth: Truth, layout: Layout, laws: Sequence[TaskLaw] = ()) -> None:
        self.truth, self.layout, self._laws = truth, layout, laws
        first_rows = dict(zip(truth.keys, (np.cumsum(truth.channels) - truth.channels).tolist(), strict=True))
        rows = self._rows = {
            each.name: np.add.outer([first_rows[key] for key in each.task_keys()], np.arange(each.channels)).ravel()
            for each in layout.mechanisms
        }
        # Scores are written in the layout's order, so that a mechanism's are one slice unless it shares a Base.
        self._places = np.unique(np.concatenate(list(rows.values())), return_index=True)[1].argsort().argsort()
        self._spans: dict[str, Integers | slice] = {}
        for each in layout.mechanisms:
            own = self._places[rows[each.name]]
            self._spans[each.name] = own if each.base_from else slice(own[0], own[-1] + 1)
        self._risks: LRUCache[tuple[Loss, tuple[float, ...]], dict[str, Floats]] = LRUCache(_KEPT_RISKS)

    @property
    def oracle_levels(self) -> tuple[float, ...]:
        """The levels of the quantiles that `score_oracle` scores."""
        return DECILES if self._laws else ()

    def score(self, runs: Sequence[Forecasts]) -> Scores:
        """Score every cell in the suite's own units: metric -> cell -> `[arm, replicate, origin, lead]`.

        Scores are averaged over a task's channels and over runs. A horizon that no run forecast on its own is a view
        of the longest one's scores. Squared loss is scored now, and any other when it is first read.
        """
        _check_runs(self.truth, runs)
        scores = self._lazily(scored_levels(runs[0].levels), lambda loss: runs)
        scores.get(SQUARED.stored[0])
        return scores

    def score_metric(self, runs: Sequence[Forecasts], metric: Metric) -> MetricScores:
        """One stored metric of `score`, and no other."""
        return self._score([metric], lambda loss: runs)[metric.stored[0]]

    def score_oracle(self, offset: float = 0.0) -> Scores:
        """Score, under each loss, that loss's best forecast plus `offset` in the suite's units."""
        best = cache(lambda loss: [self.best_forecasts(loss if self._laws else SQUARED, offset)])
        return self._lazily(self.oracle_levels, best)

    def best_forecasts(self, loss: Loss = SQUARED, offset: float = 0.0) -> Forecasts:
        """The oracle's best forecast under a loss, plus `offset` in the suite's units, as served."""
        truth, horizon = self.truth, self.truth.mean.shape[1]
        levels = DECILES if loss.of_quantiles else ()
        served = np.empty((len(levels) or 1, *truth.mean.shape))
        # Finding a law's quantiles is most of the work, so the risks are taken in the same pass.
        self._risks[loss, levels] = self._score_the_oracle(loss, levels, keep_best=served)
        served += offset
        served *= truth.scale[:, None]
        served += truth.level[:, None]
        return Forecasts({horizon: served[len(served) // 2]}, levels, {horizon: served} if levels else {})

    def _lazily(self, levels: tuple[float, ...], runs_for: Callable[[Loss], Sequence[Forecasts]]) -> Scores:
        """Every metric that these levels and this batch allow. Those of one loss are computed together."""
        groups: dict[tuple[Loss, bool], list[Metric]] = {}
        for metric in stored_metrics(self.layout, levels):
            if self._laws or not metric.needs_law:
                groups.setdefault((metric.loss, metric.needs_law), []).append(metric)
        makers = [(group, cache(partial(self._score, group, runs_for))) for group in groups.values()]
        noise = {NOISE: cache(lambda: {NOISE: self._noise(runs_for(SQUARED))})} if has_noise(self.layout) else {}
        others = noise | shock_scores(self.truth, self.layout, self._rows_of, lambda: runs_for(SQUARED))
        by_name = {metric.stored[0]: make for group, make in makers for metric in group} | others
        return LazyScores(by_name, lambda name: by_name[name]()[name])

    def _score(self, metrics: Sequence[Metric], runs_for: Callable[[Loss], Sequence[Forecasts]]) -> Scores:
        """Score metrics of one loss that all need the laws, or all do not."""
        loss, needs_law = metrics[0].loss, metrics[0].needs_law
        runs = runs_for(loss)
        levels = scored_levels(runs[0].levels) if loss.of_quantiles else ()
        scores: dict[str, dict[Cell, Floats]] = {metric.stored[0]: {} for metric in metrics}
        for source, served in self._sources(runs):
            totals = {metric: self._new_total(metric.by_level, levels, source) for metric in metrics if metric.score}
            for rows, oracle in self._oracles(source, needs_law):
                risk = oracle.variance
                if needs_law:
                    risk = self._oracle_scores(loss, levels)[loss.stored[1]][self._places[rows], :source]
                future = self.truth.future[rows, :source]
                rest = _as_column(levels, oracle), future, oracle, risk, self.layout.scale_band or 0.0
                blocks = [Block(self._values(run, levels, rows, source), *rest) for run in runs]
                for metric, total in totals.items():
                    of_runs = list(map(cast(Score, metric.score), blocks))
                    values = np.mean(of_runs, axis=0) if runs[1:] else of_runs[0]
                    if metric.by_level:
                        self._add_by_level(total, rows, levels, values)
                    else:
                        total[self._places[rows]] = self._rounded(metric.stored[0], values)
            for metric in metrics:
                total = totals[metric] if metric.score else self._oracle_scores(loss, levels)[metric.stored[0]]
                for mechanism, horizons in served:
                    scores[metric.stored[0]] |= self._cells(total, mechanism, horizons, metric)
        return scores

    def _noise(self, runs: Sequence[Forecasts]) -> MetricScores:
        cells: dict[Cell, Floats] = {}
        for source, served in self._sources(runs):
            gaps = [self._values(run, (), slice(None), source)[0] - self.truth.mean[:, :source] for run in runs]
            for mechanism, horizons in served:
                split, rows = self._noise_splits[mechanism.name], self._rows_of(mechanism)
                noise = sum(split.noise(gap[rows, : max(horizons)]) for gap in gaps)
                whole = np.divide(noise, len(runs))
                cells |= {Cell(mechanism.name, horizon): whole[..., :horizon] for horizon in horizons}
        return cells

    @cached_property
    def _noise_splits(self) -> dict[str, NoiseSplit]:
        return {
            each.name: NoiseSplit(self.truth.mean[self._rows_of(each), : max(each.horizons)])
            for each in self.layout.mechanisms
        }

    def _rows_of(self, mechanism: MechanismLayout) -> Integers:
        return self._rows[mechanism.name].reshape(len(ARMS), -1, len(mechanism.origins), mechanism.channels)

    def _sources(self, runs: Sequence[Forecasts]) -> Iterator[tuple[int, list[tuple[MechanismLayout, list[int]]]]]:
        """Each horizon that was forecast, with the mechanisms and horizons that take their scores from it."""
        own = sorted({horizon for run in runs for horizon in (*run.points, *run.quantiles)})
        for source in own:
            served = (
                (mechanism, [each for each in mechanism.horizons if (each if each in own else own[-1]) == source])
                for mechanism in self.layout.mechanisms
            )
            yield source, [(mechanism, horizons) for mechanism, horizons in served if horizons]

    def _oracle_scores(self, loss: Loss, levels: tuple[float, ...]) -> dict[str, Floats]:
        """What no forecast changes, by stored name: the risk and, for quantiles, its parts and the best width."""
        if (scores := self._risks.get((loss, levels))) is None:
            scores = self._risks[loss, levels] = self._score_the_oracle(loss, levels)
        return scores

    def _score_the_oracle(
        self, loss: Loss, levels: tuple[float, ...], keep_best: Floats | None = None
    ) -> dict[str, Floats]:
        """Compute `_oracle_scores`, and write the best forecast `[level, series, lead]` into `keep_best`."""
        horizon = self.truth.mean.shape[1]
        risk = np.empty(self.truth.mean.shape)
        totals = {loss.stored[1]: risk}
        if loss.of_quantiles:
            totals |= {"oracle_width": np.empty_like(risk), LEVEL_RISK.name: self._new_total(True, levels, horizon)}
        for rows, oracle in self._oracles(horizon, loss.needs_law):
            column, places = _as_column(levels, oracle), self._places[rows]
            best = loss.best(column, oracle)
            if keep_best is not None:
                keep_best[:, rows] = best
            if not loss.of_quantiles:
                risk[places] = loss.expected(best, column, oracle)
                continue
            by_level = Pinball.expected_by_level(best, column, oracle)
            risk[places], totals["oracle_width"][places] = by_level.mean(axis=0), best[-1] - best[0]
            self._add_by_level(totals[LEVEL_RISK.name], rows, levels, by_level)
        for total in totals.values():
            total.flags.writeable = False  # every submission's scores hold views of it
        return totals

    def _new_total(self, by_level: bool, levels: tuple[float, ...], horizon: int) -> Floats:
        """Room for scores `[place, lead]`, or for their sums `[group, decile, lead]`."""
        if by_level:
            return np.zeros((len(self._groups), len(shared_deciles(levels)), horizon))
        return np.empty((len(self._places), horizon))

    def _add_by_level(self, sums: Floats, rows: Integers | slice, levels: tuple[float, ...], values: Any) -> None:
        groups = self._group_of_row[rows].ravel()
        by_series = values.reshape(len(levels), len(groups), -1)
        deciles = [index for index, level in enumerate(levels) if shared_deciles((level,))]
        present = np.unique(groups)
        sums[present] += ((present[:, None] == groups).astype(np.float64) @ by_series)[deciles].swapaxes(0, 1)

    @cached_property
    def _groups(self) -> dict[PairingKey, int]:
        """A number for each mechanism, arm and origin, under the key of replicate 0."""
        keys = dict.fromkeys(key._replace(replicate=0) for key in self.truth.keys)
        return {key: group for group, key in enumerate(keys)}

    @cached_property
    def _group_of_row(self) -> Integers:
        return np.repeat([self._groups[key._replace(replicate=0)] for key in self.truth.keys], self.truth.channels)

    def _rounded(self, name: str, values: Any) -> Any:
        if self.layout.kind == "sealed" and name in SINGLE_PRECISION:
            return values.astype(np.float32)
        if self.layout.kind == "sealed" and name == "expected_coverage":
            return np.rint(values * SHARE_STEPS) / SHARE_STEPS
        return values

    def _oracles(self, horizon: int, with_laws: bool) -> Iterator[tuple[Integers | slice, Distribution]]:
        """All series in blocks: their rows, and their oracle up to the horizon."""
        step = max(1, _BLOCK_VALUES // horizon)
        plain = ((slice(start, start + step), None) for start in range(0, len(self.truth.mean), step))
        for rows, law in self._laws if with_laws and self._laws else plain:
            yield rows, Distribution(self.truth.mean[rows, :horizon], self.truth.variance[rows, :horizon], law)

    def _values(self, run: Forecasts, levels: tuple[float, ...], rows: Integers | slice, horizon: int) -> Floats:
        """The quantiles at `levels`, or without any the point, in the suite's own units."""
        served = (run.quantile(horizon) if levels else run.point(horizon)[None])[:, rows]
        if levels and len(levels) < len(run.levels):
            served = served[np.abs(np.subtract.outer(levels, run.levels)).argmin(axis=1)]
        values = (served - self.truth.level[rows, None]) * (1 / self.truth.scale[rows, None])
        return with_failures_as_misses(values, self.truth, rows)

    def _cells(
        self, total: Floats, mechanism: MechanismLayout, horizons: Sequence[int], metric: Metric
    ) -> dict[Cell, Floats]:
        """A mechanism's scores at some horizons, as views of one array."""
        if metric.by_level:
            groups = [[self._groups[mechanism.key(arm, 0, origin)] for origin in mechanism.origins] for arm in ARMS]
            sums = total[groups, :, : max(horizons)].swapaxes(1, 2)[:, None]
            values = sums / (len(mechanism.replicates) * mechanism.channels)
        else:
            values = total[self._spans[mechanism.name], : max(horizons)].reshape(*self._rows_of(mechanism).shape, -1)
            values = values.mean(axis=-2) if mechanism.channels > 1 else values[..., 0, :]
        views = {Cell(mechanism.name, horizon): values[..., :horizon] for horizon in horizons}
        if metric.whole_path:
            return {cell: np.broadcast_to(view[..., -1:], view.shape) for cell, view in views.items()}
        return views


@dataclass(frozen=True, eq=False)
class LazyScores(Mapping[str, MetricScores]):
    """Scores whose metrics each come from `load` when they are read."""

    metrics: Collection[str]
    load: Callable[[str], MetricScores]

    def __getitem__(self, metric: str) -> MetricScores:
        if metric not in self.metrics:
            raise KeyError(metric)
        return self.load(metric)

    def __contains__(self, metric: object) -> bool:
        return metric in self.metrics

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)


def score(truth: Truth, layout: Layout, runs: Sequence[Forecasts], laws: Sequence[TaskLaw] = ()) -> Scores:
    """Score one submission. See `Scorer.score`."""
    return Scorer(truth, layout, laws).score(runs)


def lead_means(scores: Scores) -> dict[str, LeadMeans]:
    """Average scores over replicates. This is all that ordering a leaderboard reads of a submission."""
    return {name: _means_of(cells) for name, cells in scores.items()}


def _means_of(cells: MetricScores) -> LeadMeans:
    """A horizon whose scores are a view of the longest's gets a view of the longest's means."""
    longest = {cell.mechanism: cell for cell in sorted(cells)}
    means = {cell: cells[cell].mean(axis=1) for cell in longest.values()}

    def means_at(cell: Cell) -> Floats:
        values, whole = cells[cell], longest[cell.mechanism]
        # NumPy adds a lone lead's replicates in another order, so its mean can differ in the last digit.
        is_shared = cell == whole or (cell.horizon > 1 and is_view_of_start(values, cells[whole]))
        own: Floats = means[whole][..., : cell.horizon] if is_shared else values.mean(axis=1)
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


def _as_column(levels: tuple[float, ...], oracle: Distribution) -> Floats:
    """Levels that broadcast against values `[level, ...]`. A point has the one level 0.5."""
    return np.reshape(levels or (0.5,), (-1,) + (1,) * oracle.mean.ndim)
