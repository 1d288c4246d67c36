"""Channel studies from Python, in this process or on a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from stresscast.adapters import is_onnx, open_model
from stresscast.adapters.calling import Inputs
from stresscast.terminal.progress import progress_bar
from stresscast_channels import Study, StudySettings, check_settings, run_study, study_system
from stresscast_channels.systems import DEFAULT_ROWS
from stresscast_domain.errors import ConflictError, InvalidInputError, UnavailableError
from stresscast_forecasters.interface import Forecaster
from stresscast_forecasters.trained import torch_missing
from stresscast_formats import read_series

if TYPE_CHECKING:
    from stresscast.http.client import Client
    from stresscast_channels.neural.supported_model import SupportedModel
    from stresscast_generators import VectorAutoregression

READING_OPTIONS = ("columns", "time_column", "date_order", "missing", "sheet", "as_is")
_POLL_SECONDS = 1


def channels(
    data: Any = None,
    *,
    names: Sequence[str] | None = None,
    system: "str | VectorAutoregression | None" = None,
    rows: int | None = None,
    model: Any = None,
    inputs: Inputs | None = None,
    save_models: str | PathLike[str] | None = None,
    client: "Client | None" = None,
    progress: bool = True,
    **options: Any,
) -> Study:
    """Study which channels are related, useful and used.

    `data` is a file's path or bytes, a data frame, or an array `[row, channel]` whose channels have `names`. In its
    place, `rows` of a VAR `system` also show what is truly needed. `model` is anything that `evaluate` accepts, already
    trained. Each horizon's supported model is written to the folder `save_models`. With a `client`, the file is
    uploaded and the server runs the study. `options` are the reading options and settings of docs/channels.md.
    """
    reading = {name: value for name in READING_OPTIONS if (value := options.pop(name, None)) is not None}
    if (data is None) == (system is None):
        raise InvalidInputError("Give either a series to study or the name of a system, and not both.")
    if (rows is not None and system is None) or (system is not None and (reading or names is not None)):
        raise InvalidInputError("rows applies only to a system, and names and the reading options only to a series.")
    # A server may have torch where this machine has none.
    settings = StudySettings.from_mapping(options) if client else check_settings(options)
    if save_models is not None and not settings.support:
        raise InvalidInputError("Only bounded support makes a model to save. Turn on the setting support.")
    folder = None if save_models is None else Path(save_models)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)

    if client:
        if names is not None or inputs:
            raise InvalidInputError("names and inputs apply only to a study in this process.")
        if not (model is None or (isinstance(model, str | PathLike) and (is_onnx(model) or ":" not in str(model)))):
            raise InvalidInputError("A server runs only ONNX models: give an .onnx file, or an uploaded model's name.")
        # Only what was asked for is sent, since a system has defaults of its own.
        asked = {name: getattr(settings, name) for name, value in options.items() if value is not None}
        subject = _upload(client, data, reading) if system is None else _named_system(system, rows)
        return _run_on_server(client, subject | {"settings": asked}, model, folder, progress)

    def keep_model(supported: "SupportedModel") -> None:
        if folder:
            supported.save(_model_path(folder, supported.horizon))

    with _opened(model, inputs) as forecaster, progress_bar("Studying channels", progress) as advance:
        common: dict[str, Any] = {
            "model": forecaster,
            "progress": lambda done, total, _: advance(done, total),
            "keep_model": keep_model,
        }
        if system is not None:
            return study_system(system, options, rows=DEFAULT_ROWS if rows is None else rows, **common)
        series = read_series(Path(data).read_bytes() if isinstance(data, str | PathLike) else data, **reading)
        labels = series.names if names is None else names
        return run_study(series.values, labels, settings, notes=series.notes, step=series.step_seconds, **common)


def load_supported_model(file: bytes | str | PathLike[str]) -> "SupportedModel":
    """A model that a study saved. Call its `forecast(contexts)`."""
    if cause := torch_missing():
        raise UnavailableError(cause)
    from stresscast_channels.neural.supported_model import SupportedModel

    return SupportedModel.from_bytes(file if isinstance(file, bytes) else Path(file).read_bytes())


@contextmanager
def _opened(model: Any, inputs: Inputs | None) -> Iterator[Forecaster | None]:
    if model is None:
        yield None
    elif isinstance(model, str | PathLike) and Path(model).suffix == ".npz":
        yield load_supported_model(model)
    else:
        with open_model(model, inputs=inputs) as opened:
            yield opened.forecaster


def _model_path(folder: Path, horizon: int) -> Path:
    return folder / f"supported-{horizon}.npz"


def _named_system(system: object, rows: int | None) -> dict[str, Any]:
    if not isinstance(system, str):
        raise InvalidInputError("A server takes a system by its name. Study your own system in this process.")
    return {"system": system} | ({} if rows is None else {"rows": rows})


def _upload(client: "Client", data: Any, reading: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(data, bytes | str | PathLike):
        raise InvalidInputError(f"A server takes a file's path or bytes; got a {type(data).__name__}. Save it first.")
    name, content = ("series", data) if isinstance(data, bytes) else (Path(data).name, Path(data).read_bytes())
    return {"dataset": client.post("/v1/datasets", content=content, name=name, **reading)["id"]}


def _run_on_server(client: "Client", request: dict[str, Any], model: Any, folder: Path | None, progress: bool) -> Study:
    from stresscast.http.transport import route  # httpx is slow to import, and a local study does without it.

    if model is not None:
        request["model"] = Path(model).stem if is_onnx(model) else str(model)
        if is_onnx(model):
            client.request("PUT", route("models", "onnx"), content=Path(model).read_bytes(), model=request["model"])
    answer = client.post(route("studies"), request)
    with progress_bar(f"Waiting for study {answer['id']}", progress) as advance:
        while answer["state"] in ("queued", "running"):
            advance(round(100 * answer["progress"]), 100)
            answer = client.get(route("studies", answer["id"]), wait=_POLL_SECONDS)
    if answer["state"] != "done":
        raise ConflictError(f"Study {answer['id']} ended as {answer['state']}. {answer['error'] or ''}".strip())
    study = msgspec.convert(answer["study"], Study)
    if folder:
        for result in study.horizons:
            download = client.request("GET", route("studies", answer["id"], "supported"), horizon=result.horizon)
            _model_path(folder, result.horizon).write_bytes(download.content)
    return study
