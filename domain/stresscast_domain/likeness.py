"""How well a twin stands in for the series that it was fitted to."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ErrorsBeside:
    """One model's root mean squared error on real rows that the fit did not see, and its expected one on the twin."""

    model: str
    real: float
    twin: float


@dataclass(frozen=True)
class Curves:
    """The same curve of the real series and of a twin, at `x`. A real value is None where it is missing."""

    x: tuple[float, ...]
    real: tuple[float | None, ...]
    twin: tuple[float, ...]


@dataclass(frozen=True)
class Portrait:
    """One real series beside a path of its twin over the same dates. It holds rows of the data."""

    name: str
    values: Curves  # the last rows, by steps from the end of the fit
    seasons: tuple[tuple[float, Curves], ...]  # each period, with the mean at each of its steps
    autocorrelation: Curves  # about a straight line, by lag


@dataclass(frozen=True)
class Likeness:
    """Models' errors on the last real rows beside those on the twin, and whether they agree."""

    is_poor: bool
    sentence: str
    errors: tuple[ErrorsBeside, ...]  # the user's models first, and then the statistical references
    rows: int  # the real values that were kept from the fit
    forecasts: int  # of them, by each model
    portrait: Portrait | None = field(default=None, repr=False)
