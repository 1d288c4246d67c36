"""Which part of a batch a figure describes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Arm

DEFAULT_LOSS = "squared"

_LEAD_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:[-–:]\s*([0-9]{1,9})\s*)?")


@dataclass(frozen=True)
class Selection:
    """A figure is the mean over selected (mechanism, arm, horizon) cells of the mean over selected leads.

    An empty field selects everything, except that naming leads defaults the horizon to the longest.
    `leads` holds the first and last lead, counted from 1. `loss` is the one that is split into risk and distance.
    `sweeps` and `strengths` narrow the mechanisms, and a strength stands for both its signs.
    """

    mechanisms: tuple[str, ...] = ()
    arms: tuple[Arm, ...] = ()
    origins: tuple[int, ...] = ()
    horizons: tuple[int, ...] = ()
    leads: tuple[int, int] | None = None
    loss: str = DEFAULT_LOSS
    sweeps: tuple[str, ...] = ()
    strengths: tuple[float, ...] = ()


def parse_strengths(values: Iterable[object]) -> tuple[float, ...]:
    """Read strengths from numbers or their text."""
    texts = list(map(str, values))
    try:
        return tuple(abs(float(text)) for text in texts)
    except ValueError:
        raise InvalidInputError(f"strength takes numbers; got {','.join(texts)[:60]!r}.") from None


def parse_leads(text: str) -> tuple[int, int]:
    """Read `169-192`, or `24` for a single lead."""
    if match := _LEAD_RANGE.fullmatch(text):
        first, last = int(match[1]), int(match[2] or match[1])
        if 1 <= first <= last:
            return first, last
    raise InvalidInputError(
        f"Leads must be one lead or a rising range counted from 1, such as 24 or 169-192; got {text[:40]!r}."
    )
