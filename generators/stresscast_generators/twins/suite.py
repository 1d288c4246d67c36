"""From a user's series to the suite of their twin."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, cast

import numpy as np

from stresscast_domain.arrays import Draw
from stresscast_domain.calendar import step_in_words, step_seconds
from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.layout import TWIN_STRESSES, UNSTRESSED
from stresscast_domain.recording import Recording
from stresscast_domain.validation import Between, Entries, read, refuse_repeats
from stresscast_domain.wording import refuse_unknown, show, some_of
from stresscast_generators import limits
from stresscast_generators.draw.open import draw_open
from stresscast_generators.processes.centres import Period
from stresscast_generators.processes.fitted import Fit, FittedSeries
from stresscast_generators.processes.memory import carried_variance
from stresscast_generators.processes.twin import Twin
from stresscast_generators.schema import Name
from stresscast_generators.suites.suite import Horizons, Suite
from stresscast_generators.twins.series import RealSeries, first_unseen_step, real_series, shared_calendar, usual_series
from stresscast_generators.twins.stresses import LARGEST_SIZE, clock_reach, twin_mechanisms

# The context and horizon for steps of up to so many days.
_USUAL_SIZES = (
    (0.02, 672, 96),
    (0.03, 672, 48),
    (0.5, 512, 24),
    (3, 112, 14),
    (14, 156, 13),
    (45, 60, 12),
    (200, 32, 4),
)
_UNDATED_SIZES, _YEARLY_SIZES = (512, 24), (32, 4)
_LONGEST_HISTORY = 3_072
_MOST_NOTES = 8


@dataclass(frozen=True, eq=False)
class FittedTwin:
    """A twin's suite, the series that it was fitted to, and what a user should know of the fit."""

    suite: Suite
    series: tuple[RealSeries, ...]
    notes: tuple[str, ...]

    @property
    def process(self) -> Twin:
        """The twin without stress."""
        return cast(Twin, self.suite.mechanisms[0].base)

    @property
    def fit(self) -> tuple[FittedSeries, ...]:
        """The parameters of each of `series`."""
        return self.process.fit.series

    @cached_property
    def unstressed(self) -> Draw:
        """The twin without stress, from its own seeds. Likeness is judged on this."""
        return draw_open(replace(self.suite, mechanisms=self.suite.mechanisms[:1]))


def fit_twin(
    recordings: Sequence[Recording],
    *,
    name: str = "twin",
    context: int | None = None,
    horizon: int | Iterable[int] | None = None,
    periods: Iterable[float] | float | None = None,
    stresses: Iterable[str] | str | None = None,
    held_out: float = 0.0,
) -> FittedTwin:
    """Fit each recording's one channel, and lay the stresses over them all. `stresscast.twin` has the arguments.

    The last `held_out` share of the values is kept from the fit. A series that cannot be fitted is left out with a
    note, unless all are.
    """
    # SciPy is slow to import, and drawing needs little of it.
    from stresscast_generators.twins.fitting import fit_series, without_outliers

    read(Name, name, "The twin's name")
    asked = None if stresses is None else list(dict.fromkeys(_listed(stresses)))
    for stress in asked or ():
        refuse_unknown(stress, TWIN_STRESSES, "stress")
    own_periods = None if periods is None else _read_periods(periods)
    if len(recordings) > limits.MAX_TWIN_SERIES:
        raise TooLargeError(f"A twin is of at most {limits.MAX_TWIN_SERIES:,} series; got {len(recordings):,}.")

    alike = usual_series(recordings)
    step, (calendar, expected) = alike[0].step, shared_calendar(alike)
    cut = first_unseen_step(alike, calendar, held_out)
    series, fit, notes, faults = [], [], [], {}
    for recording in recordings:
        try:
            real = real_series(recording, calendar, step, cut)
            values, outliers = without_outliers(real.values[: real.fitted])
            fit.append(fit_series(values, real.first_step, expected, own_periods))
            series.append(real)
            if outliers:
                notes.append(
                    f"The fit leaves out {outliers} of the values of {show(real.name)}, which lie far from all others."
                )
        except InvalidInputError as error:
            faults[recording.names[0]] = f"{show(recording.names[0])} {error}."
    del notes[_MOST_NOTES:]
    if not fit:
        raise InvalidInputError(f"No twin can be fitted. The series {next(iter(faults.values()))}")
    if faults:
        notes.append(
            f"Left out {len(faults):,} of {len(recordings):,} series. The first, {next(iter(faults.values()))}"
        )

    rows = int(np.median([len(one.values) for one in series]))
    steps, horizons = _sizes(step, rows, context, horizon)
    seasons = own_periods if own_periods is not None else _common_seasons(fit, expected)
    # Trained models get about as much history as the series offers, and the noise has time to settle.
    origin = max(min(rows, _LONGEST_HISTORY), 2 * (steps + max(horizons)))
    risks = [_risk(one, max(horizons)) for one in fit]
    if len(fit) > 1:
        fit = [replace(one, scale=float(f"{risk:.4g}")) for one, risk in zip(fit, risks, strict=True)]
    has_room = all(
        one.floor is None or np.nanquantile(real.values[: real.fitted], 0.1) - one.floor > LARGEST_SIZE * risk
        for one, real, risk in zip(fit, series, risks, strict=True)
    )
    season = seasons[0] if seasons else None
    largest = max(np.nanmax(np.abs(one.values)) for one in series)
    mechanisms = twin_mechanisms(
        Twin(Fit(tuple(fit)), origin, unit=series[0].unit if len(series) == 1 else 1.0),
        steps,
        horizons,
        season,
        both_signs=has_room,
        factor=1000 if largest < 1e5 else 10,
    )
    if lacking := [stress for stress in asked or () if stress not in mechanisms]:
        raise InvalidInputError(f"The stress {lacking[0]} needs a season, and none was found. Give one with periods.")
    suite = Suite(
        name,
        tuple(one for key in (mechanisms if asked is None else (UNSTRESSED, *asked)) for one in mechanisms[key]),
        _describe(series, step, seasons) + f" {len(faults):,} more could not be fitted." * bool(faults),
        length=origin + max(horizons) + clock_reach(steps, season or 0),
        context=steps,
        origins=(origin,),
        step=calendar.step,
        start=calendar.start,
        seasons=seasons,
        open_steps=calendar.open_steps,
    )
    return FittedTwin(suite, tuple(series), tuple(notes))


def reading_notes(recordings: Sequence[Recording]) -> list[str]:
    """How the series were read. Of many series' own notes, only the first few are kept."""
    whose = defaultdict(list)
    for one in recordings:
        for note in one.notes:
            whose[note].append(show(one.names[0]))
    notes = [f"{some_of(names, 3)}: " * (len(names) < len(recordings)) + note for note, names in whose.items()]
    more = [f"There are {len(notes) - _MOST_NOTES:,} more notes; `stresscast inspect` shows how a file is read."]
    opening = [recordings[0].reading().summary] if len(recordings) == 1 else [f"Read {len(recordings):,} series."]
    return opening + notes[:_MOST_NOTES] + more * (len(notes) > _MOST_NOTES)


def _listed(given: object) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _read_periods(periods: object) -> tuple[float, ...]:
    checked: tuple[float, ...] = read(
        Annotated[tuple[Period, ...], Entries(0, limits.MAX_SEASONS)], _listed(periods), "periods"
    )
    refuse_repeats(checked, "period")
    return checked


def _sizes(step: str | None, rows: int, context: object, horizon: object) -> tuple[int, tuple[int, ...]]:
    """The context and the horizons: as given, or the usual ones for the step as far as the series is long enough."""
    days = step and step_seconds(step) / 86_400
    usual = next((sizes for most, *sizes in _USUAL_SIZES if days <= most), _YEARLY_SIZES) if days else _UNDATED_SIZES
    horizons: tuple[int, ...] = read(
        Horizons, _listed(min(usual[1], rows // 8) if horizon is None else horizon), "horizon"
    )
    if context is None:
        context = max(min(max(usual[0], 2 * max(horizons)), rows // 2), limits.MIN_CONTEXT)
    return read(Annotated[int, Between(limits.MIN_CONTEXT, limits.MAX_CONTEXT)], context, "context"), horizons


def _common_seasons(fit: Sequence[FittedSeries], expected: Sequence[float]) -> tuple[float, ...]:
    """The periods that many series have. The calendar's come first, from the shortest, and then the strongest."""
    counts, power = Counter[float](), Counter[float]()
    for season in (season for one in fit for season in one.seasons):
        counts[season.period] += 1
        power[season.period] += float(np.square([season.cosines, season.sines]).sum())  # type: ignore[assignment]
    common = [period for period, count in counts.items() if count >= len(fit) / 5]
    ordered = sorted(
        common, key=lambda period: (period not in expected, period if period in expected else -power[period])
    )
    return tuple(ordered[: limits.MAX_SEASONS])


def _risk(series: FittedSeries, horizon: int) -> float:
    """Roughly √B in the data's units: the deviation of a future about the centre of the series' last stretch."""
    steps = series.end - np.linspace(0, series.reach, 50, endpoint=False).astype(np.int64)
    deviation = series.sigma * math.sqrt(carried_variance(series.memory, np.ones(horizon)).mean())
    normal = np.random.default_rng(0).standard_normal((200, 1))
    values = series.mapped(series.trend(steps) + series.seasonal(steps) + deviation * normal / normal.std())
    least = 0.01 * deviation * (series.values[-1] - series.values[0]) / (series.knots[-1] - series.knots[0])
    return max(math.sqrt(values.clip(-np.inf if series.floor is None else series.floor).var(axis=0).mean()), least)


def _describe(series: Sequence[RealSeries], step: str | None, seasons: Sequence[float]) -> str:
    count = sum(int((~np.isnan(one.values[: one.fitted])).sum()) for one in series)
    whose = f"{len(series):,} series with {count:,} values" if len(series) > 1 else f"a series of {count:,} values"
    lengths = ", ".join(f"{period:.5g}" for period in seasons)
    found = f"It has {'seasons' if seasons[1:] else 'a season'} of {lengths} steps." if seasons else "It has no season."
    common = " Each series is scored in units of its own √B." * (len(series) > 1)
    if units := sorted({one.unit for one in series} - {1}):
        which = "Series of extreme size are" if series[1:] else "Its values are"
        common += f" {which} in units of {' or '.join(f'{unit:,g}' for unit in units)}."
    return f"A twin of {whose}{f', {step_in_words(step)} apart' if step else ''}. {found}{common}"
