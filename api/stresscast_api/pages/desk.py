"""Signing in, submitting and administering. The forms send to the JSON API, from the browser."""

import asyncio

from fastapi import Response

from stresscast_api.pages.context import RefusalError, Visiting, page_router

router = page_router()

_ROWS = 25


@router.get("/sign-in")
async def show_sign_in(visit: Visiting) -> Response:
    return await visit.show("sign_in", purpose="submit models and read your own reports")


@router.get("/submit")
async def show_submit(visit: Visiting) -> Response:
    if not visit.caller:
        return await visit.show("sign_in", purpose="submit a model")
    batches, submissions, models = await asyncio.gather(
        visit.items("/v1/batches"), visit.get("/v1/submissions", "offset", limit=_ROWS), visit.items("/v1/models")
    )
    accepting = [batch for batch in batches if batch["state"] == "accepting" and not batch["closing"]]
    # The first is the form's default, and a stray entry on a sealed batch would count against the account's limit.
    accepting.sort(key=lambda batch: (batch["kind"] == "sealed", batch["name"] != "discovery"))
    closed = [batch for batch in batches if batch["state"] == "closed"]
    return await visit.show(
        "submit", accepting=accepting, closed=closed, submissions=submissions, models=models, size=_ROWS
    )


@router.get("/admin")
async def show_admin(visit: Visiting) -> Response:
    if not visit.caller:
        return await visit.show("sign_in", purpose="run batches, with an admin's token")
    if not visit.caller.is_admin:
        raise RefusalError(403, "Only an admin may see this page.")
    batches, jobs, suites, forecasters = await asyncio.gather(
        visit.items("/v1/batches"),
        visit.get("/v1/jobs", "state", "offset", limit=_ROWS),
        visit.items("/v1/suites"),
        visit.items("/v1/forecasters"),
    )
    return await visit.show("admin", batches=batches, jobs=jobs, suites=suites, forecasters=forecasters, size=_ROWS)
