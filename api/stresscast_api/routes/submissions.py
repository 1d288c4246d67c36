"""Submissions and their reports."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from sqlalchemy import Connection, delete, insert, select

import stresscast_formats as formats
from stresscast_api.http.auth import ANALYSIS_TURN, DOWNLOAD_TURN, Account, Anyone, Caller, digest_of, new_secret
from stresscast_api.http.parameters import Count, Name, Paged, Selected, Text, Wait
from stresscast_api.http.responses import Page, answer, answer_when, download, page_of_rows
from stresscast_api.queries.visibility import is_late, is_public, require_scores
from stresscast_api.routes.downloads import FILE_ANSWER
from stresscast_api.service import Service, TheService
from stresscast_domain.arrays import Forecasts, Scores
from stresscast_domain.errors import ConflictError, ForbiddenError, NotFoundError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_evaluator.reports.examples import Examples, pick_examples
from stresscast_evaluator.reports.profiles import Profiles, build_profiles
from stresscast_evaluator.reports.report import Report, build_report
from stresscast_store import documents
from stresscast_store.batches import Batch, get_batch
from stresscast_store.submissions import (
    NOT_FOUND,
    SELECT_SUBMISSIONS,
    Source,
    Submission,
    SubmissionState,
    get_submission,
    status_of,
)
from stresscast_store.tables import shares, submissions

router = APIRouter(prefix="/v1", tags=["submissions"])


@dataclass(frozen=True, kw_only=True)
class SubmissionView:
    """`withheld` means stored until the batch closes. `reading` says how an uploaded file was read."""

    id: str
    state: SubmissionState
    progress: float
    error: str | None
    batch: str
    account: str
    model: str
    protocol: ModelProtocol | None
    point: PointKind
    source: Source
    reduction: str | None
    late: bool
    sha256: str | None
    reading: dict[str, Any] | None
    provenance: dict[str, str] | None
    evaluator_version: int | None
    created_at: datetime


@dataclass(frozen=True)
class ScoredSubmission(SubmissionView, Report):
    """A submission with its report for the selection."""


@dataclass(frozen=True)
class Share:
    """Anyone who adds `?share=` with this secret may read the submission's report."""

    share: str
    page: str


@dataclass(frozen=True)
class Reader:
    """Finds the submission in the address, for a caller who may see it."""

    service: Service
    caller: Caller | None
    submission_id: str
    share: str | None

    def find(self, connection: Connection) -> tuple[Submission, Batch]:
        submission = get_submission(connection, self.submission_id)
        batch = get_batch(connection, submission.batch)
        if not (is_public(submission, batch) or self.keeps(submission) or self._holds_share(connection)):
            raise NotFoundError(NOT_FOUND)
        return submission, batch

    def find_scored(self) -> tuple[Submission, Batch]:
        with self.service.database.read() as connection:
            submission, batch = self.find(connection)
        require_scores(batch)
        if submission.evaluator_version is None:
            raise ConflictError("This submission has not been scored.")
        return submission, batch

    def keeps(self, submission: Submission) -> bool:
        return self.caller is not None and (self.caller.is_admin or self.caller.name == submission.account)

    def _holds_share(self, connection: Connection) -> bool:
        shared = select(shares.c.submission).where(shares.c.digest == digest_of(self.share or ""))
        return bool(self.share) and connection.scalar(shared) == self.submission_id


async def _reader(
    caller: Anyone,
    submission_id: Name,
    service: TheService,
    share: Annotated[Text | None, Query(description="The secret of a share link.")] = None,
) -> Reader:
    return Reader(service, caller, submission_id, share)


Reading = Annotated[Reader, Depends(_reader)]


def view_of(connection: Connection, submission: Submission, batch: Batch) -> SubmissionView:
    status = status_of(connection, submission, batch)
    copied = {name: value for name, value in vars(submission).items() if name in SubmissionView.__annotations__}
    if status.state != "scored":
        copied["evaluator_version"] = None
    return SubmissionView(**copied, **vars(status), late=is_late(submission, batch))


@router.get("/submissions", response_model=Page[SubmissionView])
def list_own_submissions(
    caller: Account, paging: Paged, service: TheService, batch: Name | None = None, model: Text | None = None
) -> Response:
    wanted = {"account": caller.name, "batch": batch, "model": model}
    query = SELECT_SUBMISSIONS.where(*(submissions.c[name] == value for name, value in wanted.items() if value))
    with service.database.read() as connection:
        return page_of_rows(
            connection,
            query.order_by(submissions.c.number.desc()),
            paging,
            lambda row: view_of(connection, Submission(*row), get_batch(connection, row.batch)),
        )


@router.get("/submissions/{submission_id}", response_model=ScoredSubmission | SubmissionView)
async def show_submission(reader: Reading, selection: Selected, service: TheService, wait: Wait = 0) -> Response:
    def look() -> SubmissionView:
        with service.database.read() as connection:
            submission, batch = reader.find(connection)
            view = view_of(connection, submission, batch)
        if view.state != "scored":
            return view
        report = build_report(
            service.stored.scores(submission),
            service.stored.layout(batch.name),
            selection,
            levels=tuple(submission.levels or ()),
            informed=_informed_scores(service, batch),
        )
        return ScoredSubmission(**vars(view), **vars(report))

    return await answer_when(lambda view: view.state not in ("queued", "scoring"), look, wait)


@router.get("/submissions/{submission_id}/profiles", response_model=Profiles, dependencies=[ANALYSIS_TURN])
def show_profiles(reader: Reading, selection: Selected, service: TheService) -> Response:
    """Every figure by lead, with its band."""
    submission, batch = reader.find_scored()
    return answer(build_profiles(service.stored.scores(submission), service.stored.layout(batch.name), selection))


@router.get("/submissions/{submission_id}/examples", response_model=Examples, dependencies=[ANALYSIS_TURN])
def show_examples(reader: Reading, selection: Selected, service: TheService) -> Response:
    """One task of each mechanism and arm with its forecast and, once the batch has closed, its future and oracle."""
    submission, batch = reader.find_scored()
    stored, name = service.stored, batch.name
    forecasts = None if submission.source == "oracle" else _forecasts(service, submission)[0]
    truth = stored.revealed_truth(name) if batch.closed else None
    keys = truth.keys if truth else stored.open_pairing(name)
    return answer(pick_examples(stored.layout(name), stored.tasks(name), keys, truth, forecasts, selection))


@router.get("/submissions/{submission_id}/forecasts", responses=FILE_ANSWER, dependencies=[DOWNLOAD_TURN])
def download_forecasts(
    reader: Reading, service: TheService, format: formats.DownloadFormat = "npz", run: Count = 0
) -> Response:
    """The forecasts as they were stored. A model trained with several seeds has one `run` for each."""
    with service.database.read() as connection:
        submission, batch = reader.find(connection)
    # A reference forecaster's are held back too while they could be handed in as someone's own.
    if not (batch.closed and is_public(submission, batch)) and not reader.keeps(submission):
        raise ForbiddenError("Until a batch publishes them, only a submission's owner may download its forecasts.")
    if submission.source == "oracle" or not submission.has_forecasts:
        raise ConflictError("This submission has no stored forecasts.")
    runs = _forecasts(service, submission)
    if run >= len(runs):
        raise NotFoundError(f"This submission has {len(runs)} runs, counted from 0.")
    content = formats.stream_forecasts(runs[run], service.stored.tasks(batch.name), format)
    return download(content, f"{submission.id}.{format}", formats.MEDIA_TYPES[format])


@router.post("/submissions/{submission_id}/share", status_code=201, response_model=Share)
def share_report(caller: Account, submission_id: Name, service: TheService) -> Response:
    """Make a link to the report, which replaces any earlier one."""
    secret = new_secret()
    with service.database.write() as connection:
        _withdraw_share(connection, caller, submission_id)
        connection.execute(insert(shares), {"digest": digest_of(secret), "submission": submission_id})
        caller.audit(connection, "share report", submission_id)
    return answer(Share(secret, f"/reports/{submission_id}?share={secret}"), 201)


@router.delete("/submissions/{submission_id}/share", status_code=204)
def stop_sharing(caller: Account, submission_id: Name, service: TheService) -> None:
    with service.database.write() as connection:
        _withdraw_share(connection, caller, submission_id)
        caller.audit(connection, "stop sharing", submission_id)


def _withdraw_share(connection: Connection, caller: Caller, submission_id: str) -> None:
    if get_submission(connection, submission_id).account != caller.name:
        raise NotFoundError("No submission of yours has this id.")
    connection.execute(delete(shares).where(shares.c.submission == submission_id))


def _forecasts(service: Service, submission: Submission) -> list[Forecasts]:
    with service.database.read() as connection:
        return documents.read_forecasts(connection, submission.id, uploaded=submission.source == "forecasts")


def _informed_scores(service: Service, batch: Batch) -> Scores | None:
    informed = service.standings.informed(batch)
    return service.stored.scores(informed) if informed else None
