"""Writing a suite as plain data. The hash of that data seeds its sealed streams and names its tasks.

So what is written for an existing suite must never change. The keys in `_ALWAYS_STATED` are always written, and any
other field only where it differs from its default. A new field therefore moves no suite that does not use it.
"""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from stresscast_domain.errors import InvalidInputError
from stresscast_domain.validation import default_of
from stresscast_domain.wording import show
from stresscast_generators.processes.fitted import Fit
from stresscast_generators.processes.registry import KINDS
from stresscast_generators.schema import Variant

# The formats of definition that can be read. One without a `format` key has the first.
FORMATS = (1,)

OWN_KIND = "python:"
# Never add to this or take from it.
_ALWAYS_STATED = {
    "Suite": ("description", "length", "context", "origins", "scale_band", "open_only"),
    "Mechanism": ("description", "seeds", "horizons", "hidden_steps"),
    "composed": ("centre", "cycle", "scale", "innovation", "events"),
    "var": ("matrix_after", "change_at", "sigma"),
    "linear": ("intercept", "slope"),
    "sinusoid": ("final_period", "amplitude"),
    "constant": ("sigma",),
    "mixture": ("weight", "offset", "spread"),
}


def write(value: Any, inherited: Any = None) -> Any:
    """A suite, or any part of one, as data that JSON can hold.

    A shift also states a default where it would otherwise take another value from its base, `inherited`.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Fit):
        return value.name
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple | list | range):
        return list(value) if set(map(type, value)) <= {int, float} else [write(entry) for entry in value]
    if isinstance(value, Mapping):
        return {str(key): write(entry) for key, entry in value.items()}
    if isinstance(value, Variant):
        if any(type(value) in kinds for kinds in KINDS.values()):
            return {"kind": value.kind} | _write_fields(value, value.kind, inherited)
        return _write_own(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _write_fields(value, type(value).__name__)
    raise InvalidInputError(
        f"A suite is identified by its parameters, and {show(value)} is no number, text, array, list, dict or "
        "dataclass. Keep it in an attribute whose name starts with an underscore."
    )


def path_identity(process: Variant) -> object:
    """A value that is equal only for processes which draw the same paths.

    What is written of a user's own class leaves out its private attributes, so such a one is like itself alone.
    """
    written = write(process)
    return id(process) if OWN_KIND in repr(written) else written


def _write_fields(value: Any, name: str, inherited: Any = None) -> dict[str, Any]:
    written, alike = {}, type(inherited) is type(value)
    for field in dataclasses.fields(value):
        other = value.base if field.name == "shift" else getattr(inherited, field.name) if alike else None
        own, default = write(getattr(value, field.name), other), default_of(field)
        if (
            field.name in _ALWAYS_STATED.get(name, ())
            or default is dataclasses.MISSING
            or own != write(default)
            or (alike and own != write(other))
        ):
            written[field.name] = own
    return written


def _write_own(part: Variant) -> dict[str, Any]:
    """A user's own class, by its name and public attributes. No file can name it, so it cannot be read back."""
    cls = type(part)
    names = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else list(vars(part))
    public = [name for name in names if name[0] != "_" and not isinstance(getattr(cls, name, None), cached_property)]
    parameters = {name: write(getattr(part, name)) for name in public}
    return {"kind": f"{OWN_KIND}{cls.__qualname__}", "parameters": parameters}
