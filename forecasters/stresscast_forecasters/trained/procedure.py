"""An architecture with its settings applied: what is trained, how it is labelled and how long it takes."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.interface import Workload
from stresscast_forecasters.trained.configs import Config
from stresscast_forecasters.trained.recipe import Recipe
from stresscast_forecasters.trained.roster import Architecture

FIRST_SEED = 3101
PUBLISHED_SEEDS = 3
# These change how a GPU computes, not what is trained.
DEVICE_SETTINGS = ("precision", "replay")
RECIPE_SETTINGS = ("epochs", "patience", "batch_size", "learning_rate", *DEVICE_SETTINGS)
# Upper bounds of whole-number settings, far above real use.
LIMITS = {"seeds": 100, "layers": 64, "decoder_layers": 64, "halvings": 16, "kernels": 16}
DEFAULT_LIMIT = 16_384

# Early stopping ends a typical fit after about this many of the 30 epochs.
TYPICAL_EPOCHS = 20
# A piece is a whole stack, or as many lone fits as a GPU finishes in about this time.
PIECE_SECONDS = 120

Value = bool | int | float | str


@dataclass(frozen=True)
class Procedure:
    architecture: Architecture
    config: Config
    recipe: Recipe
    seeds: tuple[int, ...]
    piece_size: int  # histories

    @classmethod
    def of(cls, architecture: Architecture, settings: Mapping[str, str]) -> "Procedure":
        """Apply the `key=value` settings of a name such as `dlinear@epochs=5,seeds=1`."""
        history_seconds = architecture.epoch_seconds[1] * TYPICAL_EPOCHS * PUBLISHED_SEEDS
        piece = architecture.stack if architecture.stack > 1 else max(1, round(PIECE_SECONDS / history_seconds))
        values = _settings(architecture.config, architecture.recipe, PUBLISHED_SEEDS)
        values["piece"] = piece
        precisions = ("tf32", "float32", "bfloat16") if architecture.allows_bfloat16 else ("tf32", "float32")
        for key, text in settings.items():
            if key not in values:
                raise InvalidInputError(
                    f"{architecture.name} has no setting {key[:40]!r}. Choose from {', '.join(sorted(values))}."
                )
            values[key] = _parse(key, text, values[key], precisions)
        return cls(
            architecture,
            replace(architecture.config, **{key: values[key] for key in asdict(architecture.config)}),
            replace(architecture.recipe, **{key: values[key] for key in RECIPE_SETTINGS}),
            tuple(range(FIRST_SEED, FIRST_SEED + values["seeds"])),
            values["piece"],
        )

    @property
    def settings(self) -> dict[str, Any]:
        return _settings(self.config, self.recipe, len(self.seeds))

    @property
    def reduction(self) -> str | None:
        """Every departure from the paper's procedure, since any of them makes its figures incomparable."""
        architecture = self.architecture
        published = _settings(architecture.published or architecture.config, architecture.recipe, PUBLISHED_SEEDS)
        departures = [
            f"{key} {value} (paper: {published[key]})"
            for key, value in self.settings.items()
            if value != published[key] and key not in DEVICE_SETTINGS
        ]
        return ", ".join(departures) or None

    def estimate_seconds(self, workload: Workload, *, on_gpu: bool) -> float:
        architecture = self.architecture
        epochs = min(self.recipe.epochs, TYPICAL_EPOCHS * self.recipe.patience / architecture.recipe.patience)
        horizons = sum(1 + architecture.short_horizon_cost / horizon for horizon in workload.horizons)
        fits = workload.histories * len(self.seeds) * horizons
        channels = workload.channels if architecture.cost_follows_channels else 1
        size = _size(self.config) / _size(architecture.config)
        return fits * epochs * architecture.epoch_seconds[on_gpu] * channels * size


def _settings(config: Config, recipe: Recipe, seeds: int) -> dict[str, Any]:
    return asdict(config) | {key: getattr(recipe, key) for key in RECIPE_SETTINGS} | {"seeds": seeds}


def _size(config: Config) -> int:
    """Roughly proportional to a step's work."""
    return math.prod(getattr(config, key, 1) for key in ("width", "feedforward", "layers"))


def _parse(key: str, text: str, default: Value, precisions: tuple[str, ...]) -> Value:
    def refusal(wanted: str) -> InvalidInputError:
        return InvalidInputError(f"{key} must be {wanted}; got {text[:40]!r}.")

    if isinstance(default, bool | str):
        choices: dict[str, Value] = {"true": True, "false": False}
        if isinstance(default, str):
            choices = {precision: precision for precision in precisions}
        if text.lower() not in choices:
            raise refusal(" or ".join(choices))
        return choices[text.lower()]

    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if isinstance(default, int):
        limit = LIMITS.get(key, DEFAULT_LIMIT)
        if not (number.is_integer() and 1 <= number <= limit):
            raise refusal(f"a whole number from 1 to {limit}")
        return int(number)
    if key.endswith("dropout"):
        if not 0 <= number < 1:
            raise refusal("at least 0 and below 1")
    elif not 0 < number <= DEFAULT_LIMIT:
        raise refusal(f"above 0 and at most {DEFAULT_LIMIT}")
    return number
