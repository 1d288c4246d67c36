"""The admin's pages. Their forms send to the JSON API, from the browser."""

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count, Name
from stresscast_api.pages.context import Visiting, page_router
from stresscast_api.queries.accounts import read_audit_log
from stresscast_api.queries.batches import list_batches
from stresscast_api.queries.catalogue import list_forecasters, list_suites
from stresscast_api.queries.jobs import list_jobs
from stresscast_api.queries.viewer import Paging
from stresscast_domain.views import JobState

router = page_router()

_ROWS = 25


@router.get("/admin")
def show_admin(visit: Visiting, viewer: Anyone, offset: Count = 0) -> Response:
    """The batches, and the form that makes one."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="run batches, with an admin's token")
    viewer.require_admin()
    return visit.show(
        "admin",
        batches=list_batches(viewer, Paging(offset, _ROWS)),
        suites=list_suites(viewer, Paging()).items,
        forecasters=list_forecasters(viewer, Paging()).items,
        size=_ROWS,
    )


@router.get("/admin/jobs")
def show_jobs(
    visit: Visiting, viewer: Anyone, batch: Name | None = None, state: JobState | None = None, offset: Count = 0
) -> Response:
    """Every account's jobs, to cancel or retry."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="follow jobs, with an admin's token")
    viewer.require_admin()
    return visit.show("jobs", jobs=list_jobs(viewer, Paging(offset, _ROWS), batch, state), size=_ROWS)


@router.get("/admin/audit")
def show_audit_log(visit: Visiting, viewer: Anyone, offset: Count = 0) -> Response:
    """Every change by an admin, and every deletion."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="read the audit log, with an admin's token")
    return visit.show("audit", entries=read_audit_log(viewer, Paging(offset, _ROWS)), size=_ROWS)
