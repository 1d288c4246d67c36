"""How a reference forecaster is named, as in `dlinear@epochs=5,seeds=1`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from stresscast_domain.errors import InvalidInputError

MAX_NAME_LENGTH = 200
_SETTING = re.compile(r"\s*([a-z][a-z0-9_-]*)\s*=\s*([a-z0-9_.+-]+)\s*")


@dataclass(frozen=True)
class ForecasterName:
    """`str` gives its one spelling: lower case, without spaces, and with the settings in alphabetical order."""

    stem: str
    settings: Mapping[str, str]

    def __str__(self) -> str:
        listed = ",".join(f"{key}={value}" for key, value in sorted(self.settings.items()))
        return f"{self.stem}@{listed}" if listed else self.stem


def parse_forecaster_name(name: str, stems: Collection[str]) -> ForecasterName:
    """Split a name into one of `stems` and its settings. Case and spaces do not matter, nor `_` for `-` in the stem."""
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInputError(f"A forecaster's name has at most {MAX_NAME_LENGTH} characters; got {len(name)}.")
    given, has_settings, listed = name.lower().partition("@")
    if (stem := given.strip().replace("_", "-")) not in stems:
        raise InvalidInputError(f"There is no forecaster named {given!r}. Choose from: {', '.join(stems)}.")
    settings: dict[str, str] = {}
    for setting in listed.split(",") if has_settings else ():
        match = _SETTING.fullmatch(setting)
        if match is None:
            raise InvalidInputError(f"Settings are written as in dlinear@epochs=5,seeds=1; got {setting!r}.")
        if match[1] in settings:
            raise InvalidInputError(f"The setting {match[1]!r} appears twice in {name!r}.")
        settings[match[1]] = match[2]
    return ForecasterName(stem, settings)
