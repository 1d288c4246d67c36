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
from stresscast_domain.arrays import Forecasts
from stresscast_domain.selection import Selection
from stresscast_evaluator.ranking.entries import UNDECLARED, Entry
from stresscast_evaluator.ranking.leaderboard import REPORT_ROWS, Leaderboard, Ranking
from stresscast_evaluator.reports.examples import Example, pick_examples
from stresscast_evaluator.reports.findings import Findings, build_findings
from stresscast_evaluator.reports.profiles import Profiles, build_profiles
from stresscast_evaluator.reports.report import ReportData, build_report
from stresscast_evaluator.reports.sweeps import Sweep, build_sweeps
from stresscast_evaluator.scoring.shocks import FAILED, failed_mechanisms
from stresscast_formats import check_scale

# There are no accounts in this process, so the user's model is entered under a fixed one.
_OWN_ACCOUNT = "local"


class LocalResult:
    """One model's scores on a local batch."""

    id = None

    def __init__(self, batch: LocalBatch, model: Model, runs: Sequence[Forecasts]) -> None:
        self._batch = batch
        self._first_run = runs[0]
        # A reference undoes its own scaling, though one that is barely trained can look as if it had not.
        notes = model.frames.notes + ([] if model.is_reference else check_scale(runs[0], batch.draw.tasks))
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
            "batch": batch.suite.name,
            "model": model.name,
            "protocol": model.protocol,
            "point": point or "mean",
            "reading": {"notes": notes},
            "reduction": model.reduction,
            "fitting": model.describe_fitting(batch.draw.tasks, batch.draw.histories, batch.draw.layout),
            "provenance": model.forecaster.provenance(),
            "suite_sha256": batch.suite.fingerprint,
            "seeds": {mechanism.name: list(mechanism.replicates) for mechanism in batch.draw.layout.mechanisms},
            "generators_version": generators.VERSION,
            "evaluator_version": stresscast_evaluator.VERSION,
            "stresscast_version": version("stresscast"),
            "created_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "environment": {"python": platform.python_version(), "numpy": np.__version__},
            "identity": model.identity,
            "options": {"context": batch.suite.context, "horizons": list(batch.suite.horizons), **model.options},
        }

    def about(self) -> dict[str, Any]:
        return self._about

    def figures(self, selection: Selection) -> ReportData:
        layout, levels = self._batch.draw.layout, self._entry.levels
        return build_report(self._scores, layout, selection, levels=levels, informed=self._batch.informed)

    def findings(self, selection: Selection, figures: ReportData) -> Findings:
        # A reference that is run here is no rival of its own.
        rivals = {
            entry: scores
            for entry, scores in self._batch.references.items()
            if not entry.unranked and (entry.model, entry.protocol) != (self._entry.model, self._entry.protocol)
        }
        distances = self._batch.rank(rivals).distances(selection, self._entry.levels, failed_mechanisms(self._scores))
        return build_findings(figures, distances, self._entry.point, self.sweeps(selection).values())

    def profiles(self, selection: Selection) -> Profiles:
        return build_profiles(self._scores, self._batch.draw.layout, selection)

    def sweeps(self, selection: Selection) -> dict[str, Sweep]:
        return self._sweeps(selection)

    def examples(self, selection: Selection) -> list[Example]:
        draw = self._batch.draw
        return pick_examples(draw.layout, draw.tasks, draw.truth.keys, draw.truth, self._first_run, selection).items

    def leaderboard(self, selection: Selection, metric: str) -> Leaderboard:
        self._batch.require(selection.loss)
        return self._ranking.leaderboard(selection, metric, limit=REPORT_ROWS)

    @cached_property
    def _ranking(self) -> Ranking:
        return self._batch.rank(self._batch.references | {self._entry: self._scores})
