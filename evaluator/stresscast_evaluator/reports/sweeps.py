"""A sweep's curve, how far the forecast follows its stress, and the strength at which the model breaks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from stresscast_domain.arrays import Scores
from stresscast_domain.layout import Cell, Layout, MechanismLayout
from stresscast_domain.selection import Selection
from stresscast_evaluator.reports.printing import sweep_text
from stresscast_evaluator.reports.report import Attribution, build_report
from stresscast_evaluator.reports.sweep_wording import describe_sweep
from stresscast_evaluator.scope import EVERYTHING, resolve
from stresscast_evaluator.scoring.losses import SQUARED
from stresscast_evaluator.scoring.shocks import RESPONSE, failed_mechanisms
from stresscast_evaluator.stats.replicates import Replicates, estimate_ratio, rounding_error

_ADDITIVE = ("level_shift", "trend_break", "spike")
_UNBROKEN = 1 - 1e-9


@dataclass(frozen=True, kw_only=True, repr=False)
class SweepPoint(Attribution):
    """One strength: the mean over its `mechanisms`, which are usually the two signs."""

    strength: float
    mechanisms: tuple[str, ...]
    # The strength in the data's units, where it is in units of √B.
    size: float | None
    # The forecast's paired change as a share of the stress. Its interval is `intervals["response"]`.
    response: float | None


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """One stress at several strengths, from mild to severe."""

    name: str
    description: str
    sentence: str = ""
    shock: str | None  # its kind
    shock_age: int | None  # where all strengths have the same
    # True where the strength is the age of a lasting shock, so that the model recovers as it grows.
    is_recovery: bool
    # √B of Base in the data's units, where strengths are multiples of it.
    unit: float | None
    strengths: tuple[float, ...]
    # Those at which the model raised an error or gave no finite forecast. They have no point.
    failed: tuple[float, ...]
    points: tuple[SweepPoint, ...]
    # Where ΔD reaches Base's B, or the model first fails. For a recovery, where ΔD falls back under B for good.
    # None if that never happens.
    breaking_point: float | None

    @property
    def breaking_size(self) -> float | None:
        """The breaking point in the data's units, where it is in units of √B."""
        return self.breaking_point and self.unit and self.breaking_point * self.unit

    def __repr__(self) -> str:
        return sweep_text(self)


@dataclass(frozen=True)
class Sweeps:
    """One model's sweeps by name."""

    sweeps: dict[str, Sweep]


@dataclass(frozen=True)
class SweepsByModel:
    """Several models' sweeps, by model and then by sweep."""

    models: dict[str, dict[str, Sweep]]


def build_sweeps(scores: Scores, layout: Layout, selection: Selection = EVERYTHING) -> dict[str, Sweep]:
    """Every sweep that the selection touches and that has an oracle, with the strengths that it selects."""
    selected, sweeps = set(resolve(layout, selection).names), {}
    for name, points in layout.sweeps.items():
        own = {strength: [one for one in point if one.name in selected] for strength, point in points.items()}
        every = [one for point in points.values() for one in point]
        if any(own.values()) and all(one.has_oracle for one in every):
            sweep = _sweep(name, every, {at: point for at, point in own.items() if point}, scores, layout, selection)
            if all(point.delta_expected_risk is not None for point in sweep.points):
                sweeps[name] = replace(sweep, sentence=describe_sweep(sweep))
    return sweeps


def _sweep(
    name: str,
    every: Sequence[MechanismLayout],
    selected: dict[float, list[MechanismLayout]],
    scores: Scores,
    layout: Layout,
    selection: Selection,
) -> Sweep:
    first, ages, failures = every[0], {one.shock_age for one in every}, failed_mechanisms(scores)
    shock = first.shock if all(one.shock == first.shock for one in every) else None
    is_size = all(one.shock_size is not None and abs(one.shock_size) == abs(one.strength or 0) for one in every)
    unit = None
    # A twin of several series scores each in a unit of its own.
    if shock in _ADDITIVE and is_size and first.twin_of <= 1:
        unit = first.data_unit * math.sqrt(scores[SQUARED.stored[1]][Cell(first.name, max(first.horizons))][0].mean())
    failed = tuple(strength for strength, point in selected.items() if any(one.name in failures for one in point))
    points = tuple(
        _point(name, strength, point, unit, scores, layout, selection)
        for strength, point in selected.items()
        if strength not in failed
    )
    is_recovery = first.shock_size is not None and not is_size and all(one.shock_age == one.strength for one in every)
    severities = {point.strength: _severity(point) for point in points}
    # Where the process itself changes, the arms' noise may differ, and ΔD can pass B by chance.
    if shock in (None, "change"):
        unclear = (
            point for point in points if point.replicates > 1 and point.directions.get("delta_oracle_distance") != 1
        )
        severities |= {point.strength: min(severities[point.strength], _UNBROKEN) for point in unclear}
    # A shock of size 0 does nothing, which gives the curve a start.
    curve = [(0.0, 0.0)] * is_size + [(strength, severities.get(strength, math.inf)) for strength in selected]
    return Sweep(
        name=name,
        description=first.description,
        shock=shock,
        shock_age=first.shock_age if len(ages) == 1 else None,
        is_recovery=is_recovery,
        unit=unit,
        strengths=tuple(selected),
        failed=failed,
        points=points,
        breaking_point=(_recovers_at if is_recovery else _breaks_at)(curve),
    )


def _point(
    sweep: str,
    strength: float,
    mechanisms: Sequence[MechanismLayout],
    unit: float | None,
    scores: Scores,
    layout: Layout,
    selection: Selection,
) -> SweepPoint:
    names = tuple(one.name for one in mechanisms)
    own = replace(selection, mechanisms=names, sweeps=(), strengths=())
    found = build_report(scores, layout, own).overall
    response, intervals = None, found.intervals
    # Where the future's spread changes too, the oracle's mean moves by chance, and following it is not the task.
    is_mean_alone = abs(found.delta_environmental_risk or 0.0) <= rounding_error(found.base.environmental_risk or 0.0)
    # On a twin, a floor or rounding lets any shock move the risk a little.
    is_mean_alone |= all(one.twin_of for one in mechanisms)
    cells = scores.get(RESPONSE, {})
    if is_mean_alone and set(names) <= {cell.mechanism for cell in cells}:
        replicates = Replicates(mechanisms)
        stress, followed = replicates.estimate(resolve(layout, own).shares(cells))
        if stress[0] > rounding_error(found.base.mse):
            ratio = estimate_ratio(followed, stress, floor=0.0)
            response, interval = float(ratio[0]), replicates.sample(names).interval(ratio)
            intervals = intervals | ({"response": interval} if interval else {})
    about = {
        "name": f"{sweep} at {strength:g}",
        "description": mechanisms[0].description,
        "sweep": sweep,
        "strength": strength,
    }
    fields: dict[str, Any] = vars(found) | about | {"intervals": intervals}
    return SweepPoint(**fields, mechanisms=names, size=unit and unit * strength, response=response)


def _severity(point: SweepPoint) -> float:
    """√(ΔD / B), which is 1 at the breaking point. For a linear forecaster it is linear in an additive strength."""
    return math.sqrt(max(point.delta_oracle_distance, 0) / max(point.base.environmental_risk or 0.0, 1e-300))


def _breaks_at(curve: Sequence[tuple[float, float]]) -> float | None:
    if curve[0][1] >= 1:
        return curve[0][0]
    return next((_crossing(mild, severe) for mild, severe in pairwise(curve) if severe[1] >= 1), None)


def _recovers_at(curve: Sequence[tuple[float, float]]) -> float | None:
    oldest_first = sorted(curve, reverse=True)
    return None if oldest_first[0][1] >= 1 else _breaks_at(oldest_first) or oldest_first[-1][0]


def _crossing(below: tuple[float, float], above: tuple[float, float]) -> float:
    """The strength between two points at which the severity is 1. Nothing is interpolated towards a failure."""
    return above[0] if math.isinf(above[1]) else float(np.interp(1, (below[1], above[1]), (below[0], above[0])))
