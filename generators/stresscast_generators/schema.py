"""Reading plain data into frozen dataclasses, and writing it back.

A dataclass declares its file format by its annotations, so a new part needs no parsing code.
"""

import dataclasses
import difflib
import re
import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.layout import SUITE_NAME_PATTERN
from stresscast_generators.limits import MAX_NUMBERS

T = TypeVar("T")


class Variant:
    """One of several classes that can fill a role. A file picks it by `kind`."""

    kind: ClassVar[str]


@dataclass(frozen=True)
class Between:
    low: float
    high: float

    def check(self, value: float, where: str) -> None:
        if not self.low <= value <= self.high:
            raise InvalidInputError(
                f"{where} must lie between {self.low:.10g} and {self.high:.10g}; got {show(value)}."
            )


@dataclass(frozen=True)
class Entries:
    fewest: int
    most: int

    def check(self, value: Collection[object], where: str) -> None:
        if len(value) > self.most:
            raise TooLargeError(f"{where} may have at most {self.most:,} entries; got {len(value):,}.")
        if len(value) < self.fewest:
            raise InvalidInputError(f"{where} needs {self.fewest} or more entries; got {len(value)}.")


@dataclass(frozen=True)
class Matches:
    pattern: str
    meaning: str

    def check(self, value: str, where: str) -> None:
        if not re.fullmatch(self.pattern, value):
            raise InvalidInputError(f"{where} must be {self.meaning}; got {show(value)}.")


Real = Annotated[float, Between(-1e6, 1e6)]
Positive = Annotated[float, Between(1e-6, 1e6)]
NonNegative = Annotated[float, Between(0, 1e6)]
Share = Annotated[float, Between(0, 1)]
Name = Annotated[
    str, Matches(SUITE_NAME_PATTERN, "a lower-case letter and then up to 62 lower-case letters, digits, _ or -")
]
Text = Annotated[
    str, Matches(r"[^\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]{0,1000}", "up to 1,000 characters with no control characters")
]


class _ShortRepr(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return "a huge number" if x.bit_length() > 128 else repr(x)  # repr raises on thousands of digits


def show(value: object) -> str:
    """A value as a message may quote it: short, whatever its size or depth."""
    return _ShortRepr().repr(value)[:120]


def expect_table(data: object, where: str) -> Mapping[str, Any]:
    if not isinstance(data, Mapping):
        raise InvalidInputError(f"{where} must be a table of keys and values; got {show(data)}.")
    return data


def refuse_unknown(given: object, choices: Collection[str], what: str, where: str) -> None:
    if isinstance(given, str) and given in choices:
        return
    close = difflib.get_close_matches(given[:80].lower(), choices, n=1) if isinstance(given, str) else []
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InvalidInputError(f"{where} has no {what} {show(given)}.{hint} Choose from: {', '.join(choices)}.")


@cache
def _annotations(cls: type) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


class Reader:
    """Reads one document. `variants` maps each role to its classes, of which the first is the default."""

    def __init__(self, variants: Mapping[type, tuple[type[Variant], ...]]) -> None:
        self._variants = variants
        self._numbers = 0

    def read(self, cls: type[T], data: object, where: str) -> T:
        table = dict(expect_table(data, where))
        if cls in self._variants:
            kinds = {variant.kind: variant for variant in self._variants[cls]}
            kind = table.pop("kind", next(iter(kinds)))
            refuse_unknown(kind, kinds, "kind", where)
            cls = cast(type[T], kinds[kind])
        annotations = _annotations(cast(type, cls))
        for key in table:
            refuse_unknown(key, [*annotations, "kind"] if issubclass(cls, Variant) else annotations, "key", where)
        for field in dataclasses.fields(cast(Any, cls)):
            if field.name not in table:
                if field.default is dataclasses.MISSING:
                    raise InvalidInputError(f"{where} needs the key {field.name!r}.")
                # Defaults count towards the limit too, or a file could pass it and its definition not.
                table[field.name] = _default(field.default)
        values = {key: self.value(annotations[key], value, f"{where}.{key}") for key, value in table.items()}
        try:
            return cls(**values)
        except InvalidInputError as error:
            raise InvalidInputError(f"{where}: {error}") from None

    def value(self, annotation: Any, data: Any, where: str) -> Any:
        if annotation is float or annotation is int:
            return self._number(annotation, data, where)
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin in (Union, UnionType):
            return None if data is None else self.value(arguments[0], data, where)
        if origin is Annotated:
            if get_origin(arguments[0]) is tuple and isinstance(data, list | tuple):
                arguments[1].check(data, where)  # before the entries are read, so that a long list fails at once
            value = self.value(arguments[0], data, where)
            arguments[1].check(value, where)
            return value
        if origin is tuple:
            if not isinstance(data, list | tuple):
                raise InvalidInputError(f"{where} must be a list in square brackets; got {show(data)}.")
            return tuple(self.value(arguments[0], entry, _entry(where, at, entry)) for at, entry in enumerate(data))
        if annotation is str:
            if not isinstance(data, str):
                raise InvalidInputError(f"{where} must be text in quotes; got {show(data)}.")
            return data.replace("\r\n", "\n")
        return self.read(annotation, data, where)

    def _number(self, annotation: type, data: object, where: str) -> float:
        self._numbers += 1
        if self._numbers > MAX_NUMBERS:
            raise TooLargeError(f"A suite may hold at most {MAX_NUMBERS:,} numbers, counting inherited ones.")
        if isinstance(data, bool) or not isinstance(data, int | float) or not abs(data) < 1e300:
            raise InvalidInputError(f"{where} must be a finite number, without quotes; got {show(data)}.")
        if annotation is float:
            return float(data) + 0.0  # -0.0 becomes 0.0, which is all that some JSON stores can hold
        if data != int(data):
            raise InvalidInputError(f"{where} must be a whole number; got {show(data)}.")
        return int(data)


def _entry(where: str, position: int, entry: object) -> str:
    name = entry.get("name") if isinstance(entry, Mapping) else None
    return f"{where}[{show(name) if isinstance(name, str) else position}]"


def _default(value: Any) -> Any:
    """A default as the plain data that a file would give."""
    if isinstance(value, tuple):
        return [_default(entry) for entry in value]
    if not dataclasses.is_dataclass(value):
        return value
    kind: dict[str, Any] = {"kind": value.kind} if isinstance(value, Variant) else {}
    return kind | {field.name: _default(getattr(value, field.name)) for field in dataclasses.fields(value)}
