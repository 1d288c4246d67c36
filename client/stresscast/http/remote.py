"""A submission on a server, as the source of a report."""

from dataclasses import fields
from urllib.parse import urlencode

from stresscast.http.transport import Document, Session, route, typed
from stresscast.selections import as_query
from stresscast_domain.errors import ConflictError, ForecastFailedError
from stresscast_domain.likeness import Likeness
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.leaderboard import REPORT_ROWS, Leaderboard
from stresscast_evaluator.reports.examples import Example, Examples
from stresscast_evaluator.reports.findings import Findings
from stresscast_evaluator.reports.profiles import Profiles
from stresscast_evaluator.reports.report import ReportData
from stresscast_evaluator.reports.sweeps import Sweep, Sweeps

_FIGURES = {field.name for field in fields(ReportData)} | {"findings", "likeness"}
_WHY_NO_FIGURES = {
    "withheld": "yet: it is withheld until its batch closes",
    "replaced": "because a later submission of its model replaced it",
}


class RemoteResult:
    """A `Result` that asks the server."""

    def __init__(self, session: Session, submission: Document, share: str | None = None) -> None:
        self._session = session
        self._submission = submission
        self._share = share
        self.id: str = submission["id"]

    def about(self) -> Document:
        return {name: value for name, value in self._latest().items() if name not in _FIGURES}

    @property
    def likeness(self) -> Likeness | None:
        """Of the twin that its batch was drawn from, if that is the caller's own."""
        found = self._latest().get("likeness")
        return typed(Likeness, found) if found else None

    def page(self, selection: Selection) -> str:
        """The address of its report in a browser."""
        query = {name: value for name, value in (as_query(selection) | {"share": self._share}).items() if value}
        return f"{self._session.url}/reports/{self.id}?{urlencode(query, doseq=True)}".removesuffix("?")

    def figures(self, selection: Selection) -> ReportData:
        submission = self._latest()
        if submission["state"] == "failed":
            raise failure_of(submission)
        if submission["state"] != "scored":
            why = _WHY_NO_FIGURES.get(submission["state"], f"yet: it is {submission['state']}")
            raise ConflictError(f"Submission {submission['id']} has no figures {why}.")
        if selection != Selection():
            submission = self._get(**as_query(selection))
        return typed(ReportData, submission)

    def findings(self, selection: Selection, figures: ReportData) -> Findings:
        submission = self._latest() if selection == Selection() else self._get(**as_query(selection))
        return typed(Findings, submission["findings"])

    def profiles(self, selection: Selection) -> Profiles:
        return typed(Profiles, self._get("profiles", **as_query(selection)))

    def sweeps(self, selection: Selection) -> dict[str, Sweep]:
        return typed(Sweeps, self._get("sweeps", **as_query(selection))).sweeps

    def examples(self, selection: Selection) -> list[Example]:
        return typed(Examples, self._get("examples", **as_query(selection))).items

    def leaderboard(self, selection: Selection, metric: str) -> Leaderboard:
        path = route("batches", self._submission["batch"], "leaderboard")
        return typed(Leaderboard, self._session.get(path, metric=metric, limit=REPORT_ROWS, **as_query(selection)))

    def _latest(self) -> Document:
        """Figures never change, so the server is asked again only until they are there."""
        if not self._submission.keys() >= _FIGURES:
            self._submission = self._get()
        return self._submission

    def _get(self, *segments: str, **query: object) -> Document:
        return self._session.get(route("submissions", self.id, *segments), share=self._share, **query)


def failure_of(submission: Document) -> ForecastFailedError:
    """The error to raise for a failed submission."""
    return ForecastFailedError(f"Submission {submission['id']} failed: {submission['error']}")
