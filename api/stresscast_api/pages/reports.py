"""One submission's report, from the queue to its figures."""

import shlex
from dataclasses import replace

from fastapi import Response

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Name, SelectionParser, Text
from stresscast_api.pages.context import SELECTION, Visit, Visiting, answer_or_refusal, page_router
from stresscast_api.queries.batches import show_batch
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
    about = {"submission": submission, "private": viewer.batch(submission.batch).private, "access": reader.access()}
    if submission.state != "scored":
        return visit.show("report", **about, second=None, others={})
    others, second, paired = _others(viewer, submission), None, {}
    # A refused selection leaves the heading and the controls standing.
    first = visit.attempt(lambda: _diagnosed(reader, parse_selection(), metric))
    if first and against and (names := visit.attempt(lambda: reader.names_with(against))):
        other, selection = replace(reader, id=against), first.selection
        if second := visit.attempt(lambda: _diagnosed(other, selection, metric)):
            first, second = replace(first, model=names[0]), replace(second, model=names[1])
            others.setdefault(against, second.model)
            comparison, unpaired = answer_or_refusal(lambda: reader.compare(against, selection))
            paired = {"comparison": comparison, "unpaired": unpaired, "second_access": other.access()}
    scored = vars(first.report.summary) if first else {DEFAULT_METRIC: 0}
    return visit.show(
        "report",
        **about,
        **paired,
        batch=show_batch(viewer, submission.batch),
        first=first,
        second=second,
        against=against,
        others=others,
        metric=metric,
        metrics={name: one.label for name, one in METRICS.items() if scored.get(name) is not None},
        command=first and _saving_command(visit, submission_id, against if second else None),
    )


def _diagnosed(reader: SubmissionReader, selection: Selection, metric: str) -> Diagnosed:
    report = reader.report(selection, brief=True)
    if not isinstance(report, ScoredSubmission):
        raise InvalidInputError(f"Submission {reader.id} has no figures, since it is {report.state}.")
    return Diagnosed(
        report.model,
        report,
        reader.profiles(selection, {DEFAULT_METRIC, "environmental_risk", metric}),
        sweeps=reader.sweeps(selection).sweeps,
        examples=reader.examples(selection).items,
        findings=report.findings,
        likeness=report.likeness,
        batch=report.batch,
        selection=selection,
    )


def _others(viewer: Viewer, submission: SubmissionView) -> dict[str, str]:
    """What can be laid over the report: each model's last submission, then the viewer's earlier ones."""
    others = list_forecasters_on(viewer, submission.batch)
    own = list_submissions(viewer, Paging(limit=_EARLIER_SHOWN), submission.batch).items if viewer.caller else []
    for earlier in own:
        if earlier.state == "scored":
            others.setdefault(earlier.id, f"{earlier.model} of {earlier.created_at:%Y-%m-%d %H:%M:%S} UTC")
    others.pop(submission.id, None)
    return others


def _saving_command(visit: Visit, submission: str, against: str | None) -> str:
    """The command that writes the report as the page shows it."""
    named = visit.origin + visit.link(visit.path, "share") if visit.value("share") else submission
    options = [f"--{name}={value}" for name in SELECTION for value in visit.values(name)]
    options += [f"--against={against}"] if against else []
    return shlex.join(["stresscast", "report", named, "--url", visit.origin, *options, "--html", "report.html"])
