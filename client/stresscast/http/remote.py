"""A submission on a server, as the source of a report."""

from dataclasses import fields

import msgspec

from stresscast.http.transport import Document, Session, route
from stresscast.selections import as_query
from stresscast_domain.errors import ConflictError, ForecastFailedError
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.leaderboard import REPORT_ROWS
from stresscast_evaluator.reports.profiles import Profiles
from stresscast_evaluator.reports.report import ReportData

_FIGURES = {field.name for field in fields(ReportData)}
_WHY_NO_FIGURES = {
    "withheld": "yet: it is withheld until its batch closes",
    "replaced": "because a later submission of its model replaced it",
}


class RemoteResult:
    def __init__(self, session: Session, submission: Document, share: str | None = None) -> None:
        self._session = session
        self._submission = submission
        self._share = share
        self.id: str = submission["id"]

    def about(self) -> Document:
        return {name: value for name, value in self._latest().items() if name not in _FIGURES}

    def figures(self, selection: Selection) -> ReportData:
        submission = self._latest()
        if submission["state"] == "failed":
            raise failure_of(submission)
        if submission["state"] != "scored":
            why = _WHY_NO_FIGURES.get(submission["state"], f"yet: it is {submission['state']}")
            raise ConflictError(f"Submission {submission['id']} has no figures {why}.")
        if selection != Selection():
            submission = self._get(**as_query(selection))
        return msgspec.convert(submission, ReportData)

    def profiles(self, selection: Selection) -> Profiles:
        return msgspec.convert(self._get("profiles", **as_query(selection)), Profiles)

    def examples(self, selection: Selection) -> list[Document]:
        examples: list[Document] = self._get("examples", **as_query(selection))["items"]
        return examples

    def leaderboard(self, selection: Selection, metric: str) -> Document:
        path = route("batches", self._submission["batch"], "leaderboard")
        return self._session.get(path, metric=metric, limit=REPORT_ROWS, **as_query(selection))

    def _latest(self) -> Document:
        """Figures never change, so the server is asked again only until they are there."""
        if not self._submission.keys() >= _FIGURES:
            self._submission = self._get()
        return self._submission

    def _get(self, *segments: str, **query: object) -> Document:
        return self._session.get(route("submissions", self.id, *segments), share=self._share, **query)


def failure_of(submission: Document) -> ForecastFailedError:
    return ForecastFailedError(f"Submission {submission['id']} failed: {submission['error']}")
