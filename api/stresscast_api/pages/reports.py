"""One submission's report, from the queue to its figures."""

from dataclasses import replace

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Name, SelectionParser, Text
from stresscast_api.pages.context import Visiting, optional, page_router
from stresscast_api.queries.batches import show_batch
from stresscast_api.queries.inference import Inference
from stresscast_api.queries.rankings import list_forecasters_on
from stresscast_api.queries.submissions import ScoredSubmission, SubmissionReader, list_submissions
from stresscast_api.queries.viewer import Paging, Viewer
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.selection import Selection
from stresscast_domain.views import SubmissionView
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC, METRICS
from stresscast_figures.report import Diagnosed

router = page_router()

_EARLIER_SHOWN = 20


@router.get("/reports/{submission_id}")
def show_report(
    visit: Visiting,
    viewer: Anyone,
    submission_id: Name,
    parse_selection: SelectionParser,
    share: Text | None = None,
    against: Name | None = None,
    metric: Text = DEFAULT_METRIC,
) -> Response:
    """A report, with a second model laid over it if `against` names one."""
    reader = SubmissionReader(viewer, submission_id, share)
    submission = reader.status()
    private = viewer.batch(submission.batch).private
    if submission.state != "scored":
        return visit.show("report", submission=submission, private=private)
    batch, others = submission.batch, _others(viewer, submission)
    # A refused selection leaves the heading and the controls standing.
    first = visit.attempt(lambda: _diagnosed(reader, batch, parse_selection(), submission.model, metric))
    second = comparison = None
    if first and against:
        selection = parse_selection()
        second = visit.attempt(lambda: _diagnosed(replace(reader, id=against), batch, selection, others.get(against), metric))
        comparison = optional(
            lambda: Inference(viewer, batch).compare(submission_id, against, selection, DEFAULT_METRIC)
        )
    scored = vars(first.report.summary) if first else {DEFAULT_METRIC: 0}
    return visit.show(
        "report",
        submission=submission,
        batch=show_batch(viewer, batch),
        private=private,
        first=first,
        second=second,
        comparison=comparison,
        others=others,
        metric=metric,
        metrics={name: one.label for name, one in METRICS.items() if scored.get(name) is not None},
    )


def _diagnosed(reader: SubmissionReader, batch: str, selection: Selection, label: str | None, metric: str) -> Diagnosed:
    report = reader.report(selection, brief=True)
    if not isinstance(report, ScoredSubmission) or report.batch != batch:
        raise InvalidInputError(f"The second model must be a scored submission to batch {batch!r}.")
    profiles = reader.profiles(selection, {DEFAULT_METRIC, "environmental_risk", metric})
    sweeps, examples = reader.sweeps(selection).sweeps, reader.examples(selection).items
    return Diagnosed(label or report.model, report, profiles, examples, "", report.findings, sweeps, report.likeness)


def _others(viewer: Viewer, submission: SubmissionView) -> dict[str, str]:
    """What can be laid over the report: each model's last submission, then the viewer's earlier ones."""
    others = list_forecasters_on(viewer, submission.batch)
    own = list_submissions(viewer, Paging(limit=_EARLIER_SHOWN), submission.batch).items if viewer.caller else []
    for earlier in own:
        if earlier.state == "scored":
            others.setdefault(earlier.id, f"{earlier.model} of {earlier.created_at:%Y-%m-%d %H:%M}")
    others.pop(submission.id, None)
    return others
