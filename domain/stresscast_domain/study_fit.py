"""Fits a study's settings to a series: defaults that suit its length, and the checks that need only its size and names.

The API makes these checks before it queues a study, and the study makes them again.
"""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from stresscast_domain.calendar import MONTH_SECONDS
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.study_settings import MIN_LOOKBACK, StudySettings
from stresscast_domain.wording import listed

MIN_CALIBRATION_WINDOWS = 256
# Training and test origins: the fewest for a ridge, and the fewest for a network or for the paper's defaults.
_FEW_ORIGINS, _AMPLE_ORIGINS = (40, 12), (200, 32)
_DAY_SECONDS = 24 * 3600
_HORIZONS_BY_STEP = {
    3600: (1, 6, 24, 168),
    _DAY_SECONDS: (1, 7, 28),
    7 * _DAY_SECONDS: (1, 4, 13),
    MONTH_SECONDS: (1, 3, 12),
}
_SHORT_HORIZONS = (1, 4, 12, 48)


def fit_settings(asked: Mapping[str, Any], rows: int, step_seconds: float | None) -> tuple[StudySettings, str | None]:
    """Checked settings for a series of this length, and a note if it is too short for the usual defaults."""
    settings = usual = StudySettings.from_mapping(asked)
    training, test_start, test_end = ends = split_ends(rows, settings.split)
    chosen = []
    if asked.get("horizons") is None and not all(_has_room(ends, settings, ample=True)):
        first, *longer = _HORIZONS_BY_STEP.get(round(step_seconds or 0), _SHORT_HORIZONS)
        limit = min(training // 8, (test_end - test_start) // 4)
        fitting = [one for one in longer if one <= limit]
        settings = replace(settings, horizons=(first, *fitting))
        chosen.append(f"horizon{'s' * bool(fitting)} {', '.join(map(str, settings.horizons))}")
    if asked.get("lookback") is None:
        spare = training - _training_rows_needed(training, settings, settings.horizons[-1], _AMPLE_ORIGINS[0])
        if spare < 0:
            settings = replace(settings, lookback=max(MIN_LOOKBACK, usual.lookback + spare))
            chosen.append(f"a lookback of {settings.lookback}")
    _require_length(rows, settings)
    return settings, f"Chose {' and '.join(chosen)} to suit {rows:,} rows." if chosen else None


def require_names(settings: StudySettings, channels: Sequence[str], categories: Sequence[str] = ()) -> None:
    """Refuse a target or a source known ahead that the series does not have."""
    targets = settings.targets if isinstance(settings.targets, tuple) else ()
    sources = list(sources_by_name([*channels, *categories]))
    for what, asked, known in (("target", targets, channels), ("source known ahead", settings.known_ahead, sources)):
        if unknown := sorted(set(asked or ()) - set(known)):
            choices = list_names(known, 30)
            raise InvalidInputError(
                f"The {what} {unknown[0][:60]!r} is not a channel that varies. Choose from: {choices}.",
                column=unknown[0][:60],
            )


def column_of(source: str) -> str:
    """The column behind a source's name: `column` or a category's `column=value`, in a long table after `series/`."""
    return source.partition("=")[0].rpartition("/")[2]


def sources_by_name(sources: Sequence[str]) -> dict[str, list[str]]:
    """What each name stands for: the source of that name, or else every source of that column or category."""
    own = {source: [source] for source in sources}
    columns: dict[str, list[str]] = {}
    for source in sources:
        in_series, *value = source.partition("=")
        for name in dict.fromkeys([column := column_of(source), in_series, "".join([column, *value])]):
            if name not in own:
                columns.setdefault(name, []).append(source)
    return own | columns


def list_names(names: Sequence[str], limit: int = 12) -> str:
    """The first `limit` names, and how many more there are."""
    return listed(names, limit)


def source_budget(channels: int, settings: StudySettings) -> int:
    """How many sources each target gets. A budget above the number of candidates is refused."""
    available = min(channels - 1, settings.candidates or channels)
    if settings.budget is not None and settings.budget > available:
        raise InvalidInputError(
            f"The setting budget must be at most the {available} candidate sources; got {settings.budget}."
        )
    return settings.budget or min(10, channels // 2, available)


def choose_block(asked: int | None, step_seconds: float | None, pairs: int) -> tuple[int, str | None]:
    """The rows in a block, and a note unless it was asked for. `pairs` counts those at the longest offset."""
    if asked is not None:
        if 2 * asked > pairs:
            raise InvalidInputError(
                f"The setting block must be at most {pairs // 2:,} here, so that each half of the "
                f"{pairs:,} training pairs gets a whole block; got {asked:,}."
            )
        return asked, None
    if step_seconds:
        block, reason = round(7 * _DAY_SECONDS / step_seconds), "seven days"
        if block < 7:
            block, reason = 7, "the least, as a row is longer than a day"
    else:
        block, reason = 168, "the default without timestamps"
    if 4 * block > pairs:
        block, reason = pairs // 4, "a quarter of the training pairs"
    return block, f"Drift's noise is measured on alternating blocks of {block:,} rows ({reason})."


def split_ends(rows: int, split: tuple[float, ...]) -> tuple[int, int, int]:
    """The end of the training rows, and the start and end of the test rows. Parts that sum to 100 are percentages."""
    training, validation, test = (part / 100 for part in split) if sum(split) == 100 else split
    if training >= 1:
        return int(training), int(training + validation), int(training + validation + test)
    # As fractions, since 0.7 + 0.1 falls just short of 0.8 in floating point.
    first, second = (Fraction(share).limit_denominator(10**6) for share in (training, validation))
    return int(rows * first), int(rows * (first + second)), rows


def stopping_rows(horizon: int, training_rows: int) -> int:
    """The rows at the end of training that a network stops on, when it may not look at validation rows."""
    return horizon + max(_AMPLE_ORIGINS[1], training_rows // 10)


def _training_rows_needed(training: int, settings: StudySettings, horizon: int, origins: int) -> int:
    stops_on_training = settings.networks and settings.stop_on == "training"
    return settings.lookback + horizon + origins - 1 + (stopping_rows(horizon, training) if stops_on_training else 0)


def _has_room(
    ends: tuple[int, int, int], settings: StudySettings, horizon: int = 0, ample: bool = False
) -> tuple[bool, bool, bool]:
    """Whether the training, validation and test rows each suffice."""
    training, test_start, test_end = ends
    longest = horizon or settings.horizons[-1]
    training_origins, test_origins = _AMPLE_ORIGINS if ample or settings.needs_torch else _FEW_ORIGINS
    needed = _training_rows_needed(training, settings, longest, training_origins)
    if settings.support:
        window = settings.support_lookback + longest
        needed = max(needed, 2 * window + max(MIN_CALIBRATION_WINDOWS, training // 8) + training_origins)
    held_out = longest + test_origins - 1
    on_validation = bool(settings.networks) and settings.stop_on == "validation"
    return training >= needed, not on_validation or test_start - training >= held_out, test_end - test_start >= held_out


def _require_length(rows: int, settings: StudySettings) -> None:
    ends = split_ends(rows, settings.split)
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
    total = bisect.bisect(lengths, False, key=lambda n: all(_has_room(split_ends(n, settings.split), settings)))
    longest = bisect.bisect(
        range(1, settings.horizons[-1]), False, key=lambda h: not all(_has_room(ends, settings, horizon=h))
    )
    advice = (
        f"Choose horizons of at most {longest:,}." if longest else "No horizon fits so few rows with these settings."
    )
    raise InvalidInputError(f"{start}, so a series of at least {total:,} rows; this one has {rows:,}. {advice}")
