"""Channel studies from Python, in this process or on a server."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from stresscast.adapters import is_onnx
from stresscast.adapters.calling import Inputs
from stresscast.inspection import READ_OPTIONS, read_own_series
from stresscast.study_models import opened_models
from stresscast.study_report import StudyReport
from stresscast.terminal.progress import progress_bar
from stresscast_channels import Study, StudySettings, check_settings, run_study, study_system
from stresscast_channels.systems import DEFAULT_ROWS
from stresscast_domain.errors import ConflictError, InvalidInputError
from stresscast_domain.reading import DateOrder, ReadOptions

if TYPE_CHECKING:
    from stresscast.http.client import Client
    from stresscast_channels.neural.supported_model import SupportedModel
    from stresscast_generators import VectorAutoregression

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
    # How the file is read.
    columns: Sequence[str] | None = None,
    time_column: str | None = None,
    time_format: str | None = None,
    date_order: DateOrder | None = None,
    keys: Sequence[str] | None = None,
    transpose: bool | None = None,
    missing: Sequence[str | float] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    start: str | None = None,
    end: str | None = None,
    as_is: bool = False,
    # The study's settings.
    horizons: int | Sequence[int] | None = None,
    split: Sequence[float] | None = None,
    lookback: int | None = None,
    block: int | None = None,
    seed: int | None = None,
    targets: int | Sequence[str] | None = None,
    known_ahead: Sequence[str] | None = None,
    candidates: int | None = None,
    budget: int | None = None,
    training_origins: int | None = None,
    test_origins: int | None = None,
    gates: bool | None = None,
    models: Sequence[str] | None = None,
    shown_targets: int | None = None,
    shown_sources: int | None = None,
    windows: int | None = None,
    donors: int | None = None,
    group_donors: int | None = None,
    top: int | None = None,
    scaled_inputs: bool | None = None,
    mlp: bool | None = None,
    mlp_seeds: int | None = None,
    transfer: bool | None = None,
    soft: bool | None = None,
    support: bool | None = None,
    support_seeds: int | None = None,
    support_lookback: int | None = None,
    stop_on: Literal["training", "validation"] | None = None,
    recipes: Mapping[str, Mapping[str, float]] | None = None,
) -> StudyReport:
    """Say which channels of a series to keep for each target, and which are related, useful and used.

        study = stresscast.channels("ETTh1.csv", horizons=[96, 336], model=forecast)
        print(study)
        study.horizons[0].keep["OT"].sources

    A setting that is None takes the default given in brackets.

    Args:
        data: A file's path or bytes, a data frame, or an array `[row, channel]`.
        names: The names of an array's channels.
        system: In place of `data`, a VAR system such as `ring_34_shift`, on which what is truly needed is known.
        rows: How many rows to draw from the system (30,000).
        model: Your own model in any form that `evaluate` accepts, or a list or dictionary of several, to measure
            which channels each uses. With one target, it may forecast only that.
        inputs: The form in which the model takes contexts, if its signature does not say.
        save_models: A folder for each horizon's supported model. It needs `support`.
        client: Upload the file and have this client's server run the study.
        progress: Whether to show a progress bar.
        columns: The only channels to read. `inspect` shows what this and the next eleven options do.
        time_column: The column of times, its parts as in "year,month", or "none".
        time_format: The times' spelling, such as "%d/%m/%Y %H:%M".
        date_order: The order of day, month and year in dates such as 03/04/05.
        keys: The columns that tell apart the series of a long table, or "none".
        transpose: Whether each row is a series.
        missing: Further numbers or texts that mark a missing value, or "none".
        encoding: The encoding of a text file.
        sheet: The sheet of a workbook.
        start: The first date to keep.
        end: The last date to keep.
        as_is: Keep the rows' order, repeats, gaps and codes.
        horizons: Up to eight, each at most 2,048 (96, 192, 336 and 720, or less for a short series or a system).
        split: Training, validation and test, as rows, percentages or shares (0.7, 0.1 and 0.2).
        lookback: Rows of context, from 16 to 2,048 (96, or less for a short series).
        block: Rows in a block of the two halves that measure drift's noise (seven days, or 168 without dates).
        seed: Of every random choice (2026).
        targets: Channel names, or a count of evenly spaced channels (all).
        known_ahead: The channels and categories whose future is known, such as planned prices (holidays).
        candidates: Choose only among this many of each target's most correlated sources (all).
        budget: Sources for each target in Adaptive and Shared, up to 32 (half the channels, and at most 10).
        training_origins: Evenly spaced origins on which sources are selected, up to 20,000 (5,000).
        test_origins: Those on which the selection is judged, up to 20,000 (3,000).
        gates: Whether to try using Adaptive sources only where they won in the past (True).
        models: The reference forecasters to measure: ridge, mlp, dlinear, patchtst, timesnet, itransformer or
            timemixer (ridge).
        shown_targets: The matrices' rows, up to 32 (32, or 8 for a wide series).
        shown_sources: The matrices' columns, up to 128 (64).
        windows: Test windows on which importance is measured, up to 4,096 (512; for a system 4,096).
        donors: Other windows from which each source's history is taken in turn, up to 64 (16).
        group_donors: The same for groups of sources; 0 leaves groups out (4).
        top: The cut for Jaccard, recall and NDCG (5).
        scaled_inputs: Give your model standardised values (False).
        mlp: Confirm the ridge's source sets with an MLP (False).
        mlp_seeds: Its training seeds, up to 10 (3).
        transfer: Fine-tune iTransformer under dense, shared and adaptive masks (False).
        soft: Try four soft mechanisms on a frozen iTransformer, each against its matched control (False).
        support: Train bounded support on a frozen PatchTST (False).
        support_seeds: Its training seeds, up to 10 (5).
        support_lookback: The frozen PatchTST's context (512).
        stop_on: The rows that choose a reference network's epoch: the end of "training", or "validation" (the first).
        recipes: Changes to the networks' training, such as `{"all": {"epochs": 3}}`. A key is "all", a model's name,
            "transfer", "soft-head", "soft-attention", "support-base" or "support-adapter". It may set `epochs`,
            `patience`, `batch`, `steps`, `rate`, `width` and `layers`. The defaults suit a GPU, and take hours on a
            CPU, where a training that needs over 8 GB is refused.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    reading = ReadOptions(**{name: given[name] for name in READ_OPTIONS if name in given})
    options = {setting.name: given[setting.name] for setting in fields(StudySettings) if setting.name in given}
    if (data is None) == (system is None):
        raise InvalidInputError("Give either a series to study or the name of a system, and not both.")
    if (rows is not None and system is None) or (
        system is not None and (reading != ReadOptions() or names is not None)
    ):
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
            raise InvalidInputError("A server runs only ONNX models: give one .onnx file or uploaded model's name.")
        # Only what was asked for is sent, since a system has defaults of its own.
        asked = {name: getattr(settings, name) for name in options}
        subject = _upload(client, data, reading) if system is None else _named_system(system, rows)
        return StudyReport(**vars(_run_on_server(client, subject | {"settings": asked}, model, folder, progress)))

    def on_model(supported: "SupportedModel") -> None:
        if folder:
            supported.save(_model_path(folder, supported.horizon))

    with opened_models(model, inputs) as own_models, progress_bar("Studying channels", progress) as advance:
        common: dict[str, Any] = {
            "model": own_models,
            "progress": lambda done, total, _: advance(done, total),
            "on_model": on_model,
        }
        if system is not None:
            return StudyReport(
                **vars(study_system(system, options, rows=DEFAULT_ROWS if rows is None else rows, **common))
            )
        series = read_own_series(data, reading)
        common |= {"notes": (series.reading().summary, *series.notes), "step": series.step_seconds}
        common |= {"categories": series.categories, "calendar": series.calendar() if series.step else None}
        labels = series.names if names is None else names
        return StudyReport(**vars(run_study(series.values, labels, options, filled=series.filled, **common)))


def _model_path(folder: Path, horizon: int) -> Path:
    return folder / f"supported-{horizon}.npz"


def _named_system(system: object, rows: int | None) -> dict[str, Any]:
    if not isinstance(system, str):
        raise InvalidInputError("A server takes a system by its name. Study your own system in this process.")
    return {"system": system} | ({} if rows is None else {"rows": rows})


def _upload(client: "Client", data: Any, reading: ReadOptions) -> dict[str, Any]:
    if not isinstance(data, bytes | str | PathLike):
        raise InvalidInputError(f"A server takes a file's path or bytes; got a {type(data).__name__}. Save it first.")
    name, content = ("series", data) if isinstance(data, bytes) else (Path(data).name, Path(data).read_bytes())
    return {"dataset": client.post("/v1/datasets", content=content, name=name, **vars(reading))["id"]}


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
