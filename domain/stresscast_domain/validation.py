"""Checking suites, plans and settings against their type annotations, with pydantic.

The markers here go in `Annotated` and say in words what they want. `read` turns the first fault into a message that
gives the place, the value and the choices.
"""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import MISSING, dataclass
from functools import cache
from typing import Any

from pydantic import GetCoreSchemaHandler, TypeAdapter, ValidationError, ValidationInfo
from pydantic_core import CoreSchema, ErrorDetails, PydanticCustomError, core_schema

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.wording import refuse_unknown, show, suggestion

# What pydantic's own checks want, by the first word of their error type.
_WANTED = {"bool": "true or false", "int": "a whole number", "float": "a number", "dict": "a table of keys and values"}


@dataclass(frozen=True)
class Must:
    """Describes the value that the markers before it want, and adds the condition `holds` if given."""

    wanted: str
    holds: Callable[[Any], object] = lambda value: True

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return _wanting(self.wanted, core_schema.no_info_after_validator_function(self._check, handler(source)))

    def _check(self, value: Any) -> Any:
        if not self.holds(value):
            raise ValueError(self.wanted)
        return value


@dataclass(frozen=True)
class Between:
    """An `int` or `float` from `low` to `high`. A whole float counts as an int; true and false count as neither."""

    low: float
    high: float

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        number: Any = core_schema.int_schema if source is int else core_schema.float_schema
        bounded = core_schema.with_info_before_validator_function(_number, number(ge=self.low, le=self.high))
        return _wanting(f"{_WANTED[source.__name__]} from {self.low:,.10g} to {self.high:,.10g}", bounded)


@dataclass(frozen=True)
class Entries:
    """A list of `fewest` to `most` entries. A longer one is refused unread, with `TooLargeError`."""

    fewest: int
    most: int

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        entries: Any = {**handler(source), "fail_fast": True}
        return core_schema.no_info_before_validator_function(self._check, entries)

    def _check(self, value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(value, list | tuple | range) or len(value) < self.fewest:
            raise _fault("must", f"a list of {self.fewest} to {self.most:,} entries")
        if len(value) > self.most:
            raise _fault("too_large", f"may have at most {self.most:,} entries; got {len(value):,}")
        return value


class Declaration:
    """Base of a dataclass that is read from a table with no other keys than its fields."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(cls._arguments, handler(source))

    @classmethod
    def _arguments(cls: Any, data: object) -> dict[str, Any]:
        defaults = {field.name: default_of(field) for field in dataclasses.fields(cls)}
        if isinstance(data, cls):
            return {name: getattr(data, name) for name in defaults}
        if not isinstance(data, Mapping):
            raise _fault("must", f"a table with the keys {', '.join(defaults)}")
        for key in data:
            refuse_unknown(key, defaults, "key")
        # An absent key goes to its own check as MISSING, so that the message can say what belongs there.
        return {name: MISSING for name, default in defaults.items() if default is MISSING} | dict(data)


def read(shape: Any, data: object, place: str, **context: object) -> Any:
    """`data` as the type `shape`, or an `InvalidInputError` or `TooLargeError` that names it as `place`.

    With `text=True`, numbers may be given as text. Validators find the rest of `context` in their `ValidationInfo`.
    """
    try:
        return adapter(shape).validate_python(data, context=context)
    except ValidationError as error:
        fault = error.errors(include_url=False)[0]
    kind = TooLargeError if fault["type"] == "too_large" else InvalidInputError
    raise kind(place + _path(data, fault["loc"]) + _complaint(fault, quotes_allowed="text" in context))


def read_each(
    shapes: Mapping[str, Any], given: Mapping[str, Any], owner: str, prefix: str = "", **context: object
) -> dict[str, Any]:
    """Each of `owner`'s settings in `given`, read as its type in `shapes`. Messages put `prefix` before its name."""
    for name in given:
        refuse_unknown(name, shapes, "setting", owner)
    return {name: read(shapes[name], value, prefix + name, **context) for name, value in given.items()}


@cache
def adapter(shape: Any) -> TypeAdapter[Any]:
    """Pydantic's validator for a type, built when it is first needed."""
    return TypeAdapter(shape)


def default_of(field: dataclasses.Field[Any]) -> Any:
    """A dataclass field's default, or `MISSING` if it has none."""
    return field.default if field.default_factory is MISSING else field.default_factory()


def matches(pattern: str, wanted: str) -> Must:
    """A marker for text that matches `pattern` from end to end, which `wanted` puts into words."""
    return Must(wanted, re.compile(pattern).fullmatch)


def refuse_repeats(values: Iterable[Hashable], what: str) -> None:
    """Raise `InvalidInputError` if a value comes twice. `what` names one of them, as in "seed"."""
    for value, count in Counter(values).items():
        if count > 1:
            raise InvalidInputError(f"The {what} {show(value)} is given {count} times; give each once.")


def _number(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and "text" in (info.context or ()):
        value = float(value)
    value = value.item() if hasattr(value, "item") else value
    if type(value) not in (int, float):
        raise ValueError("not a number")
    return value + 0  # -0.0 becomes 0.0, which is all that some JSON stores can hold


def _wanting(wanted: str, schema: CoreSchema) -> CoreSchema:
    return core_schema.custom_error_schema(schema, "must", custom_error_message=wanted)


def _fault(kind: Any, words: str) -> PydanticCustomError:
    return PydanticCustomError(kind, "{words}", {"words": words})


def _path(data: Any, steps: tuple[int | str, ...]) -> str:
    """As in `.mechanisms['trend'].seeds[2]`: an entry of a list goes by its name if it has one."""
    path = ""
    for step in steps:
        if isinstance(step, str):
            data = data.get(step) if isinstance(data, Mapping) else getattr(data, step, None)
            path += f".{step}"
        else:
            data = data[step] if isinstance(data, list | tuple) else None
            name = data.get("name") if isinstance(data, Mapping) else getattr(data, "name", None)
            path += f"[{show(name) if isinstance(name, str) else step}]"
    return path


def _complaint(fault: ErrorDetails, quotes_allowed: bool) -> str:
    kind, given, wanted, hint = fault["type"], fault["input"], fault["msg"], ""
    if kind == "value_error":
        return f": {fault['ctx']['error']}"
    if kind == "too_large":
        return f" {wanted}."
    if kind == "literal_error":
        choices = re.findall("'(.*?)'", fault["ctx"]["expected"])
        wanted = " or ".join(choices) if len(choices) < 3 else f"one of {', '.join(choices)}"
        hint = suggestion(given, choices)
    wanted = _WANTED.get(kind.partition("_")[0], wanted)
    if given is MISSING:
        return f" is missing. It must be {wanted}."
    if isinstance(given, str) and not quotes_allowed and wanted.startswith(("a number", "a whole number", "true or")):
        wanted += ", without quotes"
    return f" must be {wanted}; got {show(given)}.{hint}"
