"""Scoring a closed batch's submissions again, a few mechanisms at a time so that a large batch needs little memory."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache
from itertools import compress
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import stresscast_formats as formats
from stresscast.http.client import Client
from stresscast.http.transport import route
from stresscast.records import lead_records, mechanism_records
from stresscast.report import Report
from stresscast_domain.arrays import Draw, Forecasts, Tasks, Truth
from stresscast_domain.errors import NotFoundError
from stresscast_domain.law import TaskLaw
from stresscast_domain.layout import Layout, MechanismLayout
from stresscast_domain.selection import DEFAULT_LOSS, Selection
from stresscast_evaluator.reports.profiles import build_profiles
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.losses import LOSSES
from stresscast_evaluator.scoring.scorer import LazyScores, Scorer
from stresscast_evaluator.scoring.shocks import failed_mechanisms

# A piece ends with the mechanism that takes it to so many series times leads.
PIECE_VALUES = 900_000
# The first evaluator knew one loss, and none of these.
_LATER_METRICS = ("expected_coverage", "interval_width", "oracle_width")
# Foresight in any mechanism of a batch withholds these in all.
_ATTRIBUTED = ("delta_environmental_risk", "delta_expected_risk", "fraction")


class _Piece(NamedTuple):
    """Some mechanisms of a batch, and which tasks and series are theirs."""

    layout: Layout
    tasks: NDArray[np.bool_]
    series: NDArray[np.bool_]


class Rescored(NamedTuple):
    """What scoring one submission again has found."""

    model: str
    same_figures: bool
    same_forecasts: bool


class Rescorer:
    """Compares a server's figures with those that its stored forecasts give on a draw."""

    def __init__(self, client: Client, draw: Draw) -> None:
        # Of a context it matters here only whether it has a gap, which its sum shows.
        tasks = replace(draw.tasks, values=draw.tasks.values.sum(axis=1, keepdims=True))
        self._client, self._draw = client, (draw := replace(draw, tasks=tasks, histories=None))
        self._pieces = list(_pieces(draw))
        # A batch of one piece keeps its risks from one submission to the next.
        self._scorer = lru_cache(1)(lambda number: _scorer_of(draw, self._pieces[number]))

    def digests(self, forecasts: Forecasts) -> list[bytes]:
        """What `rescore` needs to tell whether these are the stored forecasts."""
        return [_digest(forecasts, piece.series, piece.layout) for piece in self._pieces]

    def rescore(self, submission: str, digests: Sequence[bytes] = ()) -> Rescored:
        """Score a submission again, and compare its first run with the forecasts that have these `digests`."""
        served, agrees, stored = _Served(self._client.report(submission), self._draw.layout), True, []
        with ExitStack() as stack:
            files = self._download_runs(submission, lambda: stack.enter_context(TemporaryFile()))
            for number, piece in enumerate(self._pieces):
                runs = [formats.read_some_forecasts(file, _tasks_of(self._draw.tasks, piece)) for file in files]
                stored += [_digest(runs[0], slice(None), piece.layout)] if digests else []
                agrees = agrees and served.compare(self._scorer(number), runs)
                del runs
        agrees = agrees and served.found_foresight == bool(served.report.figures.foresight)
        return Rescored(served.report.about["model"], agrees, bool(digests) and stored == digests)

    def _download_runs(self, submission: str, new_file: Callable[[], IO[bytes]]) -> list[IO[bytes]]:
        path, files = route("submissions", submission, "forecasts"), list[IO[bytes]]()
        while True:
            try:
                self._client.request("GET", path, into=(file := new_file()), run=len(files))
            except NotFoundError:
                if not files:
                    raise
                return files
            files.append(file)


class _Served:
    """A server's figures for one submission, each asked for once."""

    def __init__(self, report: Report, layout: Layout) -> None:
        self.report, self.found_foresight = report, False
        self._mechanisms = cache(lambda loss: report.select(loss=loss).mechanisms)
        self._profiles = cache(lambda loss: report.select(loss=loss, horizon=layout.horizons).profiles)

    def compare(self, scorer: Scorer, runs: list[Forecasts]) -> bool:
        """Whether the scorer's mechanisms have these figures under every loss."""
        layout, scores, losses = scorer.layout, scorer.score(runs), list(LOSSES)
        if self.report.about["evaluator_version"] == 1:
            losses = [DEFAULT_LOSS]
            scores = LazyScores([name for name in scores if name not in _LATER_METRICS], scores.__getitem__)
        names, failed = {mechanism.name for mechanism in layout.mechanisms}, failed_mechanisms(scores)
        if failed == names:
            return not any(one.name in names for one in self._mechanisms(DEFAULT_LOSS))
        horizons = tuple({horizon for one in layout.mechanisms if one.name not in failed for horizon in one.horizons})
        for loss in (name for name in losses if LOSSES[name].stored[2] in scores):
            figures = build_report(scores, layout, Selection(loss=loss), levels=runs[0].levels)
            profiles = build_profiles(scores, layout, Selection(horizons=horizons, loss=loss))
            self.found_foresight |= bool(figures.foresight)
            ours = mechanism_records(figures.mechanisms) + lead_records(profiles.mechanisms)
            theirs = mechanism_records(one for one in self._mechanisms(loss) if one.name in names)
            theirs += lead_records(one for one in self._profiles(loss) if one.name in names)
            if not _same_figures(ours, theirs, _ATTRIBUTED if self.report.figures.foresight else ()):
                return False
        return True


def _pieces(draw: Draw) -> Iterator[_Piece]:
    truth, held, values = draw.truth, list[MechanismLayout](), 0
    for mechanism in draw.layout.mechanisms:
        held.append(mechanism)
        values += len(mechanism.task_keys()) * mechanism.channels * truth.future.shape[1]
        if values >= PIECE_VALUES or mechanism is draw.layout.mechanisms[-1]:
            keys = {key for one in held for key in one.task_keys()}
            tasks = np.array([key in keys for key in truth.keys])
            yield _Piece(replace(draw.layout, mechanisms=tuple(held)), tasks, np.repeat(tasks, truth.channels))
            held, values = [], 0


def _tasks_of(tasks: Tasks, piece: _Piece) -> Tasks:
    ids, own = tuple(compress(tasks.ids, piece.tasks)), piece.tasks
    return Tasks(ids, tasks.channels[own], tasks.values[piece.series], tasks.horizons, tasks.groups[own])


def _scorer_of(draw: Draw, piece: _Piece) -> Scorer:
    whole, places = draw.truth, np.cumsum(piece.series) - 1
    arrays = (array[piece.series] for array in (whole.future, whole.mean, whole.variance, whole.level, whole.scale))
    truth = Truth(tuple(compress(whole.keys, piece.tasks)), whole.channels[piece.tasks], *arrays)
    laws = [TaskLaw(places[rows], law) for rows, law in draw.laws if piece.series[rows].all()]
    return Scorer(truth, piece.layout, laws)


def _digest(forecasts: Forecasts, series: NDArray[np.bool_] | slice, layout: Layout) -> bytes:
    digest = hashlib.sha256(repr(forecasts.levels).encode())
    for horizon in layout.horizons:
        for values in (forecasts.point(horizon), *(forecasts.quantile(horizon) if forecasts.levels else ())):
            digest.update(values[series].tobytes())
    return digest.digest()


def _same_figures(ours: list[dict[str, Any]], theirs: list[dict[str, Any]], withheld: tuple[str, ...]) -> bool:
    return len(ours) == len(theirs) and all(
        name.startswith(withheld)
        if other.get(name) is None
        else math.isclose(value, other[name], rel_tol=1e-6, abs_tol=1e-9)
        for record, other in zip(ours, theirs, strict=True)
        for name, value in record.items()
        if isinstance(value, float)
    )
