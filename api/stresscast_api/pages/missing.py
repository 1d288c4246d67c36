"""The page for an address that no other page has. Under /v1 the answer stays a problem document."""

from fastapi import Response
from starlette.convertors import PathConvertor, register_url_convertor

from stresscast_api.pages.context import Visiting, page_router
from stresscast_domain.errors import NotFoundError


class _OutsideTheApi(PathConvertor):
    # One that ends in a slash is left to the router, which redirects it.
    regex = "(?!v1/).*[^/]"


register_url_convertor("outside_the_api", _OutsideTheApi())
router = page_router()


@router.get("/{address:outside_the_api}")
def show_missing(visit: Visiting) -> Response:
    """Refuse, within the frame that leads on to the other pages."""
    raise NotFoundError(f"There is no page at {visit.path[:100]}.")
