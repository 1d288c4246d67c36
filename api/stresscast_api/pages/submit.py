"""Signing in and submitting. The forms send to the JSON API, from the browser."""

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Count
from stresscast_api.pages.context import Visiting, page_router
from stresscast_api.queries.accounts import list_models
from stresscast_api.queries.batches import list_batches
from stresscast_api.queries.submissions import list_submissions, why_they_stay
from stresscast_api.queries.twins import list_twins
from stresscast_api.queries.viewer import Paging

router = page_router()

_ROWS = 25


@router.get("/sign-in")
def show_sign_in(visit: Visiting) -> Response:
    """The form that takes a token."""
    return visit.show("sign_in", purpose="submit models and read your own reports")


@router.get("/submit")
def show_submit(visit: Visiting, viewer: Anyone, offset: Count = 0) -> Response:
    """The forms for submitting, and the caller's submissions."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="submit a model")
    batches = list_batches(viewer, Paging()).items
    accepting = [batch for batch in batches if batch.state == "accepting" and not batch.closing]
    # The first is the form's default, and a stray entry on a sealed batch would count against the account's limit.
    accepting.sort(key=lambda batch: (batch.kind == "sealed", batch.name != "discovery"))
    submissions = list_submissions(viewer, Paging(offset, _ROWS))
    return visit.show(
        "submit",
        accepting=accepting,
        closed=[batch for batch in batches if batch.state == "closed"],
        twins={twin.id: twin.name for twin in list_twins(viewer, Paging()).items},
        submissions=submissions,
        staying=why_they_stay(viewer, [one.id for one in submissions.items]),
        models=list_models(viewer, Paging()).items,
        size=_ROWS,
    )
