"""The HTTP API, laid out from its OpenAPI document."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from stresscast_api.pages.context import Visiting, page_router

router = page_router()

Schema = dict[str, Any]

_FORMATS = {"binary": "a file", "date-time": "time"}


@dataclass(frozen=True)
class Word:
    """A piece of a type's description. `schema` names the shape that it links to, if any."""

    text: str
    schema: str = ""


@router.get("/api")
def show_reference(visit: Visiting, request: Request) -> Response:
    """Every route, with its parameters and answers."""
    document = request.app.openapi()
    groups = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            groups[operation.get("tags", ["other"])[0]].append((method.upper(), path, operation))
    return visit.show("reference", groups=groups, schemas=document["components"]["schemas"], describe=describe)


def describe(schema: Schema) -> Iterator[Word]:
    """A type in words, such as `list of Row or null`."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        yield Word(name, name)
    elif choices := schema.get("anyOf"):
        for position, choice in enumerate(choices):
            yield from [Word("or")] if position else []
            yield from describe(choice)
    elif "enum" in schema or "const" in schema:
        yield Word(" | ".join(map(str, schema.get("enum") or [schema["const"]])))
    elif isinstance(inner := schema.get("items") or schema.get("additionalProperties"), dict):
        yield Word("list of" if "items" in schema else "map of")
        yield from describe(inner)
    else:
        yield Word(_FORMATS.get(schema.get("format", "")) or str(schema.get("type", "any")))
