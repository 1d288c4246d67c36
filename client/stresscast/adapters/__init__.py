"""Users' models, as they come, behind the forecasters' interface."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from stresscast.adapters.calling import Inputs, Method
from stresscast.adapters.outputs import FrameReader
from stresscast.adapters.wrappers import FittedPerHistory, Function
from stresscast.identity import identify
from stresscast.loading import load_object, short_name
from stresscast.terminal.progress import progress_bar
from stresscast_domain.arrays import Forecasts, SeriesTable, Tasks
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_forecasters import registry
from stresscast_forecasters.interface import Forecaster
from stresscast_forecasters.runner import run_forecaster

_PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".joblib")


@dataclass(frozen=True)
class Model:
    """A forecaster, with what reports and leaderboards say about it."""

    name: str
    forecaster: Forecaster
    protocol: ModelProtocol | None = None
    # None leaves a server's earlier declaration as it is, and otherwise stands for a mean.
    point: PointKind | None = None
    reduction: str | None = None
    frames: FrameReader = field(default_factory=FrameReader)
    is_reference: bool = False
    # What a report records so that its run can be repeated.
    identity: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def several_runs(self) -> bool:
        """Whether it forecasts once for each of several training seeds."""
        return self.forecaster.runs > 1

    def run(self, tasks: Tasks, histories: SeriesTable | None, progress: bool) -> list[Forecasts]:
        """Forecast every task, once for each training seed, with a progress bar if `progress`."""
        with progress_bar(f"Forecasting with {self.name}", progress) as advance:
            return run_forecaster(self.forecaster, tasks, histories, advance)


@contextmanager
def open_model(model: Any, *, inputs: Inputs | None = None, longest_only: bool = False) -> Iterator[Model]:
    """Wrap anything that `stresscast.evaluate` accepts, and release or restore it afterwards."""
    name = None
    if isinstance(model, str) and ":" in model and not is_onnx(model):
        model, name = load_object(model), short_name(model)
    if inspect.isclass(model):
        model = _instantiate(model)
    name = name or getattr(model, "__name__", type(model).__name__).strip("<>_")
    identity = identify(model)
    with _open(model, name, inputs, longest_only) as opened:
        yield replace(opened, identity=identity, options={"inputs": inputs, "longest_only": longest_only})


@contextmanager
def _open(model: Any, name: str, inputs: Inputs | None, longest_only: bool) -> Iterator[Model]:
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
    elif hasattr(model, "fit") and hasattr(model, "predict"):
        fitted = FittedPerHistory(model, inputs, longest_only)
        yield Model(name, fitted, "trained", frames=fitted.frames)
    elif torch and isinstance(model, torch.nn.Module):
        from stresscast.adapters.torch_modules import evaluating

        with evaluating(model, inputs) as method:
            yield Model(name, Function(method, longest_only))
    elif callable(function := getattr(model, "predict", model)):
        method = Method.of(function, inputs)
        yield Model(name, Function(method, longest_only), frames=method.frames)
    else:
        raise InvalidInputError(
            "A model is a function, a torch module, a Forecaster, an object with fit and predict, an ONNX file or a "
            f"reference forecaster's name; got {type(model).__name__}."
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
            registry.load(name),
            choice.reference.protocol,
            choice.reference.point,
            choice.reduction,
            is_reference=True,
        )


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
