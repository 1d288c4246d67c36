"""Users' models, as they come, behind the forecasters' interface."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from stresscast.adapters.calling import Inputs, Method
from stresscast.adapters.libraries import find_adapter
from stresscast.adapters.libraries.forecaster import library_model
from stresscast.adapters.model import Model
from stresscast.adapters.wrappers import FittedPerHistory, Function
from stresscast.identity import identify
from stresscast.loading import load_object, short_name
from stresscast_domain.errors import InvalidInputError, UnavailableError
from stresscast_domain.references import stem_of
from stresscast_forecasters import registry
from stresscast_forecasters.interface import Forecaster
from stresscast_forecasters.shipped import read_shipped

__all__ = ["Model", "is_onnx", "open_model"]

_PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".joblib")
_PER_HISTORY = "A fresh copy was fitted on each path's history."
_WITHIN_A_CALL = (
    "Related contexts never share a call, so a global model that is fitted inside this function learns from at most "
    "{count:,} of them. Pass the library's model itself to have it fitted once on Base's histories."
)


@contextmanager
def open_model(
    model: Any,
    *,
    inputs: Inputs | None = None,
    longest_only: bool = False,
    jobs: int = 1,
    resume: str | PathLike[str] | None = None,
) -> Iterator[Model]:
    """Wrap anything that `stresscast.evaluate` accepts, and release or restore it afterwards."""
    if isinstance(jobs, bool) or not isinstance(jobs, Integral) or not (jobs >= 1 or jobs == -1):
        raise InvalidInputError(f"jobs is a number of processes from 1 up, or -1 for one on each core; got {jobs!r}.")
    if resume is not None and not (isinstance(resume, str | PathLike) and resume and not Path(resume).is_file()):
        raise InvalidInputError(f"resume names a folder for the finished pieces of a run; got {resume!r}.")
    name = None
    if isinstance(model, str) and ":" in model and not is_onnx(model):
        model, name = load_object(model), short_name(model)
    if inspect.isclass(model):
        model = _instantiate(model)
    identity, options = identify(model), {"inputs": inputs, "longest_only": longest_only}
    folder = Path(resume).expanduser() if resume else None
    with _open(model, name, inputs, longest_only) as opened:
        yield replace(opened, identity=identity, options=options, jobs=int(jobs), resume=folder)


@contextmanager
def _open(model: Any, name: str | None, inputs: Inputs | None, longest_only: bool) -> Iterator[Model]:
    adapter = None if isinstance(model, Forecaster) else find_adapter(model)
    name = name or (adapter and adapter.name) or getattr(model, "__name__", type(model).__name__).strip("<>_")
    # A module can only exist once torch is imported, so nobody else pays for importing it.
    torch = sys.modules.get("torch")

    if isinstance(model, str | PathLike):
        if inputs or longest_only:
            raise InvalidInputError(f"The options inputs and longest-only describe Python models; got {model}.")
        with _open_named(str(model)) as named:
            yield named
    elif isinstance(model, Forecaster):
        if inputs or longest_only:
            raise InvalidInputError(
                f"{name} is a Forecaster, so it takes neither inputs nor longest-only. It always gets contexts "
                "[context, step, channel], and may set horizons_are_prefixes = True."
            )
        _check_predict(model)
        yield Model(name, model)
    elif adapter:
        yield library_model(adapter, name, inputs, longest_only)
    elif hasattr(model, "fit") and hasattr(model, "predict"):
        fitted = FittedPerHistory(model, inputs, longest_only)
        yield Model(name, fitted, "trained", frames=fitted.frames, fitting=_PER_HISTORY)
    elif torch and isinstance(model, torch.nn.Module):
        from stresscast.adapters.torch_modules import evaluating

        with evaluating(model, inputs) as method:
            yield Model(name, Function(method, longest_only))
    elif callable(function := getattr(model, "predict", model)):
        method = Method.of(function, inputs)
        fitting = _WITHIN_A_CALL if method.may_fit else None
        yield Model(name, Function(method, longest_only), frames=method.frames, fitting=fitting)
    else:
        raise InvalidInputError(
            "A model is a function, a torch module, a Forecaster, an object with fit and predict, a forecasting "
            f"library's model, an ONNX file or a reference forecaster's name; got {type(model).__name__}."
        )


def is_onnx(path: str | PathLike[str]) -> bool:
    """Whether the path ends in .onnx."""
    return Path(path).suffix.lower() == ".onnx"


@contextmanager
def _open_named(name: str) -> Iterator[Model]:
    if is_onnx(name):
        from stresscast_forecasters.uploaded import OnnxForecaster
        from stresscast_formats import check_onnx

        data = Path(name).read_bytes()
        check_onnx(data)
        with OnnxForecaster(data) as forecaster:
            yield Model(Path(name).stem, forecaster)
    elif name.endswith(_PICKLE_SUFFIXES):
        raise InvalidInputError(
            f"{name} is a pickle, and none is ever loaded. Load it in a module of yours and name that, as in "
            "my_model:network, or export it to ONNX."
        )
    elif name.endswith(".py"):
        raise InvalidInputError(f"Say which function of the file to run, as in {name}:forecast.")
    elif name not in registry.REFERENCES and (module := name.partition(".")[0]) in (
        file.stem for file in Path().glob("*.py")
    ):
        raise InvalidInputError(f"Put a colon between the module and its function, as in {module}:forecast.")
    else:
        choice = registry.parse(name)
        yield Model(
            choice.name,
            _load_reference(choice),
            choice.reference.protocol,
            choice.reference.point,
            choice.reduction,
            is_reference=True,
        )


def _load_reference(choice: registry.Choice) -> Forecaster:
    try:
        return registry.load(choice.name)
    except UnavailableError as error:
        if (stem := choice.reference.name) not in map(stem_of, read_shipped()):
            raise
        raise UnavailableError(
            f"{choice.name} cannot run here, but stresscast.reference({stem!r}) and `stresscast reference {stem}` give "
            f"its report on discovery. {error}"
        ) from error


def _check_predict(forecaster: Forecaster) -> None:
    try:
        inspect.signature(forecaster.predict).bind("contexts", "horizon", "background")
    except TypeError:
        raise InvalidInputError(
            f"{type(forecaster).__name__} is a Forecaster, so write predict(self, contexts, horizon, background)."
        ) from None


def _instantiate(kind: type) -> Any:
    try:
        inspect.signature(kind).bind()
    except TypeError as error:
        raise InvalidInputError(f"Pass an instance of {kind.__name__}, since the class is {error}.") from None
    return kind()
