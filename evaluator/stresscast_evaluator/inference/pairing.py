"""One model's expected error as a share of another's, overall and under each stress, paired by replicate.

The ratio's interval is a t interval of its logarithm. A replicate's column holds all mechanisms with its seed, so a
Base that sweeps share is never counted as new evidence. Each side of the intervals is wrong at most 5% of the time:
half of that goes to the overall figure, and half is divided among the stresses.

A sample that lacks a model's rare large errors shows that model as both better and steadier than it is. The side of
an interval that would flatter a model is therefore widened for skewness. `benchmarks/bench_gate.py` measures this.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import ARMS, UNSTRESSED, Arm, Layout, MechanismLayout
from stresscast_domain.selection import Selection
from stresscast_domain.wording import listed
from stresscast_evaluator.inference.replicate_errors import ReplicateErrors, selected_means
from stresscast_evaluator.scope import resolve, without_stress
from stresscast_evaluator.stats.replicates import CONFIDENCE, Interval, Replicates

OVERALL, BASE = "overall", "Base"
# A smaller difference is one of arithmetic, such as single precision gives on two machines.
LEAST_DIFFERENCE = 1e-6
# The skewness allowed where the noise has rare large values, and at most elsewhere.
_ROUGH_SKEWNESS, _SKEWNESS = 8.0, 3.0
# Skewness moves an interval's end by this factor at most. With few replicates it would otherwise hide any difference.
_MOST_HIDDEN = 3.0
# Errors are kept above this, and logarithms within these bounds, so that a ratio is finite where nothing is uncertain.
_LEAST_ERROR, _MOST_LOGARITHM = 1e-24, 700.0


@dataclass(frozen=True)
class ErrorDifference:
    """Two models under one condition: a stress at one strength, a Base, or everything together.

    A figure is None where a model failed. `difference` is `error / other_error - 1`.
    """

    stress: str
    strength: float | None
    error: float | None
    other_error: float | None
    difference: float | None
    interval: Interval | None  # None with one replicate

    def sign(self, margin: float = 0.0) -> int:
        """1 if the model is clearly worse than the other by more than `margin`, -1 if clearly better, and else 0."""
        if self.error is None or self.other_error is None:
            return (self.error is None) - (self.other_error is None)
        return self.interval.sign(margin + LEAST_DIFFERENCE) if self.interval else 0


@dataclass(frozen=True)
class Pairing:
    """A model against another. `overall` leaves out the mechanisms that any compared model failed."""

    model: str
    against: str
    overall: ErrorDifference
    conditions: tuple[ErrorDifference, ...]

    def __repr__(self) -> str:
        share = "" if self.overall.difference is None else f", {self.overall.difference:+.1%} overall"
        return f"<Pairing of {self.model} against {self.against}{share}: see .overall and .conditions>"

    def better(self, found: ErrorDifference) -> str | None:
        """The model that one of its differences clearly favours."""
        return {-1: self.model, 1: self.against}.get(found.sign())


@dataclass(frozen=True, eq=False)
class _Condition:
    stress: str
    strength: float | None
    weights: dict[str, Floats]  # mechanism -> [arm]; together they add up to 1


class Paired:
    """Some models' errors on one selection of the same tasks. Intervals allow for every pair of these models."""

    def __init__(
        self,
        models: Mapping[str, ReplicateErrors],
        layout: Layout,
        selection: Selection,
        rough: Collection[tuple[str, Arm]],
    ) -> None:
        if len({own.levels for own in models.values()}) > 1:
            sent = "; ".join(f"{name} has {listed(own.levels)}" for name, own in models.items())
            raise InvalidInputError(f"The {selection.loss} loss compares only at the same quantile levels: {sent}.")
        self.models = models
        self.scope = scope = resolve(layout, selection)
        self._rough = rough
        self._mechanisms = {mechanism.name: mechanism for mechanism in scope.mechanisms}
        self._replicates = Replicates(scope.mechanisms)
        self._errors = {name: selected_means(own.errors, scope) for name, own in models.items()}
        failed = {name for own in models.values() for name in own.failed if "shift" in (selection.arms or ARMS)}
        answered = [name for name in scope.names if name not in failed]
        self.is_unstressed = without_stress(layout, selection) is not None
        # On a twin the choice is made without stress, since the strengths of its sweeps are arbitrary.
        answered = [UNSTRESSED] if self.is_unstressed else answered
        stressed = {name: one for name, one in self._mechanisms.items() if not self.is_unstressed or name != UNSTRESSED}
        total, arms = sum(map(scope.weight_of, answered)), scope.arm_weights(is_change=False)
        self._overall = _Condition(OVERALL, None, {name: scope.weight_of(name) / total * arms for name in answered})
        self._conditions = [
            *(_bases(scope.mechanisms) if arms[0] and not self.is_unstressed else ()),
            *(_stresses(layout, stressed) if arms[1] else ()),
        ]

    @property
    def leaves_out_failures(self) -> bool:
        """Whether the overall figures lack some selected mechanism."""
        return len(self._overall.weights) < len(self._mechanisms)

    def error(self, model: str) -> float | None:
        """A model's overall error, or None if no selected mechanism was answered by all."""
        estimate = self._estimate(model, self._overall)
        return None if estimate is None else float(estimate[0])

    def best_possible(self) -> float | None:
        """The oracle's overall error, if there is one."""
        if not (self._overall.weights and self.scope.has_oracle):
            return None
        risks = selected_means(next(iter(self.models.values())).risks, self.scope)
        return sum(float(weights @ risks[name][:, 0]) for name, weights in self._overall.weights.items())

    def pair(self, model: str, against: str) -> Pairing:
        """One model against another."""
        risk = (1 - CONFIDENCE) / math.comb(len(self.models), 2)
        each = [self._difference(model, against, one, risk / len(self._conditions)) for one in self._conditions]
        return Pairing(model, against, self._difference(model, against, self._overall, risk), tuple(each))

    def _estimate(self, model: str, condition: _Condition) -> Floats | None:
        weights, errors = condition.weights, self._errors[model]
        if not weights or any(weights[name][1] for name in self.models[model].failed.intersection(weights)):
            return None
        return self._replicates.estimate({name: by_arm @ errors[name] for name, by_arm in weights.items()})

    def _difference(self, model: str, against: str, condition: _Condition, risk: float) -> ErrorDifference:
        own, other = self._estimate(model, condition), self._estimate(against, condition)
        errors = [None if estimate is None else float(estimate[0]) for estimate in (own, other)]
        if own is None or other is None:
            return ErrorDifference(condition.stress, condition.strength, errors[0], errors[1], None, None)
        own, other = _logarithm(own), _logarithm(other)
        ratio, sample, interval = own - other, self._replicates.sample(condition.weights), None
        if sample.has_spread:
            rough, heavy = self._rough_shares(condition)
            widest = float(sample.half_widths(ratio, 0.0, 1 - risk)) + math.log(_MOST_HIDDEN)
            skewnesses = [_ROUGH_SKEWNESS] * 2 if rough >= 0.5 else [_skewness(-ratio, other), _skewness(ratio, own)]
            below, above = (min(float(sample.half_widths(ratio, each, 1 - risk)), widest) for each in skewnesses)
            reliable = self.scope.metrics["expected_risk"].is_reliable(heavy)
            interval = Interval(_share(ratio[0] - below), _share(ratio[0] + above), reliable)
        return ErrorDifference(condition.stress, condition.strength, errors[0], errors[1], _share(ratio[0]), interval)

    def _rough_shares(self, condition: _Condition) -> tuple[float, float]:
        """The share of its weight that has rough noise, and the share whose noise also lacks a fourth moment."""
        rough = {
            name: sum(float(weight) for arm, weight in zip(ARMS, weights, strict=True) if (name, arm) in self._rough)
            for name, weights in condition.weights.items()
        }
        heavy = (share for name, share in rough.items() if not self._mechanisms[name].finite_fourth_moment)
        return round(sum(rough.values()), 9), sum(heavy)


def _bases(mechanisms: Sequence[MechanismLayout]) -> list[_Condition]:
    """One condition for each Base, however many mechanisms share it."""
    sharing: dict[str, list[MechanismLayout]] = {}
    for mechanism in mechanisms:
        sharing.setdefault(mechanism.base_from or mechanism.name, []).append(mechanism)
    conditions: dict[str, _Condition] = {}
    for owner, members in sharing.items():
        stress, *others = dict.fromkeys(one.sweep or one.name for one in members)
        label = BASE if others or len(sharing) == 1 else f"{BASE} of {stress}"
        label = f"{BASE} of {owner}" if label in conditions else label
        conditions[label] = _condition(label, None, members, "base")
    return list(conditions.values())


def _stresses(layout: Layout, selected: Mapping[str, MechanismLayout]) -> list[_Condition]:
    """One condition for each Shift. The two signs of a strength are one, so that a model's bias cancels."""
    points = [
        (sweep, strength, members)
        for sweep, strengths in layout.sweeps.items()
        for strength, point in strengths.items()
        if (members := [one for one in point if one.name in selected])
    ]
    swept = {one.name for _, _, members in points for one in members}
    single = [_condition(name, None, [one], "shift") for name, one in selected.items() if name not in swept]
    return single + [_condition(*point, "shift") for point in points]


def _condition(stress: str, strength: float | None, members: Iterable[MechanismLayout], arm: Arm) -> _Condition:
    names = [mechanism.name for mechanism in members]
    return _Condition(stress, strength, dict.fromkeys(names, np.eye(len(ARMS))[ARMS.index(arm)] / len(names)))


def _logarithm(estimate: Floats) -> Floats:
    """The estimate of a mean's logarithm, by the delta method."""
    mean = max(float(estimate[0]), _LEAST_ERROR)
    return np.concatenate([[math.log(mean)], estimate[1:] / mean])


def _skewness(difference: Floats, error: Floats) -> float:
    """What a difference inherits of one model's skewness, by how closely it rises with that model's error."""
    together = float(difference[1:] @ error[1:])
    if together <= 0:
        return 0.0
    return _SKEWNESS * (together / float(np.linalg.norm(difference[1:]) * np.linalg.norm(error[1:]))) ** 2


def _share(logarithm: float) -> float:
    return math.expm1(min(logarithm, _MOST_LOGARITHM))
