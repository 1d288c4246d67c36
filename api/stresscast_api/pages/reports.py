"""One submission's report, from the queue to its figures."""

import asyncio
from typing import Any

import msgspec
from fastapi import Response

from stresscast_api.http.parameters import Name
from stresscast_api.pages.context import SELECTION, RefusalError, Visit, Visiting, optional, page_router
from stresscast_api.pages.results import scored_models
from stresscast_evaluator.reports.profiles import Profiles
from stresscast_evaluator.reports.report import Report
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC, METRICS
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
        batch, content["first"] = await asyncio.gather(
            visit.get(batch_path), visit.attempt(_diagnosed(visit, selected))
        )
        others = await _others(visit, batch, submission_id)
        if selected and against:
            content["second"] = await visit.attempt(_second(visit, against, batch["name"], others.get(against)))
            comparing = visit.get(f"{batch_path}/compare", *SELECTION, first=submission_id, second=against)
            content["comparison"] = await optional(comparing)
        metrics = {
            name: metric.label for name, metric in METRICS.items() if submission["summary"].get(name) is not None
        }
        content |= {"batch": batch, "others": others, "metrics": metrics}
    return await visit.show("report", metric=visit.value("metric", DEFAULT_METRIC), **content)


async def _diagnosed(visit: Visit, submission: dict[str, Any] | None) -> Diagnosed | None:
    if submission is None:
        return None
    path = f"/v1/submissions/{submission['id']}"
    profiles, examples = await asyncio.gather(
        visit.get(f"{path}/profiles", *_READING), visit.get(f"{path}/examples", *_READING)
    )
    report = msgspec.convert(submission, Report)
    return Diagnosed(submission["model"], report, msgspec.convert(profiles, Profiles), examples["items"])


async def _second(visit: Visit, submission_id: str, batch: str, label: str | None) -> Diagnosed | None:
    """It goes by its `label` in the list of choices, since its name may be the first model's too."""
    submission = await visit.get(f"/v1/submissions/{submission_id}", *_READING)
    if (submission["batch"], submission["state"]) != (batch, "scored"):
        raise RefusalError(422, f"The second model must be a scored submission to batch {batch!r}.")
    return await _diagnosed(visit, submission | {"model": label or submission["model"]})


async def _others(visit: Visit, batch: dict[str, Any], submission_id: str) -> dict[str, str]:
    """What can be laid over the report: each model's last submission, then the viewer's earlier ones."""
    others = await scored_models(visit, batch)
    own = (await visit.get("/v1/submissions", batch=batch["name"], limit=20))["items"] if visit.caller else []
    for earlier in own:
        if earlier["state"] == "scored":
            others.setdefault(earlier["id"], f"{earlier['model']} of {earlier['created_at'][:16].replace('T', ' ')}")
    others.pop(submission_id, None)
    return others
