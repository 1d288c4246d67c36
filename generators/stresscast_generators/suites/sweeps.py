"""Sweeps: one stress at several strengths, over one Base."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from stresscast_domain.validation import Entries, read
from stresscast_generators.limits import MAX_MECHANISMS
from stresscast_generators.processes.process import Process
from stresscast_generators.schema import Real
from stresscast_generators.suites.suite import Mechanism


def sweep(
    name: str,
    base: Process,
    shift: Callable[[float], Process],
    strengths: Sequence[float],
    *,
    description: str = "",
    seeds: Sequence[int] = Mechanism.seeds,
    horizons: Sequence[int] = Mechanism.horizons,
) -> tuple[Mechanism, ...]:
    """Make one mechanism for each strength. Their Base is drawn and forecast once.

    Args:
        name: The sweep's name. A mechanism's adds its strength, with `p` for the point: `noise_0p5`.
        base: The process without the stress.
        shift: From a strength to the process under it.
        strengths: The numbers to try.
        description: What the stress is, for reports.
        seeds: The replicates of an open batch.
        horizons: How far ahead it is scored.
    """
    return tuple(
        Mechanism(swept_name(name, each), base, shift(each), description, tuple(seeds), tuple(horizons), 0, name, each)
        for each in read_strengths(strengths, "strengths")
    )


def read_strengths(strengths: object, place: str) -> tuple[float, ...]:
    """Check a list of strengths, which messages name as `place`."""
    checked: tuple[float, ...] = read(Annotated[tuple[Real, ...], Entries(1, MAX_MECHANISMS)], strengths, place)
    return checked


def swept_name(name: str, strength: float) -> str:
    """The name of a sweep's mechanism at one strength."""
    return f"{name}_{np.format_float_positional(strength, trim='-').replace('.', 'p')}"
