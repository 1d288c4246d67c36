"""Selections as users write them, and as a query string carries them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from operator import index
from typing import Any, TypedDict, Unpack

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Arm
from stresscast_domain.selection import DEFAULT_LOSS, Selection, parse_leads, parse_strengths
from stresscast_domain.wording import refuse_unknown


class Narrowing(TypedDict, total=False):
    """`loss` is a name, and the others take one value or several.

    `leads` is a lead, a range, a pair `(first, last)` or "169-192".
    """

    mechanism: str | Iterable[str] | None
    arm: Arm | Iterable[Arm] | None
    origin: int | Iterable[int] | None
    horizon: int | Iterable[int] | None
    leads: int | str | tuple[int, int] | range | None
    loss: str | None
    sweep: str | Iterable[str] | None
    strength: float | Iterable[float] | None


def narrow(selection: Selection | None = None, /, **narrowing: Unpack[Narrowing]) -> Selection:
    """Replace the named fields of a selection, which by default selects everything."""
    changes: dict[str, Any] = {}
    for name, value in narrowing.items():
        refuse_unknown(name, Narrowing.__annotations__, "part", "A selection")
        if name == "leads":
            changes[name] = None if value is None else parse_leads(_leads_text(value))
        elif name == "loss":
            changes[name] = _loss(value)
        else:
            changes[f"{name}s"] = _several(name, value)
    return replace(selection or Selection(), **changes)


def as_query(selection: Selection) -> dict[str, Any]:
    """A selection as the parameters of a request."""
    return {
        "mechanism": selection.mechanisms,
        "arm": selection.arms,
        "origin": selection.origins,
        "horizon": selection.horizons,
        "leads": selection.leads and "{}-{}".format(*selection.leads),
        "loss": None if selection.loss == DEFAULT_LOSS else selection.loss,
        "sweep": selection.sweeps,
        "strength": selection.strengths,
    }


def _loss(name: Any) -> str:
    if name is None:
        return DEFAULT_LOSS
    from stresscast_evaluator.scoring.losses import find_loss  # NumPy is slow to import for the command line's help.

    return find_loss(name).name


def _leads_text(value: Any) -> str:
    if isinstance(value, tuple | str) or not isinstance(value, Iterable):
        return "-".join(map(str, value)) if isinstance(value, tuple) else str(value)
    # `horizon=[1, 24]` is two horizons, so `leads=[1, 24]` must not quietly be twenty-four leads.
    leads = _several("leads", value)
    if not leads or any(later != lead + 1 for lead, later in pairwise(leads)):
        raise InvalidInputError(f'leads takes one unbroken run of leads, such as "1-24"; got {value!r}.')
    return f"{leads[0]}-{leads[-1]}"


def _several(name: str, value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    values = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if name == "strength":
        return parse_strengths(values)
    if name in ("mechanism", "arm", "sweep"):
        return tuple(map(str, values))
    try:
        return tuple(map(index, values))
    except TypeError:
        raise InvalidInputError(f"{name} takes whole numbers; got {value!r}.") from None
