"""From an uploaded file to checked forecasts, and an account of how it was read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stresscast_domain.arrays import Floats, Forecasts, Tasks
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_formats.forecasts.assembly import Contents, assemble
from stresscast_formats.forecasts.from_json import read_json
from stresscast_formats.forecasts.from_npz import read_npz
from stresscast_formats.limits import Limits, Reserve, reserve_nothing
from stresscast_formats.media import Format, check_choice, decoding, unpack
from stresscast_formats.messages import counted, fault, printable


@dataclass(frozen=True, eq=False)
class Upload:
    forecasts: Forecasts
    # How the file was read: its format, the columns by role, the quantiles by level, the horizons, and notes.
    reading: dict[str, Any]
    model: str | None = None
    protocol: ModelProtocol | None = None
    point: PointKind | None = None


def read_forecasts(
    data: bytes,
    tasks: Tasks,
    *,
    format: Format | None = None,
    column: str | None = None,
    sheet: str | None = None,
    reserve: Reserve = reserve_nothing,
) -> Upload:
    """Read and check a forecast for every task.

    The format is recognised from the bytes, and `format` only insists on one. `column` picks among several
    models in one file, and `sheet` among a workbook's sheets. `reserve` is told, before each large allocation, how
    many more bytes it takes.
    """
    limits = Limits.for_forecasts(tasks, len(data), reserve)
    data, found = unpack(data, limits)
    if format is not None and format != found:
        check_choice("format", format, Format)
        raise fault(f"the file is {found}, not {format}.")
    if found == "json":
        contents = read_json(data, tasks, limits)
    elif found == "npz":
        contents = read_npz(data, tasks, limits, column)
    else:
        from stresscast_formats.forecasts.from_table import from_table
        from stresscast_formats.tables.reading import read_table

        with decoding(found):
            contents = from_table(read_table(data, found, limits, sheet), tasks, limits, column)
    forecasts = assemble(tasks, contents)
    if found in ("csv", "xlsx") and _looks_like_thousands(forecasts, tasks):
        problem = "its points seem to group thousands, since the contexts are 1,000 times as large. Save it ungrouped."
        raise fault(problem, column=contents.outputs.names[0])
    is_median = contents.outputs.point is None and not contents.outputs.samples
    point = contents.point or ("median" if is_median else None)
    return Upload(forecasts, _reading(found, contents, forecasts, tasks), contents.model, contents.protocol, point)


def _reading(format: Format, contents: Contents, forecasts: Forecasts, tasks: Tasks) -> dict[str, Any]:
    outputs, notes, columns = contents.outputs, list(contents.notes), dict(contents.keys)
    if outputs.point is not None:
        columns["point"] = outputs.point
    elif outputs.samples:
        notes.append(f"The point forecast is the mean of {counted(len(outputs.samples), 'sample')}.")
    else:
        notes.append("The file has no point forecast, so the 0.5 quantile stands for it.")
    if outputs.samples and not outputs.quantiles:
        notes.append(f"The quantiles 0.1 to 0.9 are those of {counted(len(outputs.samples), 'sample')}.")
    if _looks_standardised(forecasts, tasks):
        notes.append(
            "These forecasts look standardised: they lie far nearer their contexts once multiplied by the context's"
            " standard deviation and added to its mean. They are scored as sent."
        )
    return {
        "format": format,
        "columns": {role: printable(name) for role, name in columns.items()},
        "quantiles": {str(level): printable(outputs.quantiles[level]) for level in outputs.levels},
        "horizons": sorted(forecasts.points),
        "notes": notes,
    }


def _looks_standardised(forecasts: Forecasts, tasks: Tasks) -> bool:
    contexts, points = _some_series(forecasts, tasks)
    if not np.ptp(points):
        return False
    spread = contexts.std(axis=1, keepdims=True)
    as_sent, restored = _jump(contexts, points), _jump(contexts, points * spread + contexts.mean(axis=1, keepdims=True))
    return bool(as_sent > 3 * restored and as_sent > 0.5 * spread.mean())


def _looks_like_thousands(forecasts: Forecasts, tasks: Tasks) -> bool:
    """Where every number is written like 2.138, only the contexts can show that it means 2138."""
    contexts, points = _some_series(forecasts, tasks)
    could_be = (np.abs(points) >= 1).all() and (points == points.round(3)).all()
    return bool(could_be and _jump(contexts, points) > 3 * _jump(contexts, 1000 * points))


def _some_series(forecasts: Forecasts, tasks: Tasks) -> tuple[Floats, Floats]:
    some = slice(None, None, max(len(tasks.values) // 64, 1))
    return tasks.values[some], forecasts.point(tasks.horizons[-1])[some]


def _jump(contexts: Floats, points: Floats) -> float:
    """The gap between contexts' ends and forecasts' starts, over enough steps for noise and season to average out."""
    return float(np.abs(points[:, :48].mean(axis=1) - contexts[:, -48:].mean(axis=1)).mean())
