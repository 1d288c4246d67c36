"""What an account may call its models. No name passes for a reference row."""

import re
import unicodedata
from collections.abc import Iterable

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.references import REFERENCE_ACCOUNT

_MAX_LENGTH = 100
_BASELINES = ("oracle", "informed")
# Cyrillic and Greek letters that are drawn like Latin ones, and digits that can be taken for letters.
_AS_LATIN = str.maketrans("аеіјорѕсухαιοντ01", "aeijopscyxaiovtol")


def check_model_name(name: str | None) -> str:
    """The name without spaces around it, or a refusal."""
    name = (name or "").strip()
    if not name:
        raise InvalidInputError('Name the model with the option `model`, or with the key "model" in a JSON file.')
    if len(name) > _MAX_LENGTH or not name.isprintable():
        raise InvalidInputError(f"A model's name is up to {_MAX_LENGTH} printable characters; got {name[:120]!r}.")
    return name


def refuse_look_alikes(name: str, forecasters: Iterable[str]) -> None:
    """Refuse, for a public ranking, a name that reads as a baseline's, a reference forecaster's or their account's."""
    stem = re.split("[@+]", name)[0]
    account = name.partition("/")[0] if "/" in name else ""
    if _outline(account) == REFERENCE_ACCOUNT or _outline(stem) in map(_outline, (*_BASELINES, *forecasters)):
        raise InvalidInputError(
            f"On a sealed batch's leaderboard, {name!r} would pass for a reference row."
            f" Give the model a name of its own, such as {'my-' + name.rpartition('/')[2]!r}."
        )


def _outline(name: str) -> str:
    """What is left of a name to the eye: its letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold().translate(_AS_LATIN)))
