"""Autocorrelated noise: N[t] = a[1] N[t-1] + ... + a[p] N[t-p] + shock[t], from N = 0 before the path."""

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.errors import InvalidInputError

# A response whose remaining energy is below this share no longer moves a law.
_FADED_ENERGY = 1e-4


def remember(memory: tuple[float, ...], shocks: Floats) -> Floats:
    """N as `[..., step]`, from the coefficients a and the shocks."""
    return _filter(np.ones(1), np.append(1, np.negative(memory)), shocks) if memory else shocks


def responses(memory: tuple[float, ...], steps: int) -> Floats:
    """ψ[0], ψ[1], ...: what is left of a shock after so many steps."""
    return remember(memory, np.eye(1, steps)[0])


def lasting_responses(memory: tuple[float, ...], steps: int) -> Floats:
    """`responses`, with zeros once all the rest is negligible."""
    left = responses(memory, steps)
    energy = np.cumsum(left[::-1] ** 2)[::-1]
    return np.where(energy > _FADED_ENERGY * energy[0], left, 0.0)


def carried_variance(memory: tuple[float, ...], variances: Floats) -> Floats:
    """The variance of N at each lead, Σ ψ[j]² v[lead - j], from that of the shocks v as `[..., lead]`."""
    return _filter(responses(memory, variances.shape[-1]) ** 2, np.ones(1), variances) if memory else variances


def amplification(memory: tuple[float, ...]) -> float:
    """The long-run variance of N over that of a shock. Refuses coefficients for which there is none.

    Levinson's recursion, run backwards, gives the partial autocorrelations, which must all lie within ±1.
    """
    coefficients, ratio = np.array(memory), 1.0
    while len(coefficients):
        last, rest = coefficients[-1], coefficients[:-1]
        if abs(last) > 1 - 1e-9:
            raise InvalidInputError("The memory is unstable: noise with these coefficients grows without bound.")
        coefficients, ratio = (rest + last * rest[::-1]) / (1 - last**2), ratio / (1 - last**2)
    return float(ratio)


def _filter(numerator: Floats, denominator: Floats, values: Floats) -> Floats:
    from scipy.signal import lfilter  # slow to import, and most suites have no memory

    return np.asarray(lfilter(numerator, denominator, values))
