"""Example tasks for a report."""

from collections.abc import Sequence
from dataclasses import dataclass

from stresscast_domain.arrays import Forecasts, Tasks, Truth
from stresscast_domain.layout import ARMS, Arm, Layout, PairingKey
from stresscast_domain.selection import Selection
from stresscast_evaluator.scope import resolve


@dataclass(frozen=True)
class Example:
    """A task's first channel, as served. `future`, `oracle` and `oracle_deviation` need the truth."""

    mechanism: str
    arm: Arm
    task: str
    context: list[float]
    forecast: list[float] | None
    future: list[float] | None
    oracle: list[float] | None
    oracle_deviation: list[float] | None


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

    def example(mechanism: str, key: PairingKey, horizon: int) -> Example:
        row = tasks.first_rows[positions[key]]

        future = oracle = deviation = None
        if truth:
            level, scale = truth.level[row], truth.scale[row]
            future, oracle = ((level + scale * values[row, :horizon]).tolist() for values in (truth.future, truth.mean))
            deviation = (scale * truth.variance[row, :horizon] ** 0.5).tolist()
        return Example(
            mechanism=mechanism,
            arm=key.arm,
            task=tasks.ids[positions[key]],
            context=tasks.values[row].tolist(),
            forecast=forecasts.point(horizon)[row].tolist() if forecasts else None,
            future=future,
            oracle=oracle,
            oracle_deviation=deviation,
        )

    scope = resolve(layout, selection, longest=True)
    return Examples(
        [
            example(one.name, one.key(ARMS[arm], one.replicates[0], one.origins[part.origins[-1]]), part.horizon)
            for one in scope.mechanisms
            for part in scope.parts_by_mechanism[one.name]
            for arm in scope.arms
        ]
    )
