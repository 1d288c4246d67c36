"""Selections as users write them, and as a query string carries them."""

from collections.abc import Iterable
from dataclasses import replace
from operator import index
from typing import Any, TypedDict, Unpack

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Arm
from stresscast_domain.selection import Selection, parse_leads


class Narrowing(TypedDict, total=False):
    """Each key takes one value or several. `leads` is a lead, a pair `(first, last)` or text such as "169-192"."""

    mechanism: str | Iterable[str] | None
    arm: Arm | Iterable[Arm] | None
    origin: int | Iterable[int] | None
    horizon: int | Iterable[int] | None
    leads: int | str | tuple[int, int] | None


def narrow(selection: Selection | None = None, /, **narrowing: Unpack[Narrowing]) -> Selection:
    """Replace the named fields of a selection, which by default selects everything."""
    if unknown := narrowing.keys() - Narrowing.__annotations__:
        choices = ", ".join(Narrowing.__annotations__)
        raise InvalidInputError(f"A selection has no {min(unknown)!r}. Choose from: {choices}.")
    changes: dict[str, Any] = {}
    for name, value in narrowing.items():
        if name == "leads":
            text = "-".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
            changes[name] = None if value is None else parse_leads(text)
        else:
            changes[f"{name}s"] = _several(name, value)
    return replace(selection or Selection(), **changes)


def as_query(selection: Selection) -> dict[str, Any]:
    return {
        "mechanism": selection.mechanisms,
        "arm": selection.arms,
        "origin": selection.origins,
        "horizon": selection.horizons,
        "leads": selection.leads and "{}-{}".format(*selection.leads),
    }


def _several(name: str, value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    values = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if name in ("mechanism", "arm"):
        return tuple(map(str, values))
    try:
        return tuple(map(index, values))
    except TypeError:
        raise InvalidInputError(f"{name} takes whole numbers; got {value!r}.") from None
