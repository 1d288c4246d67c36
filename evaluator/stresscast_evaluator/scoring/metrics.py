"""The registry of metrics. A new one is a function in `losses`, a line here and a field of `report.Levels`."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_evaluator.scoring import losses
from stresscast_evaluator.scoring.losses import Loss, PointBlock, QuantileBlock

DEFAULT_METRIC = "oracle_distance"
CHANGE_PREFIX = "delta_"


@dataclass(frozen=True)
class Metric:
    """A per-lead score: a loss of the point, a loss of the quantiles, or the sum of other metrics."""

    name: str
    label: str
    of_point: Callable[[PointBlock], Loss] | None = None
    of_quantiles: Callable[[QuantileBlock], Loss] | None = None
    sum_of: tuple[str, ...] = ()
    min_levels: int = 0
    needs_band: bool = False
    # Meaningless for real noise, whose conditional variance is unknown.
    needs_oracle: bool = False
    # It squares the realized noise, so its intervals need a finite fourth moment.
    squares_noise: bool = False
    # It squares the forecast, which carries the noise of its context.
    squares_forecast: bool = False
    # It describes a whole horizon: every lead holds the loss at the last one.
    whole_path: bool = False
    # A useless forecast can have a perfect value, so rankings take their order from this metric's level.
    ranked_by: str | None = None

    @property
    def stored(self) -> tuple[str, ...]:
        """The stored metrics that add up to this one."""
        return self.sum_of or (self.name,)

    def is_in(self, scores: Container[str]) -> bool:
        return all(name in scores for name in self.stored)

    def is_reliable(self, heavy_share: float) -> bool:
        """Whether intervals hold where noise without a fourth moment has this share of a figure's weight.

        A forecast passes on only part of its context's noise, which other mechanisms' spread hides once they
        outweigh it.
        """
        return heavy_share == 0 if self.squares_noise else not self.squares_forecast or heavy_share < 0.5 - 1e-9


def _rate(name: str, label: str, loss: Callable[[QuantileBlock], Loss], whole_path: bool = False) -> Metric:
    """A rate that describes quantiles without scoring them."""
    return Metric(name, label, of_quantiles=loss, min_levels=2, whole_path=whole_path, ranked_by="pinball")


METRICS: Mapping[str, Metric] = {
    metric.name: metric
    for metric in (
        Metric("oracle_distance", "oracle distance", losses.oracle_distance, squares_forecast=True),
        Metric("mse", "MSE", losses.mse, squares_noise=True),
        Metric("smse", "SMSE", losses.smse, squares_noise=True),
        # No forecast enters this one, so the scorer reads it from the truth.
        Metric("environmental_risk", "environmental risk", needs_oracle=True),
        Metric(
            "expected_risk",
            "expected risk",
            sum_of=("environmental_risk", "oracle_distance"),
            needs_oracle=True,
            squares_forecast=True,
        ),
        Metric("outside_band", "share outside the scale band", losses.outside_band, needs_band=True),
        Metric("pinball", "pinball loss", of_quantiles=losses.pinball, min_levels=1),
        _rate("coverage", "coverage", losses.coverage),
        _rate("crossing_lead", "crossing rate by lead", losses.crossing_lead),
        _rate("crossing_pair", "crossing rate by pair", losses.crossing_pair),
        _rate("crossing_path", "crossing rate by path", losses.crossing_path, whole_path=True),
    )
}


@dataclass(frozen=True)
class Measure:
    """What a query asks for: a metric's level, or its change from Base to Shift."""

    metric: Metric
    is_change: bool

    @property
    def ranked_by(self) -> "Measure":
        """The measure that orders a ranking of this one, lowest first."""
        return MEASURES[self.metric.ranked_by] if self.metric.ranked_by else self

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
        label = self.metric.label.replace("oracle distance", distance_name(has_oracle))
        return f"change in {label}" if self.is_change else label


MEASURES: Mapping[str, Measure] = {
    prefix + name: Measure(metric, is_change=bool(prefix))
    for prefix in ("", CHANGE_PREFIX)
    for name, metric in METRICS.items()
}


def distance_name(has_oracle: bool) -> str:
    return "oracle distance" if has_oracle else "centre distance"


def metric_choices(layout: Layout) -> dict[str, str]:
    """The names that a query on this batch may give as its metric, with their labels."""
    has_oracle = any(mechanism.has_oracle for mechanism in layout.mechanisms)
    return {name: measure.label(has_oracle) for name, measure in MEASURES.items() if _offers(layout, measure.metric)}


def find_measure(name: str, layout: Layout) -> Measure:
    if name in MEASURES and _offers(layout, MEASURES[name].metric):
        return MEASURES[name]
    raise InvalidInputError(f"This batch has no metric {name[:60]!r}. Choose from {', '.join(metric_choices(layout))}.")


def _offers(layout: Layout, metric: Metric) -> bool:
    if metric.needs_band:
        return layout.scale_band is not None
    return not metric.needs_oracle or any(mechanism.has_oracle for mechanism in layout.mechanisms)
