"""A multivariate series, split and scaled by its training rows, and the origins that studies forecast from.

An origin is the first row that a forecast has not seen, so lead k predicts row origin + k - 1.
"""

import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from stresscast_channels.settings import MAX_CHANNELS, StudySettings
from stresscast_domain.arrays import Floats, Integers
from stresscast_domain.errors import InvalidInputError, TooLargeError

MAX_VALUES = 100_000_000
# Histories summarised at once, as origins times channels: what the default origins give on the widest series.
MAX_HISTORIES = (StudySettings.training_origins + StudySettings.test_origins) * MAX_CHANNELS
MIN_TRAINING_ORIGINS = 200
MIN_TEST_ORIGINS = 32
MIN_CALIBRATION_WINDOWS = 256
# Past these, squared errors overflow: the first in double precision, the second in single.
_MAX_RAW = 1e100
_MAX_DEVIATIONS = 1e9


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

    @property
    def training(self) -> Floats:
        """The training rows."""
        return self.values[: self.training_end]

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
    values: ArrayLike, names: Sequence[str] | None, settings: StudySettings, filled: ArrayLike | None = None
) -> SplitSeries:
    """Check a multivariate series, then split and scale it for a study."""
    raw, labels = _checked(values, names)
    mask = np.zeros(raw.shape, dtype=bool) if filled is None else np.asarray(filled, dtype=bool)
    if mask.shape != raw.shape:
        raise InvalidInputError(f"filled must have the series' shape, {raw.shape}; got {mask.shape}.")
    training_end, test_start, test_end = _split_ends(len(raw), settings.split)
    _require_length(len(raw), settings)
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
    return SplitSeries(raw, tuple(labels), columns, kept, scaled, mask, centre, scale, *ends, tuple(notes))


def list_names(names: Sequence[str], limit: int = 12) -> str:
    """The first `limit` names, and how many more there are."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def _checked(values: ArrayLike, names: Sequence[str] | None) -> tuple[Floats, list[str]]:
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


def _split_ends(rows: int, split: tuple[float, ...]) -> tuple[int, int, int]:
    training, validation, test = split
    if training >= 1:
        return int(training), int(training + validation), int(training + validation + test)
    # As fractions, since 0.7 + 0.1 falls just short of 0.8 in floating point.
    first, second = (Fraction(share).limit_denominator(10**6) for share in (training, validation))
    return int(rows * first), int(rows * (first + second)), rows


def stopping_rows(horizon: int, training_rows: int) -> int:
    """The rows at the end of training that a network stops on, when it may not look at validation rows."""
    return horizon + max(MIN_TEST_ORIGINS, training_rows // 10)


def _has_room(ends: tuple[int, int, int], settings: StudySettings, horizon: int = 0) -> tuple[bool, bool, bool]:
    """Whether the training, validation and test rows each suffice."""
    training, test_start, test_end = ends
    longest = horizon or settings.horizons[-1]
    needed = settings.lookback + longest + MIN_TRAINING_ORIGINS - 1
    on_validation = bool(settings.networks) and settings.stop_on == "validation"
    if settings.networks and not on_validation:
        needed += stopping_rows(longest, training)
    if settings.support:
        window = settings.support_lookback + longest
        needed = max(needed, 2 * window + max(MIN_CALIBRATION_WINDOWS, training // 8) + MIN_TRAINING_ORIGINS)
    held_out = longest + MIN_TEST_ORIGINS - 1
    return training >= needed, not on_validation or test_start - training >= held_out, test_end - test_start >= held_out


def _require_length(rows: int, settings: StudySettings) -> None:
    ends = _split_ends(rows, settings.split)
    if ends[2] > rows:
        raise InvalidInputError(f"The split needs {ends[2]:,} rows, but the series has {rows:,}.")
    if all(_has_room(ends, settings)):
        return
    lengths = range(10**9)
    training, validation, test = (
        bisect.bisect(lengths, False, key=lambda n, part=part: _has_room((n, 2 * n, 3 * n), settings)[part])  # type: ignore[misc]
        for part in range(3)
    )
    parts = f"{training:,} training{f', {validation:,} validation' if validation else ''} and {test:,} test rows"
    start = f"Horizon {settings.horizons[-1]:,} with these settings needs {parts}"
    if settings.split[0] >= 1 or (validation and not settings.split[1]):
        given = f"{ends[0]:,} training, {ends[1] - ends[0]:,} validation and {ends[2] - ends[1]:,} test rows"
        raise InvalidInputError(f"{start}; the split gives {given}.")
    total = bisect.bisect(lengths, False, key=lambda n: all(_has_room(_split_ends(n, settings.split), settings)))
    longest = bisect.bisect(
        range(1, settings.horizons[-1]), False, key=lambda h: not all(_has_room(ends, settings, horizon=h))
    )
    advice = (
        f"Choose horizons of at most {longest:,}." if longest else "No horizon fits so few rows with these settings."
    )
    raise InvalidInputError(f"{start}, so a series of at least {total:,} rows; this one has {rows:,}. {advice}")
