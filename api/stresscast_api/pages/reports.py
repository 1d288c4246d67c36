"""One submission's report, from the queue to its figures."""

import asyncio
from typing import Any

import msgspec
from fastapi import Response

from stresscast_api.pages.results import scored_models
from stresscast_api.pages.visit import SELECTION, RefusalError, Visit, Visiting, optional, page_router
from stresscast_api.parameters import Name
from stresscast_evaluator.metrics import DEFAULT_METRIC, METRICS
from stresscast_evaluator.profiles import Profiles
from stresscast_evaluator.report import Report
from stresscast_figures.report import Diagnosed

router = page_router()

_READING = (*SELECTION, "share")


@router.get("/reports/{submission_id}")
async def show_report(visit: Visiting, submission_id: Name, against: Name | None = None) -> Response:
    path = f"/v1/submissions/{submission_id}"
    selected = await visit.attempt(visit.get(path, *_READING))
    # A refused selection leaves the heading and the controls standing.
    submission = selected or await visit.get(path, "share")
    content: dict[str, Any] = {"submission": submission, "first": None, "second": None, "comparison": None}
    if submission["state"] == "scored":
        batch_path = f"/v1/batches/{submission['batch']}"
        content["batch"], content["others"], content["first"] = await asyncio.gather(
            visit.get(batch_path), _others(visit, submission), visit.attempt(_diagnosed(visit, selected))
        )
        if selected and against:
            content["second"] = await visit.attempt(_second(visit, against, submission["batch"]))
            comparing = visit.get(f"{batch_path}/compare", *SELECTION, first=submission_id, second=against)
            content["comparison"] = await optional(comparing)
        metrics = {
            name: metric.label for name, metric in METRICS.items() if submission["summary"].get(name) is not None
        }
        content |= {"metrics": metrics, "metric": visit.value("metric", DEFAULT_METRIC)}
    return await visit.show("report", **content)


async def _diagnosed(visit: Visit, submission: dict[str, Any] | None) -> Diagnosed | None:
    if submission is None:
        return None
    path = f"/v1/submissions/{submission['id']}"
    profiles, examples = await asyncio.gather(
        visit.get(f"{path}/profiles", *_READING), visit.get(f"{path}/examples", *_READING)
    )
    report = msgspec.convert(submission, Report)
    return Diagnosed(submission["model"], report, msgspec.convert(profiles, Profiles), examples["items"])


async def _second(visit: Visit, submission_id: str, batch: str) -> Diagnosed | None:
    submission = await visit.get(f"/v1/submissions/{submission_id}", *_READING)
    if (submission["batch"], submission["state"]) != (batch, "scored"):
        raise RefusalError(422, f"The second model must be a scored submission to batch {batch!r}.")
    return await _diagnosed(visit, submission)


async def _others(visit: Visit, submission: dict[str, Any]) -> dict[str, str]:
    """What can be laid over the report: each model's last submission, then the viewer's earlier ones."""
    others = await optional(scored_models(visit, f"/v1/batches/{submission['batch']}")) or {}
    own = (await visit.get("/v1/submissions", batch=submission["batch"], limit=20))["items"] if visit.caller else []
    for earlier in own:
        if earlier["state"] == "scored":
            others.setdefault(earlier["id"], f"{earlier['model']} of {earlier['created_at'][:16].replace('T', ' ')}")
    others.pop(submission["id"], None)
    return others
