"""The admin's page. Its forms send to the JSON API, from the browser."""

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count
from stresscast_api.pages.context import Visiting, page_router
from stresscast_api.queries.batches import list_batches
from stresscast_api.queries.catalogue import list_forecasters, list_suites
from stresscast_api.queries.jobs import list_jobs
from stresscast_api.queries.viewer import Paging
from stresscast_domain.views import JobState

router = page_router()

_ROWS = 25


@router.get("/admin")
def show_admin(visit: Visiting, viewer: Anyone, state: JobState | None = None, offset: Count = 0) -> Response:
    """Batches, jobs, and the forms that make batches, accounts and plans."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="run batches, with an admin's token")
    viewer.require_admin()
    return visit.show(
        "admin",
        batches=list_batches(viewer, Paging()).items,
        jobs=list_jobs(viewer, Paging(offset, _ROWS), state=state),
        suites=list_suites(viewer, Paging()).items,
        forecasters=list_forecasters(viewer, Paging()).items,
        size=_ROWS,
    )
