"""A model's result on a batch of this process."""

import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property, lru_cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np

import stresscast_evaluator
import stresscast_generators as generators
from stresscast.adapters import Model
from stresscast.local import LocalBatch
from stresscast.saved_reports import DrawnTasks
from stresscast.twins import CheckedTwin
from stresscast_domain.arrays import Forecasts
from stresscast_domain.likeness import ErrorsBeside, Likeness
from stresscast_domain.selection import Selection
from stresscast_evaluator.inference.replicate_errors import ReplicateErrors, replicate_errors, rough_arms
from stresscast_evaluator.ranking.entries import UNDECLARED, Entry
from stresscast_evaluator.ranking.leaderboard import REPORT_ROWS, Leaderboard, Ranking
from stresscast_evaluator.reports.examples import Example, pick_examples
from stresscast_evaluator.reports.findings import Findings, build_findings
from stresscast_evaluator.reports.profiles import Profiles, build_profiles
from stresscast_evaluator.reports.report import ReportData, build_report
from stresscast_evaluator.reports.sweeps import Sweep, build_sweeps
from stresscast_evaluator.scope import without_stress
from stresscast_evaluator.scoring.losses import LOSSES
from stresscast_evaluator.scoring.shocks import FAILED, failed_mechanisms
from stresscast_formats import check_scale

# There are no accounts in this process, so the user's model is entered under a fixed one.
_OWN_ACCOUNT = "local"
# A longer list in a suite's definition is somebody's data, such as a series' residuals.
_LONGEST_LIST = 256


class LocalResult:
    """One model's scores on a local batch."""

    id = None

    def __init__(
        self, batch: LocalBatch, model: Model, runs: Sequence[Forecasts], backtested: ErrorsBeside | None = None
    ) -> None:
        self.batch = batch
        self._first_run = runs[0]
        self.backtested = backtested
        # These undo their own scaling, though one that is barely trained can look as if it had not.
        is_in_own_units = model.is_reference or model.is_from_library
        notes = model.frames.notes + ([] if is_in_own_units else check_scale(runs[0], batch.draw.tasks))
        point = model.point or model.frames.point
        self._scores = batch.score(runs)
        self._sweeps = lru_cache(4)(partial(build_sweeps, self._scores, batch.draw.layout))
        self._entry = Entry(
            id=f"{_OWN_ACCOUNT}/{model.name}",
            model=model.name,
            account=_OWN_ACCOUNT,
            protocol=model.protocol or UNDECLARED,
            point=point or "mean",
            reduction=model.reduction,
            levels=runs[0].levels,
            has_failures=FAILED in self._scores,
        )
        self._about = {
            "id": None,
            "state": "scored",
            "model": model.name,
            "protocol": model.protocol,
            "point": point or "mean",
            "reading": {"notes": notes},
            "reduction": model.reduction,
            "fitting": model.describe_fitting(batch.draw.tasks, batch.draw.histories, batch.draw.layout),
            "provenance": model.forecaster.provenance(),
            **describe_tasks(batch),
            "evaluator_version": stresscast_evaluator.VERSION,
            "stresscast_version": version("stresscast"),
            "created_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "environment": {"python": platform.python_version(), "numpy": np.__version__},
            "identity": model.identity,
            "options": model.options,
        }

    @classmethod
    def of(cls, batch: LocalBatch, model: Model, progress: bool) -> "LocalResult":
        """Run a model. Any backtest comes first, since it is the short part and real rows may trip the model."""
        if not isinstance(batch, CheckedTwin):
            return cls(batch, model, batch.forecast(model, progress))
        real_error, runs = batch.real_error(model, progress), batch.forecast(model, progress)
        return cls(batch, model, runs, ErrorsBeside(model.name, real_error, batch.twin_error(model, runs, progress)))

    def about(self) -> dict[str, Any]:
        return self._about

    def figures(self, selection: Selection) -> ReportData:
        layout, levels = self.batch.draw.layout, self._entry.levels
        return build_report(self._scores, layout, selection, levels=levels, informed=self.batch.informed)

    def findings(self, selection: Selection, figures: ReportData) -> Findings:
        # A reference that is run here is no rival of its own.
        rivals = {
            entry: scores
            for entry, scores in self.batch.references.items()
            if not entry.unranked and (entry.model, entry.protocol) != (self._entry.model, self._entry.protocol)
        }
        plain, failed = without_stress(self.batch.draw.layout, selection), failed_mechanisms(self._scores)
        distances = self.batch.rank(rivals).distances(plain or selection, self._entry.levels, failed)
        sweeps = self.sweeps(selection).values()
        return build_findings(figures, distances, self._entry.point, sweeps, self.figures(plain) if plain else None)

    def profiles(self, selection: Selection) -> Profiles:
        return build_profiles(self._scores, self.batch.draw.layout, selection)

    def sweeps(self, selection: Selection) -> dict[str, Sweep]:
        return self._sweeps(selection)

    def examples(self, selection: Selection) -> list[Example]:
        draw = self.batch.draw
        return pick_examples(draw.layout, draw.tasks, draw.truth.keys, draw.truth, self._first_run, selection).items

    def leaderboard(self, selection: Selection, metric: str) -> Leaderboard:
        self.batch.require(selection.loss)
        return self._ranking.leaderboard(selection, metric, limit=REPORT_ROWS)

    def errors(self, selection: Selection) -> ReplicateErrors:
        self.batch.require(selection.loss)
        return replicate_errors(self._scores, self.batch.draw.layout, selection, self._entry.levels, self._entry.model)

    @cached_property
    def likeness(self) -> Likeness | None:
        batch, own = self.batch, self.backtested
        return batch.likeness([own]) if own and isinstance(batch, CheckedTwin) else None

    @cached_property
    def tasks(self) -> DrawnTasks:
        draw = self.batch.draw
        return DrawnTasks(draw.layout, rough_arms(draw.truth, draw.layout))

    @property
    def losses(self) -> list[str]:
        return [name for name, loss in LOSSES.items() if all(stored in self._scores for stored in loss.stored)]

    @cached_property
    def _ranking(self) -> Ranking:
        return self.batch.rank(self.batch.references | {self._entry: self._scores})


def describe_tasks(batch: LocalBatch) -> dict[str, Any]:
    """What is needed to draw a batch again, and to tell it from another.

    A suite is defined in full unless it is built in or holds data. Reports get published, and data may be private.
    """
    suite = batch.suite
    is_builtin = suite.name in generators.BUILTIN_SUITES and suite == generators.builtin_suite(suite.name)
    return {
        "batch": suite.name,
        "suite_sha256": suite.fingerprint,
        "suite_definition": None
        if is_builtin or suite.fits or _holds_data(definition := suite.definition())
        else definition,
        "seeds": {mechanism.name: list(mechanism.replicates) for mechanism in batch.draw.layout.mechanisms},
        "context": suite.context,
        "horizons": list(suite.horizons),
        "generators_version": generators.VERSION,
        # Unlike a hash, it survives the last digits that differ between machines.
        "tasks_checksum": float(np.nanmean(np.log1p(np.abs(batch.draw.tasks.values)))),
    }


def _holds_data(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_data, value.values()))
    if isinstance(value, list):
        return (len(value) > _LONGEST_LIST and isinstance(value[0], float | list)) or any(map(_holds_data, value))
    return isinstance(value, str) and len(value) > 4 * _LONGEST_LIST
