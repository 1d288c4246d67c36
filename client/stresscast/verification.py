"""Checking a closed batch without trusting its server."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np

import stresscast_formats as formats
import stresscast_generators as generators
from stresscast.http.client import Client
from stresscast.http.transport import route, typed
from stresscast.rescoring import Rescorer
from stresscast_domain.arrays import Draw, Tasks
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.views import Disclosure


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
    committed = (commitment or str(revealed.commitment)).strip().lower()
    key, version = bytes.fromhex(str(revealed.key)), str(revealed.generators_version)
    found = generators.verify_sealed(key, suite, draw, committed, version)
    source = "yours" if commitment else "as the server states it now"
    checks = [Check("commitment", found.commitment_matches, f"{committed} ({source})"), _check_draw(found, draw)]
    if tasks_file:
        checks.append(
            Check("your tasks", _holds_tasks(tasks_file, draw.tasks), f"{tasks_file} against those published")
        )
    rescorer, own, kept = Rescorer(client, replace(draw, laws=found.laws)), list[bytes](), []
    if forecasts_file:
        with forecasts_file.open("rb") as file:
            read = partial(formats.read_forecasts, column=column, sheet=sheet, trusted=True)
            own = rescorer.digests(read(file, draw.tasks).forecasts)
    del draw  # Its contexts and histories would otherwise stay in memory beside the scores.
    for submission in dict.fromkeys(submissions):
        model, passed, is_own = rescorer.rescore(submission, own)
        figures = f"gives {'the same' if passed else 'other'} figures"
        checks.append(
            Check(f"scores of {model}", passed, f"{submission} scored again, by loss, mechanism and lead, {figures}")
        )
        kept += [submission] if is_own else []
    if forecasts_file:
        checks.append(Check("your forecasts", bool(kept), f"{forecasts_file} is stored as {', '.join(kept) or 'none'}"))
    return checks


def _check_draw(found: generators.Verification, draw: Draw) -> Check:
    if found.mismatches:
        return Check("draw", False, f"the key gives other {', '.join(found.mismatches)}")
    agreement = f"to within {found.largest_difference:.1g}" if found.largest_difference else "exactly"
    return Check("draw", True, f"the key gives all {len(draw.tasks.ids):,} tasks and their oracle {agreement}")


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
