"""What statsforecast, mlforecast and neuralforecast have in common."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from stresscast_domain.arrays import Floats
from stresscast_domain.forecast import Forecast
from stresscast_formats.forecasts.names import quantile_of

COLUMNS = ("unique_id", "ds", "y")
# The central intervals whose ends are the deciles.
WIDTHS = [20, 40, 60, 80]

_quantile_of = cache(quantile_of)


def read_columns(columns: Mapping[str, Floats], point: str) -> Forecast:
    """Read a `point` and names such as "lo-80". Intervals have no median, so their centre, the point, stands in."""
    quantiles = {found.level: columns[name] for name in columns if name != point and (found := _quantile_of(name))}
    if quantiles and point in columns:
        quantiles.setdefault(0.5, columns[point])
    return Forecast(columns.get(point), quantiles)


def read_frame(frame: Any, model: str, count: int) -> Forecast:
    """Read the columns of `model` in the forecasts of `count` series, which come sorted by series and time."""
    own = [name for name in frame.columns if name.startswith(model)]
    return read_columns({name.removeprefix(model): frame[name].to_numpy().reshape(count, -1) for name in own}, "")
