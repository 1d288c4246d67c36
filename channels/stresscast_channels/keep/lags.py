"""Finds the sources that stand out one step ahead, and the lag of each.

What a target's own history leaves unexplained is correlated with every source at every lag, both as it is and as its
own surprises. The best pair joins the fit and the search repeats, so a strong source cannot hide a weak one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.special import ndtri

from stresscast_channels.keep.windows import Source, Window, WindowMeans, longest_lag, own_windows
from stresscast_channels.measures.rankings import top_sources
from stresscast_domain.arrays import Floats, Integers

# The chance that any of a target's unrelated sources passes a test.
FALSE_ALARMS = 0.05
# Among more sources than this, one pass over all of them first draws up a shortlist for each target.
SHORTLIST = 63
_MAX_FOUND = 16
_MAX_ROWS, _MIN_ROWS, _PAIR_ROWS = 10_000, 2_000, 2 * 10**9
_SHORTEST_PERIOD = 5
# A lag is clear if its squared score leads by this much that of every lag but its two neighbours.
_CLEAR_LEAD = 8
_NEAR_COPY, _MAX_COPIES = 0.9, 8
_DELAYED_COPY = 0.95  # the correlation of two channels' surprises, once the delay is undone

Singles = NDArray[np.float32]


@dataclass(frozen=True)
class Candidates:
    """What the search found for one target."""

    period: int | None  # the lag at which the target repeats itself, beyond its fixed seasons
    found: list[Source]  # they stand out from chance, given those before them
    others: list[Source]  # at their shortest lag, the most promising first


class LagSearch:
    """Searches the latest of the training rows `values[row, channel]`."""

    def __init__(
        self, values: Floats, filled: NDArray[np.bool_], known_ahead: NDArray[np.bool_], lookback: int
    ) -> None:
        channels = values.shape[1]
        rows = min(_MAX_ROWS, max(_MIN_ROWS, _PAIR_ROWS // channels**2))
        origins = np.arange(max(lookback, len(values) - rows), len(values))
        self._means, self._observed = WindowMeans(values, origins, lookback, 1), ~filled[origins].T
        self._lookback, self._known_ahead = lookback, known_ahead
        self._lags = 1 + min(longest_lag(lookback), len(origins) // 3)
        self._bar = -ndtri(FALSE_ALARMS / (4 * self._lags * (channels - 1)))
        self._size = fft.next_fast_len(len(origins) + self._lags, real=True)

        surprises = [self._unexplained(one, own_windows(one, lookback, None, 1)) for one in range(channels)]
        levels = _unit((values[origins] - values[origins].mean(axis=0)).T * self._observed)
        self._signals = np.stack([surprises, levels], axis=1)  # [channel, kind, origin], each of length 1
        self._spectra = fft.rfft(self._signals, self._size).conj()
        self._closeness = np.abs(levels @ levels.T)

    def shortlists(self, targets: Integers) -> Integers:
        """`[target, place]`: the sources to search for each target."""
        surprises, best = self._signals[targets, 0], np.zeros((len(targets), len(self._signals)))
        if len(self._signals) - 1 > SHORTLIST:
            best = np.abs(surprises[:, 1:] @ self._signals[:, 1, :-1].T).astype(np.float64)
            for lag in range(self._lags):
                scores = np.abs(surprises[:, lag:] @ self._signals[:, 0, : surprises.shape[1] - lag].T)
                np.maximum(best, scores if lag else scores * self._known_ahead, out=best)
        best[np.arange(len(targets)), targets] = np.nan
        return top_sources(best, min(SHORTLIST, len(self._signals) - 1))

    def candidates(self, target: int, shortlist: Integers) -> Candidates:
        """The target's own period, and its sources from the shortlist."""
        repeats = self._scores(target, self._signals[target, 0], np.array([target]))[0, 0, _SHORTEST_PERIOD:]
        period = _SHORTEST_PERIOD + int(repeats.argmax()) if repeats.max() > self._bar else None
        windows = own_windows(target, self._lookback, period, 1)
        found: list[Source] = []
        while len(shortlist):
            scores = np.abs(self._scores(target, self._unexplained(target, windows), shortlist)).max(axis=1)
            scores[~self._known_ahead[shortlist], 0] = 0
            place, lag = divmod(int(scores.argmax()), self._lags)
            if scores[place, lag] < self._bar or len(found) == _MAX_FOUND:
                shortlist = shortlist[np.argsort(-scores[:, :2].max(axis=1), kind="stable")]
                break
            place, lag = self._earliest_copy(shortlist, scores, place, lag)
            rivals = np.flatnonzero(np.square(scores[place]) > scores[place, lag] ** 2 - _CLEAR_LEAD)
            is_clear = bool(np.abs(rivals - lag).max() <= 1)
            found.append(self.source(int(shortlist[place]), lag)._replace(has_clear_lag=is_clear))
            windows += found[-1].windows(1)
            shortlist = np.delete(shortlist, place)
        return Candidates(period, found, [self.source(channel) for channel in shortlist])

    def source(self, channel: int, lag: int = 0) -> Source:
        """The channel at this lag, or at the shortest that it may have."""
        known_ahead = bool(self._known_ahead[channel])
        return Source(int(channel), max(lag, 0 if known_ahead else 1), known_ahead)

    def lookalikes(self, source: Source, taken: set[int]) -> list[Source]:
        """The channels that follow the source most closely, at its lag, except those `taken`."""
        closeness = self._closeness[source.channel]
        close = sorted(set(np.flatnonzero(closeness >= _NEAR_COPY).tolist()) - taken, key=lambda one: -closeness[one])
        return [self.source(one, source.lag)._replace(last_lead=source.last_lead) for one in close[:_MAX_COPIES]]

    def _earliest_copy(self, shortlist: Integers, scores: Singles, place: int, lag: int) -> tuple[int, int]:
        """This place and lag, or those of the source that it only repeats some rows later, which warns sooner."""
        if self._known_ahead[shortlist[place]]:
            return place, lag
        late, lags = self._signals[shortlist[place], 0], scores.argmax(axis=1)
        earlier = np.flatnonzero((lags > lag) & (scores.max(axis=1) > self._bar))
        for other in sorted(earlier.tolist(), key=lambda one: -lags[one]):
            delay = lags[other] - lag
            if abs(_unit(late[delay:]) @ _unit(self._signals[shortlist[other], 0, :-delay])) >= _DELAYED_COPY:
                return other, int(lags[other])
        return place, lag

    def _unexplained(self, target: int, windows: list[Window]) -> Singles:
        """The residual of the target's next value on these windows, of length 1, and zero where it is filled."""
        means = self._means.of([*windows, (target, 0, 1)]) * self._observed[target]
        inputs, labels = means[:-1], means[-1]
        weights = np.linalg.solve(inputs @ inputs.T + 1e-6 * np.eye(len(inputs)), inputs @ labels)
        return _unit(labels - weights @ inputs)

    def _scores(self, target: int, residual: Singles, sources: Integers) -> Singles:
        """`[source, kind, lag]`: correlations, scaled to be standard normal for an unrelated source."""
        correlations = fft.irfft(self._spectra[sources] * fft.rfft(residual, self._size), self._size)
        return np.asarray(correlations[..., : self._lags] * np.sqrt(np.count_nonzero(self._observed[target])))


def _unit(rows: Floats | Singles) -> Singles:
    """Rows that are mere rounding error stay near zero."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-3), dtype=np.float32)
