"""Reading a suite from TOML or JSON.

Files may use three shorthands, which are expanded here: inheritance, seed ranges and crossed factors.
"""

import itertools
import json
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_generators import limits
from stresscast_generators.processes.registry import KINDS
from stresscast_generators.schema import Between, Name, Reader, expect_table, refuse_unknown, show
from stresscast_generators.suite import Suite, refuse_repeats

Table = Mapping[str, Any]

_INHERITED = ("base", "seeds", "horizons")
_TOP_LEVEL_KEYS = (*(field.name for field in fields(Suite)), *_INHERITED, "factors")
_DEFAULT_KINDS = [kinds[0].kind for kinds in KINDS.values()]
# The TOML parser takes quadratic time over a long dotted key, so such a key is refused unparsed.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{limits.MAX_NESTING}}}""")
_TOO_DEEP = f"A suite may nest at most {limits.MAX_NESTING} levels deep."


@dataclass(frozen=True)
class _SeedRange:
    first: Annotated[int, Between(0, limits.MAX_SEED)]
    last: Annotated[int, Between(0, limits.MAX_SEED)]

    def __post_init__(self) -> None:
        if not 0 <= self.last - self.first < limits.MAX_SEEDS:
            raise InvalidInputError(
                f"A range must rise and hold at most {limits.MAX_SEEDS:,} seeds; got {self.first} to {self.last}."
            )


def parse_suite(text: str | bytes) -> Suite:
    """Read a suite file. Text that starts with `{` is JSON, and anything else is TOML."""
    _refuse_long(text, limits.MAX_JSON_BYTES, "A suite file")
    try:
        text = (text.decode() if isinstance(text, bytes) else text).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"The suite file is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    if sum(map(text.count, ",[{")) > 2 * limits.MAX_NUMBERS:  # parsed, each of these costs about 60 bytes
        raise TooLargeError(f"A suite may hold at most {limits.MAX_NUMBERS:,} numbers.")
    is_json = text.lstrip().startswith("{")
    if not is_json:
        _refuse_long(text, limits.MAX_TOML_BYTES, "A TOML suite")
        if _DEEP_KEY.search(text):
            raise TooLargeError(_TOO_DEEP)
    try:
        data = json.loads(text, object_pairs_hook=_table_without_repeats) if is_json else tomllib.loads(text)
    except RecursionError:
        raise TooLargeError(_TOO_DEEP) from None
    except ValueError as error:
        language = "JSON" if is_json else "TOML (a JSON suite must start with {)"
        raise InvalidInputError(
            f"The suite is not valid {language}: {error!s:.300}.{_quote_line(text, error)}"
        ) from None
    if not data:
        raise InvalidInputError("The suite file is empty. It needs at least a name and one mechanism.")
    return suite_from_definition(data)


def _quote_line(text: str, error: ValueError) -> str:
    """The line that a parser's message names, escaped so that an invisible character shows."""
    if not (numbers := re.findall(r"line ([0-9]{1,9}),? column", str(error))):
        return ""
    number = int(numbers[-1])
    lines = text.split("\n", number)[number - 1 : number]
    return "".join(f" That line starts {line[:60]!r}." for line in lines)


def suite_from_definition(definition: object) -> Suite:
    """Read a suite from plain data: `Suite.definition()`, or the contents of a suite file."""
    table = dict(expect_table(definition, "The suite"))
    _refuse_oversized(table)
    for key in table:
        refuse_unknown(key, _TOP_LEVEL_KEYS, "key", "The suite")
    shared = {key: table.pop(key) for key in _INHERITED if key in table}
    listed = table.get("mechanisms", [])
    if not isinstance(listed, list | tuple):
        raise InvalidInputError(f"suite.mechanisms must be a list ([[mechanisms]] in TOML); got {show(listed)}.")
    factors = _read_factors(table.pop("factors", {}))
    count = len(listed) + math.prod(len(levels) + 1 for levels in factors.values()) - 1
    if count > limits.MAX_MECHANISMS:
        raise TooLargeError(f"A suite may have at most {limits.MAX_MECHANISMS} mechanisms; got {show(count)}.")
    mechanisms = [expect_table(entry, f"suite.mechanisms[{at}]") for at, entry in enumerate(listed)]
    table["mechanisms"] = [_complete(mechanism, shared) for mechanism in (*mechanisms, *_cross(factors))]
    return Reader(KINDS).read(Suite, table, "suite")


def _complete(mechanism: Table, shared: Table) -> Table:
    """A mechanism takes what it leaves out from the suite, and its shift takes what it leaves out from its base."""
    complete = {**shared, **mechanism}
    complete["base"] = _override(shared.get("base", {}), mechanism.get("base", {}))
    if "shift" in mechanism:
        complete["shift"] = _override(complete["base"], mechanism["shift"])
    if isinstance(complete.get("seeds"), Mapping):
        seeds = Reader({}).read(_SeedRange, complete["seeds"], "seeds")
        complete["seeds"] = list(range(seeds.first, seeds.last + 1))
    return complete


def _override(inherited: object, changes: object) -> object:
    """A table changes only the keys that it gives, unless it names another `kind`, when it stands alone."""
    if not isinstance(inherited, Mapping) or not isinstance(changes, Mapping):
        return changes
    same_kinds = [inherited["kind"]] if "kind" in inherited else _DEFAULT_KINDS
    if "kind" in changes and changes["kind"] not in same_kinds:
        return changes
    return {**inherited, **{key: _override(inherited.get(key), value) for key, value in changes.items()}}


def _read_factors(data: object) -> dict[str, Table]:
    factors = dict(expect_table(data, "suite.factors"))
    reader, owners = Reader({}), dict[str, str]()
    for factor, levels in factors.items():
        reader.value(Name, factor, "A factor's name")
        if not expect_table(levels, f"suite.factors.{factor}"):
            raise InvalidInputError(f"suite.factors.{factor} needs at least one level.")
        for level, changes in levels.items():
            reader.value(Name, level, f"A level's name in suite.factors.{factor}")
            for key in expect_table(changes, f"suite.factors.{factor}.{level}"):
                if owners.setdefault(key, factor) != factor:
                    raise InvalidInputError(f"The factors {owners[key]} and {factor} both set {show(key)}; one may.")
    return factors


def _cross(factors: Mapping[str, Table]) -> Iterator[Table]:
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


def _table_without_repeats(pairs: list[tuple[str, Any]]) -> Table:
    if len(table := dict(pairs)) < len(pairs):
        refuse_repeats((key for key, _ in pairs), "key")
    return table


def _refuse_long(text: str | bytes, limit: int, what: str) -> None:
    if len(text) > limit:
        raise TooLargeError(f"{what} may be at most {limit // 2**20} MiB; got {len(text):,} bytes.")


def _refuse_oversized(table: Table) -> None:
    """Bound the tables before inheritance copies them."""
    level: list[Any] = [table]
    keys = 0
    for _ in range(limits.MAX_NESTING):
        sizes = [len(outer) for outer in level if isinstance(outer, Mapping)]
        keys += sum(sizes)
        if keys > limits.MAX_KEYS or max(sizes, default=0) > limits.MAX_KEYS_PER_TABLE:
            raise TooLargeError(
                f"A suite may have at most {limits.MAX_KEYS:,} keys, and {limits.MAX_KEYS_PER_TABLE} in one table."
            )
        entries = (entry for outer in level for entry in (outer.values() if isinstance(outer, Mapping) else outer))
        level = [entry for entry in entries if isinstance(entry, dict | list | tuple)]
    if level:
        raise TooLargeError(_TOO_DEEP)
