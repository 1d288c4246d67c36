"""A suite with another context or horizon."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import Between, read
from stresscast_generators.limits import MAX_CONTEXT, MIN_CONTEXT
from stresscast_generators.processes.twin import Twin
from stresscast_generators.suites.suite import Horizons, Mechanism, Suite


def resized(suite: Suite, context: int | None = None, horizon: int | Iterable[int] | None = None) -> Suite:
    """The same stresses for a model that sees `context` steps and forecasts `horizon`, which may list several.

    A shock that would fill the context is moved to its middle, or left out where its age is its strength.
    """
    if context is None and horizon is None:
        return suite
    steps = read(
        Annotated[int, Between(MIN_CONTEXT, MAX_CONTEXT)], suite.context if context is None else context, "context"
    )
    if suite.fits and steps > suite.open_origins[0] // 2 and steps > suite.context:
        raise InvalidInputError(
            f"This twin's paths are too short for a context of {steps}. Fit it again with that context."
        )
    listed = list(horizon) if isinstance(horizon, Iterable) else [horizon]
    horizons = None if horizon is None else read(Horizons, listed, "horizon")
    mechanisms = tuple(
        replace(_within(one, steps), horizons=horizons or one.horizons)
        for one in suite.mechanisms
        if not (one.shock and one.shock.age >= steps and _sweeps_age(suite, one))
    )
    # The origins stay where they are, since a process may change at one. The path grows to hold the horizon.
    length = suite.length + max(0, max(horizons or suite.horizons) - suite.horizons[-1])
    return replace(suite, mechanisms=mechanisms, context=steps, origins=suite.open_origins, length=length)


def _within(mechanism: Mechanism, context: int) -> Mechanism:
    shock: Any = mechanism.shock
    if not shock or shock.age < context:
        return mechanism
    age = context // 2
    description = f"{mechanism.description} To fit this context, it began {age} steps ago instead of {shock.age}."
    shift = mechanism.shift
    if isinstance(shift, Twin) and shift.since:
        shift = replace(shift, since=shift.since + shock.age - age)
    return replace(mechanism, shift=shift, shock=replace(shock, age=age), description=description.strip())


def _sweeps_age(suite: Suite, mechanism: Mechanism) -> bool:
    alike = (one for one in suite.mechanisms if mechanism.sweep and one.sweep == mechanism.sweep)
    return len({one.shock.age for one in alike if one.shock}) > 1
