"""An adapter as a `Forecaster`: what is the same for every library."""

import io
import logging
import random
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout

import numpy as np

from stresscast.adapters.calling import Inputs, join_channels
from stresscast.adapters.libraries.adapter import Adapter, Kind
from stresscast.adapters.libraries.panel import Panel
from stresscast.adapters.model import Model
from stresscast.adapters.outputs import FrameReader
from stresscast.adapters.training import Unfitted
from stresscast_domain.arrays import Floats, SeriesTable
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.forecast import Forecast
from stresscast_domain.layout import ModelProtocol
from stresscast_forecasters.interface import Background, Forecaster
from stresscast_forecasters.outputs import read_forecast

_PROTOCOLS: dict[Kind, tuple[ModelProtocol, str | None]] = {
    "local": ("statistical", "The model was fitted afresh on every context."),
    "global": ("trained", None),  # Its sentence names the series that each run fits it on.
    "fitted": ("frozen", "The model was used as already fitted."),
    "pretrained": ("frozen", "The model was used with its pretrained weights."),
}
_BATCHED_PIECE = 256


def library_model(adapter: Adapter, name: str, inputs: Inputs | None, longest_only: bool) -> Model:
    """The adapter's model, ready to run."""
    if inputs not in (None, "univariate"):
        raise InvalidInputError(
            f"{name} gets its library's own form of series, so inputs can only be 'univariate', which makes each "
            f"channel a series of its own; got {inputs!r}."
        )
    adapter.takes_channels &= inputs is None
    adapter.horizons_are_prefixes |= longest_only
    forecaster = LibraryForecaster(adapter, name)
    protocol, fitting = _PROTOCOLS[adapter.kind]
    return Model(
        name,
        UnfittedLibraryModel(forecaster) if adapter.needs_fit else forecaster,
        protocol,
        adapter.point,
        frames=forecaster.frames,
        is_from_library=True,
        fitting=fitting,
        uses_jobs=adapter.per_series,
    )


class LibraryForecaster(Forecaster):
    """Forecasts with an adapter, or with the copies of it that were `fitted` for each number of channels."""

    def __init__(
        self, adapter: Adapter, name: str, frames: FrameReader | None = None, fitted: Mapping[int, Adapter] = {}
    ) -> None:
        self.adapter, self.name, self._fitted = adapter, name, fitted
        self.frames = frames or FrameReader()
        self.lookback = adapter.lookback
        self.horizons_are_prefixes = adapter.horizons_are_prefixes
        self.piece_size = adapter.piece_size if adapter.per_series else _BATCHED_PIECE

    def predict(self, contexts: Floats, horizon: int, background: Background) -> Forecast:
        self.require_horizon(horizon)
        starts = np.zeros(len(contexts), np.int64) if background.starts is None else background.starts
        series = Panel(contexts, background.calendar, starts)
        series = series if self.adapter.takes_channels else series.by_channel()
        channels = series.values.shape[2]
        if self._fitted and channels not in self._fitted:
            raise InvalidInputError(f"{self.name} was fitted on no series with {channels} channels.")
        # A library that refuses a gap may log an error for each.
        with _quietly(logging.CRITICAL if np.isnan(contexts).any() else logging.WARNING), _seeded():
            output = self._fitted.get(channels, self.adapter).forecast(series, horizon)
        if output.point is None and output.samples is None:
            self.frames.add([], "median")
        forecast = read_forecast(output, series.values, horizon, may_be_longer=True)
        return forecast if channels == contexts.shape[2] else join_channels(forecast, len(contexts))

    def require_horizon(self, horizon: int) -> None:
        """Refuse a horizon that is longer than the model was built for."""
        if (own := self.adapter.horizon) is not None and own < horizon:
            raise InvalidInputError(
                f"{self.name} is built to forecast {own:,} steps, and is asked for {horizon:,}. "
                f"Pass horizon={own} or --horizon {own}, or build it for {horizon:,}."
            )


class UnfittedLibraryModel(Unfitted):
    """A library's global model before its one fit. One that takes channels is fitted for each number of them."""

    def __init__(self, unfitted: LibraryForecaster) -> None:
        self._unfitted = unfitted

    def fit(self, series: SeriesTable, horizon: int) -> Forecaster:
        self._unfitted.require_horizon(horizon)
        adapter, starts = self._unfitted.adapter, series.starts_of(np.arange(len(series.ids)))
        panels = {1: Panel(series.values[..., None], series.calendar, starts.repeat(series.channels))}
        if adapter.takes_channels:
            alike = {int(count): np.flatnonzero(series.channels == count) for count in np.unique(series.channels)}
            panels = {count: Panel(series.stack(ids), series.calendar, starts[ids]) for count, ids in alike.items()}
        with _quietly(logging.WARNING), _seeded():
            fitted = {count: adapter.fit(panel, horizon) for count, panel in panels.items()}
        return LibraryForecaster(adapter, self._unfitted.name, self._unfitted.frames, fitted)


@contextmanager
def _quietly(level: int) -> Iterator[None]:
    """Drop warnings, prints, and log records up to `level`. Libraries repeat them for every series."""
    before = logging.root.manager.disable
    logging.disable(max(level, before))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(before)


@contextmanager
def _seeded() -> Iterator[None]:
    """Seed the global generators that libraries sample from, so that any process repeats a call, then restore them."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            # Seeding a GPU that the model does not use would start it.
            gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            stack.enter_context(torch.random.fork_rng(gpus))
            for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
                generator.manual_seed(0)
        yield
