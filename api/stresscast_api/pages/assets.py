"""Scripts and styles. Their address holds a digest of them all, so a browser may keep them for good."""

import asyncio
import gzip
import hashlib
import sys
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import PurePath

import anyio
from fastapi import APIRouter, Request, Response

from stresscast_domain.errors import NotFoundError

router = APIRouter()

_VEGA = "vega.js"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

_bundled: dict[str, bytes] = {}
_bundling = asyncio.Lock()


def address_of(name: str) -> str:
    """The address of a script, a style sheet or an image."""
    return f"/assets/{_digest()}/{name}"


@router.get("/assets/{digest}/{name}")
async def serve_asset(request: Request, digest: str, name: str) -> Response:
    """Send an asset, compressed if the browser takes that."""
    content = await _vega() if name == _VEGA else _files().get(name)
    if content is None:
        raise NotFoundError("There is no such asset.")
    lifetime = "public, max-age=31536000, immutable" if digest == _digest() else "no-store"
    headers = {"Cache-Control": lifetime, "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["Content-Encoding"] = _compressed(content), "gzip"
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[PurePath(name).suffix])


@cache
def _files() -> dict[str, bytes]:
    folders = (files(package) / "static" for package in ("stresscast_api.pages", "stresscast_figures"))
    found = (file for folder in folders for file in folder.iterdir())
    return {file.name: file.read_bytes() for file in found if PurePath(file.name).suffix in _MEDIA_TYPES}


@cache
def _digest() -> str:
    contents = [content for _, content in sorted(_files().items())]
    return hashlib.sha256(b"".join([*contents, version("vl-convert-python").encode()])).hexdigest()[:12]


@cache
def _compressed(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=6)


async def _vega() -> bytes:
    async with _bundling:
        if _VEGA not in _bundled:
            _bundled[_VEGA] = (
                await anyio.run_process([sys.executable, "-P", "-m", "stresscast_figures.runtime"])
            ).stdout
    return _bundled[_VEGA]
