"""An account's twins. The forms send to the JSON API, from the browser."""

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Name
from stresscast_api.pages.context import Visiting, page_router
from stresscast_api.queries import twins
from stresscast_api.queries.viewer import Paging
from stresscast_domain.layout import TWIN_STRESSES

router = page_router()


@router.get("/twins")
def list_twins(visit: Visiting, viewer: Anyone) -> Response:
    """The caller's twins, with the form that adds one."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="stress-test models on a twin of your own series")
    return visit.show("twins", twins=twins.list_twins(viewer, Paging()).items, stresses=TWIN_STRESSES)


@router.get("/twins/{twin_id}")
def show_twin(visit: Visiting, viewer: Anyone, twin_id: Name) -> Response:
    """One twin beside its series, and how to submit to it."""
    if not viewer.caller:
        return visit.show("sign_in", purpose="see a twin, which is private to its account")
    return visit.show("twin", twin=twins.show_twin(viewer, twin_id))
