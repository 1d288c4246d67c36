"""An account's models, and the ONNX files behind them."""

from fastapi import Response
from sqlalchemy import Connection, update

import stresscast_formats as formats
from stresscast_api.http.auth import Account
from stresscast_api.http.changes import AccountChange
from stresscast_api.http.parameters import Body, Paged
from stresscast_api.http.routing import FILE_BODY, api_router
from stresscast_api.intake import declare_model
from stresscast_api.model_names import check_model_name
from stresscast_api.queries.accounts import find_model, list_models
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.views import ModelView, Page
from stresscast_store import blobs, deletion, documents
from stresscast_store.database import insert_if_absent
from stresscast_store.tables import models, onnx_files, uploads

router = api_router("models")


class Declaration(Body):
    """A model's name, how it was made, and what its point forecast is."""

    name: str
    protocol: ModelProtocol | None = None
    point: PointKind | None = None


@router.get("/models")
def list_own_models(viewer: Account, paging: Paged) -> Page[ModelView]:
    """Your models, by name."""
    return list_models(viewer, paging)


@router.post("/models", response_model=ModelView)
def declare(change: AccountChange, body: Declaration) -> Response:
    """Register a model or change its declaration. Submitting under a new name registers one too."""
    account, name = change.caller.name, check_model_name(body.name)

    def store(connection: Connection) -> ModelView | None:
        declare_model(connection, account, name, body.protocol, body.point)
        change.audit(connection, "declare model", name)
        return find_model(connection, account, name)

    return change.commit(store)


@router.put("/models/onnx", response_model=ModelView, openapi_extra=FILE_BODY)
async def upload_onnx(
    change: AccountChange, model: str, protocol: ModelProtocol | None = None, point: PointKind | None = None
) -> Response:
    """Give a model its ONNX file. Runs accepted earlier keep the file they were accepted with."""
    account, name = change.caller.name, check_model_name(model)

    def check_and_store(file: bytes) -> Response:
        formats.check_onnx(file, reserve=change.reserve_more)
        change.reserve_more(2 * len(file))
        return change.commit(lambda connection: store(connection, file, change.body_digest))

    def store(connection: Connection, file: bytes, sha256: str) -> ModelView | None:
        change.check_quota(connection, len(file))
        if insert_if_absent(connection, onnx_files, account=account, sha256=sha256, size=len(file)):
            blobs.write(connection, uploads, {documents.onnx_key(account, sha256): file})
        if (earlier := find_model(connection, account, name)) and earlier.onnx_sha256 not in (None, sha256):
            deletion.request_tidying(connection, account)
        declare_model(connection, account, name, protocol, point)
        connection.execute(
            update(models).where(models.c.account == account, models.c.name == name).values(onnx_sha256=sha256)
        )
        change.audit(connection, "upload model", name, sha256=sha256)
        return find_model(connection, account, name)

    return await change.with_file(check_and_store, max_bytes=formats.MAX_MODEL_BYTES)
