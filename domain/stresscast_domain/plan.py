"""A plan: contrasts, directions and test families, hashed before the batches that it names are built."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import asdict, dataclass, fields
from importlib.resources import files
from typing import Any, Literal, TypeVar, get_args

from stresscast_domain.declarations import load_declaration
from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.layout import DEFAULT_PAIRS, NAME_PATTERN, BatchKind
from stresscast_domain.selection import parse_leads

Direction = Literal["positive", "negative", "two-sided"]

SHIPPED_PLANS = ("paper",)
MAX_PLAN_BYTES = 256 * 1024
MAX_BATCHES = 16
MAX_REPLICATES = 10_000
# Of contrasts in a plan, terms in a contrast, and models in a term or a batch.
MAX_ITEMS = 100

_MAX_INTEGER = 2**32 - 1
_MAX_WEIGHT = 1e6
_NAME = re.compile(NAME_PATTERN)

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class PlanBatch:
    name: str
    suite: str
    kind: BatchKind
    seeds: tuple[int, ...] | None  # open batches only
    pairs: int | None  # sealed batches only
    forecasters: tuple[str, ...] | None  # None leaves the choice to the service
    histories: bool


@dataclass(frozen=True)
class Term:
    """`weight` times the mean, over `models` and `leads`, of Shift minus Base at one mechanism and horizon."""

    weight: float
    models: tuple[str, ...]
    mechanism: str
    leads: tuple[int, int] | None  # None is all of them
    horizon: int | None  # None is the longest
    origin: int | None  # None is all of them


@dataclass(frozen=True)
class Contrast:
    """A sum of terms. Holm's correction runs over the contrasts of one family."""

    name: str
    description: str
    direction: Direction
    family: str
    metric: str
    terms: tuple[Term, ...]

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(model for term in self.terms for model in term.models))


@dataclass(frozen=True)
class Plan:
    name: str
    description: str
    alpha: float
    batches: tuple[PlanBatch, ...]
    contrasts: tuple[Contrast, ...]

    @property
    def definition(self) -> str:
        """Canonical JSON, with every default written out. Comments, spacing and key order do not change it."""
        return json.dumps(asdict(self), sort_keys=True, separators=(",", ":"))

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.definition.encode()).hexdigest()


def shipped_plan(name: str) -> Plan:
    if name not in SHIPPED_PLANS:
        raise InvalidInputError(f"No shipped plan is named {_shown(name)}. Choose from {', '.join(SHIPPED_PLANS)}.")
    return parse_plan(files("stresscast_domain").joinpath("plans", f"{name}.toml").read_bytes())


def parse_plan(text: str | bytes) -> Plan:
    """Read a plan in TOML or JSON. The format is described in docs/methods.md."""
    _refuse_large(len(text))
    table = _Table(load_declaration(text, "plan", max_values=MAX_PLAN_BYTES), "plan", Plan)
    if not table.data:
        raise InvalidInputError("The plan is empty. It needs a name, batches and contrasts.")
    plan = Plan(
        name=table.name("name"),
        description=table.text("description", "", longest=2_000),
        alpha=table.number("alpha", 1e-6, 0.5, default=0.05),
        batches=table.items("batches", _read_batch, MAX_BATCHES),
        contrasts=table.items("contrasts", _read_contrast, MAX_ITEMS),
    )
    _refuse_repeats("The plan's batches", (batch.name for batch in plan.batches))
    _refuse_repeats("The plan's contrasts", (contrast.name for contrast in plan.contrasts))
    # A seed in two batches would be the same data counted twice in the pool.
    _refuse_repeats("The plan's seeds", (seed for batch in plan.batches for seed in batch.seeds or ()))
    # So that every plan's definition can be read back.
    _refuse_large(len(plan.definition))
    return plan


class _Table:
    """A table of the file, read as the fields of a dataclass. An absent or null key takes its default."""

    def __init__(self, data: object, where: str, shape: type | tuple[str, ...]) -> None:
        keys = shape if isinstance(shape, tuple) else [field.name for field in fields(shape)]
        if not isinstance(data, dict):
            raise InvalidInputError(f"{where} must be a table with the keys {', '.join(keys)}; got {_shown(data)}.")
        for key in data:
            if key not in keys:
                raise InvalidInputError(f"{where} has an unknown key {_shown(key)}. Choose from {', '.join(keys)}.")
        self.data: dict[str, Any] = {key: value for key, value in data.items() if value is not None}
        self.where = where

    def value(self, key: str, expected: str, is_valid: Callable[[Any], object], default: object = None) -> Any:
        if (value := self.data.get(key, default)) is None:
            raise InvalidInputError(f"{self.where}.{key} is missing. It must be {expected}.")
        return _checked(value, f"{self.where}.{key}", expected, is_valid)

    def text(self, key: str, default: str | None = None, longest: int = 200) -> str:
        expected = f"text of at most {longest:,} characters, in valid Unicode without NUL"
        return str(self.value(key, expected, lambda value: _is_text(value, longest), default)).strip()

    def name(self, key: str, default: str | None = None) -> str:
        expected = "at most 64 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
        return str(self.value(key, expected, lambda value: isinstance(value, str) and _NAME.fullmatch(value), default))

    def choice(self, key: str, choices: tuple[str, ...], default: str | None = None) -> Any:
        return self.value(key, f"one of {', '.join(choices)}", choices.__contains__, default)

    def number(self, key: str, low: float, high: float, default: float) -> float:
        expected = f"a number from {low:g} to {high:g}"
        return float(self.value(key, expected, lambda value: _is_between(value, low, high), default))

    def integer(self, key: str, low: int = 0, high: int = _MAX_INTEGER, default: int | None = None) -> int:
        return _read_integer(
            self.value(key, "a whole number", lambda _: True, default), f"{self.where}.{key}", low, high
        )

    def items(self, key: str, read: Callable[[Any, str], _Item], most: int, fewest: int = 1) -> tuple[_Item, ...]:
        expected = f"a list of {fewest} to {most:,} items"
        values = self.value(key, expected, lambda value: isinstance(value, list) and fewest <= len(value) <= most)
        return tuple(read(value, f"{self.where}.{key}[{position}]") for position, value in enumerate(values))


def _read_batch(data: object, where: str) -> PlanBatch:
    table = _Table(data, where, PlanBatch)
    kind = table.choice("kind", get_args(BatchKind), "sealed")
    is_open = kind == "open"
    if (stray := "pairs" if is_open else "seeds") in table.data:
        raise InvalidInputError(f'{where} is {kind}, so it takes no {stray}: "open" takes seeds and "sealed" pairs.')
    histories = table.value("histories", "true or false", lambda value: isinstance(value, bool), is_open)
    return PlanBatch(
        name=table.name("name"),
        suite=table.name("suite"),
        kind=kind,
        seeds=_read_seeds(table) if is_open else None,
        pairs=None if is_open else table.integer("pairs", 2, MAX_REPLICATES, DEFAULT_PAIRS),
        forecasters=_read_models(table, "forecasters", fewest=0) if "forecasters" in table.data else None,
        histories=histories or is_open,
    )


def _read_seeds(batch: _Table) -> tuple[int, ...]:
    if not isinstance(batch.data.get("seeds"), dict):
        return batch.items("seeds", _read_integer, MAX_REPLICATES, fewest=2)
    ends = _Table(batch.data["seeds"], f"{batch.where}.seeds", ("first", "last"))
    first = ends.integer("first")
    return tuple(range(first, ends.integer("last", first + 1, min(first + MAX_REPLICATES - 1, _MAX_INTEGER)) + 1))


def _read_contrast(data: object, where: str) -> Contrast:
    table = _Table(data, where, Contrast)
    return Contrast(
        name=table.name("name"),
        description=table.text("description", "", longest=2_000),
        direction=table.choice("direction", get_args(Direction)),
        family=table.name("family", "primary"),
        metric=table.name("metric", "oracle_distance"),
        terms=table.items("terms", _read_term, MAX_ITEMS),
    )


def _read_term(data: object, where: str) -> Term:
    table = _Table(data, where, Term)
    if (weight := table.number("weight", -_MAX_WEIGHT, _MAX_WEIGHT, default=1)) == 0:
        raise InvalidInputError(f"{where}.weight cannot be 0. Leave the term out.")
    return Term(
        weight=weight,
        models=_read_models(table, "models"),
        mechanism=table.text("mechanism"),
        leads=_read_leads(table) if "leads" in table.data else None,
        horizon=table.integer("horizon", 1) if "horizon" in table.data else None,
        origin=table.integer("origin") if "origin" in table.data else None,
    )


def _read_leads(term: _Table) -> tuple[int, int]:
    leads = term.data["leads"]
    if isinstance(leads, list):
        leads = "{}-{}".format(*term.items("leads", _read_integer, 2, fewest=2))
    try:
        return parse_leads(leads if isinstance(leads, str) else _shown(leads))
    except InvalidInputError as error:
        raise InvalidInputError(f"{term.where}.leads: {error}") from None


def _read_models(table: _Table, key: str, fewest: int = 1) -> tuple[str, ...]:
    def read(value: object, where: str) -> str:
        return str(_checked(value, where, "a model's name", lambda name: _is_text(name, 200) and name.strip())).strip()

    models = table.items(key, read, MAX_ITEMS, fewest)
    _refuse_repeats(f"{table.where}.{key}", models)
    return models


def _read_integer(value: object, where: str, low: int = 0, high: int = _MAX_INTEGER) -> int:
    expected = f"a whole number from {low:,} to {high:,}"
    return int(_checked(value, where, expected, lambda number: _is_between(number, low, high) and number % 1 == 0))


def _checked(value: Any, where: str, expected: str, is_valid: Callable[[Any], object]) -> Any:
    if not is_valid(value):
        raise InvalidInputError(f"{where} must be {expected}; got {_shown(value)}.")
    return value


def _is_between(value: Any, low: float, high: float) -> bool:
    return type(value) in (int, float) and low <= value <= high


def _is_text(value: object, longest: int) -> bool:
    """NUL and lone surrogates, which JSON can escape, fit neither a database nor UTF-8."""
    return isinstance(value, str) and len(value) <= longest and not re.search("[\0\ud800-\udfff]", value)


def _refuse_repeats(what: str, items: Iterable[Hashable]) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise InvalidInputError(f"{what} must all differ; {_shown(item)} comes {count} times.")


def _refuse_large(size: int) -> None:
    if size > MAX_PLAN_BYTES:
        raise TooLargeError(
            f"A plan may have {MAX_PLAN_BYTES:,} bytes, as a file and written out in full; got {size:,}."
        )


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return f"a {'list' if isinstance(value, list) else 'table'} of {len(value):,}"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    return repr(value)[:60]
