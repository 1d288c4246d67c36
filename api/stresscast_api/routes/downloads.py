"""A batch's files: tasks, histories, a sample submission and, once it has closed, everything else."""

from collections.abc import Iterator
from typing import Literal

from fastapi import Response

import stresscast_formats as formats
from stresscast_api.cache import footprint
from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Name
from stresscast_api.http.responses import FILE_ANSWER, download
from stresscast_api.http.routing import api_router
from stresscast_api.queries.arrays import BatchArrays
from stresscast_api.queries.batches import show_disclosure
from stresscast_domain.views import Disclosure

router = api_router("downloads")


@router.get("/batches/{name}/tasks", responses=FILE_ANSWER)
def download_tasks(
    viewer: Anyone, name: Name, format: formats.DownloadFormat = "json", style: formats.Style = "nixtla"
) -> Response:
    """As JSON: `{"horizons", "tasks": [{"id", "context", "horizon"}]}`. `style` sets a table's columns."""
    tasks = BatchArrays(viewer, viewer.batch(name)).tasks()
    return _file(name, "tasks", format, formats.stream_tasks(tasks, format, style=style))


@router.get("/batches/{name}/histories", responses=FILE_ANSWER)
def download_histories(
    viewer: Anyone, name: Name, format: formats.DownloadFormat = "json", style: formats.Style = "nixtla"
) -> Response:
    """The training histories that the tasks' `history` ids name."""
    histories = BatchArrays(viewer, viewer.batch(name)).histories()
    return _file(name, "histories", format, formats.stream_histories(histories, format, style=style))


@router.get("/batches/{name}/sample", responses=FILE_ANSWER)
def download_sample_submission(viewer: Anyone, name: Name, format: formats.DownloadFormat = "json") -> Response:
    """A complete submission that repeats each context's last value."""
    return _file(name, "sample", format, formats.stream_sample(BatchArrays(viewer, viewer.batch(name)).tasks(), format))


@router.get("/batches/{name}/revelation")
def show_revelation(viewer: Anyone, name: Name) -> Disclosure:
    """A closed batch's key and definition."""
    return show_disclosure(viewer, name)


@router.get("/batches/{name}/truth", responses=FILE_ANSWER)
def download_truth(viewer: Anyone, name: Name, format: Literal["npz"] = "npz") -> Response:
    """A closed batch's pairing keys, futures and oracle moments, as npz."""
    truth = BatchArrays(viewer, viewer.batch(name)).revealed_truth()
    viewer.reserve("the file", 2 * footprint(truth), or_all=True)
    return _file(name, "truth", format, formats.write_truth(truth))


def _file(batch: str, what: str, format: formats.Format, content: Iterator[bytes] | bytes) -> Response:
    return download(content, f"{batch}-{what}.{format}", formats.MEDIA_TYPES[format])
