"""Handing in forecasts, or a model to make them."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response

import stresscast_formats as formats
from stresscast_api.http.auth import Account
from stresscast_api.http.limits import FILE_BODY
from stresscast_api.http.parameters import Body, Name, Text, check_model_name
from stresscast_api.http.responses import answer
from stresscast_api.intake import Entry, accept, check_admissible
from stresscast_api.queries.visibility import require_built
from stresscast_api.routes.models import onnx_sha256_of
from stresscast_api.routes.submissions import SubmissionView, view_of
from stresscast_api.service import Service, TheService
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_store.batches import get_batch
from stresscast_store.submissions import get_submission

router = APIRouter(prefix="/v1", tags=["submissions"])

IdempotencyKey = Annotated[
    Text | None, Header(description="A request repeated with its key makes no second submission.")
]


class ModelRun(Body):
    model: str


@dataclass(frozen=True)
class DryRun:
    """The file would be accepted. Nothing was stored."""

    model: str
    reading: dict[str, Any]
    state: str = "checked"


@router.post(
    "/batches/{name}/submissions",
    status_code=202,
    response_model=SubmissionView,
    responses={200: {"model": DryRun}},
    openapi_extra=FILE_BODY,
)
async def submit_forecasts(
    caller: Account,
    name: Name,
    request: Request,
    service: TheService,
    model: str | None = None,
    protocol: ModelProtocol | None = None,
    point: PointKind | None = None,
    column: Text | None = None,
    sheet: Text | None = None,
    dry_run: bool = False,
    late: bool = False,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The body is `{"model", "forecasts": [{"id", "point", "quantiles"}]}`, or a CSV, Parquet, npz or xlsx file.

    `column` picks one of several models in a file. `late` asks for an unranked report if the batch has closed.
    """

    def take(file: bytes) -> Response:
        batch = require_built(service.batch(name))
        upload = formats.read_forecasts(file, service.stored.tasks(name), column=column, sheet=sheet)
        digest = hashlib.sha256(file)
        # The same bytes, read or declared another way, are another submission.
        if any(options := (column, sheet, protocol, point)):
            digest.update(repr(options).encode())
        entry = Entry(
            batch=name,
            model=check_model_name(model or upload.model),
            sha256=digest.hexdigest(),
            idempotency_key=idempotency_key,
            late=late,
            forecasts=upload.forecasts,
            reading=upload.reading,
            protocol=protocol or upload.protocol,
            point=point or upload.point,
        )
        if not dry_run:
            return _accepted(service, accept(service, caller, entry))
        with service.database.read() as connection:
            check_admissible(connection, service, caller, batch, entry)
        return answer(DryRun(entry.model, upload.reading))

    return await service.uploads.take(request, caller.name, take)


@router.post("/batches/{name}/runs", status_code=202, response_model=SubmissionView)
def run_uploaded_model(
    caller: Account,
    name: Name,
    body: ModelRun,
    service: TheService,
    late: bool = False,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Have a worker run one of your ONNX models. The submission pins the SHA-256 that its file has now."""
    model = check_model_name(body.model)
    with service.database.read() as connection:
        require_built(get_batch(connection, name))
        sha256 = onnx_sha256_of(connection, caller.name, model)
    return _accepted(service, accept(service, caller, Entry(name, model, sha256, idempotency_key, late)))


def _accepted(service: Service, submission_id: str) -> Response:
    with service.database.read() as connection:
        submission = get_submission(connection, submission_id)
        response = answer(view_of(connection, submission, get_batch(connection, submission.batch)), 202)
    response.headers["Location"] = f"/v1/submissions/{submission_id}"
    return response
