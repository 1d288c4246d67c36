"""An account's models, and the ONNX files behind them."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection, select, update

import stresscast_formats as formats
from stresscast_api.http.auth import Account
from stresscast_api.http.limits import FILE_BODY, check_quota, hold_account
from stresscast_api.http.parameters import Body, Paged, check_model_name
from stresscast_api.http.responses import AnySelect, Page, answer, page_of_rows
from stresscast_api.intake import declare_model
from stresscast_api.service import TheService
from stresscast_domain.errors import NotFoundError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_store import documents
from stresscast_store.database import insert_if_absent
from stresscast_store.tables import models, onnx_files

router = APIRouter(prefix="/v1", tags=["models"])


class Declaration(Body):
    name: str
    protocol: ModelProtocol | None = None
    point: PointKind | None = None


@dataclass(frozen=True)
class ModelView:
    account: str
    name: str
    protocol: ModelProtocol | None
    point: PointKind
    onnx_sha256: str | None
    created_at: datetime


@router.get("/models", response_model=Page[ModelView])
def list_own_models(caller: Account, paging: Paged, service: TheService) -> Response:
    with service.database.read() as connection:
        return page_of_rows(connection, _own(caller.name).order_by(models.c.name), paging, lambda row: ModelView(*row))


@router.post("/models", response_model=ModelView)
def declare(caller: Account, body: Declaration, service: TheService) -> Response:
    """Register a model or change its declaration. Submitting under a new name registers one too."""
    name = check_model_name(body.name)
    with service.database.write() as connection:
        hold_account(connection, caller.name)
        declare_model(connection, caller.name, name, body.protocol, body.point)
        caller.audit(connection, "declare model", name)
        model = _model(connection, caller.name, name)
    return answer(model)


@router.put("/models/onnx", response_model=ModelView, openapi_extra=FILE_BODY)
async def upload_onnx(
    caller: Account,
    request: Request,
    service: TheService,
    model: str,
    protocol: ModelProtocol | None = None,
    point: PointKind | None = None,
) -> Response:
    """Give a model its ONNX file. Runs accepted earlier keep the file they were accepted with."""
    name = check_model_name(model)

    def store(file: bytes) -> ModelView:
        formats.check_onnx(file)
        sha256 = hashlib.sha256(file).hexdigest()
        with service.database.write() as connection:
            hold_account(connection, caller.name)
            check_quota(connection, service.settings, caller.name, len(file))
            if insert_if_absent(connection, onnx_files, account=caller.name, sha256=sha256, size=len(file)):
                documents.write_onnx(connection, caller.name, sha256, file)
            declare_model(connection, caller.name, name, protocol, point)
            pin = update(models).where(models.c.account == caller.name, models.c.name == name)
            connection.execute(pin.values(onnx_sha256=sha256))
            caller.audit(connection, "upload model", name, sha256=sha256)
            return _model(connection, caller.name, name)

    return answer(await service.uploads.take(request, caller.name, store, max_bytes=formats.MAX_MODEL_BYTES))


def onnx_sha256_of(connection: Connection, account: str, name: str) -> str:
    own = select(models.c.onnx_sha256).where(models.c.account == account, models.c.name == name)
    if sha256 := connection.scalar(own):
        return str(sha256)
    raise NotFoundError(f"You have no model named {name!r} with an ONNX file. Upload one to PUT /v1/models/onnx.")


def _own(account: str) -> AnySelect:
    return select(models).where(models.c.account == account)


def _model(connection: Connection, account: str, name: str) -> ModelView:
    return ModelView(*connection.execute(_own(account).where(models.c.name == name)).one())
