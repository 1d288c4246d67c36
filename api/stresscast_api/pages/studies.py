"""Data sets, and the channel studies run on them."""

from typing import Literal

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count, Name
from stresscast_api.pages.context import Visiting, optional, page_router
from stresscast_api.queries import studies
from stresscast_api.queries.accounts import list_models
from stresscast_api.queries.catalogue import show_suite
from stresscast_api.queries.viewer import Paging

router = page_router()

_ROWS = 25


@router.get("/channels")
def list_studies(visit: Visiting, viewer: Anyone, offset: Count = 0, dataset: str = "") -> Response:
    """The caller's data sets and studies, with the forms that add to them. `dataset` is the one to study next."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="learn which channels of your series are worth keeping")
    relations = optional(lambda: show_suite(viewer, "relations").mechanisms)
    datasets = studies.list_datasets(viewer, Paging()).items
    return visit.show(
        "channels",
        datasets=datasets,
        chosen=next((one for one in datasets if one.id == dataset), datasets[0] if datasets else None),
        page=studies.list_studies(viewer, Paging(offset, _ROWS)),
        models=list_models(viewer, Paging()).items,
        systems=[f"{mechanism['name']}_shift" for mechanism in relations or ()],
        size=_ROWS,
    )


@router.get("/studies/{study_id}")
def show_study(
    visit: Visiting, viewer: Anyone, study_id: Name, loss: Literal["mse", "mae", "endpoint"] = "mse"
) -> Response:
    """One study's results, or its progress."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="read this study, which is private to its account")
    run = studies.show_study(viewer, study_id)
    name = run.system or optional(lambda: studies.show_dataset(viewer, str(run.dataset)).name) or "a deleted data set"
    return visit.show("study", run=run, name=name, study=run.study, loss=loss)
