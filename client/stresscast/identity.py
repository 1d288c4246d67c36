"""What a report records about its model, so that the run can be repeated.

Reports get published, so an object's `repr` is never copied: it can hold a key, a folder or data.
"""

import hashlib
import inspect
import math
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

WITHHELD = "<withheld>"
_SECRET_NAME = re.compile("key|token|secret|pass|pwd|credential|auth|cookie|session|header|signature|user", re.I)
# A setting such as "additive" or "amazon/chronos-2". Keys have longer unbroken runs, and addresses other marks.
_WORD = r"(?:[A-Za-z]{1,19}|[A-Za-z0-9]{1,11})"
_PLAIN_TEXT = re.compile(rf"(?:{_WORD}(?:[-_./ ]{_WORD}){{0,7}})?")
_DEPTH, _MOST_ITEMS, _MOST_VALUES = 4, 64, 512


def identify(model: Any) -> dict[str, Any]:
    """The model's function or class, its parameters, its library's version, and hashes of its source and weights."""
    if isinstance(model, str | PathLike):
        path = Path(model)
        if path.suffix.lower() != ".onnx":
            return {"reference": str(model)}
        return {"file": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    code = model
    while isinstance(code, partial):
        code = code.func
    code = inspect.unwrap(code) if inspect.isroutine(code) else type(code)
    module = sys.modules.get(str(getattr(code, "__module__", None)).partition(".")[0])
    version = vars(module).get("__version__") if module else None
    identity = {
        "function" if inspect.isroutine(code) else "class": _full_name(code),
        "parameters": _Describer().parameters(model, _DEPTH),
        "source_sha256": _source_hash(code),
        "weights_sha256": _weights_hash(model),
        "library": {module.__name__: str(version)} if module and version else None,
    }
    return {name: value for name, value in identity.items() if value is not None}


def _full_name(code: Any) -> str:
    module = str(getattr(code, "__module__", None)).removeprefix("_stresscast_model_")
    return f"{module}.{getattr(code, '__qualname__', type(code).__name__)}"


def _source_hash(code: Any) -> str | None:
    """That of the whole file, which also holds its helpers and constants. In a notebook it is that of the cell."""
    # Looking for a class would parse its file, which is slow for a library's.
    holder = inspect.getmodule(code) if inspect.isclass(code) else code
    with suppress(OSError, TypeError):
        return hashlib.sha256("".join(inspect.findsource(holder or code)[0]).encode()).hexdigest()
    return None


def _weights_hash(model: Any) -> str | None:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(model, torch.nn.Module)):
        return None
    digest = hashlib.sha256()
    for name, value in model.state_dict().items():
        is_plain = isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value)
        if is_plain and value.layout is torch.strided and not (value.is_quantized or value.is_meta):
            digest.update(name.encode())
            digest.update(value.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


class _Describer:
    """Turns settings into plain values, of which it gives a bounded number."""

    def __init__(self) -> None:
        self._left = _MOST_VALUES

    def parameters(self, model: Any, depth: int) -> dict[str, Any]:
        """A function's defaults and the values that it closes over, or an object's public attributes."""
        named: dict[str, Any]
        if isinstance(model, partial):
            given = dict(enumerate(model.args)) | model.keywords
            return self.parameters(model.func, depth) | self._items(given, depth)
        if inspect.ismethod(model):
            return self.parameters(model.__self__, depth)
        if inspect.isfunction(model):
            arguments = inspect.signature(model).parameters.values()
            named = {one.name: one.default for one in arguments if one.default is not one.empty}
            for name, cell in zip(model.__code__.co_freevars, model.__closure__ or (), strict=True):
                with suppress(ValueError):  # a variable that has no value yet
                    named[name] = cell.cell_contents
        else:
            # A last underscore marks what was fitted, as in scikit-learn.
            named = {name: value for name, value in getattr(model, "__dict__", {}).items() if name == name.strip("_")}
        return self._items(named, depth)

    def _items(self, named: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        return {
            _text(str(name)): WITHHELD if _is_secret(str(name), value) else self._value(value, depth - 1)
            for name, value in islice(named.items(), _MOST_ITEMS)
        }

    def _value(self, value: Any, depth: int) -> Any:
        self._left -= 1
        match value:
            case Enum():
                return value.name
            case np.integer() | np.bool_():
                return self._value(value.item(), depth)
            case float() | np.floating():
                return float(value) if math.isfinite(value) else str(value)
            case None | int():
                return value
            case str() | PathLike():
                return _text(str(value))
            case np.ndarray() if not value.dtype.hasobject:
                return {"shape": list(value.shape), "sha256": hashlib.sha256(value.tobytes()).hexdigest()}
        if inspect.ismodule(value):
            return value.__name__
        if inspect.isroutine(value) or inspect.isclass(value):
            return _full_name(value)
        if depth <= 0 or self._left <= 0:
            return _full_name(type(value))
        if isinstance(value, Mapping):
            return self._items(value, depth)
        if isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS:
            return [self._value(item, depth - 1) for item in value]
        weights = {"weights_sha256": found} if (found := _weights_hash(value)) else {}
        return {"class": _full_name(type(value))} | weights | self.parameters(value, depth)


def _is_secret(name: str, value: Any) -> bool:
    """Numbers such as `max_tokens` are settings."""
    return not isinstance(value, int | float | None) and bool(_SECRET_NAME.search(name))


def _text(text: str) -> str:
    """Plain words as they are, a path's last part, and nothing of any other text."""
    path = PureWindowsPath(text)  # which reads both kinds of slash
    if path.anchor or text.startswith(("~", ".")):
        text = path.name
    return text if _PLAIN_TEXT.fullmatch(text) else WITHHELD
