"""Lists, counts and users' values, as messages and printed results word them."""

import difflib
import reprlib
from collections.abc import Collection, Iterable, Sequence

from stresscast_domain.errors import InvalidInputError


def listed(items: Iterable[object], most: int | None = None) -> str:
    """The items with commas between them, and a count of those beyond the first `most`; or "none"."""
    every = list(items)
    rest = 0 if most is None else len(every) - most
    return (", ".join(map(str, every[:most])) or "none") + f" and {rest:,} more" * (rest > 0)


def some_of(items: Iterable[str], most: int = 6) -> str:
    """The items as a sentence lists them, as in "a, b and c". Of more than `most`, the last ones are only counted."""
    *first, last = every = list(items)
    return listed(every, most - 1) if len(every) > most else f"{listed(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "3 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalised(text: str) -> str:
    """The text with its first letter in upper case, and the rest unchanged."""
    return text[:1].upper() + text[1:]


def printable(text: str) -> str:
    """Users' text without control characters, which XML cannot hold, or overrides of direction."""
    return text if text.isprintable() else "".join(one if one.isprintable() else " " for one in text)


def excerpt(text: str, length: int = 80) -> str:
    """Users' text, printable and cut short."""
    return printable(text if len(text) <= length else text[: length - 1] + "…")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines, with the first column set to the left and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows]


def split_commas(values: Iterable[str] | None) -> list[str]:
    """The names in an option that may be repeated or hold commas."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


class _ShortRepr(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return "a huge number" if x.bit_length() > 128 else repr(x)  # repr raises on thousands of digits


def show(value: object) -> str:
    """A value as a message may quote it: short, whatever its size or depth."""
    return repr(value[:70]) if isinstance(value, str) else _ShortRepr().repr(value)[:120]


def suggestion(given: object, choices: Collection[str]) -> str:
    """A question that names the choice nearest to `given`, if one is near."""
    close = difflib.get_close_matches(given[:80].lower(), choices, n=1) if isinstance(given, str) else []
    return f" Did you mean {close[0]!r}?" if close else ""


def refuse_unknown(given: object, choices: Collection[str], what: str, owner: str | None = None) -> None:
    """Raise `InvalidInputError`, with the nearest choice, unless `given` is one of `choices`."""
    if not (isinstance(given, str) and given in choices):
        lack = f"{owner} has no" if owner else "There is no"
        offer = f"Choose from: {listed(choices)}." if choices else "It takes none."
        raise InvalidInputError(f"{lack} {what} {show(given)}.{suggestion(given, choices)} {offer}")
