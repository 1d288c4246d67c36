"""Data sets, and the channel studies run on them."""

import asyncio
from typing import Literal

import msgspec
from fastapi import Response

from stresscast_api.http.parameters import Name
from stresscast_api.pages.context import Visiting, optional, page_router
from stresscast_domain.study import Study

router = page_router()

_ROWS = 25


@router.get("/channels")
async def list_studies(visit: Visiting) -> Response:
    if not visit.caller:
        return await visit.show("sign_in", purpose="learn which channels of your series are related, useful and used")
    datasets, studies, models, relations = await asyncio.gather(
        visit.items("/v1/datasets"),
        visit.get("/v1/studies", "offset", limit=_ROWS),
        visit.items("/v1/models"),
        optional(visit.get("/v1/suites/relations")),
    )
    systems = [f"{mechanism['name']}_shift" for mechanism in relations["mechanisms"]] if relations else []
    return await visit.show("channels", datasets=datasets, page=studies, models=models, systems=systems, size=_ROWS)


@router.get("/studies/{study_id}")
async def show_study(visit: Visiting, study_id: Name, loss: Literal["mse", "mae", "endpoint"] = "mse") -> Response:
    if not visit.caller:
        return await visit.show("sign_in", purpose="read this study, which is private to its account")
    run = await visit.get(f"/v1/studies/{study_id}")
    dataset = run["dataset"] and await optional(visit.get(f"/v1/datasets/{run['dataset']}"))
    name = dataset["name"] if dataset else run["system"] or "a deleted data set"
    study = run["study"] and msgspec.convert(run["study"], Study)
    return await visit.show("study", run=run, name=name, study=study, loss=loss)
