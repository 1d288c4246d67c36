"""The forms in which a study takes a user's models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from stresscast_channels.measures.predictors import UserModel
from stresscast_domain.arrays import Floats
from stresscast_domain.calendar import Calendar
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.study_settings import RESERVED_MODEL_NAMES
from stresscast_forecasters.interface import Forecaster

_MAX_MODELS = 8


@dataclass(frozen=True)
class Trainable:
    """A model that the study fits once, by `fit(training[row, column], calendar, longest horizon)`."""

    fit: Callable[[Floats, Calendar, int], Forecaster]


OwnModel = UserModel | Trainable
OwnModels = OwnModel | Mapping[str, OwnModel] | None


def by_name(models: OwnModels) -> dict[str, OwnModel]:
    """Checked models. A single one is called `model`."""
    named = dict(models) if isinstance(models, Mapping) else {} if models is None else {"model": models}
    if len(named) > _MAX_MODELS:
        raise InvalidInputError(f"A study takes at most {_MAX_MODELS} models of your own; got {len(named)}.")
    for name, model in named.items():
        # These would share a matrix's key with a reference forecaster or with a loss.
        if name in RESERVED_MODEL_NAMES or name.endswith((":mae", ":endpoint")) or not name:
            raise InvalidInputError(f"The study uses the name {name!r} itself. Give your model another.")
        if isinstance(model, Forecaster) and model.needs_histories:
            raise InvalidInputError(
                "This forecaster would be trained again for every call. Name it in the setting models instead."
            )
        if not (isinstance(model, Forecaster | Trainable) or callable(model)):
            raise InvalidInputError(
                f"The model must be a function (contexts, horizon) or a Forecaster; got a {type(model).__name__}."
            )
    return named
