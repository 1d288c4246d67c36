"""Opens a user's models for a channel study."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stresscast.adapters import open_model
from stresscast.adapters.calling import Inputs
from stresscast.adapters.training import Unfitted
from stresscast.adapters.wrappers import FittedPerHistory
from stresscast_channels.measures.own_models import OwnModel, Trainable
from stresscast_domain.arrays import Floats, SeriesTable
from stresscast_domain.calendar import Calendar
from stresscast_domain.errors import UnavailableError
from stresscast_domain.forecast import Forecast
from stresscast_domain.study_settings import RESERVED_MODEL_NAMES
from stresscast_forecasters.interface import Background, Forecaster, TrainingHistories
from stresscast_forecasters.trained import torch_missing

if TYPE_CHECKING:
    from stresscast_channels.neural.supported_model import SupportedModel


def load_supported_model(file: bytes | str | PathLike[str]) -> "SupportedModel":
    """Read a model that a study saved, from its path or bytes.

    Its `forecast(contexts)` maps `[..., step, channel]` to `[..., lead, channel]`, in the data's units. With `alpha=0`
    it gives the frozen network's forecast. The file holds plain arrays, and no pickle.
    """
    if cause := torch_missing():
        raise UnavailableError(cause)
    from stresscast_channels.neural.supported_model import SupportedModel

    return SupportedModel.from_bytes(file if isinstance(file, bytes) else Path(file).read_bytes())


@contextmanager
def opened_models(models: Any, inputs: Inputs | None) -> Iterator[dict[str, OwnModel]]:
    """By name: a dictionary's keys, a list's own names, or `model` for a single one."""
    given: list[tuple[str | None, Any]]
    if isinstance(models, list | tuple):
        given = [(None, model) for model in models]
    else:
        given = list(models.items()) if isinstance(models, Mapping) else [("model", models)] * (models is not None)
    with ExitStack() as stack:
        opened: dict[str, OwnModel] = {}
        for key, model in given:
            if isinstance(model, str | PathLike) and Path(model).suffix == ".npz":
                name, forecaster = Path(model).stem, load_supported_model(model)
                opened[_free_name(name, opened) if key is None else str(key)] = forecaster
            else:
                one = stack.enter_context(open_model(model, inputs=inputs))
                opened[_free_name(one.name, opened) if key is None else str(key)] = _for_study(one.forecaster)
        yield opened


def _free_name(name: str, taken: Mapping[str, OwnModel]) -> str:
    options = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 3)))
    return next(option for option in options if option not in (*taken, *RESERVED_MODEL_NAMES))


def _for_study(forecaster: Forecaster) -> OwnModel:
    """A model that has yet to be fitted learns from the study's training rows."""
    if isinstance(forecaster, FittedPerHistory):
        return Trainable(lambda rows, calendar, horizon: _OnOneHistory(forecaster, rows))
    if isinstance(forecaster, Unfitted):

        def fit(rows: Floats, calendar: Calendar, horizon: int) -> Forecaster:
            table = SeriesTable(("training",), np.array([rows.shape[1]]), rows.T.copy(), calendar=calendar)
            return forecaster.fit(table, horizon)

        return Trainable(fit)
    return forecaster


class _OnOneHistory(Forecaster):
    """Gives every call the same history, so the model is fitted once."""

    def __init__(self, model: FittedPerHistory, rows: Floats) -> None:
        self._model, self._rows = model, rows

    def predict(self, contexts: Floats, horizon: int, background: Background) -> list[Forecast]:
        histories = TrainingHistories(self._rows[None], np.zeros(len(contexts), np.int64))
        return self._model.predict(contexts, horizon, replace(background, histories=histories))
