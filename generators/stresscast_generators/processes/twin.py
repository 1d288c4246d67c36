"""A process that imitates a user's series."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import Annotated

import numpy as np
from cachetools import LRUCache, cached
from numpy.lib.stride_tricks import sliding_window_view

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.law import Law
from stresscast_domain.validation import Between, Declaration
from stresscast_generators.limits import MAX_LENGTH
from stresscast_generators.processes.fitted import Fit, FittedSeries, noise_spread
from stresscast_generators.processes.histogram import Histogram, HistogramLaw, Support
from stresscast_generators.processes.laws import NormalLaw
from stresscast_generators.processes.memory import carried_variance, lasting_responses, responses
from stresscast_generators.processes.process import Imitation, Oracle, Process, Simulation
from stresscast_generators.processes.tabulated import LawTable, TabulatedLaw, VarianceGrid, outcomes_of, tabulate
from stresscast_generators.schema import Positive
from stresscast_generators.streams import Streams

# The histogram's edges, in standard deviations of X. Bins this narrow add about 0.1% to a variance.
_EDGES = np.sinh(np.linspace(-6, 6, 193))
_NEGLIGIBLE = 1e-9
_CARRIED_BINS, _TABLE_POINTS = 56, 193
_KEPT_BYTES = 96 * 2**20


@dataclass(frozen=True)
class Bursts(Declaration):
    """In a `share` of steps the shocks are `size` times as large as in the rest, at the same variance overall.

    `persistence` is the correlation of being in a burst from one step to the next.
    """

    size: Annotated[float, Between(1, 30)] = 1.0
    share: Annotated[float, Between(0.001, 0.5)] = 0.05
    persistence: Annotated[float, Between(0, 0.999)] = 0.0

    @property
    def variances(self) -> Floats:
        """The shocks' variance outside a burst and in one."""
        return np.asarray(np.divide([1, self.size**2], 1 + self.share * (self.size**2 - 1)))

    def states(self, uniform: Floats) -> Integers:
        """1 in a burst, from two uniform values `[path, 2, step]`: whether the state is drawn anew, and as what."""
        drawn_at = np.maximum.accumulate(np.arange(uniform.shape[-1]) * (uniform[:, 0] >= self.persistence), axis=1)
        return np.take_along_axis(uniform[:, 1] < self.share, drawn_at, axis=1).astype(np.int64)

    def expected(self, horizon: int) -> Floats:
        """The shocks' variance `[last state, lead]`."""
        return 1 + np.outer(self.variances - 1, self.persistence ** np.arange(1, horizon + 1))


@dataclass(frozen=True)
class Twin(Process):
    """Each path imitates one series of the `fit`, and reaches `origin` at a time of its own near that series' end.

    From step `since`, the shocks are `noise` times as large and come in `bursts`. A value of 1 stands for `unit`
    in the data, whose own values may be too large or too small to score.
    """

    kind = "twin"
    fit: Fit
    origin: Annotated[int, Between(0, MAX_LENGTH)]
    since: Annotated[int, Between(0, MAX_LENGTH)] = 0
    noise: Positive = 1.0
    bursts: Bursts = Bursts()
    unit: Annotated[float, Between(1e-300, 1e300)] = 1.0

    def simulate(self, streams: Streams, length: int) -> Simulation:
        shares, thresholds = streams.spread(), 1 - streams.uniform(1, 1)
        series = [self.fit.series[int(share * len(self.fit.series))] for share in shares[:, 0]]
        starts = np.array([one.end - int(share * one.reach) for one, share in zip(series, shares[:, 1], strict=True)])
        steps = (starts - self.origin)[:, None] + np.arange(length)
        normal, components = streams.normal(length), streams.uniform(length)
        states = np.zeros((len(series), length), np.int64)
        if self.bursts.size > 1:
            states = self.bursts.states(streams.uniform(2, length))
        normal_sizes = np.where(np.arange(length) < self.since, 1, self.noise * np.sqrt(self.bursts.variances)[states])

        parts: list[_Paths] = []
        values, seasons = np.empty((2, len(series), 1, length))
        for one in {id(one): one for one in series}.values():
            rows = np.flatnonzero([other is one for other in series])
            shocks = one.sigma * normal_sizes[rows] * _shaped(one, normal[rows], components[rows])
            # The paths overlap in time, so what depends on the date alone is computed once.
            dates = np.arange(steps[rows, 0].min(), steps[rows, -1].max() + 1)
            trend, places = one.trend(dates), steps[rows] - dates[0]
            centre = trend + one.seasonal(dates)
            seasons[rows, 0] = (one.mapped(centre) - one.mapped(trend))[places]
            centre, spread = centre[places], noise_spread(one.spread, dates)[places]
            values[rows, 0] = one.mapped(centre + spread * _carried(one, shocks))
            parts.append(_Paths(one, rows, centre, spread, shocks, states[rows]))
        support = Support(
            np.array([-np.inf if one.floor is None else one.floor for one in series]).reshape(-1, 1, 1),
            np.array([one.whole for one in series]).reshape(-1, 1, 1),
        )

        @cache
        def futures(origin: int, horizon: int) -> tuple[_Future, ...]:
            return tuple(self._future(part, origin, horizon) for part in parts)

        def add(origin: int, horizon: int, added: Floats) -> tuple[Floats, Oracle]:
            window = values[..., origin + horizon - added.shape[-1] : origin + horizon]
            law = HistogramLaw(partial(_histogram, futures(origin, horizon)), support, added[..., -horizon:].copy())
            return support.nearest(window + added), Oracle(*law.moments, law)

        scales = np.array([one.scale for one in series])
        imitation = Imitation(steps[:, 0], scales, add, partial(support.nearest, threshold=thresholds))
        oracle = cache(lambda origin, horizon: add(origin, horizon, np.zeros((len(series), 1, horizon)))[1])
        return Simulation(support.nearest(values), oracle, seasons, imitation)

    def _future(self, paths: "_Paths", origin: int, horizon: int) -> "_Future":
        one, leads, states = paths.series, np.s_[:, origin : origin + horizon], paths.states[:, origin - 1]
        left = sliding_window_view(responses(one.memory, origin + horizon)[1:], horizon)[::-1].copy()
        mean = paths.centre[leads] + paths.spread[leads] * (paths.shocks[:, :origin] @ left)
        variance = carried_variance(one.memory, self.bursts.expected(horizon))[states]
        deviation = self.noise * one.sigma * paths.spread[leads] * np.sqrt(variance)
        return _Future(one, self.bursts, paths.rows, mean, deviation, states.copy())

    @property
    def has_seasons(self) -> bool:
        return any(one.seasons for one in self.fit.series)


@dataclass(frozen=True, eq=False)
class _Paths:
    """The paths that imitate one series. Arrays are `[path, step]`, in the units of X."""

    series: FittedSeries
    rows: Integers
    centre: Floats
    spread: Floats
    shocks: Floats
    states: Integers


@dataclass(frozen=True, eq=False)
class _Future:
    """What some paths of one series know of X at each lead."""

    series: FittedSeries
    bursts: Bursts
    rows: Integers
    mean: Floats  # [path, lead]
    deviation: Floats
    states: Integers  # [path]

    def histogram(self) -> Histogram:
        """U's law. The map's knots are among the edges, so that the map is straight within each bin."""
        one, horizon = self.series, self.mean.shape[1]
        law: Law = NormalLaw()
        if len(one.weights) > 1 or self.bursts.size > 1:
            variances = self.bursts.variances[:, None, None]
            law = TabulatedLaw(partial(_law_table, one, self.bursts, horizon), variances)
        below = law.cdf(_EDGES[:, None, None, None] + np.zeros((2, 1, horizon)))[:, :, 0]
        likely = np.flatnonzero(((below > _NEGLIGIBLE) & (below < 1 - _NEGLIGIBLE)).any(axis=(1, 2)))
        kept = np.s_[max(likely[0] - 1, 0) : likely[-1] + 2]
        edges, below = _EDGES[kept], np.maximum.accumulate(below[kept]).transpose(1, 2, 0)[self.states]
        below[..., 0], below[..., -1] = 0, 1
        latent = self.mean[..., None] + self.deviation[..., None] * edges
        if knots := one.knots[1:-1]:
            bends = np.clip(knots, latent[..., :1], latent[..., -1:])
            place = np.interp((bends - self.mean[..., None]) / self.deviation[..., None], edges, np.arange(len(edges)))
            left = np.minimum(place.astype(np.int64), len(edges) - 2)
            low, high = (np.take_along_axis(below, left + side, axis=-1) for side in (0, 1))
            pairs = (latent, bends), (below, low + (place - left) * (high - low))
            latent, below = (np.sort(np.concatenate(pair, axis=-1), kind="stable") for pair in pairs)
        return Histogram(one.mapped(latent)[:, None], below[:, None])


def _carried(series: FittedSeries, shocks: Floats) -> Floats:
    """N from its shocks `[path, step]`. With hundreds of lags, a transform is far quicker than the recursion."""
    from scipy.signal import fftconvolve  # slow to import

    steps = shocks.shape[1]
    return np.asarray(fftconvolve(shocks, responses(series.memory, steps)[None], axes=1)[:, :steps])


def _shaped(series: FittedSeries, normal: Floats, uniform: Floats) -> Floats:
    """Standardised shocks from the series' mixture."""
    law = series.shock_law
    components = np.searchsorted(law.weights.cumsum()[:-1], uniform)
    return np.asarray((law.means[components] + law.sigmas[components] * normal - law.mean) / np.sqrt(law.variance))


@cached(LRUCache(_KEPT_BYTES, getsizeof=lambda histogram: 2 * histogram.edges.nbytes), lock=Lock())
def _histogram(futures: Sequence[_Future]) -> Histogram:
    """All paths' histograms as one. A shorter one repeats its outer edges."""
    parts = [future.histogram() for future in futures]
    if len(parts) == 1:
        return parts[0]
    count = max(part.edges.shape[-1] for part in parts)
    order = np.concatenate([future.rows for future in futures]).argsort()

    def widened(array: Floats) -> Floats:
        places = np.arange(count) - (count - array.shape[-1]) // 2
        return np.asarray(array.take(places, axis=-1, mode="clip"))

    return Histogram(*(np.concatenate(list(map(widened, arrays)))[order] for arrays in zip(*parts, strict=True)))


@cached(LRUCache(_KEPT_BYTES, getsizeof=lambda table: table.curves.nbytes), lock=Lock())
def _law_table(series: FittedSeries, bursts: Bursts, horizon: int) -> LawTable:
    """The law of N for each state of the last known step."""
    law, grid = series.shock_law, VarianceGrid(np.unique(bursts.variances))
    count, deviations = len(grid.values), np.sqrt(grid.values)[:, None]
    moves = np.eye(1)
    if count > 1:
        moves = bursts.persistence * np.eye(2) + (1 - bursts.persistence) * np.array([1 - bursts.share, bursts.share])
    carried, chances = outcomes_of(law, _CARRIED_BINS)
    # So few values lose some of the variance, which is put back.
    carried = carried / np.sqrt(chances @ carried**2)
    table = tabulate(
        grid,
        lambda x: np.array([deviations * law.shortfall(x / deviations), law.cdf(x / deviations)]),
        chances[:, None, None] * moves,
        carried[:, None] * deviations.T,
        lasting_responses(series.memory, horizon + 1)[1:],
        carried_variance(series.memory, bursts.expected(horizon)[:count]),
        size=_TABLE_POINTS,
    )
    return table.after(moves)
