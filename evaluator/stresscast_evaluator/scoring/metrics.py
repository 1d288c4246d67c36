"""The metrics: each loss's split, and scores that describe a forecast.

A new one is a function of a `Block`, a line in `_metrics` and a field of `report.Levels`.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_evaluator.scoring.losses import LOSSES, PINBALL, SQUARED, Loss, Pinball, find_loss, shared_deciles
from stresscast_evaluator.scoring.oracle import Distribution

DEFAULT_METRIC = "oracle_distance"
CHANGE_PREFIX = "delta_"


@dataclass(frozen=True, eq=False)
class Block:
    """What one loss scores of some series, in the suite's own units. Arrays end in the axis of leads."""

    values: Floats  # [level, ...]: the quantiles, or the point as one level
    levels: Floats  # broadcasts against the values
    future: Floats
    oracle: Distribution
    risk: Floats  # the loss's for a metric that needs the law, and otherwise the variance
    scale_band: float

    @cached_property
    def crossed_pairs(self) -> NDArray[np.uint16]:
        """How many adjacent quantiles are in the wrong order."""
        return np.asarray((self.values[:-1] > self.values[1:]).sum(axis=0, dtype=np.uint16))

    @cached_property
    def realized_by_level(self) -> Floats:
        """The quantiles' realized pinball loss `[level, ...]`."""
        return Pinball.realized_by_level(self.values, self.levels, self.future)

    @cached_property
    def expected_by_level(self) -> Floats:
        """The quantiles' expected pinball loss `[level, ...]`."""
        return Pinball.expected_by_level(self.values, self.levels, self.oracle)


Score = Callable[[Block], Floats | NDArray[np.bool_]]


@dataclass(frozen=True, eq=False)
class Metric:
    """A score at each lead."""

    name: str
    label: str
    stored: tuple[str, ...]  # the names of the stored scores that add up to it
    loss: Loss  # the one whose values it reads
    score: Score | None = None  # None for a sum, and for the oracle's own, which no forecast changes
    min_levels: int = 0
    needs_law: bool = False
    needs_band: bool = False
    # Meaningless for real noise, whose conditional distribution is unknown.
    needs_oracle: bool = False
    # It squares the realized noise, so its intervals need a finite fourth moment.
    squares_noise: bool = False
    # It squares the forecast, which carries the noise of its context.
    squares_forecast: bool = False
    # It describes a whole horizon: every lead holds the score at the last one.
    whole_path: bool = False
    # It keeps each decile apart and is averaged over replicates: `[arm, 1, decile, origin, lead]`.
    by_level: bool = False
    # A useless forecast can have a perfect value, so rankings take their order from this metric's level.
    ranked_by: str | None = None

    def is_in(self, scores: Container[str]) -> bool:
        """Whether a submission with these stored scores has it."""
        return all(name in scores for name in self.stored)

    def require(self, scores: Container[str], owner: str = "This model") -> None:
        """Raise `InvalidInputError`, with the cause, unless `owner`'s stored scores have it."""
        if self.is_in(scores):
            return
        has_levels = ("coverage" if self.min_levels > 1 else self.loss.stored[0]) in scores
        if self.min_levels and not has_levels:
            label = self.loss.label if self.needs_law and self.min_levels == 1 else self.label
            raise InvalidInputError(f"{owner} sent too few quantiles to have a {label}.")
        raise missing_laws(self.loss)

    def is_reliable(self, heavy_share: float) -> bool:
        """Whether intervals hold where noise without a fourth moment has this share of a figure's weight.

        A forecast passes on only part of its context's noise, which other mechanisms' spread hides once they
        outweigh it.
        """
        return heavy_share == 0 if self.squares_noise else not self.squares_forecast or heavy_share < 0.5 - 1e-9


def missing_laws(loss: Loss) -> InvalidInputError:
    """The error for a loss that cannot be split, because the batch has no laws."""
    return InvalidInputError(
        f"The {loss.name} loss needs the oracle's whole distribution, and only its mean and variance are known here. "
        "A Process of your own states the rest as in Oracle(mean, variance, NormalLaw()). A submission that an "
        "earlier release scored gains it when the server has scored it again."
    )


def _smse(block: Block) -> Floats:
    """(Y − Ŷ)² / v, Eq. 19."""
    return SQUARED.realized(block.values, block.levels, block.future) / block.oracle.floored_variance


def _outside_band(block: Block) -> NDArray[np.bool_]:
    """|Ŷ − μ| > band · √v."""
    return np.asarray((block.values[0] - block.oracle.mean) ** 2 > block.scale_band**2 * block.oracle.floored_variance)


def _coverage(block: Block) -> NDArray[np.bool_]:
    """The future lies between the lowest and the highest level's quantile."""
    return np.asarray((block.values[0] <= block.future) & (block.future <= block.values[-1]))


def _expected_coverage(block: Block) -> Floats:
    """The probability that it does, under the oracle's distribution."""
    return np.asarray(np.maximum(block.oracle.cdf(block.values[-1]) - block.oracle.below(block.values[0]), 0.0))


def _interval_width(block: Block) -> Floats:
    """The highest level's quantile minus the lowest's, or 0 where they cross."""
    return np.asarray(np.maximum(block.values[-1] - block.values[0], 0.0))


def _crossing_lead(block: Block) -> NDArray[np.bool_]:
    """Some pair of quantiles is out of order at this lead."""
    return block.crossed_pairs > 0


def _crossing_pair(block: Block) -> Floats:
    """The share of adjacent pairs that are out of order."""
    return block.crossed_pairs / (len(block.levels) - 1)


def _crossing_path(block: Block) -> NDArray[np.bool_]:
    """Some pair has been out of order by this lead."""
    return np.logical_or.accumulate(block.crossed_pairs > 0, axis=-1)


def _realized(loss: Loss, name: str, label: str) -> Metric:
    def score(block: Block) -> Floats:
        if loss.of_quantiles:
            return np.asarray(block.realized_by_level.mean(axis=0))
        return loss.realized(block.values, block.levels, block.future)

    return Metric(name, label, loss.stored[:1], loss, score, min_levels=loss.of_quantiles, squares_noise=loss.squares)


def _metrics(loss: Loss) -> dict[str, Metric]:
    """Every metric by name, where `loss` is the one that is split."""

    def distance(block: Block) -> Floats:
        if loss.of_quantiles:
            return np.asarray(np.maximum(block.expected_by_level.mean(axis=0) - block.risk, 0.0))
        return loss.distance(block.values, block.levels, block.oracle, block.risk)

    def rate(name: str, label: str, score: Score | None, needs_law: bool = False) -> Metric:
        return Metric(
            name,
            label,
            (name,),
            PINBALL,
            score,
            min_levels=2,
            needs_law=needs_law,
            needs_oracle=needs_law,
            ranked_by="pinball",
        )

    part = partial(Metric, loss=loss, min_levels=loss.of_quantiles, needs_law=loss.needs_law)
    metrics = (
        part("oracle_distance", "oracle distance", loss.stored[2:], score=distance, squares_forecast=loss.squares),
        _realized(SQUARED, "mse", SQUARED.label),
        Metric("smse", "SMSE", ("smse",), SQUARED, _smse, squares_noise=True),
        part("environmental_risk", "environmental risk", loss.stored[1:2], needs_oracle=True),
        part("expected_risk", "expected risk", loss.stored[1:], needs_oracle=True, squares_forecast=loss.squares),
        _realized(loss, "realized_loss", "realized loss"),
        Metric(
            "outside_band", "share outside the scale band", ("outside_band",), SQUARED, _outside_band, needs_band=True
        ),
        _realized(PINBALL, "pinball", PINBALL.label),
        rate("coverage", "coverage", _coverage),
        rate("expected_coverage", "expected coverage", _expected_coverage, needs_law=True),
        rate("interval_width", "interval width", _interval_width),
        rate("oracle_width", "oracle's interval width", None, needs_law=True),
        rate("crossing_lead", "crossing rate by lead", _crossing_lead),
        rate("crossing_pair", "crossing rate by pair", _crossing_pair),
        replace(rate("crossing_path", "crossing rate by path", _crossing_path), whole_path=True),
    )
    return {metric.name: metric for metric in metrics}


METRICS_BY_LOSS: Mapping[Loss, Mapping[str, Metric]] = {loss: _metrics(loss) for loss in LOSSES.values()}
# Under the default loss. Names and labels are the same under every other.
METRICS = METRICS_BY_LOSS[SQUARED]
# What forecasts and a batch's truth give, by stored name.
WITHOUT_LAWS = {metric.stored[0]: metric for metric in METRICS.values() if metric.score and not metric.needs_law}


def _by_level(name: str, score: Score | None, needs_law: bool) -> Metric:
    return Metric(name, name, (name,), PINBALL, score, min_levels=1, needs_law=needs_law, by_level=True)


# Leaderboards read these to compare a model that lacks some deciles with the others on those that it has.
LEVEL_PINBALL = _by_level("level_pinball", lambda block: block.realized_by_level, needs_law=False)
LEVEL_EXPECTED = _by_level("level_expected", lambda block: block.expected_by_level, needs_law=True)
LEVEL_RISK = _by_level("level_risk", None, needs_law=True)
BY_LEVEL = (LEVEL_PINBALL, LEVEL_EXPECTED, LEVEL_RISK)


def stored_metrics(layout: Layout, levels: tuple[float, ...]) -> list[Metric]:
    """What is computed and stored, under every loss, for forecasts with these quantile levels."""
    by_name = {metric.stored: metric for metrics in METRICS_BY_LOSS.values() for metric in metrics.values()}
    return [
        metric
        for names, metric in by_name.items()
        if len(names) == 1 and len(levels) >= metric.min_levels and (layout.scale_band or not metric.needs_band)
    ] + list(BY_LEVEL if shared_deciles(levels) else ())


@dataclass(frozen=True)
class Measure:
    """What a query asks for: a metric's level, or its change from Base to Shift."""

    metric: Metric
    is_change: bool

    @property
    def ranked_by(self) -> "Measure":
        """The measure that orders a ranking of this one, lowest first."""
        return Measure(METRICS[self.metric.ranked_by], is_change=False) if self.metric.ranked_by else self

    @property
    def ranked_by_words(self) -> str:
        """A sentence that names `ranked_by`, or nothing where the measure orders itself."""
        if self.ranked_by is self:
            return ""
        return (
            f"Order, ranks and ties follow mean {self.ranked_by.metric.label}, lowest first, "
            f"since a useless forecast can have a perfect {self.metric.label}."
        )

    def label(self, has_oracle: bool) -> str:
        """What a table calls it."""
        label = self.metric.label.replace("oracle distance", distance_name(has_oracle))
        return f"change in {label}" if self.is_change else label


def distance_name(has_oracle: bool) -> str:
    """What the distance is called. Real noise has a centre and no oracle."""
    return "oracle distance" if has_oracle else "centre distance"


def metric_choices(layout: Layout) -> dict[str, str]:
    """The names that a query on this batch may give as its metric, with their labels."""
    has_oracle = any(mechanism.has_oracle for mechanism in layout.mechanisms)
    return {
        prefix + name: Measure(metric, is_change=bool(prefix)).label(has_oracle)
        for prefix in ("", CHANGE_PREFIX)
        for name, metric in METRICS.items()
        if _offers(layout, metric)
    }


def find_measure(name: str, layout: Layout, loss: str) -> Measure:
    """The measure that a query names, under the loss that it names."""
    metric = METRICS_BY_LOSS[find_loss(loss)].get(name.removeprefix(CHANGE_PREFIX))
    if metric and _offers(layout, metric):
        return Measure(metric, name.startswith(CHANGE_PREFIX))
    raise InvalidInputError(f"This batch has no metric {name[:60]!r}. Choose from {', '.join(metric_choices(layout))}.")


def _offers(layout: Layout, metric: Metric) -> bool:
    if metric.needs_band:
        return layout.scale_band is not None
    return not metric.needs_oracle or any(mechanism.has_oracle for mechanism in layout.mechanisms)
