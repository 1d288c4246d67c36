"""The HTTP API, laid out from its OpenAPI document."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import MISSING, Field, dataclass, fields
from typing import Any, Literal, get_args, get_origin

from fastapi import Request, Response

from stresscast_api.http.auth import Anyone
from stresscast_api.pages.context import Visiting, page_router
from stresscast_api.queries.catalogue import list_forecasters
from stresscast_api.queries.viewer import Paging
from stresscast_domain.study_settings import StudySettings
from stresscast_domain.validation import Between, Must
from stresscast_evaluator.scoring.metrics import METRICS

router = page_router()

Schema = dict[str, Any]

_FORMATS = {"binary": "a file", "date-time": "time"}


@dataclass(frozen=True)
class Word:
    """A piece of a type's description. `schema` names the shape that it links to, if any."""

    text: str
    schema: str = ""


@router.get("/api")
def show_reference(visit: Visiting, viewer: Anyone, request: Request) -> Response:
    """A first submission, the names that options take, and every route with its parameters and answers."""
    document = request.app.openapi()
    groups = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            groups[operation.get("tags", ["other"])[0]].append((method.upper(), path, operation))
    return visit.show(
        "reference",
        groups=groups,
        schemas=document["components"]["schemas"],
        describe=describe,
        metrics=METRICS.values(),
        forecasters=list_forecasters(viewer, Paging()).items,
        settings=[(one.name, _default_of(one), _wanted(one.type)) for one in fields(StudySettings)],
    )


def _default_of(setting: Field[Any]) -> str:
    return "" if setting.default in (None, MISSING) else json.dumps(setting.default)


def _wanted(shape: object) -> str:
    """What a study's setting takes, in the words of its outermost check."""
    for part in reversed(get_args(shape)):
        if isinstance(part, Must):
            return part.wanted
        if isinstance(part, Between):
            return f"{part.low:,.10g} to {part.high:,.10g}"
        if inner := _wanted(part):
            return inner
    return " or ".join(get_args(shape)) if get_origin(shape) is Literal else ""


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
