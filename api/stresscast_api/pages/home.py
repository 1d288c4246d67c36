"""What Stresscast measures, and how to begin."""

from fastapi import Response

from stresscast_api.pages.context import Visiting, page_router
from stresscast_figures.primer import primer_chart

router = page_router()


@router.get("/")
async def show_home(visit: Visiting) -> Response:
    batches = await visit.get("/v1/batches", limit=5)
    return await visit.show("home", primer=primer_chart(), batches=batches["items"])
