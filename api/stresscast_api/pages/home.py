"""What Stresscast measures, and how to begin."""

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.pages.context import Visiting, page_router
from stresscast_api.queries.batches import list_batches
from stresscast_api.queries.viewer import Paging
from stresscast_domain.layout import DEFAULT_SUITES
from stresscast_figures.primer import primer_chart

router = page_router()

_LATEST = 5


@router.get("/")
def show_home(visit: Visiting, viewer: Anyone) -> Response:
    """The first page."""
    batches = list_batches(viewer, Paging()).items
    # Only an open batch scores at once.
    open_to_all = [one.name for one in batches if (one.kind, one.state, one.private) == ("open", "accepting", False)]
    to_try = min(open_to_all, key=lambda name: name != DEFAULT_SUITES["open"], default=None)
    return visit.show("home", primer=primer_chart(), batches=batches[:_LATEST], to_try=to_try)
