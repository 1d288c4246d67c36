"""Handing in forecasts, or a model to make them."""

import hashlib
from typing import IO

from fastapi import Response
from sqlalchemy import Connection

import stresscast_formats as formats
from stresscast_api.http.changes import AccountChange, Change
from stresscast_api.http.parameters import Body, Name, Text
from stresscast_api.http.responses import answer
from stresscast_api.http.routing import FILE_BODY, api_router
from stresscast_api.intake import NewSubmission, accept, check_admissible
from stresscast_api.model_names import check_model_name
from stresscast_api.queries.accounts import onnx_sha256_of
from stresscast_api.queries.arrays import BatchArrays
from stresscast_api.queries.submissions import view_submission
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.views import DryRun, SubmissionView
from stresscast_store.submissions import get_with_batch

router = api_router("submissions")


class ModelRun(Body):
    """One of your ONNX models."""

    model: str


@router.post(
    "/batches/{name}/submissions",
    status_code=202,
    response_model=SubmissionView,
    responses={200: {"model": DryRun}},
    openapi_extra=FILE_BODY,
)
async def submit_forecasts(
    change: AccountChange,
    name: Name,
    model: str | None = None,
    protocol: ModelProtocol | None = None,
    point: PointKind | None = None,
    column: Text | None = None,
    sheet: Text | None = None,
    dry_run: bool = False,
    late: bool = False,
) -> Response:
    """The body is `{"model", "forecasts": [{"id", "point", "quantiles"}]}`, or a CSV, Parquet, npz or xlsx file.

    `column` picks one of several models in a file. `late` asks for an unranked report if the batch has closed.
    """

    def take(file: IO[bytes]) -> Response:
        arrays = BatchArrays(change.viewer, change.viewer.batch(name))
        upload = formats.read_forecasts(file, arrays.tasks(), column=column, sheet=sheet, reserve=change.reserve_more)
        sha256 = change.body_digest
        # The same bytes, read another way, are another submission.
        if column or sheet:
            sha256 = hashlib.sha256(repr((sha256, column, sheet)).encode()).hexdigest()
        new = NewSubmission(
            arrays=arrays,
            model=check_model_name(model or upload.model),
            sha256=sha256,
            late=late,
            forecasts=upload.forecasts,
            reading=upload.reading,
            protocol=protocol or upload.protocol,
            point=point or upload.point,
        )
        if not dry_run:
            return change.commit(lambda connection: _accept(connection, change, new), wake="score")
        with change.service.database.read() as connection:
            check_admissible(connection, change, arrays.batch, new)
        return answer(DryRun(new.model, upload.reading))

    return await change.with_open_file(take)


@router.post("/batches/{name}/runs", status_code=202, response_model=SubmissionView)
def run_uploaded_model(change: AccountChange, name: Name, body: ModelRun, late: bool = False) -> Response:
    """Have a worker run one of your ONNX models. The submission pins the SHA-256 that its file has now."""
    model, arrays = check_model_name(body.model), BatchArrays(change.viewer, change.viewer.batch(name))

    def run(connection: Connection) -> Response:
        sha256 = onnx_sha256_of(connection, change.caller.name, model)
        return _accept(connection, change, NewSubmission(arrays, model, sha256, late))

    return change.commit(run, wake="cpu")


def _accept(connection: Connection, change: Change, new: NewSubmission) -> Response:
    submission, batch = get_with_batch(connection, accept(connection, change, new))
    response = answer(view_submission(connection, submission, batch), 202)
    response.headers["Location"] = f"/v1/submissions/{submission.id}"
    return response
