"""The pages. They call the same queries as the routes do, so they can show nothing that the API would not."""

from fastapi import APIRouter

from stresscast_api.http.auth import IDENTIFY
from stresscast_api.pages import (
    accounts,
    admin,
    assets,
    batches,
    home,
    missing,
    reference,
    reports,
    results,
    studies,
    submit,
    twins,
)

router = APIRouter(include_in_schema=False)
router.include_router(assets.router)
for _pages in (home, results, reports, batches, submit, twins, admin, accounts, studies, reference, missing):
    router.include_router(_pages.router, dependencies=[IDENTIFY])
