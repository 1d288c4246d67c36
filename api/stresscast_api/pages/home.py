"""What Stresscast measures, and how to begin."""

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.pages.context import Visiting, page_router
from stresscast_api.queries.batches import list_batches
from stresscast_api.queries.viewer import Paging
from stresscast_figures.primer import primer_chart

router = page_router()


@router.get("/")
def show_home(visit: Visiting, viewer: Anyone) -> Response:
    """The first page."""
    return visit.show("home", primer=primer_chart(), batches=list_batches(viewer, Paging(limit=5)).items)
