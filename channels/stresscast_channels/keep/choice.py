"""Chooses each target's sources on held-out blocks of the training rows, and judges the choice on the test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from stresscast_channels.data.series import SplitSeries
from stresscast_channels.keep.lags import FALSE_ALARMS, SHORTLIST, Candidates, LagSearch
from stresscast_channels.keep.ridge import BLOCKS, NO_ERROR, HeldOut, JointRidge, Task
from stresscast_channels.keep.scoring import gain_between, score
from stresscast_channels.keep.seasons import without_seasons
from stresscast_channels.keep.windows import Source, WindowMeans
from stresscast_channels.measures.estimates import percent, pooled_gain
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.study import Keep, KeptSource
from stresscast_domain.study_settings import StudySettings

# A source must gain this percentage on the held-out blocks, and by this many standard errors over them.
_LEAST_GAIN, _STANDARD_ERRORS = 0.2, 2.0
# Of the sources that did not stand out one step ahead, so many are still tried.
_SECOND_CHANCES = 12
# A near-copy is interchangeable with a source if it gives this share of the source's gain in its place.
_INTERCHANGEABLE = 0.8


class SourceChoice:
    """Answers, for each target and horizon, which other channels are worth keeping."""

    def __init__(self, series: SplitSeries, settings: StudySettings, targets: Integers) -> None:
        self._names, self._horizons = series.source_names, settings.horizons
        values, filled = series.sources()
        end, longest = series.training_end, settings.horizons[-1]
        values = without_seasons(values, filled, end)
        known_ahead = np.array([name in series.known_ahead for name in self._names])
        self._search = search = LagSearch(values[:end], filled[:end], known_ahead, settings.lookback)
        self._candidates = {
            target: search.candidates(target, shortlist)
            for target, shortlist in zip(targets.tolist(), search.shortlists(targets), strict=True)
        }
        # In units of a channel's steps, so that a slow channel's small changes are not drowned.
        penalties = np.diff(values[:end], axis=0).var(axis=0) + 1e-6
        own = zip(targets.tolist(), values.T[targets], filled.T[targets], strict=True)
        self._tasks = {
            target: Task(target, longest, settings.lookback, self._candidates[target].period, rows, gaps, penalties)
            for target, rows, gaps in own
        }
        self._training, self._test = (
            WindowMeans(values, origins, settings.lookback, longest)
            for origins in (
                series.training_origins(settings.lookback, longest, settings.training_origins),
                series.test_origins(longest, settings.test_origins),
            )
        )
        self._is_wide = len(self._names) - 1 > SHORTLIST
        self._scores: dict[tuple[int, frozenset[Source]], dict[int, tuple[Floats, float]]] = {}

    def at(self, horizon: int) -> Mapping[str, Keep]:
        """Each target's answer, by its name."""
        return {self._names[target]: self._keep(target, one, horizon) for target, one in self._candidates.items()}

    def _keep(self, target: int, candidates: Candidates, horizon: int) -> Keep:
        task = replace(self._tasks[target], horizon=horizon)
        # A source's effect may pass soon after its lag. Read at every lead, it would then add more noise than it saves.
        brief = [one._replace(last_lead=one.lag + 1) for one in candidates.found if 0 < one.lag < horizon - 1]
        found = candidates.found + brief
        tried = found + ([] if self._is_wide else candidates.others[:_SECOND_CHANCES])
        # Those that have passed no test yet must clear a bar that allows for how many sources there are.
        high_bar = max(_STANDARD_ERRORS, -stdtrit(BLOCKS - 1, FALSE_ALARMS / 2 / (len(self._names) - 1)))
        bars = np.where(np.arange(len(tried)) < len(found), _STANDARD_ERRORS, high_bar)
        channels = [one.channel for one in tried]
        worth = choose(JointRidge(task, tried, self._training).held_out(), channels, bars) if tried else {}
        kept = [tried[place] for place in worth]

        own, own_endpoint = self._score(target, [], horizon)
        with_kept, endpoint = self._score(target, kept, horizon)
        every = candidates.found + candidates.others
        return Keep(
            tuple(
                KeptSource(
                    self._names[one.channel], one.lag if one.has_clear_lag else None, one.last_lead, gain, copies
                )
                for one, gain, copies in zip(kept, worth.values(), self._near_copies(task, kept), strict=True)
            ),
            mse=float(with_kept.sum()),
            own_mse=float(own.sum()),
            all_mse=None if self._is_wide else float(self._score(target, every, horizon)[0].sum()),
            gain=gain_between(own, with_kept, int(np.ptp(self._test.origins)) + 1, horizon),
            endpoint_mse=endpoint,
            own_endpoint_mse=own_endpoint,
        )

    def _score(self, target: int, sources: Sequence[Source], horizon: int) -> tuple[Floats, float]:
        """Each run of test origins' share of the MSE up to the horizon, and the MSE at its last lead."""
        # A lead's ridge is the same at every horizon, so a set is scored once for all of them.
        if (key := (target, frozenset(sources))) not in self._scores:
            shares = score(self._tasks[target], sources, self._training, self._test)
            self._scores[key] = {one: (shares[:one].mean(axis=0), shares[one - 1].sum()) for one in self._horizons}
        by_run, endpoint = self._scores[key][horizon]
        return by_run, float(endpoint)

    def _near_copies(self, task: Task, kept: Sequence[Source]) -> list[tuple[str, ...]]:
        """For each kept source, the channels that could take its place."""
        taken = {task.target, *(source.channel for source in kept)}
        copies = []
        for source in kept:
            names: tuple[str, ...] = ()
            if close := self._search.lookalikes(source, taken):
                rest = [other for other in kept if other != source]
                held_out = JointRidge(task, [*rest, source, *close], self._training).held_out()
                base = list(range(len(rest)))
                swapped = held_out.errors([[*base, len(rest) + place] for place in range(1 + len(close))])
                own, *gains = held_out.errors([base]).sum() - swapped.sum(axis=1)
                pairs = zip(close, gains, strict=True)
                names = tuple(self._names[one.channel] for one, gain in pairs if gain >= _INTERCHANGEABLE * own)
            copies.append(names)
        return copies


def choose(held_out: HeldOut, channels: Sequence[int], bars: Floats) -> dict[int, float]:
    """The places of the sources to keep, by falling worth: the percentage of the error that each adds to the rest's.

    The best source that clears its bar is added until none does. Then any that later ones made needless are dropped.
    """
    kept: list[int] = []
    errors = held_out.errors([kept])[0]
    while rest := [place for place in range(len(bars)) if all(channels[place] != channels[one] for one in kept)]:
        trials = held_out.errors([[*kept, place] for place in rest])
        if not (clear := _gains_clearly(errors, trials, bars[rest])).any():
            break
        best = int(np.where(clear, trials.sum(axis=1), np.inf).argmin())
        kept, errors = [*kept, rest[best]], trials[best]
    while kept:
        without = held_out.errors([[other for other in kept if other != place] for place in kept])
        totals, clear = without.sum(axis=1), _gains_clearly(without, errors, _STANDARD_ERRORS / 2)
        if clear.all():
            return {kept[place]: pooled_gain(without[place], errors) for place in np.argsort(-totals, kind="stable")}
        needless = int(np.where(clear, np.inf, totals).argmin())
        errors = without[needless]
        del kept[needless]
    return {}


def _gains_clearly(before: Floats, after: Floats, bars: Floats | float) -> NDArray[np.bool_]:
    """For errors `[..., block]`. Each block's gain is relative, so that one wild block does not decide."""
    scored = before + after > NO_ERROR
    gains = np.where(scored, before - after, 0) / np.maximum(before + after, NO_ERROR)
    blocks = np.maximum(scored.sum(axis=-1), 2)
    mean = gains.sum(axis=-1) / blocks
    variance = (np.square(gains).sum(axis=-1) / blocks - mean**2).clip(0) / (blocks - 1)
    overall = percent((before - after).sum(axis=-1), before.sum(axis=-1))
    return np.asarray((mean > bars * np.sqrt(variance)) & (overall >= _LEAST_GAIN))
