"""Paired t tests: one model against another, and Shift against Base for several models (Table 6)."""

from collections.abc import Mapping
from dataclasses import dataclass

from stresscast_domain.arrays import Floats, Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_domain.selection import Selection
from stresscast_domain.views import Record
from stresscast_domain.wording import listed
from stresscast_evaluator.scope import EVERYTHING, Scope, resolve
from stresscast_evaluator.scoring.losses import scored_levels
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC, Measure, find_measure
from stresscast_evaluator.stats.replicates import (
    CONFIDENCE,
    Interval,
    Replicates,
    Sample,
    estimate_mean,
    rounding_error,
    simple_sample,
)
from stresscast_evaluator.stats.significance import holm, t_test
from stresscast_evaluator.weights import Weights, weighted_scope


@dataclass(frozen=True)
class Difference:
    name: str
    first: float
    second: float
    difference: float  # first minus second
    interval: Interval | None
    p_value: float | None  # two-sided


@dataclass(frozen=True)
class PairedComparison(Record):
    """Two models' difference, first minus second, overall and for each mechanism."""

    metric: str
    formula: str
    models: tuple[str, str]
    sentence: str
    overall: Difference
    mechanisms: tuple[Difference, ...]  # their p-values are not corrected for one another


@dataclass(frozen=True)
class ChangeCheck:
    model: str
    value: float
    interval: Interval | None
    p_value: float | None  # two-sided
    p_holm: float


@dataclass(frozen=True)
class ChangeChecks:
    metric: str
    formula: str
    rows: tuple[ChangeCheck, ...]


def compare(
    first: Scores,
    second: Scores,
    layout: Layout,
    selection: Selection = EVERYTHING,
    metric: str = DEFAULT_METRIC,
    *,
    weights: Weights | None = None,
    names: tuple[str, str] = ("first", "second"),
    levels: tuple[tuple[float, ...], tuple[float, ...]] = ((), ()),
) -> PairedComparison:
    """The difference between two submissions to one batch, paired by replicate. `levels` are their quantile levels."""
    measure = find_measure(metric, layout, selection.loss)
    scope = weighted_scope(layout, selection, weights)
    formula = scope.formula(measure)
    for name, scores in zip(names, (first, second), strict=True):
        scope.require(measure.metric, scores, f"Model {name!r}")
    if measure.metric.min_levels and scored_levels(levels[0]) != scored_levels(levels[1]):
        raise InvalidInputError(
            f"The {measure.metric.label} compares only at the same quantile levels; "
            f"{names[0]} has {listed(levels[0])} and {names[1]} has {listed(levels[1])}."
        )
    shares = [scope.read_shares(scores, measure.metric) for scores in (first, second)]

    def difference(name: str, by_arm: list[Floats], within: Scope, sample: Sample) -> Difference:
        (own, own_rounding), (other, other_rounding) = (_figure(each, within, measure) for each in by_arm)
        test = _test(own - other, max(own_rounding, other_rounding), within, measure, sample)
        return Difference(name, float(own[0]), float(other[0]), float(own[0] - other[0]), *test)

    def within_mechanism(name: str) -> Difference:
        by_arm = [estimate_mean(each[name] / scope.weight_of(name)) for each in shares]
        return difference(name, by_arm, scope.only(name), simple_sample(shares[0][name].shape[-1]))

    replicates = Replicates(scope.mechanisms)
    overall = difference("overall", list(map(replicates.estimate, shares)), scope, replicates.sample(scope.names))
    mechanisms = tuple(map(within_mechanism, scope.names))
    return PairedComparison(
        metric, formula, names, _sentence(overall, names, measure.label(scope.has_oracle)), overall, mechanisms
    )


def check_changes(
    models: Mapping[str, Scores], layout: Layout, selection: Selection = EVERYTHING, metric: str = "delta_expected_risk"
) -> ChangeChecks:
    """Test each model's change against zero, with Holm's correction over the models."""
    measure = find_measure(metric, layout, selection.loss)
    if not measure.is_change:
        raise InvalidInputError(f"Only a change can be tested against zero, such as delta_{metric}; got {metric!r}.")
    scope = resolve(layout, selection)
    formula = scope.formula(measure)
    replicates = Replicates(scope.mechanisms)
    sample, tests = replicates.sample(scope.names), []
    for model, scores in models.items():
        scope.require(measure.metric, scores, f"Model {model!r}")
        estimate, rounding = _figure(replicates.estimate(scope.read_shares(scores, measure.metric)), scope, measure)
        tests.append((model, float(estimate[0]), *_test(estimate, rounding, scope, measure, sample)))
    adjusted = holm([test[3] for test in tests])
    rows = tuple(ChangeCheck(*test, p_holm) for test, p_holm in zip(tests, adjusted, strict=True))
    return ChangeChecks(metric, formula, rows)


def _figure(by_arm: Floats, scope: Scope, measure: Measure) -> tuple[Floats, float]:
    """A figure's estimate, from those of its level in each arm, and the size of its rounding error."""
    return scope.arm_weights(measure.is_change) @ by_arm, rounding_error(float(by_arm[:, 0].max()))


def _test(
    estimate: Floats, rounding: float, scope: Scope, measure: Measure, sample: Sample
) -> tuple[Interval | None, float | None]:
    return sample.interval(estimate, scope.is_reliable(measure.metric)), t_test(estimate, sample, rounding=rounding)


def _sentence(result: Difference, names: tuple[str, str], label: str) -> str:
    first, second = names
    if result.interval is None or result.p_value is None:
        gap = f"{result.difference:+.3g}"
        return f"The {label} of {first} minus that of {second} is {gap}; one replicate gives no interval."
    evidence = f"95% interval {result.interval.low:+.3g} to {result.interval.high:+.3g}, p = {result.p_value:.2g}"
    if not result.interval.reliable:
        evidence += "; unreliable, since the noise has no fourth moment"
    if result.p_value >= 1 - CONFIDENCE:
        return f"The {label} of {first} cannot be told from that of {second}: {result.difference:+.3g} ({evidence})."
    side = "below" if result.difference < 0 else "above"
    return f"The {label} of {first} is {abs(result.difference):.3g} {side} that of {second} ({evidence})."
