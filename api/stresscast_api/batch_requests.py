"""Checking a request for a batch against the catalogue, and recording it."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import Connection, func, select

from stresscast_api.http.changes import Change
from stresscast_api.http.parameters import Body, Count, Name, Text, refuse_twin_id
from stresscast_domain.errors import ConflictError, InvalidInputError
from stresscast_domain.layout import DEFAULT_PAIRS, DEFAULT_SUITES, BatchKind
from stresscast_store.batches import (
    DEFAULT_FORECASTERS,
    BatchRequest,
    batch_error,
    find_batches,
    get_batch,
    request_batch,
)
from stresscast_store.catalogue import Catalogue, read_catalogue
from stresscast_store.clock import now
from stresscast_store.database import lock
from stresscast_store.tables import batches, suites

Forecasters = Annotated[list[Text], Field(max_length=100, examples=[["ar", "dlinear@epochs=5"]])]


class BatchOutline(Body):
    """Omitted seeds are the suite's own; omitted forecasters are the statistical four."""

    name: Name | None = None
    suite: Name | None = Field(
        None, description="By default `wild` for a sealed batch, and `discovery` for an open one."
    )
    kind: BatchKind = "sealed"
    seeds: Annotated[list[Count], Field(min_length=1, max_length=10_000)] | None = None
    pairs: Annotated[int, Field(ge=2, le=100_000)] | None = None
    histories: bool = Field(False, description="Serve training histories. An open batch always does.")
    forecasters: Forecasters | None = None
    closes_at: datetime | None = Field(None, description="A time without a zone is UTC.")


class NewBatch(BatchOutline):
    """A batch to draw."""

    name: Name


def suite_description(connection: Connection, name: str) -> tuple[dict[str, Any], str | None]:
    """What a worker said of a suite, and the suite's author if it was uploaded."""
    uploaded = connection.execute(select(suites).where(suites.c.name == name)).first()
    if uploaded and uploaded.description:
        return uploaded.description, uploaded.account
    built_in = read_catalogue(connection).suites
    if name not in built_in:
        names = ", ".join(built_in) or "none yet, because no worker has started"
        raise InvalidInputError(f"No usable suite is named {name!r}. Upload yours first, or choose from: {names}.")
    return built_in[name], None


def check_outline(connection: Connection, outline: BatchOutline, plan: str | None = None) -> BatchRequest:
    """The request with its defaults filled in, or a refusal."""
    refuse_twin_id(outline.name or "")
    suite_name = outline.suite or DEFAULT_SUITES[outline.kind]
    # Until the batch is recorded, its suite cannot be deleted or drawn by another request.
    lock(connection, f"suite {suite_name}")
    suite, author = suite_description(connection, suite_name)
    sealed = outline.kind == "sealed"
    if sealed and suite["why_not_sealable"]:
        raise InvalidInputError(f"{suite['why_not_sealable']} Ask for the kind 'open'.")
    if sealed and outline.seeds:
        raise InvalidInputError("A sealed batch has no seeds. Give `pairs`, or ask for the kind 'open'.")
    if not sealed and outline.pairs:
        raise InvalidInputError("An open batch has no `pairs`. Give `seeds`.")
    if outline.seeds and len(set(outline.seeds)) < len(outline.seeds):
        raise InvalidInputError("A seed is repeated, and would count twice in every interval.")
    histories = outline.histories or not sealed
    forecasters = list(DEFAULT_FORECASTERS) if outline.forecasters is None else outline.forecasters
    check_forecasters(read_catalogue(connection), forecasters, histories=histories)
    return BatchRequest(
        name=outline.name or "",
        suite=suite_name,
        kind=outline.kind,
        seeds=outline.seeds,
        pairs=(outline.pairs or DEFAULT_PAIRS) if sealed else None,
        histories=histories,
        forecasters=forecasters,
        closes_at=outline.closes_at and check_deadline(outline.closes_at),
        plan=plan,
        suite_author=author,
        keeps_secret=bool(author)
        and not connection.scalar(select(suites.c.published_at).where(suites.c.name == suite_name)),
    )


def check_forecasters(catalogue: Catalogue, names: list[str], *, histories: bool) -> None:
    """Refuse forecasters that cannot run on the batch.

    Settings after `@` are left to the worker, which fails that one forecaster if they are wrong.
    """
    for name in names:
        if catalogue.named(name)["needs_histories"] and not histories:
            raise InvalidInputError(f"{name!r} is trained on histories, so the batch needs the option `histories`.")


def record_batch(connection: Connection, change: Change, request: BatchRequest) -> bool:
    """Record a batch and enqueue its build. The same request made again gives that one batch, and returns False."""
    if request.suite_author:
        _keep_suite_secret(connection, request)
    # Names that differ only in case would be mistaken for each other.
    lock(connection, f"batch name {request.name.lower()}")
    taken = connection.scalars(select(batches.c.name).where(func.lower(batches.c.name) == request.name.lower())).all()
    if not taken and request_batch(connection, request, change.caller.name):
        change.audit(connection, "create batch", request.name, suite=request.suite, kind=request.kind)
        return True
    earlier = get_batch(connection, request.name if request.name in taken else taken[0])
    if not vars(request).items() <= (vars(earlier) | {"keeps_secret": request.keeps_secret}).items():
        raise ConflictError(f"A different batch is already named {earlier.name!r}.")
    return False


def check_deadline(moment: datetime) -> datetime:
    """A deadline that lies in the future. A time without a zone is UTC."""
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not now() < moment < datetime(9999, 1, 1, tzinfo=UTC):
        raise InvalidInputError(f"`closes_at` must lie in the future; got {moment.isoformat()}.")
    return moment


def _keep_suite_secret(connection: Connection, request: BatchRequest) -> None:
    for other in find_batches(connection, batches.c.suite == request.suite, batches.c.name != request.name):
        closes_with_it = request.plan is not None and other.plan == request.plan and other.kind == request.kind
        unbuildable = not other.built and batch_error(connection, other)
        if other.kind == "sealed" and other.secret_suite and not closes_with_it and not unbuildable:
            raise ConflictError(
                f"Sealed batch {other.name!r} keeps suite {request.suite!r} secret, and another batch of it could"
                " reveal it early. Close that one first, or put both in one plan."
            )
