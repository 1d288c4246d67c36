"""How much of the adapter's correction D to add to a frozen forecast with errors E.

The squared error ‖E + αD‖² depends on α only through ⟨E, D⟩ and ‖D‖², so every estimator works on those sums.
"""

from dataclasses import dataclass

import numpy as np

from stresscast_domain.arrays import Floats
from stresscast_domain.study import Calibration

CALIBRATIONS: tuple[Calibration, ...] = ("uncalibrated", "global", "channel-shrunk", "cross-fitted")
_SMALLEST_ENERGY = 1e-30


@dataclass(frozen=True, eq=False)
class CorrectionSums:
    """Means over leads, each `[window, channel]` with windows in order of time."""

    errors: Floats  # E²
    products: Floats  # E D
    energies: Floats  # D²

    def mse(self, alphas: Floats | float, windows: slice = slice(None)) -> float:
        """The mean squared error over `windows` when corrections are scaled by `alphas`."""
        return float((self.errors + 2 * alphas * self.products + np.square(alphas) * self.energies)[windows].mean())

    def least_squares(self, windows: slice = slice(None), axis: int | None = None) -> Floats:
        """The scale of the corrections, from 0 to 1, with the least squared error over `windows`."""
        energy = np.maximum(self.energies[windows].sum(axis=axis), _SMALLEST_ENERGY)
        return np.asarray(np.clip(-self.products[windows].sum(axis=axis) / energy, 0, 1))


def calibrate(sums: CorrectionSums) -> dict[Calibration, Floats]:
    """Each calibration's α for each channel."""
    windows, channels = sums.errors.shape
    overall = float(sums.least_squares())

    energy = sums.energies.sum(axis=0)
    lower_median = np.sort(energy)[(channels - 1) // 2]
    trust = energy / np.maximum(energy + lower_median, _SMALLEST_ENERGY)

    halves = slice(windows // 2), slice(windows // 2, None)
    fitted = ((float(sums.least_squares(own)), other) for own, other in (halves, halves[::-1]))
    accepted = [alpha for alpha, other in fitted if sums.mse(alpha, other) < sums.mse(0.0, other)]
    return {
        "uncalibrated": np.ones(channels),
        "global": np.full(channels, overall),
        "channel-shrunk": trust * sums.least_squares(axis=0) + (1 - trust) * overall,
        "cross-fitted": np.full(channels, np.mean(accepted) if accepted else 0.0),
    }
