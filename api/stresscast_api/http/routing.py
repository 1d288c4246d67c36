"""What holds for every route: unknown options are refused, and its work is done in its caller's turn."""

import inspect
from collections.abc import Callable, Coroutine, Iterator
from functools import partial, wraps
from typing import Any, get_args, get_origin

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from stresscast_api.http.capacity import current_work
from stresscast_api.http.responses import answer
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.wording import refuse_unknown

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class QueuedRoute(APIRoute):
    """Runs an endpoint that is not `async` through `Work.run`, and encodes what it returns."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        def respond(**arguments: Any) -> Response:
            result = endpoint(**arguments)
            return result if isinstance(result, Response) else answer(result)

        @wraps(endpoint)
        async def in_turn(**arguments: Any) -> Response:
            return await current_work.get().run(partial(respond, **arguments))

        super().__init__(path, endpoint if inspect.iscoroutinefunction(endpoint) else in_turn, **options)


class StrictRoute(QueuedRoute):
    """Refuses what it would otherwise ignore, since that would silently change what is asked."""

    def get_route_handler(self) -> Handler:
        """The stock handler, behind the checks."""
        handle, repeatable = super().get_route_handler(), dict(_options(self.dependant))
        takes_body = self.body_field is not None or self.openapi_extra == FILE_BODY

        async def check_and_handle(request: Request) -> Response:
            for name in request.query_params:
                refuse_unknown(name, repeatable, "option", "This route")
                if not repeatable[name] and len(set(request.query_params.getlist(name))) > 1:
                    raise InvalidInputError(f"The option {name!r} is given with several values, and takes one.")
            if not takes_body and request.method != "GET" and (await request.body()).strip() not in (b"", b"{}"):
                raise InvalidInputError("This route takes no body. Its options, if it has any, go in the address.")
            return await handle(request)

        return check_and_handle


def api_router(tag: str) -> APIRouter:
    """A router for one group of routes under /v1."""
    return APIRouter(prefix="/v1", tags=[tag], route_class=StrictRoute)


def _options(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """Each query parameter's name, and whether it may be repeated."""
    for parameter in dependant.query_params:
        annotation = parameter.field_info.annotation
        yield parameter.alias, any(get_origin(part) is list for part in (annotation, *get_args(annotation)))
    for dependency in dependant.dependencies:
        yield from _options(dependency)
