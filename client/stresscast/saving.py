"""Writing a result in the format that a file's suffix names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from stresscast_domain.errors import InvalidInputError

FORMATS = ("html", "json", "csv", "tex")


def format_of(path: Path, subject: str, formats: Iterable[str] = FORMATS) -> str:
    """The format that a path names, or a refusal in which `subject` is the thing to save."""
    if (found := path.suffix.lower().removeprefix(".")) not in formats:
        raise InvalidInputError(f"{subject} is saved as {', '.join(f'.{one}' for one in formats)}; got {path.name!r}.")
    return found


def save_as(path: str | PathLike[str], subject: str, **writers: Callable[[], str]) -> Path:
    """Write the text that the writer named after the path's suffix gives."""
    path = Path(path)
    path.write_text(writers[format_of(path, subject, writers)](), encoding="utf-8", newline="")
    return path


def as_json(document: object) -> str:
    """Indented JSON."""
    return msgspec.json.format(msgspec.json.encode(document)).decode()


def as_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """A row for each record, under every name that any has."""
    from stresscast_formats import write_csv

    header = list(dict.fromkeys(name for record in records for name in record))
    return write_csv(header, [[record.get(name) for name in header] for record in records])
