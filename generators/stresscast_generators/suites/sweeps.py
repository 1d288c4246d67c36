"""Sweeps: one stress at several strengths, over one Base."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import Entries, read
from stresscast_generators.limits import MAX_MECHANISMS
from stresscast_generators.processes.process import Process
from stresscast_generators.processes.shocks import Shock
from stresscast_generators.schema import Real
from stresscast_generators.suites.suite import Mechanism

# What ends the names of the two mechanisms that try a shock with both signs.
SIGNS = {"_up": 1, "_down": -1}


def sweep(
    name: str,
    base: Process,
    shift: Callable[[Any], Process | Shock],
    strengths: Sequence[float],
    *,
    both_signs: bool = False,
    description: str = "",
    seeds: Sequence[int] = Mechanism.seeds,
    horizons: Sequence[int] = Mechanism.horizons,
) -> tuple[Mechanism, ...]:
    """Make one mechanism for each strength. Their Base is drawn and forecast once.

    Args:
        name: The sweep's name. A mechanism's adds its strength, with `p` for the point: `noise_0p5`.
        base: The process without the stress.
        shift: From a strength to the process under it, or to a shock that strikes Base.
        strengths: The numbers to try.
        both_signs: Try each shock with its size and with the opposite, so that a model's bias cancels.
        description: What the stress is, for reports.
        seeds: The replicates of an open batch.
        horizons: How far ahead it is scored.
    """
    mechanisms = []
    for strength, given in zip(read_strengths(strengths, "strengths"), strengths, strict=True):
        stress: Any = shift(given)
        plain = Mechanism(
            swept_name(name, strength), base, base, description, tuple(seeds), tuple(horizons), 0, name, strength
        )
        if not both_signs:
            mechanisms.append(
                replace(plain, shock=stress) if isinstance(stress, Shock) else replace(plain, shift=stress)
            )
            continue
        if not (hasattr(stress, "size") and issubclass(type(stress), Shock)):
            raise InvalidInputError(f"both_signs needs a shock with a size; got {type(stress).__name__}.")
        for ending, sign in SIGNS.items():
            mechanisms.append(replace(plain, name=plain.name + ending, shock=replace(stress, size=sign * stress.size)))
    return tuple(mechanisms)


def read_strengths(strengths: object, place: str) -> tuple[float, ...]:
    """Check a list of strengths, which messages name as `place`."""
    checked: tuple[float, ...] = read(Annotated[tuple[Real, ...], Entries(1, MAX_MECHANISMS)], strengths, place)
    return checked


def swept_name(name: str, strength: float) -> str:
    """The name of a sweep's mechanism at one strength."""
    return f"{name}_{np.format_float_positional(strength, trim='-').replace('.', 'p')}"
