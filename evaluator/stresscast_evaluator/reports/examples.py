"""Example tasks for a report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stresscast_domain.arrays import Forecasts, Tasks, Truth
from stresscast_domain.layout import ARMS, Arm, Layout, MechanismLayout, PairingKey
from stresscast_domain.selection import Selection
from stresscast_evaluator.scope import resolve


@dataclass(frozen=True)
class Example:
    """A task's first channel, as served. `future`, `oracle` and `oracle_deviation` need the truth.

    A gap in the context is null, and so is the forecast of a task that the model failed.
    """

    mechanism: str
    arm: Arm
    task: str
    context: list[float | None]
    forecast: list[float] | None
    future: list[float] | None
    oracle: list[float] | None
    oracle_deviation: list[float] | None
    sweep: str | None = None
    strength: float | None = None
    shock_age: int | None = None
    is_paired: bool = False  # whether the two arms' examples share their noise


@dataclass(frozen=True)
class Examples:
    items: list[Example]


def pick_examples(
    layout: Layout,
    tasks: Tasks,
    keys: Sequence[PairingKey],
    truth: Truth | None,
    forecasts: Forecasts | None,
    selection: Selection,
) -> Examples:
    """The first replicate at the last selected origin: a fixed rule, so that no example is picked to flatter."""
    positions = {key: position for position, key in enumerate(keys)}

    swept = {
        one.name: (sweep, strength)
        for sweep, points in layout.sweeps.items()
        for strength, point in points.items()
        for one in point
    }

    def example(mechanism: MechanismLayout, key: PairingKey, horizon: int) -> Example:
        row = tasks.first_rows[positions[key]]

        sweep, strength = swept.get(mechanism.name, (None, None))
        point = forecasts.point(horizon)[row] if forecasts else None
        future = oracle = deviation = None
        if truth:
            level, scale = truth.level[row], truth.scale[row]
            future, oracle = ((level + scale * values[row, :horizon]).tolist() for values in (truth.future, truth.mean))
            deviation = (scale * truth.variance[row, :horizon] ** 0.5).tolist()
        return Example(
            mechanism=mechanism.name,
            arm=key.arm,
            task=tasks.ids[positions[key]],
            context=[None if math.isnan(value) else value for value in tasks.values[row].tolist()],
            forecast=None if point is None or math.isnan(point.sum()) else point.tolist(),
            future=future,
            oracle=oracle,
            oracle_deviation=deviation,
            sweep=sweep,
            strength=strength,
            shock_age=mechanism.shock_age,
            is_paired=layout.kind == "open",
        )

    scope = resolve(layout, selection, longest=True)
    return Examples(
        [
            example(one, one.key(ARMS[arm], one.replicates[0], one.origins[part.origins[-1]]), part.horizon)
            for one in scope.mechanisms
            for part in scope.parts_by_mechanism[one.name]
            for arm in scope.arms
        ]
    )
