"""Submissions and their reports."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import Depends, Query, Response
from sqlalchemy import Connection, delete, insert

import stresscast_formats as formats
from stresscast_api.http.auth import Account, Anyone
from stresscast_api.http.changes import AccountChange, Change
from stresscast_api.http.parameters import Count, Name, Paged, Selected, Text, Wait
from stresscast_api.http.responses import FILE_ANSWER, answer, download, wait_for
from stresscast_api.http.routing import api_router
from stresscast_api.queries.accounts import digest_of
from stresscast_api.queries.jobs import has_pending_jobs
from stresscast_api.queries.sharing import find_links, opening
from stresscast_api.queries.submissions import Access, ScoredSubmission, SubmissionReader, list_submissions
from stresscast_api.queries.visibility import is_public
from stresscast_domain.errors import ConflictError, NotFoundError
from stresscast_domain.views import Page, SubmissionView
from stresscast_evaluator.inference.comparison import PairedComparison
from stresscast_evaluator.reports.examples import Examples
from stresscast_evaluator.reports.profiles import Profiles
from stresscast_evaluator.reports.sweeps import Sweeps
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC
from stresscast_store.batches import Batch
from stresscast_store.submissions import NOT_FOUND, get_with_batch
from stresscast_store.tables import shares

router = api_router("submissions")

_MOST_LINKS = 20


@dataclass(frozen=True)
class Share:
    """Anyone who adds `?share=` with this secret may read the submission's report."""

    share: str
    page: str


async def _reader(
    viewer: Anyone,
    submission_id: Name,
    share: Annotated[Text | None, Query(description="The secret of a share link.")] = None,
) -> SubmissionReader:
    return SubmissionReader(viewer, submission_id, share)


Reader = Annotated[SubmissionReader, Depends(_reader)]


@router.get("/submissions")
def list_own_submissions(
    viewer: Account, paging: Paged, batch: Name | None = None, model: Text | None = None, account: Name | None = None
) -> Page[SubmissionView]:
    """Your submissions, newest first. `account` is for admins."""
    return list_submissions(viewer, paging, batch, model, account)


@router.get("/submissions/{submission_id}", response_model=ScoredSubmission | SubmissionView)
async def show_submission(reader: Reader, selection: Selected, wait: Wait = 0) -> Response:
    """A submission's state and, once it is scored, its report for the selection."""
    is_busy = partial(has_pending_jobs, reader.viewer, submission=reader.id)
    return answer(await wait_for(lambda: reader.report(selection), wait, is_busy))


@router.get("/submissions/{submission_id}/profiles")
def show_profiles(reader: Reader, selection: Selected) -> Profiles:
    """Every figure by lead, with its band."""
    return reader.profiles(selection)


@router.get("/submissions/{submission_id}/sweeps")
def show_sweeps(reader: Reader, selection: Selected) -> Sweeps:
    """Each sweep's figures by strength, its response and its breaking point."""
    return reader.sweeps(selection)


@router.get("/submissions/{submission_id}/examples")
def show_examples(reader: Reader, selection: Selected) -> Examples:
    """One task of each mechanism and arm with its forecast and, once the batch has closed, its future and oracle."""
    return reader.examples(selection)


@router.get("/submissions/{submission_id}/compare")
def compare_submissions(
    reader: Reader, against: Name, selection: Selected, metric: Text = DEFAULT_METRIC
) -> PairedComparison:
    """The paired difference from another submission that you may see, such as an earlier one of the same model."""
    return reader.compare(against, selection, metric)


@router.get("/submissions/{submission_id}/forecasts", responses=FILE_ANSWER)
def download_forecasts(reader: Reader, format: formats.DownloadFormat = "npz", run: Count = 0) -> Response:
    """The forecasts as they were stored. A model trained with several seeds has one `run` for each."""
    content = formats.stream_forecasts(*reader.forecasts(run), format)
    return download(content, f"{reader.id}.{format}", formats.MEDIA_TYPES[format])


@router.get("/submissions/{submission_id}/share")
def show_access(reader: Reader) -> Access:
    """Whether the report is public and, for its owner and admins, the links that open it."""
    return reader.access()


@router.post("/submissions/{submission_id}/share", status_code=201, response_model=Share)
def share_report(
    change: AccountChange,
    submission_id: Name,
    against: Annotated[Name | None, Query(description="A second submission, yours or public, to open with it.")] = None,
    keep: Annotated[bool, Query(description="Let the earlier links go on working.")] = False,
) -> Response:
    """Make a link to the report, which replaces any earlier one unless you `keep` those."""

    def share(connection: Connection) -> Share:
        if _own_batch(connection, change, submission_id).private:
            raise ConflictError("A twin's reports have no links. Save one with `stresscast report ID --html FILE`.")
        link = {"digest": digest_of(secret := change.new_secret()), "submission": submission_id}
        if against and not is_public(SubmissionReader(change.viewer, submission_id).find_second(connection, against)):
            _own_batch(connection, change, against)
            link["against"] = against
        if not keep:
            connection.execute(delete(shares).where(shares.c.submission == submission_id))
        elif len(find_links(connection, submission_id)) >= _MOST_LINKS:
            raise ConflictError(f"A report has at most {_MOST_LINKS} links. Withdraw them to make another.")
        connection.execute(insert(shares), link)
        change.audit(connection, "share report", submission_id)
        return Share(secret, f"/reports/{submission_id}?share={secret}" + (f"&against={against}" if against else ""))

    return change.commit(share, 201)


@router.delete("/submissions/{submission_id}/share", status_code=204)
def stop_sharing(change: AccountChange, submission_id: Name) -> Response:
    """Withdraw every link that opens the report, even as a second model."""

    def withdraw(connection: Connection) -> None:
        _own_batch(connection, change, submission_id)
        connection.execute(delete(shares).where(opening(submission_id)))
        change.audit(connection, "stop sharing", submission_id)

    return change.commit(withdraw, 204)


def _own_batch(connection: Connection, change: Change, submission_id: str) -> Batch:
    """The batch of a submission, which must be the caller's own."""
    submission, batch = get_with_batch(connection, submission_id)
    if submission.account != change.caller.name:
        raise NotFoundError(NOT_FOUND)
    return batch
