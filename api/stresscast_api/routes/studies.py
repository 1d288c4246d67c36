"""Channel studies. They are private to their account, even from an admin."""

import json
import secrets
from typing import Annotated, Any

from fastapi import Response
from pydantic import Field
from sqlalchemy import Connection, insert

from stresscast_api.http.auth import Account
from stresscast_api.http.changes import AccountChange
from stresscast_api.http.parameters import Body, Count, Name, Paged, Wait
from stresscast_api.http.responses import FILE_ANSWER, answer, download, wait_for
from stresscast_api.http.routing import api_router
from stresscast_api.model_names import check_model_name
from stresscast_api.queries import studies as queries
from stresscast_api.queries.accounts import onnx_sha256_of
from stresscast_domain import study_fit
from stresscast_domain.errors import InvalidInputError, TooLargeError
from stresscast_domain.study_settings import StudySettings
from stresscast_domain.views import DatasetView, Page, StudyView
from stresscast_formats import MEDIA_TYPES
from stresscast_store import ledger
from stresscast_store.tables import studies

router = api_router("channel studies")

_MAX_SETTINGS_DEPTH = 8
_MAX_SETTINGS_BYTES = 64 * 1024


class NewStudy(Body):
    """Name a `dataset`, or one of the built-in VAR systems, whose truly needed channels are known."""

    dataset: Name | None = None
    system: Name | None = None
    rows: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    settings: dict[str, Any] = Field(default_factory=dict, examples=[{"horizons": [96], "split": [8640, 2880, 2880]}])
    model: str | None = Field(None, description="One of your ONNX models, to measure which channels it uses.")


@router.post("/studies", status_code=202, response_model=StudyView)
def start_study(change: AccountChange, body: NewStudy) -> Response:
    """Settings that are wrong, or that do not fit the data set's length and channels, are refused with the cause."""
    if (body.dataset is None) == (body.system is None) or (body.dataset and body.rows):
        raise InvalidInputError("Name either a `dataset`, or a `system` with its optional `rows`.")
    account, identity, size = change.caller.name, f"c{secrets.token_hex(10)}", _stored_size(body.settings)
    StudySettings.from_mapping(body.settings)

    def start(connection: Connection) -> StudyView:
        change.check_quota(connection, size)
        if body.dataset:
            _check_fit(body.settings, queries.view_dataset(connection, change.viewer, body.dataset))
        sha256 = None if body.model is None else onnx_sha256_of(connection, account, check_model_name(body.model))
        job = ledger.enqueue(connection, "study", "cpu-study", account, payload={"study": identity})
        row = {"id": identity, "account": account, "size": size, "job": job, "onnx_sha256": sha256}
        connection.execute(insert(studies), {**row, **body.model_dump(exclude={"model"})})
        change.audit(connection, "start study", identity)
        return queries.view_study(connection, change.viewer, identity)

    return change.commit(start, 202, wake="cpu-study")


@router.get("/studies")
def list_studies(viewer: Account, paging: Paged) -> Page[StudyView]:
    """Your studies, newest first, without their results."""
    return queries.list_studies(viewer, paging)


@router.get("/studies/{study_id}", response_model=StudyView)
async def show_study(viewer: Account, study_id: Name, wait: Wait = 0) -> Response:
    """One of your studies, with its results once it is done."""
    return answer(await wait_for(lambda: queries.show_study(viewer, study_id), wait))


@router.get("/studies/{study_id}/supported", responses=FILE_ANSWER)
def download_supported_model(viewer: Account, study_id: Name, horizon: Count) -> Response:
    """The frozen forecaster with its bounded support, from a study run with `"support": true`."""
    model = queries.read_supported_model(viewer, study_id, horizon)
    return download(model, f"supported-{horizon}.npz", MEDIA_TYPES["npz"])


def _check_fit(asked: dict[str, Any], dataset: DatasetView) -> None:
    settings, _ = study_fit.fit_settings(asked, dataset.rows, dataset.step_seconds)
    study_fit.require_names(settings, dataset.names, dataset.categories)
    study_fit.source_budget(len(dataset.names) + len(dataset.categories), settings)
    training_rows = study_fit.split_ends(dataset.rows, settings.split)[0]
    study_fit.choose_block(settings.block, dataset.step_seconds, training_rows - settings.horizons[-1])


def _stored_size(settings: dict[str, Any]) -> int:
    level: list[Any] = [settings]
    for _ in range(_MAX_SETTINGS_DEPTH):
        containers = [value.values() if isinstance(value, dict) else value for value in level]
        level = [value for container in containers for value in container if isinstance(value, dict | list)]
    if level:
        raise InvalidInputError(f"`settings` may nest {_MAX_SETTINGS_DEPTH} levels deep.")
    try:
        size = len(json.dumps(settings, allow_nan=False, ensure_ascii=False).encode())
    except ValueError as error:
        raise InvalidInputError(f"`settings` must be plain JSON: {error}") from None
    if size > _MAX_SETTINGS_BYTES:
        raise TooLargeError(f"`settings` may take {_MAX_SETTINGS_BYTES:,} bytes; got {size:,}.")
    return size
