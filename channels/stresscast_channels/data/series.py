"""A multivariate series, split and scaled by its training rows, and the origins that studies forecast from.

An origin is the first row that a forecast has not seen, so lead k predicts row origin + k - 1.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.reading import repeating_notes
from stresscast_domain.study_fit import column_of, list_names, require_names, sources_by_name, split_ends
from stresscast_domain.study_settings import MAX_CHANNELS, StudySettings

MAX_VALUES = 100_000_000
# Histories summarised at once, as origins times channels: what the default origins give on the widest series.
MAX_HISTORIES = (StudySettings.training_origins + StudySettings.test_origins) * MAX_CHANNELS
# Past these, squared errors overflow: the first in double precision, the second in single.
_MAX_RAW = 1e100
_MAX_DEVIATIONS = 1e9
_HOLIDAY = re.compile(r"(is|public|bank|state|school|national)?[ _-]?holidays?[ _-]?(flag|name)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class SplitSeries:
    raw: Floats  # [row, column], as given
    labels: tuple[str, ...]  # [column]
    columns: Integers  # [channel], the columns that vary over the training rows
    names: tuple[str, ...]  # [channel]
    values: Floats  # [row, channel], scaled
    filled: NDArray[np.bool_]  # [row, channel]: it stands in for a missing value, so is never fitted or scored
    centre: Floats  # [column]
    scale: Floats  # [column]
    training_end: int
    test_start: int
    test_end: int
    notes: tuple[str, ...]
    categories: dict[str, Floats]  # name -> [row], scaled; they are sources only for the choice of what to keep
    known_ahead: tuple[str, ...]  # the sources whose future is known at the origin

    @property
    def source_names(self) -> tuple[str, ...]:
        """The channels, then the categories."""
        return (*self.names, *self.categories)

    def sources(self) -> tuple[Floats, NDArray[np.bool_]]:
        """`values` and `filled`, with a column for each of `source_names`."""
        if not self.categories:
            return self.values, self.filled
        values = np.column_stack([self.values, *self.categories.values()])
        return values, np.pad(self.filled, ((0, 0), (0, len(self.categories))))

    @property
    def training(self) -> Floats:
        """The training rows."""
        return self.values[: self.training_end]

    def as_read(self, scaled: bool) -> Floats:
        """Every column as a user's model reads it, `[row, column]`."""
        return (self.raw - self.centre) / self.scale if scaled else self.raw

    def training_origins(self, lookback: int, horizon: int, limit: int) -> Integers:
        """At most `limit` evenly spaced origins whose windows lie in the training rows."""
        return lookback + evenly_spaced(self.training_end - horizon - lookback + 1, limit)

    def test_origins(self, horizon: int, limit: int) -> Integers:
        """At most `limit` evenly spaced origins whose futures lie in the test rows."""
        return self.test_start + evenly_spaced(self.test_end - horizon - self.test_start + 1, limit)

    def futures(self, origins: Integers, horizon: int, channels: Integers) -> Floats:
        """What followed each origin, `[origin, channel, lead]`."""
        return sliding_window_view(self.values, horizon, axis=0)[origins[:, None], channels]

    def filled_futures(self, origins: Integers, horizon: int, channels: Integers) -> NDArray[np.bool_]:
        """Which of `futures` are filled."""
        return sliding_window_view(self.filled, horizon, axis=0)[origins[:, None], channels]

    def scored_share(self, origins: Integers, horizon: int) -> Floats:
        """`[lead, channel]`: the share of these origins whose future is not filled, and at least that of one."""
        counts = [np.count_nonzero(~self.filled[origins + lead], axis=0) for lead in range(horizon)]
        return np.asarray(np.maximum(counts, 1) / len(origins))


def evenly_spaced(count: int, limit: int) -> Integers:
    """At most `limit` of the positions 0 to count - 1."""
    return np.arange(count) if count <= limit else np.linspace(0, count - 1, limit).astype(np.int64)


def prepare_series(
    values: ArrayLike,
    names: Sequence[str] | None,
    settings: StudySettings,
    filled: ArrayLike | None = None,
    categories: Mapping[str, ArrayLike] | None = None,
) -> SplitSeries:
    """Check a multivariate series, then split and scale it for a study whose settings fit its length."""
    raw, labels = checked_table(values, names)
    mask = np.zeros(raw.shape, dtype=bool) if filled is None else np.asarray(filled, dtype=bool)
    if mask.shape != raw.shape:
        raise InvalidInputError(f"filled must have the series' shape, {raw.shape}; got {mask.shape}.")
    training_end, test_start, test_end = split_ends(len(raw), settings.split)
    events = {name: np.asarray(rows, dtype=bool) for name, rows in (categories or {}).items() if name not in labels}
    if any(rows.shape != (len(raw),) for rows in events.values()):
        raise InvalidInputError(f"Each category must have a value for each of the series' {len(raw):,} rows.")
    if len(labels) == 1 and events:  # The paper's measures need a second channel.
        raw, mask = np.column_stack([raw, *events.values()]), np.pad(mask, ((0, 0), (0, len(events))))
        labels, events = [*labels, *events], {}
    origins = min(settings.training_origins, training_end) + min(settings.test_origins, test_end - test_start)
    if origins * len(labels) > MAX_HISTORIES:
        raise TooLargeError(
            f"With {len(labels):,} channels, training_origins and test_origins may sum to at most "
            f"{MAX_HISTORIES // len(labels):,}; got {settings.training_origins:,} and {settings.test_origins:,}."
        )

    training = raw[:training_end]
    unknown = (mask[:training_end].mean(axis=0) > 0.5) | (mask[test_start:test_end].mean(axis=0) > 0.5)
    given = ~mask[:training_end] | unknown if mask.any() else True
    centre, deviation = training.mean(axis=0, where=given), training.std(axis=0, where=given)
    varies = deviation > 1e-12 * np.abs(training).max(axis=0)
    columns = np.flatnonzero(varies & ~unknown)
    notes = []
    if unscored := [labels[column] for column in np.flatnonzero(unknown)]:
        notes.append(f"Left out as missing in over half of the training or the test rows: {list_names(unscored)}.")
    if count := np.count_nonzero(mask := mask[:test_end, columns]):
        notes.append(f"Every fit and score leaves out the {count:,} filled values, except as a forecast's history.")
    if constant := [labels[column] for column in np.flatnonzero(~varies & ~unknown)]:
        notes.append(f"Left out as constant over the training rows: {list_names(constant)}.")
    if len(columns) < 2:
        raise InvalidInputError(
            f"A channel study needs at least 2 channels that vary over the training rows; got {len(columns)}. "
            f"{' '.join(notes)}".strip()
        )
    if test_end < len(raw):
        notes.append(f"The last {len(raw) - test_end:,} rows lie past the split and are not used.")

    scale = np.where(varies, deviation, 1.0)
    scaled = raw[:test_end].take(columns, axis=1)
    scaled -= centre[columns]
    scaled /= scale[columns]
    kept = tuple(labels[column] for column in columns)
    _require_within(scaled, kept, _MAX_DEVIATIONS, f"more than {_MAX_DEVIATIONS:g} training deviations from its mean")
    ends = training_end, test_start, test_end
    varying = {
        name: (rows[:test_end] - rows[:training_end].mean()) / spread
        for name, rows in events.items()
        if (spread := rows[:training_end].std())
    }
    with repeating_notes(notes):
        require_names(settings, kept, list(varying))
    known_ahead = _known_ahead(dict(zip(kept, scaled.T, strict=True)) | varying, training_end, settings.known_ahead)
    if varying:
        notes.append(
            f"Text is no channel, but these categories of it may be kept as sources: {list_names([*varying])}."
        )
    if known_ahead:
        notes.append(f"Taken as known ahead, so that what is kept may read their future: {list_names(known_ahead)}.")
    parts = tuple(notes), varying, known_ahead
    return SplitSeries(raw, tuple(labels), columns, kept, scaled, mask, centre, scale, *ends, *parts)


def _known_ahead(sources: Mapping[str, Floats], training_end: int, asked: tuple[str, ...] | None) -> tuple[str, ...]:
    """Unless told, only holidays: to take anything else as known would let the future leak."""
    if asked is None:
        # A column of that name with more than two values may be a measurement, such as holiday trips.
        named = (name for name in sources if _HOLIDAY.fullmatch(column_of(name)))
        return tuple(name for name in named if len(np.unique(sources[name][:training_end])) == 2)
    by_name = sources_by_name([*sources])
    chosen = {source for name in asked for source in by_name[name]}
    return tuple(name for name in sources if name in chosen)


def checked_table(values: ArrayLike, names: Sequence[str] | None) -> tuple[Floats, list[str]]:
    """The series as finite numbers `[row, column]`, with a distinct name for each column."""
    try:
        raw = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidInputError("The series must be a rectangular table of numbers, [row, channel].") from error
    if raw.ndim != 2 or not raw.size:
        raise InvalidInputError(f"The series must have the shape [row, channel]; got {raw.shape}.")
    rows, columns = raw.shape
    if columns > MAX_CHANNELS or raw.size > MAX_VALUES:
        raise TooLargeError(
            f"A channel study takes at most {MAX_CHANNELS:,} channels and {MAX_VALUES:,} values; "
            f"got {rows:,} rows of {columns:,} channels."
        )
    labels = [str(name) for name in (range(columns) if names is None else names)]
    if len(labels) != columns:
        raise InvalidInputError(f"The series has {columns} channels but {len(labels)} names.")
    if repeated := [name for name, count in Counter(labels).items() if count > 1]:
        raise InvalidInputError(f"Channel names must differ; repeated: {list_names(repeated)}.", column=repeated[0])
    _require_within(raw, labels, _MAX_RAW, f"a value that is missing or beyond ±{_MAX_RAW:g}")
    return raw, labels


def _require_within(values: Floats, names: Sequence[str], bound: float, fault: str) -> None:
    if not -bound <= values.min() <= values.max() <= bound:
        row, column = np.argwhere(~(np.abs(values) <= bound))[0]
        raise InvalidInputError(f"Channel {names[column]!r} at row {row + 1:,} has {fault}.", column=names[column])
