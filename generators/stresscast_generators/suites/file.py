"""Reading a suite from TOML or JSON.

Files may use five shorthands, which are expanded here: inheritance, runs of seeds, crossed factors, sweeps and ranges.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from typing import Annotated, Any

from stresscast_domain.declarations import MAX_NESTING, expand_seeds, load_declaration, too_deep
from stresscast_domain.errors import InvalidInputError, TooLargeError, UnavailableError
from stresscast_domain.validation import Entries, read
from stresscast_domain.wording import refuse_unknown, show
from stresscast_generators import limits
from stresscast_generators.processes.fitted import Fit, FittedSeries
from stresscast_generators.processes.registry import KINDS
from stresscast_generators.schema import Name, Parameter, Real
from stresscast_generators.suites.definition import FORMATS
from stresscast_generators.suites.suite import Suite
from stresscast_generators.suites.sweeps import SIGNS, read_strengths, swept_name

_INHERITED = ("base", "seeds", "horizons")
_TOP_LEVEL_KEYS = (*(field.name for field in fields(Suite)), *_INHERITED, "factors", "sweeps", "fits")
_SWEEP_KEYS = ("name", "parameter", "strengths", "both_signs", "description", "shift", "shock", *_INHERITED)
_FittedSeries = Annotated[tuple[FittedSeries, ...], Entries(1, limits.MAX_TWIN_SERIES)]
_DEFAULT_KINDS = [kinds[0].kind for kinds in KINDS.values()]


def parse_suite(text: str | bytes) -> Suite:
    """Read a suite file. Text that starts with `{` is JSON, and anything else is TOML."""
    if len(text) > limits.MAX_FILE_BYTES:
        raise TooLargeError(
            f"A suite file may be at most {limits.MAX_FILE_BYTES // 2**20} MiB; got {len(text):,} bytes."
        )
    data = load_declaration(text, "suite", max_values=limits.MAX_NUMBERS)
    if not data:
        raise InvalidInputError("The suite file is empty. It needs at least a name and one mechanism.")
    return suite_from_definition(data)


def stored_suite(definition: object) -> Suite:
    """Read a definition that some release wrote. Its identity is that of the data as given, whatever the code is now.

    Raises `UnavailableError` if it has a format, kind or key that this release does not know.
    """
    try:
        return suite_from_definition(definition).stored_as(definition)
    except InvalidInputError as error:
        raise UnavailableError(f"This suite needs a newer Stresscast, or is damaged. {error}") from None


def suite_from_definition(definition: object) -> Suite:
    """Read a suite from plain data: `Suite.definition()`, or the contents of a suite file."""
    table = dict(read(dict, definition, "The suite"))
    if table.get("format", 1) not in FORMATS:
        known = ", ".join(map(str, FORMATS))
        raise InvalidInputError(f"The suite has format {show(table['format'])}, and this release reads {known}.")
    fits = {
        name: Fit(read(_FittedSeries, series, f"suite.fits[{show(name)}]"))
        for name, series in read(dict, table.pop("fits", {}), "suite.fits").items()
    }
    _refuse_oversized(table)
    for key in table:
        refuse_unknown(key, _TOP_LEVEL_KEYS, "key", "The suite")
    shared = {key: table.pop(key) for key in _INHERITED if key in table}
    listed, sweeps = (_read_tables(table.pop(key, []), key) for key in ("mechanisms", "sweeps"))
    factors = _read_factors(table.pop("factors", {}))
    _refuse_many_mechanisms(len(listed) + len(sweeps) + math.prod(len(levels) + 1 for levels in factors.values()) - 1)
    mechanisms = [*listed, *_cross(factors)]
    for at, sweep in enumerate(sweeps):
        mechanisms += _sweep(sweep, f"suite.sweeps[{show(sweep.get('name', at))}]")
        _refuse_many_mechanisms(len(mechanisms))
    table["mechanisms"] = [_complete(mechanism, shared) for mechanism in mechanisms]
    _refuse_many_numbers(table)
    suite: Suite = read(Suite, table, "suite", kinds=KINDS, fits=fits)
    # Defaults count too, or a file could pass the limit and its stored definition not.
    _refuse_many_numbers(suite.definition())
    return suite


def _read_tables(listed: object, key: str) -> list[Mapping[str, Any]]:
    if not isinstance(listed, list | tuple):
        raise InvalidInputError(f"suite.{key} must be a list ([[{key}]] in TOML); got {show(listed)}.")
    return [read(dict, entry, f"suite.{key}[{at}]") for at, entry in enumerate(listed)]


def _sweep(sweep: Mapping[str, Any], place: str) -> Iterator[Mapping[str, Any]]:
    """One mechanism for each strength, parameter and sign, with the strength as the parameter's value."""
    for key in sweep:
        refuse_unknown(key, _SWEEP_KEYS, "key", place)
    rest = dict(sweep)
    name = read(Name, rest.pop("name", MISSING), f"{place}.name")
    given, at = rest.pop("parameter", MISSING), f"{place}.parameter"
    several = isinstance(given, list)
    parameters = (
        read(Annotated[tuple[Parameter, ...], Entries(1, 8)], given, at) if several else [read(Parameter, given, at)]
    )
    both_signs = read(bool, rest.pop("both_signs", False), f"{place}.both_signs")
    read(dict, rest.setdefault("shift", {}), f"{place}.shift")
    for strength in read_strengths(rest.pop("strengths", MISSING), f"{place}.strengths"):
        for parameter in parameters:
            keys = parameter.split(".")
            change: Any = strength
            for key in reversed(keys if keys[0] == "shock" else ["shift", *keys]):
                change = {key: change}
            own_name = swept_name(name, strength) + (f"_{keys[-1]}" if several else "")
            mechanism: Any = _override(rest, change | {"name": own_name, "sweep": name, "strength": strength})
            if not both_signs:
                yield mechanism
                continue
            shock = read(dict, mechanism.get("shock", MISSING), f"{place}.shock, which both_signs needs,")
            size = read(Real, shock.get("size", MISSING), f"{place}.shock.size, which both_signs needs,")
            for ending, sign in SIGNS.items():
                yield mechanism | {"name": own_name + ending, "shock": shock | {"size": sign * size}}


def _refuse_many_mechanisms(count: int) -> None:
    if count > limits.MAX_MECHANISMS:
        raise TooLargeError(f"A suite may have at most {limits.MAX_MECHANISMS} mechanisms; got {show(count)}.")


def _complete(mechanism: Mapping[str, Any], shared: Mapping[str, Any]) -> Mapping[str, Any]:
    """A mechanism takes what it leaves out from the suite, and its shift takes what it leaves out from its base."""
    complete = {**shared, **mechanism}
    complete["base"] = _override(shared.get("base", {}), mechanism.get("base", {}))
    if "shift" in mechanism or "shock" in mechanism:
        complete["shift"] = _with_ranges(_override(complete["base"], mechanism.get("shift", {})))
    complete["base"] = _with_ranges(complete["base"])
    if "seeds" in complete:
        complete["seeds"] = expand_seeds(complete["seeds"])
    return complete


def _with_ranges(process: object) -> object:
    """A process that has `{low, high}` in place of some numbers becomes one of kind `drawn`."""
    ranges: list[dict[str, Any]] = []

    def at_low_end(value: object, place: tuple[object, ...]) -> object:
        if isinstance(value, Mapping) and place and ("low" in value or "high" in value):
            ranges.append({**value, "parameter": ".".join(map(str, place))})
            return value.get("low", value.get("high"))
        if isinstance(value, Mapping):
            return {key: at_low_end(entry, (*place, key)) for key, entry in value.items()}
        if isinstance(value, list) and not set(map(type, value)) <= {int, float}:
            return [at_low_end(entry, (*place, at)) for at, entry in enumerate(value)]
        return value

    if not isinstance(process, Mapping) or process.get("kind") == "drawn":
        return process
    plain = at_low_end(process, ())
    return {"kind": "drawn", "process": plain, "ranges": ranges} if ranges else process


def _override(inherited: object, changes: object) -> object:
    """A table changes only the keys that it gives, unless it names another `kind`, when it stands alone.

    A list's keys are its places, counted from 0.
    """
    if isinstance(inherited, list) and isinstance(changes, Mapping) and changes:
        by_place = {str(at): entry for at, entry in enumerate(inherited)}
        if changes.keys() <= by_place.keys():
            return [_override(entry, changes[at]) if at in changes else entry for at, entry in by_place.items()]
    if not isinstance(inherited, Mapping) or not isinstance(changes, Mapping):
        return changes
    same_kinds = [inherited["kind"]] if "kind" in inherited else _DEFAULT_KINDS
    if "kind" in changes and changes["kind"] not in same_kinds:
        return changes
    return {**inherited, **{key: _override(inherited.get(key), value) for key, value in changes.items()}}


def _read_factors(data: object) -> dict[str, Mapping[str, Any]]:
    factors = dict(read(dict, data, "suite.factors"))
    owners: dict[str, str] = {}
    for factor, levels in factors.items():
        read(Name, factor, "A factor's name")
        if not read(dict, levels, f"suite.factors.{factor}"):
            raise InvalidInputError(f"suite.factors.{factor} needs at least one level.")
        for level, changes in levels.items():
            read(Name, level, f"A level's name in suite.factors.{factor}")
            for key in read(dict, changes, f"suite.factors.{factor}.{level}"):
                if owners.setdefault(key, factor) != factor:
                    raise InvalidInputError(f"The factors {owners[key]} and {factor} both set {show(key)}; one may.")
    return factors


def _cross(factors: Mapping[str, Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """One mechanism for every choice of levels from one factor, from two factors, and so on."""
    for size in range(1, len(factors) + 1):
        for chosen in itertools.combinations(factors, size):
            for levels in itertools.product(*(factors[factor] for factor in chosen)):
                pairs = list(zip(chosen, levels, strict=True))
                yield {
                    "name": "_".join(levels),
                    "description": "; ".join(f"{factor}: {level}" for factor, level in pairs),
                    "shift": {key: value for factor, level in pairs for key, value in factors[factor][level].items()},
                }


def _refuse_many_numbers(table: Mapping[str, Any]) -> None:
    pending: list[Any] = [table]
    numbers = 0
    while pending:
        outer = pending.pop()
        for entry in outer.values() if isinstance(outer, Mapping) else outer:
            if isinstance(entry, dict | list | tuple) and entry:
                pending.append(entry)
            # Whatever else a list holds stands in for a number, and costs as much to read.
            elif isinstance(entry, int | float) or not isinstance(outer, Mapping):
                numbers += 1
        if numbers > limits.MAX_NUMBERS:
            raise TooLargeError(f"A suite may hold at most {limits.MAX_NUMBERS:,} numbers, counting inherited ones.")


def _refuse_oversized(table: Mapping[str, Any]) -> None:
    """Bound the tables before inheritance copies them."""
    level: list[Any] = [table]
    keys = 0
    for _ in range(MAX_NESTING):
        sizes = [len(outer) for outer in level if isinstance(outer, Mapping)]
        keys += sum(sizes)
        if keys > limits.MAX_KEYS or max(sizes, default=0) > limits.MAX_KEYS_PER_TABLE:
            raise TooLargeError(
                f"A suite may have at most {limits.MAX_KEYS:,} keys, and {limits.MAX_KEYS_PER_TABLE} in one table."
            )
        entries = (entry for outer in level for entry in (outer.values() if isinstance(outer, Mapping) else outer))
        level = [entry for entry in entries if isinstance(entry, dict | list | tuple)]
    if level:
        raise too_deep("suite")
