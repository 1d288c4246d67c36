"""What a user can say about a file of series, and what the reader says back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, get_args

from stresscast_domain.calendar import step_in_words
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.wording import aligned, counted

DateOrder = Literal["dmy", "mdy", "ymd"]

# As `time_column`, one of `keys` or one of `missing`, this says that the file has none.
NONE = "none"
# As one of `missing`, this says that a blank row of an undated file is a missing value.
BLANK = "blank"
_SHOWN_CHANNELS = 24


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file of series, where the file alone does not settle it. `stresscast.inspect` describes each."""

    columns: Sequence[str] | None = None
    time_column: str | None = None
    time_format: str | None = None
    date_order: DateOrder | None = None
    keys: Sequence[str] | None = None
    transpose: bool | None = None
    missing: Sequence[str | float] | None = None
    encoding: str | None = None
    sheet: str | None = None
    start: str | None = None
    end: str | None = None
    as_is: bool = False

    def __post_init__(self) -> None:
        for name in ("columns", "keys", "missing"):
            if (value := getattr(self, name)) is not None:
                values = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, name, [str(one) for one in values] or ([] if name == "columns" else [NONE]))
        if self.date_order not in (None, *get_args(DateOrder)):
            raise InvalidInputError(f"date_order must be dmy, mdy or ymd; got {self.date_order!r}.")
        if self.columns == []:
            raise InvalidInputError("The list of columns is empty.")

    def with_column(self, column: str | None) -> "ReadOptions":
        """These options with one more of `columns`, if it is given."""
        return self if column is None else replace(self, columns=[*(self.columns or ()), column])


@dataclass(frozen=True)
class ChannelReading:
    """A channel, and the share of its rows in which the file gives no value."""

    name: str
    missing_share: float


@dataclass(frozen=True)
class RowReading:
    """A row's time, or its number from 1, and each channel's value, which is None where the file gives none."""

    time: str
    values: tuple[float | None, ...]


@dataclass(frozen=True, repr=False)
class Reading:
    """How a file of series was read. `step`, `start` and `end` are None without dates, and `step` with uneven ones."""

    rows: int
    step: str | None  # as in suite files, such as "15min"
    start: str | None
    end: str | None
    period: int | None  # rows in a day; for slower series, in a week or a year
    channels: tuple[ChannelReading, ...]
    first_rows: tuple[RowReading, ...]
    notes: tuple[str, ...]  # every rule that was applied

    @property
    def summary(self) -> str:
        """The rows, channels, step and span in one sentence."""
        step = f", {step_in_words(self.step)} apart" if self.step else ""
        span = f", from {self.start} to {self.end}" if self.start else ", without dates"
        return f"Read {self.rows:,} rows of {counted(len(self.channels), 'channel')}{step}{span}."

    def __repr__(self) -> str:
        table = [["channel", "missing", *(row.time for row in self.first_rows)]]
        for at, channel in enumerate(self.channels[:_SHOWN_CHANNELS]):
            values = ("-" if row.values[at] is None else f"{row.values[at]:g}" for row in self.first_rows)
            table.append([channel.name, f"{channel.missing_share:.1%}", *values])
        lines = aligned(table)
        if len(self.channels) > _SHOWN_CHANNELS:
            lines.append(f"and {len(self.channels) - _SHOWN_CHANNELS:,} more channels")
        return "\n".join([self.summary, "", *lines, "", *self.notes]).rstrip()


@contextmanager
def repeating_notes(notes: Sequence[str]) -> Iterator[None]:
    """Add to any refusal the notes on how its file was read, since a misreading is often the cause."""
    try:
        yield
    except InvalidInputError as error:
        if notes:
            error.args = (f"{error} How the file was read: {' '.join(notes)}",)
        raise
