"""From an uploaded file to checked forecasts, and an account of how it was read."""

import io
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Tasks
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.wording import excerpt
from stresscast_formats.forecasts.assembly import Contents, assemble
from stresscast_formats.forecasts.from_json import read_json
from stresscast_formats.forecasts.from_npz import read_npz
from stresscast_formats.limits import NO_LIMITS, Limits, Reserve, reserve_nothing
from stresscast_formats.media import Format, decoding, unpack, zip_format
from stresscast_formats.messages import fault


@dataclass(frozen=True, eq=False)
class Upload:
    forecasts: Forecasts
    # How the file was read: its format, the columns by role, the quantiles by level, the horizons, and notes.
    reading: dict[str, Any]
    model: str | None = None
    protocol: ModelProtocol | None = None
    point: PointKind | None = None


def read_forecasts(
    data: bytes | IO[bytes],
    tasks: Tasks,
    *,
    column: str | None = None,
    sheet: str | None = None,
    reserve: Reserve = reserve_nothing,
    trusted: bool = False,
) -> Upload:
    """Read and check a forecast for every task.

    The format is recognised from the bytes. `column` picks among several models in one file, and `sheet` among a
    workbook's sheets. `reserve` is told, before each large allocation, how many more bytes it takes. A `trusted`
    file, such as one on the user's own disk, is decoded in this process. An open npz file is read bit by bit.
    """
    file = io.BytesIO(data) if isinstance(data, bytes) else data
    limits = Limits.for_forecasts(tasks, size := file.seek(0, io.SEEK_END), reserve, trusted)
    found: Format
    if zip_format(file, limits) == "npz":
        found, contents = "npz", read_npz(file, tasks, limits, column)
    else:
        if not isinstance(data, bytes):
            reserve(size)
            file.seek(0)
            data = file.read()
        found, contents = _read_whole(data, tasks, limits, column, sheet)
    forecasts = assemble(contents)
    if found in ("csv", "xlsx") and _looks_like_thousands(forecasts, tasks):
        problem = "its points seem to group thousands, since the contexts are 1,000 times as large. Save it ungrouped."
        raise fault(problem, column=contents.outputs.names[0])
    outputs = contents.outputs
    columns = contents.keys | ({} if outputs.point is None else {"point": outputs.point})
    reading = {
        "format": found,
        "columns": {role: excerpt(name) for role, name in columns.items()},
        "quantiles": {str(level): excerpt(outputs.quantiles[level]) for level in outputs.levels},
        "horizons": sorted(forecasts.points),
        "notes": contents.notes + check_scale(forecasts, tasks),
    }
    return Upload(forecasts, reading, contents.model, contents.protocol, contents.point)


def _read_whole(
    data: bytes, tasks: Tasks, limits: Limits, column: str | None, sheet: str | None
) -> tuple[Format, Contents]:
    data, found = unpack(data, limits, notes := list[str]())
    if found == "json":
        return found, read_json(data, tasks, limits)
    if found == "npz":
        return found, read_npz(io.BytesIO(data), tasks, limits, column)
    from stresscast_formats.forecasts.from_table import from_table
    from stresscast_formats.tables.reading import read_table

    with decoding(found):
        return found, from_table(read_table(data, found, limits, sheet, notes), tasks, limits, column)


def read_some_forecasts(file: IO[bytes], tasks: Tasks) -> Forecasts:
    """The forecasts of these tasks, from a server's npz download for a batch that may have others too."""
    return assemble(read_npz(file, tasks, NO_LIMITS, among_others=True))


def check_scale(forecasts: Forecasts, tasks: Tasks) -> list[str]:
    """Refuse forecasts that were plainly left on a standardised scale, and return a note if they only look so."""
    contexts, points = _some_series(forecasts, tasks)
    centre = contexts.mean(axis=1, keepdims=True)
    # A deviation below 1 draws any forecast nearer, so that shows nothing about those within their contexts' reach.
    is_beyond = np.abs(points[:, :48].mean(axis=1) - centre[:, 0]) > np.abs(contexts - centre).max(axis=1)
    if 2 * is_beyond.sum() <= len(is_beyond) or not np.ptp(points):
        return []
    spread, as_sent = contexts.std(axis=1, keepdims=True), _jump(contexts, points)
    if as_sent <= 3 * _jump(contexts, points * spread + centre):
        return []
    note = (
        "These forecasts look standardised: they lie far nearer their contexts once multiplied by the context's"
        " standard deviation and added to its mean."
    )
    follows = any(_follows(contexts, points[:, :steps].mean(axis=1), steps) for steps in (1, 24))
    if follows and as_sent > 3 * spread.mean():
        raise fault(f"{note} Undo the scaling, so that they are in the contexts' units.")
    return [f"{note} They are scored as sent."]


def _follows(contexts: Floats, starts: Floats, steps: int) -> bool:
    """Whether forecasts start where the standardised contexts end, over their last `steps`.

    Noise also lies near 0, and an untrained network near a small multiple of the contexts. Neither may fit as well.
    """
    ends, spread = contexts[:, -steps:].mean(axis=1), contexts.std(axis=1)
    scaled = (ends - contexts.mean(axis=1)) / np.where(spread > 0, spread, 1)
    multiple = ends * np.clip((ends @ starts) / (ends @ ends or 1), -2, 2)
    miss = np.square(scaled - starts).sum()
    return bool(miss < 0.75 * np.square(starts).sum() and miss < 4 * np.square(multiple - starts).sum())


def _looks_like_thousands(forecasts: Forecasts, tasks: Tasks) -> bool:
    """Where every number is written like 2.138, only the contexts can show that it means 2138."""
    contexts, points = _some_series(forecasts, tasks)
    could_be = (np.abs(points) >= 1).all() and (points == points.round(3)).all()
    return bool(could_be and _jump(contexts, points) > 3 * _jump(contexts, 1000 * points))


def _some_series(forecasts: Forecasts, tasks: Tasks) -> tuple[Floats, Floats]:
    some = slice(None, None, max(len(tasks.values) // 64, 1))
    contexts, points = tasks.values[some], forecasts.point(tasks.horizons[-1])[some]
    whole = ~np.isnan(contexts.sum(axis=1))
    return contexts[whole], points[whole]


def _jump(contexts: Floats, points: Floats) -> float:
    """The gap between contexts' ends and forecasts' starts, over enough steps for noise and season to average out."""
    return float(np.abs(points[:, :48].mean(axis=1) - contexts[:, -48:].mean(axis=1)).mean())
