"""Twins of an account's own series, each with an open batch. Both are private to it, even from an admin."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Query, Response
from sqlalchemy import Connection, func, insert, select

import stresscast_formats as formats
from stresscast_api.http.auth import Account
from stresscast_api.http.changes import AccountChange, Change
from stresscast_api.http.parameters import Body, Count, Name, Paged, SeriesOptions, SuiteName, Text, Wait
from stresscast_api.http.responses import answer, wait_for
from stresscast_api.http.routing import FILE_BODY, api_router
from stresscast_api.queries import twins as queries
from stresscast_api.routes.catalogue import store_suite
from stresscast_domain.errors import ConflictError, InvalidInputError, TooLargeError
from stresscast_domain.layout import TWIN_STRESSES
from stresscast_domain.reading import NONE, Reading
from stresscast_domain.recording import Recording
from stresscast_domain.views import Page, SuiteView, TwinView
from stresscast_domain.wording import refuse_unknown, split_commas
from stresscast_store import blobs, documents
from stresscast_store.batches import request_batch, usual_open_batch
from stresscast_store.tables import twins, user_blobs

router = api_router("twins")

_MAX_VALUES = 5_000_000

Listed = Annotated[list[Text] | None, Query(max_length=20, description="Repeat it, separate with commas, or `none`.")]


class Offer(Body):
    """The name of the suite that admins will see."""

    name: SuiteName


async def _fitting_options(
    context: Count | None = None, horizon: Listed = None, stresses: Listed = None, periods: Listed = None
) -> dict[str, Any]:
    for stress in _listed("stresses", stresses, str) or ():
        refuse_unknown(stress, TWIN_STRESSES, "stress")
    return {
        "context": context,
        "horizon": _listed("horizon", horizon, _whole),
        "stresses": _listed("stresses", stresses, str),
        "periods": _listed("periods", periods, float),
    }


@router.post(
    "/twins", status_code=202, response_model=TwinView, responses={200: {"model": Reading}}, openapi_extra=FILE_BODY
)
async def upload_twin(
    change: AccountChange,
    reading: SeriesOptions,
    fitting: Annotated[dict[str, Any], Depends(_fitting_options)],
    name: Text = "series",
    column: Text | None = None,
    dry_run: bool = False,
) -> Response:
    """The body is one or many real series. A worker fits their twin, checks its likeness and draws its batch.

    Omitted options suit the series. With `dry_run`, nothing is stored, and the answer says how the file is read.
    """

    def read(file: bytes) -> Response:
        recordings = formats.read_each_series(file, reading.with_column(column), reserve=change.reserve_more)
        if (count := sum(len(one.values) for one in recordings)) > _MAX_VALUES:
            raise TooLargeError(
                f"A server fits a twin to at most {_MAX_VALUES:,} values; got {count:,}."
                " Choose fewer with `column`, `columns` or `start`."
            )
        if dry_run:
            return answer(_preview(recordings))
        upload = {"recordings": recordings, "options": fitting}
        return change.commit(lambda connection: _store(connection, change, name, upload), 202, wake="cpu-study")

    return await change.with_file(read)


@router.get("/twins")
def list_twins(viewer: Account, paging: Paged) -> Page[TwinView]:
    """Your twins, newest first."""
    return queries.list_twins(viewer, paging)


@router.get("/twins/{twin_id}", response_model=TwinView)
async def show_twin(viewer: Account, twin_id: Name, wait: Wait = 0) -> Response:
    """One of your twins, with its likeness once it is ready, or the reason why it was refused."""
    return answer(await wait_for(lambda: queries.show_twin(viewer, twin_id), wait))


@router.post("/twins/{twin_id}/offer", status_code=202, response_model=SuiteView)
def offer_twin(change: AccountChange, twin_id: Name, body: Offer) -> Response:
    """Copy a twin, less its sweep `gap`, to a suite of yours that an admin can seal for a competition.

    Once a batch of that suite shows scores, the twin's parameters are public. Its likeness and portrait never are.
    """
    if (state := queries.show_twin(change.viewer, twin_id).state) != "ready":
        raise ConflictError(f"Only a twin that is ready can be offered; this one is {state}.")
    return store_suite(change, body.name, b"", 0, twin=twin_id)


def _store(connection: Connection, change: Change, name: str, upload: object) -> TwinView:
    account, twin_id, most = change.caller.name, f"twin-{secrets.token_hex(6)}", change.service.settings.max_twins
    if connection.execute(select(func.count()).where(twins.c.account == account)).scalar_one() >= most:
        raise ConflictError(f"An account may keep {most:,} twins. Delete one with `stresscast delete twin ID`.")
    size = blobs.write(connection, user_blobs, {documents.suite_upload_key(twin_id): upload})
    change.check_quota(connection, size)
    request_batch(connection, usual_open_batch(twin_id, account), account)
    connection.execute(insert(twins), {"id": twin_id, "account": account, "name": name, "size": size})
    change.audit(connection, "upload twin", twin_id)
    return queries.view_twin(connection, change.viewer, twin_id)


def _preview(recordings: list[Recording]) -> Reading:
    """Each series has its own dates, so the first stands for all."""
    first = recordings[0].reading()
    several = [f"The file has {len(recordings):,} series, which are all fitted. This is the first."]
    return replace(first, notes=(*several * (len(recordings) > 1), *first.notes))


def _listed(option: str, values: list[str] | None, kind: Callable[[str], Any]) -> list[Any] | None:
    texts = split_commas(values)
    try:
        return [kind(text) for text in texts if text != NONE] if texts else None
    except ValueError:
        raise InvalidInputError(
            f"`{option}` takes {'whole ' * (kind is _whole)}numbers; got {','.join(texts)[:60]!r}."
        ) from None


def _whole(text: str) -> int:
    """The stored form of the options has no room for a longer number."""
    if len(text) > 9:
        raise ValueError(text)
    return int(text)
