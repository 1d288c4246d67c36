"""The pages. They are a client of the JSON API, so they can show nothing that it would not."""

from fastapi import APIRouter

from stresscast_api.http.auth import IDENTIFY
from stresscast_api.pages import assets, batches, desk, home, reference, reports, results, studies

router = APIRouter(include_in_schema=False)
router.include_router(assets.router)
for _pages in (home, results, reports, batches, desk, studies, reference):
    router.include_router(_pages.router, dependencies=[IDENTIFY])
