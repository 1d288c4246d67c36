"""Expected permutation importance: the percentage by which a loss rises when a history comes from another window.

Window n takes its donor from window (n - s) mod N. Every source gets the same shifts s, and the rises are averaged.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stresscast_channels.data.panel import Panel
from stresscast_channels.data.series import SplitSeries
from stresscast_channels.measures.estimates import percent
from stresscast_channels.measures.predictors import EVERY_TARGET, NO_CHANNELS, AnyFloats, Predictor
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import Loss

# Along a loss axis come these three, then the squared error at each earlier offset, the latest first.
LOSSES: tuple[Loss, ...] = ("mse", "mae", "endpoint")


@dataclass(frozen=True, eq=False)
class Importance:
    """A forecaster's losses, and how much each rises when one source is replaced."""

    offsets: tuple[int, ...]  # ascending, ending at the horizon
    base: Floats  # [loss, window, target]
    by_donor: Floats  # [loss, donor, target, source], the mean rise over windows
    by_window: Floats  # [first three losses, window, target, source], the mean rise over donors

    def matrix(self, loss: Loss) -> Floats:
        """The percentage rise `[target, source]` in a loss, the target's own history included."""
        return self._percent(LOSSES.index(loss))

    def at_offset(self, offset: int) -> Floats:
        """The percentage rise `[target, source]` in the squared error at one of `offsets`."""
        return self._percent(len(self.base) - 1 - self.offsets.index(offset))

    def _percent(self, loss: int) -> Floats:
        return percent(self.by_donor[loss].mean(axis=0), self.base[loss].mean(axis=0)[:, None])


def donor_shifts(windows: int, donors: int, seed: int) -> Integers:
    """Distinct shifts that move every window by at least an eighth of the circle."""
    least = max(2, windows // 8)
    shifts = np.arange(least, windows - least + 1)
    return np.random.default_rng(seed + 7919 * windows).choice(shifts, min(donors, len(shifts)), replace=False)


class Interventions:
    """The test windows and donors that every forecaster of one horizon meets."""

    def __init__(
        self, series: SplitSeries, panel: Panel, origins: Integers, shifts: Integers, offsets: Sequence[int]
    ) -> None:
        self._series, self._panel, self.origins = series, panel, origins
        self._donors = np.stack([np.roll(origins, shift) for shift in shifts])
        self._offsets = tuple(offsets)
        self._has_filled = bool(series.filled[series.test_start :].any())
        self._leads = np.array(offsets[::-1]) - 1

    def single_sources(self, predictor: Predictor) -> Importance:
        """Replace each shown source in turn, from every donor, and record the rises in loss."""
        sizes = len(self._panel.targets), len(self._panel.sources)
        base = np.empty((2 + len(self._offsets), len(self.origins), sizes[0]))
        by_donor = np.zeros((len(base), len(self._donors), *sizes))
        by_window = np.zeros((len(LOSSES), len(self.origins), *sizes))
        for windows, futures in self._batches(predictor, sizes[0]):
            origins = self.origins[windows]
            swap = predictor.at(origins)
            base[:, windows] = self._losses(swap(NO_CHANNELS, origins, EVERY_TARGET), futures)
            for donor, donors in enumerate(self._donors[:, windows]):
                forecasts = (swap(source, donors, EVERY_TARGET) for source in self._panel.sources[:, None])
                rises = np.stack([self._losses(one, futures) for one in forecasts], axis=-1) - base[:, windows, :, None]
                by_donor[:, donor] += rises.sum(axis=1)
                by_window[:, windows] += rises[: len(LOSSES)]
        share = self._series.scored_share(self.origins, predictor.horizon)[:, self._panel.targets]
        shares = np.vstack([share.mean(axis=0), share.mean(axis=0), share[self._leads]])[:, None]
        by_donor /= len(self.origins) * shares[..., None]
        by_window /= len(self._donors) * shares[: len(LOSSES), ..., None]
        return Importance(self._offsets, base / shares, by_donor, by_window)

    def groups(self, predictor: Predictor, groups: Mapping[str, Integers], donors: int) -> dict[str, Floats]:
        """Importance `[loss, target]` of each group `[target, channel]`, and of `all-others`, from one donor each."""
        totals = {name: np.zeros((len(LOSSES), len(self._panel.targets))) for name in (*groups, "all-others")}
        base = np.zeros_like(totals["all-others"])
        chosen = self._donors[:donors]
        for windows, futures in self._batches(predictor, 1):
            origins = self.origins[windows]
            swap = predictor.at(origins)
            targets = [slice(row, row + 1) for row in range(len(self._panel.targets))]
            plain = swap(NO_CHANNELS, origins, EVERY_TARGET)
            own = [self._total(plain[:, target].copy(), futures[:, target]) for target in targets]
            base += np.hstack(own)
            for others in chosen[:, windows]:
                # Replacing all other channels is the donor's window with the target's own history swapped in.
                into_donor = predictor.at(others, dated_as=origins)
                for row, target in enumerate(targets):
                    forecasts = {name: swap(group[row], others, target) for name, group in groups.items()}
                    forecasts["all-others"] = into_donor(self._panel.targets[target], origins, target)
                    for name, forecast in forecasts.items():
                        totals[name][:, target] += self._total(forecast, futures[:, target]) - own[row]
        return {name: percent(total / len(chosen), base) for name, total in totals.items()}

    def _batches(self, predictor: Predictor, targets: int) -> Iterator[tuple[slice, AnyFloats]]:
        size = predictor.batch(targets)
        for start in range(0, len(self.origins), size):
            windows = slice(start, start + size)
            futures = self._series.futures(self.origins[windows], predictor.horizon, self._panel.targets)
            futures[self._series.filled_futures(self.origins[windows], predictor.horizon, self._panel.targets)] = np.nan
            yield windows, futures.astype(predictor.precision)

    def _total(self, forecasts: AnyFloats, futures: AnyFloats) -> Floats:
        return np.asarray(self._losses(forecasts, futures)[: len(LOSSES)].sum(axis=1))

    def _losses(self, forecasts: AnyFloats, futures: AnyFloats) -> Floats:
        """`[loss, window, target]`. It overwrites the forecasts, and counts no error where a future is NaN."""
        errors = np.abs(np.subtract(forecasts, futures, out=forecasts), out=forecasts)
        if self._has_filled:
            np.copyto(errors, 0, where=np.isnan(futures))
        losses = np.empty((2 + len(self._leads), *errors.shape[:2]))
        losses[0] = np.einsum("wtl,wtl->wt", errors, errors)
        losses[1] = np.einsum("wtl->wt", errors)
        losses[:2] /= errors.shape[2]
        losses[2:] = np.square(errors[..., self._leads]).transpose(2, 0, 1)
        return losses
