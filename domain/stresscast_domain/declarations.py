"""Reading the small TOML or JSON files in which users declare suites and plans."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.validation import Between, Declaration, read

MAX_NESTING = 16
MAX_TOML_BYTES = 2**20
MAX_SEEDS = 10_000

Seed = Annotated[int, Between(0, 2**32 - 1)]

# The TOML parser takes quadratic time over a long dotted key, so such a key is refused unparsed.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_NESTING}}}""")


@dataclass(frozen=True)
class _SeedRange(Declaration):
    first: Seed
    last: Seed


def expand_seeds(seeds: object) -> object:
    """The list that a table such as `{ first = 1, last = 20 }` stands for. Anything else is returned as it is."""
    if not isinstance(seeds, Mapping):
        return seeds
    ends = read(_SeedRange, seeds, "seeds")
    if not 0 <= ends.last - ends.first < MAX_SEEDS:
        raise InvalidInputError(
            f"A range of seeds must rise and hold at most {MAX_SEEDS:,}; got {ends.first} to {ends.last}."
        )
    return list(range(ends.first, ends.last + 1))


def too_deep(noun: str) -> TooLargeError:
    """The error for a file that nests too deep. `noun` names the file."""
    return TooLargeError(f"A {noun} may nest at most {MAX_NESTING} levels deep.")


def load_declaration(text: str | bytes, noun: str, *, max_values: int) -> Any:
    """Parse a file as JSON if it starts with `{`, and otherwise as TOML. `noun` names the file in messages."""
    try:
        text = (text.decode() if isinstance(text, bytes) else text).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"The {noun} file is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    if sum(map(text.count, ",[{")) > 2 * max_values:  # parsed, each of these costs about 60 bytes
        raise TooLargeError(f"A {noun} may hold at most {max_values:,} numbers.")
    is_json = text.lstrip().startswith("{")
    if not is_json and len(text) > MAX_TOML_BYTES:
        raise TooLargeError(f"A TOML {noun} may be at most {MAX_TOML_BYTES // 2**20} MiB; got {len(text):,} bytes.")
    if not is_json and _DEEP_KEY.search(text):
        raise too_deep(noun)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats) if is_json else tomllib.loads(text)
    except RecursionError:
        raise too_deep(noun) from None
    except ValueError as error:
        language = "JSON" if is_json else f"TOML (a JSON {noun} must start with {{)"
        raise InvalidInputError(f"The {noun} is not valid {language}: {error!s:.300}.{_quote(text, error)}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        ((key, count),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:60]!r} is given {count} times in one object")
    return table


def _quote(text: str, error: ValueError) -> str:
    """The line that a parser's message names, escaped so that an invisible character shows."""
    if not (numbers := re.findall(r"line ([0-9]{1,9}),? column", str(error))):
        return ""
    number = int(numbers[-1])
    return "".join(f" That line starts {line[:60]!r}." for line in text.split("\n", number)[number - 1 : number])
