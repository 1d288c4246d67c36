"""Find the Python object that a command line names."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from stresscast_domain.errors import InvalidInputError


def load_object(reference: str) -> Any:
    """Import `package.module:name` or `path/to/file.py:name`. The module's own errors keep their traceback."""
    location, _, names = reference.rpartition(":")
    if not location or not all(name.isidentifier() for name in names.split(".")):
        raise InvalidInputError(f"Name a Python model as module:name or file.py:name; got {reference!r}.")
    found: Any = _import_file(Path(location)) if location.endswith(".py") else _import_module(location)
    for name in names.split("."):
        if not hasattr(found, name):
            offered = [key for key in dir(found) if not key.startswith("_") and callable(getattr(found, key))]
            raise InvalidInputError(f"{location} has no {name!r}. It has: {', '.join(offered[:20]) or 'nothing'}.")
        found = getattr(found, name)
    return found


def short_name(reference: str) -> str:
    """What reports call the model: `path/to/file.py:name` is `file:name`."""
    location, _, names = reference.rpartition(":")
    return f"{Path(location).name.removesuffix('.py')}:{names}"


def _import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InvalidInputError(f"{name!r} is neither a module's name nor a path that ends in .py.")
    _search_last(Path.cwd())
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InvalidInputError(f"No module named {name!r} is installed or lies in {Path.cwd()}.") from None


def _import_file(path: Path) -> ModuleType:
    path = path.expanduser()
    _search_last(path.resolve().parent)
    # Under its own name, the child processes of multiprocessing and joblib can import it too.
    own = find_spec(path.stem) if path.stem.isidentifier() and path.stem != "__main__" else None
    if own and own.origin and Path(own.origin).resolve() == path.resolve():
        return import_module(path.stem)
    # Under another, a file called torch.py or random.py displaces nothing.
    spec = spec_from_file_location(f"_stresscast_model_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise InvalidInputError(f"There is no file {path}.")
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    # No other process can import it by that name, so jobs are sent its code.
    cloudpickle.register_pickle_by_value(module)
    return module


def _search_last(folder: Path) -> None:
    """Let the user's modules be found, without letting one of them replace a library that is imported later."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
