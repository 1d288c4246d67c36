"""Every reference forecaster by name, and the names' settings, as in `dlinear@epochs=5,seeds=1`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters import foundation, statistical, trained
from stresscast_forecasters.interface import Entry, Forecaster, Workload

ENTRIES: Mapping[str, Entry] = {
    entry.name: entry for entry in (*statistical.ENTRIES, *trained.ENTRIES, *foundation.ENTRIES)
}
STATISTICAL_NAMES = tuple(entry.name for entry in statistical.ENTRIES)

MAX_NAME_LENGTH = 200
# Two foundation models fit in a small worker's memory, and a job rarely alternates between more.
_KEPT_LOADED = 2
_SETTING = re.compile(r"\s*([a-z][a-z0-9_-]*)\s*=\s*([a-z0-9_.+-]+)\s*")


@dataclass(frozen=True)
class Choice:
    """An entry with the settings that its name asked for."""

    entry: Entry
    settings: Mapping[str, str]

    @property
    def name(self) -> str:
        """The canonical spelling: lower case, without spaces, and with the settings in alphabetical order."""
        listed = ",".join(f"{key}={value}" for key, value in sorted(self.settings.items()))
        return f"{self.entry.name}@{listed}" if listed else self.entry.name

    @property
    def reduction(self) -> str | None:
        return self.entry.reduction(self.settings)

    def estimate_seconds(self, workload: Workload) -> float:
        return self.entry.estimate_seconds(self.settings, workload)


def parse(name: str) -> Choice:
    """Look a name up without loading anything. Whether the settings' values are usable is for `load` to say."""
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInputError(f"A forecaster's name has at most {MAX_NAME_LENGTH} characters; got {len(name)}.")
    stem, has_settings, listed = name.lower().partition("@")
    entry = ENTRIES.get(stem.strip().replace("_", "-"))
    if entry is None:
        raise InvalidInputError(f"There is no forecaster named {stem!r}. Choose from: {', '.join(ENTRIES)}.")
    settings: dict[str, str] = {}
    for setting in listed.split(",") if has_settings else ():
        match = _SETTING.fullmatch(setting)
        if match is None:
            raise InvalidInputError(f"Settings are written as in dlinear@epochs=5,seeds=1; got {setting!r}.")
        if match[1] in settings:
            raise InvalidInputError(f"The setting {match[1]!r} appears twice in {name!r}.")
        settings[match[1]] = match[2]
    return Choice(entry, settings)


def load(name: str) -> Forecaster:
    """The named forecaster, ready to predict. The last few stay loaded between calls.

    Missing weights are fetched. Where that fails or an extra is missing, UnavailableError names the command to run.
    """
    return _load_canonical(parse(name).name)


@lru_cache(maxsize=_KEPT_LOADED)
def _load_canonical(name: str) -> Forecaster:
    choice = parse(name)
    return choice.entry.load(choice.settings)
