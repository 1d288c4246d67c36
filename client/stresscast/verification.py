"""Checking a closed batch without trusting its server."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

import stresscast_formats as formats
import stresscast_generators as generators
from stresscast.http.client import Client
from stresscast.http.transport import route, typed
from stresscast.records import lead_records, mechanism_records
from stresscast_domain.arrays import Draw, Forecasts, Tasks
from stresscast_domain.errors import InvalidInputError, NotFoundError
from stresscast_domain.selection import DEFAULT_LOSS, Selection
from stresscast_domain.views import Disclosure
from stresscast_evaluator.reports.profiles import build_profiles
from stresscast_evaluator.reports.report import build_report
from stresscast_evaluator.scoring.losses import LOSSES
from stresscast_evaluator.scoring.scorer import Scorer


@dataclass(frozen=True)
class Check:
    """One line of a verification: what was checked, whether it held, and what was found."""

    name: str
    passed: bool
    detail: str


def verify_batch(
    client: Client,
    batch: str,
    *,
    commitment: str | None = None,
    tasks_file: Path | None = None,
    forecasts_file: Path | None = None,
    column: str | None = None,
    sheet: str | None = None,
    submissions: Iterable[str] = (),
) -> list[Check]:
    """Draw the batch again from its key, and score the given submissions again.

    The `commitment` and the files are the caller's own records from before the close. Without them, the checks
    show only that what the server says now is consistent.
    """
    if client.batch(batch).kind == "open":
        raise InvalidInputError(f"Batch {batch!r} is open, so it has no key. `evaluate --suite` draws the same data.")
    revealed = typed(Disclosure, client.get(route("batches", batch, "revelation")))
    # A later release's batch is refused by name here, before its files could be misread.
    generators.draw_format(str(revealed.generators_version))
    suite = generators.stored_suite(revealed.definition)
    draw = Draw(
        revealed.layout,
        client.tasks(batch),
        client.histories(batch) if revealed.histories else None,
        formats.read_truth(client.download(batch, "truth")),
    )
    checks = list(_check_draw(suite, draw, revealed, commitment))
    if tasks_file:
        checks.append(
            Check("your tasks", _holds_tasks(tasks_file, draw.tasks), f"{tasks_file} against those published")
        )
    stored = {submission: _stored_runs(client, submission, draw.tasks) for submission in submissions}
    key, version = bytes.fromhex(str(revealed.key)), str(revealed.generators_version)
    scorer = Scorer(draw.truth, draw.layout, generators.redraw_laws(suite, draw.layout, draw.truth, key, version))
    checks += [_check_scores(client, submission, runs, scorer) for submission, runs in stored.items()]
    if forecasts_file:
        own = formats.read_forecasts(
            forecasts_file.read_bytes(), draw.tasks, column=column, sheet=sheet, trusted=True
        ).forecasts
        kept = [submission for submission, runs in stored.items() if _same_forecasts(own, runs[0], draw.tasks)]
        checks.append(Check("your forecasts", bool(kept), f"{forecasts_file} is stored as {', '.join(kept) or 'none'}"))
    return checks


def _check_draw(suite: generators.Suite, draw: Draw, revealed: Disclosure, commitment: str | None) -> Iterator[Check]:
    committed = (commitment or str(revealed.commitment)).strip().lower()
    key, version = bytes.fromhex(str(revealed.key)), str(revealed.generators_version)
    found = generators.verify_sealed(key, suite, draw, committed, version)
    source = "yours" if commitment else "as the server states it now"
    yield Check("commitment", found.commitment_matches, f"{committed} ({source})")
    if found.mismatches:
        yield Check("draw", False, f"the key gives other {', '.join(found.mismatches)}")
    else:
        agreement = f"to within {found.largest_difference:.1g}" if found.largest_difference else "exactly"
        yield Check("draw", True, f"the key gives all {len(draw.tasks.ids):,} tasks and their oracle {agreement}")


def _holds_tasks(path: Path, tasks: Tasks) -> bool:
    """Values are compared and not bytes, which depend on the version of the library that wrote them."""
    data = path.read_bytes()
    match suffix := path.suffix.lower():
        case ".npz":
            own = formats.read_tasks(data)
            return own.ids == tasks.ids and np.array_equal(own.values, tasks.values)
        case ".json":
            with suppress(msgspec.DecodeError):
                return bool(msgspec.json.decode(data) == msgspec.json.decode(formats.write_tasks(tasks, "json")))
        case ".csv" | ".parquet":
            import polars as pl

            format: formats.DownloadFormat = "csv" if suffix == ".csv" else "parquet"
            read: Callable[[BytesIO], pl.DataFrame] = (
                partial(pl.read_csv, infer_schema_length=None) if format == "csv" else pl.read_parquet
            )
            published = (formats.write_tasks(tasks, format, style=style) for style in get_args(formats.Style))
            with suppress(pl.exceptions.PolarsError):
                table = read(BytesIO(data))
                return any(table.equals(read(BytesIO(file))) for file in published)
        case _:
            raise InvalidInputError(f"Give the tasks as downloaded, in .csv, .json, .parquet or .npz; got {path}.")
    return False


def _stored_runs(client: Client, submission: str, tasks: Tasks) -> list[Forecasts]:
    runs: list[Forecasts] = []
    for run in count():
        try:
            file = client.request("GET", route("submissions", submission, "forecasts"), run=run).content
        except NotFoundError:
            if not runs:
                raise
            break
        runs.append(formats.read_forecasts(file, tasks).forecasts)
    return runs


def _check_scores(client: Client, submission: str, runs: list[Forecasts], scorer: Scorer) -> Check:
    report, layout, scores = client.report(submission), scorer.layout, scorer.score(runs)
    # The first evaluator knew one loss, and no widths.
    known = LOSSES if report.about["evaluator_version"] > 1 else [DEFAULT_LOSS]
    losses = [name for name in known if LOSSES[name].stored[2] in scores]
    if known is not LOSSES:
        later = ("expected_coverage", "interval_width", "oracle_width")
        scores = {name: scores[name] for name in scores if name not in later}
    ours, theirs = [], []
    for loss in losses:
        ours += mechanism_records(build_report(scores, layout, Selection(loss=loss), levels=runs[0].levels).mechanisms)
        theirs += mechanism_records(report.select(loss=loss).mechanisms)
        for horizon in layout.horizons:
            ours += lead_records(build_profiles(scores, layout, Selection(horizons=(horizon,), loss=loss)).mechanisms)
            theirs += lead_records(report.select(horizon=horizon, loss=loss).profiles)
    passed = _same_figures(ours, theirs)
    detail = (
        f"{submission} scored again, by loss, mechanism and lead, gives {'the same' if passed else 'other'} figures"
    )
    return Check(f"scores of {report.about['model']}", passed, detail)


def _same_figures(ours: Sequence[dict[str, Any]], theirs: Sequence[dict[str, Any]]) -> bool:
    return len(ours) == len(theirs) and all(
        math.isclose(value, math.nan if other.get(name) is None else other[name], rel_tol=1e-6, abs_tol=1e-9)
        for record, other in zip(ours, theirs, strict=True)
        for name, value in record.items()
        if isinstance(value, float)
    )


def _same_forecasts(first: Forecasts, second: Forecasts, tasks: Tasks) -> bool:
    return first.levels == second.levels and all(
        np.array_equal(first.point(horizon), second.point(horizon))
        and (not first.levels or np.array_equal(first.quantile(horizon), second.quantile(horizon)))
        for horizon in tasks.horizons
    )
