"""Submissions and their reports, for callers who may see them."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import partial

from sqlalchemy import Connection, bindparam, select

from stresscast_api.queries.accounts import require_manager
from stresscast_api.queries.arrays import BatchArrays, StoredScores, require_scores, reserve_for_curves, result_id
from stresscast_api.queries.sharing import ShareLink, find_links
from stresscast_api.queries.twins import likeness_of
from stresscast_api.queries.viewer import Paging, Viewer
from stresscast_api.queries.visibility import VisibleResults, is_public, why_unranked
from stresscast_domain.arrays import Forecasts, Tasks
from stresscast_domain.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from stresscast_domain.likeness import Likeness
from stresscast_domain.references import REFERENCE_ACCOUNT
from stresscast_domain.selection import Selection
from stresscast_domain.views import Page, SubmissionView
from stresscast_evaluator.inference.comparison import PairedComparison, compare
from stresscast_evaluator.reports.examples import Examples, pick_examples
from stresscast_evaluator.reports.findings import Findings, build_findings
from stresscast_evaluator.reports.profiles import Profiles, build_profiles
from stresscast_evaluator.reports.report import ReportData, build_report
from stresscast_evaluator.reports.sweeps import Sweeps
from stresscast_evaluator.scope import without_stress
from stresscast_evaluator.scoring.losses import find_loss
from stresscast_evaluator.scoring.metrics import DEFAULT_METRIC, METRICS
from stresscast_evaluator.scoring.noise import NOISE
from stresscast_evaluator.scoring.shocks import failed_mechanisms
from stresscast_store.batches import Batch, get_batch
from stresscast_store.deletion import why_submission_stays
from stresscast_store.submissions import (
    NOT_FOUND,
    SELECT_SUBMISSIONS,
    Submission,
    find_submissions,
    get_with_batch,
    status_of,
)
from stresscast_store.tables import batches, results, submissions

_SHOWN = {field.name for field in fields(SubmissionView)}
_REFERENCES = SELECT_SUBMISSIONS.where(
    submissions.c.batch == bindparam("batch"),
    submissions.c.account == REFERENCE_ACCOUNT,
    results.c.submission.is_not(None),
).order_by(submissions.c.number)
# All that can change about a scored submission.
_STANDINGS = _REFERENCES.with_only_columns(
    *(_REFERENCES.selected_columns[name] for name in ("id", "evaluator_version", "counted", "replaced"))
)
# Base, Shift and their change, each with the two ends of its band.
_CURVES_PER_METRIC = 9
_IN_EVERY_REPORT = ("mse", "oracle_distance", "smse", NOISE)
# The findings need the interval of expected coverage, which is stored.
_OF_QUANTILES = {one.stored[0] for one in METRICS.values() if one.min_levels and one.name != "expected_coverage"}


@dataclass(frozen=True)
class ScoredSubmission(SubmissionView, ReportData):
    """A submission with its report for the selection. On a twin, its owner alone gets the `likeness`."""

    findings: Findings
    likeness: Likeness | None


@dataclass(frozen=True)
class Access:
    """Who can read a submission. `by_link` is whether the `share` given opens it. Its owner and admins see `links`."""

    public: bool
    by_link: bool
    links: list[ShareLink] | None


def list_submissions(
    viewer: Viewer, paging: Paging, batch: str | None = None, model: str | None = None, account: str | None = None
) -> Page[SubmissionView]:
    """The caller's own submissions, newest first. An admin may name another `account`, whose twins stay hidden."""
    wanted = {"account": account or viewer.require_account().name, "batch": batch, "model": model}
    query = SELECT_SUBMISSIONS.where(*(submissions.c[name] == value for name, value in wanted.items() if value))
    with viewer.database.snapshot() as connection:
        if account:
            require_manager(connection, viewer, account)
            query = query.where(submissions.c.batch.in_(select(batches.c.name).where(viewer.seen_batches)))
        return paging.of_rows(
            connection,
            query.order_by(submissions.c.number.desc()),
            lambda row: view_submission(connection, Submission(*row), get_batch(connection, row.batch)),
        )


def why_they_stay(viewer: Viewer, ids: list[str]) -> dict[str, str | None]:
    """By id, the reason why the caller cannot delete each of these submissions, if there is one."""
    with viewer.database.snapshot() as connection:
        found = find_submissions(connection, submissions.c.id.in_(ids))
        return {one.id: why_submission_stays(one, get_batch(connection, one.batch), viewer.is_admin) for one in found}


def view_submission(connection: Connection, submission: Submission, batch: Batch) -> SubmissionView:
    """A submission and its state, without figures."""
    status = status_of(connection, submission, batch)
    shown = {name: value for name, value in vars(submission).items() if name in _SHOWN}
    if status.state != "scored":
        shown["evaluator_version"] = None
    return SubmissionView(**shown, **vars(status), late=submission.is_late(batch))


@dataclass(frozen=True)
class SubmissionReader:
    """One submission, which the caller may see if it is public, their own, or opened by the `share` link."""

    viewer: Viewer
    id: str
    share: str | None = None

    def status(self) -> SubmissionView:
        """The submission without figures."""
        with self.viewer.database.read() as connection:
            return view_submission(connection, *self.find(connection))

    def report(self, selection: Selection, *, brief: bool = False) -> SubmissionView:
        """The submission, as a `ScoredSubmission` once it has figures.

        On a sealed batch a `brief` one leaves out the intervals that only reading all its quantiles would give.
        """
        with self.viewer.database.read() as connection:
            submission, batch = self.find(connection)
            if (view := view_submission(connection, submission, batch)).state != "scored":
                return view
            references = self._references(connection, batch)
        informed = next((one for one in references if one.source == "informed"), None)
        # A reference that was run afresh stands in for its shipped forecasts, and is no rival of its own.
        ranked = {(one.account, one.model): one for one in references if why_unranked(one, batch) is None}
        rivals = [one for name, one in ranked.items() if name != (submission.account, submission.model)]
        make = partial(self._figures, batch, submission, informed, rivals, selection, brief)
        # Many may ask for a public report, and those who do so at once wait for one making of it.
        read = (result_id(one) for one in (submission, informed, *rivals) if one)
        key = (batch.identity, "report", selection, brief, *read)
        report, findings = self.viewer.cache.remember(key, make) if is_public(submission) else make()
        return ScoredSubmission(
            **vars(view), **vars(report), findings=findings, likeness=likeness_of(self.viewer, batch)
        )

    def access(self) -> Access:
        """Who can read the submission."""
        with self.viewer.database.read() as connection:
            submission, batch = self.find(connection)
            links = find_links(connection, self.id) if self.viewer.manages(submission.account) else None
            return Access(is_public(submission) and not batch.private, self._is_shared(connection), links)

    def compare(self, against: str, selection: Selection, metric: str = DEFAULT_METRIC) -> PairedComparison:
        """The paired difference from any other submission to the batch that the caller may see."""
        names = self.names_with(against)
        (one, arrays), (other, _) = self._scored(), replace(self, id=against)._scored()
        levels = tuple(one.levels or ()), tuple(other.levels or ())
        scores = arrays.scores(one), arrays.scores(other)
        return compare(*scores, arrays.layout(), selection, metric, names=names, levels=levels)

    def names_with(self, against: str) -> tuple[str, str]:
        """Names that tell the submission and a second one apart."""
        with self.viewer.database.read() as connection:
            one, other = self.find(connection)[0], self.find_second(connection, against)
        if one.model != other.model:
            return one.model, other.model
        if one.account != other.account:
            return f"{one.account}/{one.model}", f"{other.account}/{other.model}"
        earlier, later = f"{one.model} (earlier)", f"{one.model} (later)"
        return (earlier, later) if one.number < other.number else (later, earlier)

    def profiles(self, selection: Selection, metrics: Collection[str] = METRICS) -> Profiles:
        """These figures by lead, with their bands."""
        submission, arrays = self._scored()
        scores = arrays.scores(submission)
        reserve_for_curves(self.viewer, arrays.layout(), selection, _CURVES_PER_METRIC * len(scores))
        return build_profiles(scores, arrays.layout(), selection, metrics)

    def sweeps(self, selection: Selection) -> Sweeps:
        """Each sweep's figures by strength, its response and its breaking point."""
        submission, arrays = self._scored()
        return Sweeps(arrays.sweeps(submission, selection))

    def examples(self, selection: Selection) -> Examples:
        """One task of each mechanism and arm with its forecast and, once the batch has closed, its truth."""
        submission, arrays = self._scored()
        truth = arrays.revealed_truth() if arrays.batch.closed else None
        keys = truth.keys if truth else arrays.open_pairing()
        forecasts = None if submission.source == "oracle" else arrays.forecasts(submission, quantiles=False)[0]
        return pick_examples(arrays.layout(), arrays.tasks(), keys, truth, forecasts, selection)

    def forecasts(self, run: int) -> tuple[Forecasts, Tasks]:
        """One run's stored forecasts, and the tasks that they are for."""
        with self.viewer.database.read() as connection:
            submission, batch = self.find(connection)
        # A reference forecaster's are held back too while they could be handed in as someone's own.
        if not (batch.closed and is_public(submission)) and not self.viewer.manages(submission.account):
            raise ForbiddenError("Until a batch publishes them, only a submission's owner may download its forecasts.")
        if submission.source == "oracle" or not submission.has_forecasts:
            raise ConflictError("This submission has no stored forecasts.")
        arrays = BatchArrays(self.viewer, batch)
        tasks, runs = arrays.tasks(), arrays.forecasts(submission)
        if run >= len(runs):
            raise NotFoundError(f"This submission has {len(runs)} runs, counted from 0.")
        return runs[run], tasks

    def find(self, connection: Connection) -> tuple[Submission, Batch]:
        """The submission's record and its batch's, or a NotFoundError that does not tell whether it exists."""
        submission, batch = get_with_batch(connection, self.id)
        may_read = is_public(submission) or self.viewer.manages(submission.account) or self._is_shared(connection)
        if not (may_read and self.viewer.sees(batch)):
            raise NotFoundError(NOT_FOUND)
        return submission, batch

    def find_second(self, connection: Connection, against: str) -> Submission:
        """The record of another submission to the same batch, which the caller must be able to see as well."""
        (one, _), (other, _) = self.find(connection), replace(self, id=against).find(connection)
        if other.batch != one.batch or other.id == one.id:
            raise InvalidInputError(f"The second model must be another submission to batch {one.batch!r}.")
        return other

    def _references(self, connection: Connection, batch: Batch) -> list[Submission]:
        """The batch's scored reference forecasters, whose whole records are read only when one has changed."""
        standings = tuple(map(tuple, connection.execute(_STANDINGS, {"batch": batch.name})))
        ids = [standing[0] for standing in standings]
        return self.viewer.cache.remember(
            (batch.identity, "references", standings), lambda: find_submissions(connection, submissions.c.id.in_(ids))
        )

    def _figures(
        self,
        batch: Batch,
        submission: Submission,
        informed: Submission | None,
        rivals: list[Submission],
        selection: Selection,
        brief: bool,
    ) -> tuple[ReportData, Findings]:
        arrays, levels = BatchArrays(self.viewer, batch), tuple(submission.levels or ())
        arrays.read_together(submission, _IN_EVERY_REPORT)
        scores, floor = arrays.scores(submission), arrays.scores(informed) if informed else None
        skipped = _OF_QUANTILES.difference(find_loss(selection.loss).stored) if brief and batch.kind == "sealed" else ()
        means = arrays.means(submission, skipped)
        report = build_report(scores, arrays.layout(), selection, levels=levels, informed=floor, means=means)
        source = StoredScores(self.viewer.database, self.viewer.cache, batch.identity)
        plain = without_stress(arrays.layout(), selection)
        unstressed = build_report(scores, arrays.layout(), plain, levels=levels) if plain else None
        asked = plain or selection, levels, frozenset(failed_mechanisms(scores))
        distances = self.viewer.cache.remember(
            (batch.identity, "distances", *asked, *map(result_id, rivals)),
            lambda: VisibleResults(batch, arrays.layout(), None, rivals, source).ranking.distances(*asked),
        )
        sweeps = arrays.sweeps(submission, selection).values()
        return report, build_findings(report, distances, submission.point, sweeps, unstressed)

    def _scored(self) -> tuple[Submission, BatchArrays]:
        with self.viewer.database.read() as connection:
            submission, batch = self.find(connection)
        arrays = BatchArrays(self.viewer, require_scores(batch))
        if submission.evaluator_version is None:
            raise ConflictError("This submission has not been scored.")
        return submission, arrays

    def _is_shared(self, connection: Connection) -> bool:
        return bool(self.share and find_links(connection, self.id, self.share))
