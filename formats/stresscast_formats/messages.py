"""Quoting what users sent, so that a message stays short and printable whatever the file holds."""

from collections.abc import Collection
from itertools import islice

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.wording import capitalised, excerpt

_LISTED = 12


def quoted(value: object) -> str:
    """A value as a message may quote it."""
    return f"'{excerpt(str(value))}'"


def quoted_list(values: Collection[object]) -> str:
    """The first few values, and how many more there are."""
    shown = ", ".join(quoted(value) if isinstance(value, str) else str(value) for value in islice(values, _LISTED))
    return shown + (f" and {len(values) - _LISTED:,} more" if len(values) > _LISTED else "")


def cause(error: BaseException) -> str:
    """The first line of a library's complaint."""
    return excerpt(str(error).strip().partition("\n")[0], 200) or type(error).__name__


def fault(
    problem: str, *, task: str | None = None, lead: int | None = None, column: str | None = None
) -> InvalidInputError:
    """An error that opens with where it lies: "Task 't1', lead 3, column 'point': ..."."""
    task, column = (None if text is None else excerpt(text) for text in (task, column))
    places = {"task": task, "lead": lead, "column": column}
    where = ", ".join(f"{kind} {place!r}" for kind, place in places.items() if place is not None)
    message = f"{where}: {problem}" if where else problem
    return InvalidInputError(capitalised(message), task=task, lead=lead, column=column)
