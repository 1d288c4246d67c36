"""An architecture with its settings applied: what is trained, how it is labelled and how long it takes."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

from stresscast_domain.validation import Between, Must, read_each
from stresscast_forecasters.interface import Workload
from stresscast_forecasters.trained.configs import Config
from stresscast_forecasters.trained.recipe import Recipe
from stresscast_forecasters.trained.roster import Architecture

PUBLISHED_SEEDS = (3101, 3102, 3103)
# These change how a GPU computes, not what is trained.
DEVICE_SETTINGS = ("precision", "replay")
RECIPE_SETTINGS = ("epochs", "patience", "batch_size", "learning_rate", *DEVICE_SETTINGS)
# Upper bounds of whole-number settings, far above real use.
LIMITS = {"seeds": 100, "layers": 64, "decoder_layers": 64, "halvings": 16, "kernels": 16}
DEFAULT_LIMIT = 16_384
# torch reads 32 bits of a seed on a CPU, so larger seeds would repeat smaller ones.
MAX_FIRST_SEED = 2**32 - LIMITS["seeds"]

# Early stopping ends a typical fit after about this many of the 30 epochs.
TYPICAL_EPOCHS = 20
# A piece is a whole stack, or as many lone fits as the device finishes in about this time.
PIECE_SECONDS = 120
_TIMED_HORIZON = 192

_Dropout = Annotated[float, Between(0, 1), Must("at least 0 and below 1", lambda share: share < 1)]
_Positive = Annotated[float, Between(0, DEFAULT_LIMIT), Must(f"above 0 and at most {DEFAULT_LIMIT:,}", bool)]


@dataclass(frozen=True)
class Procedure:
    """What is trained for one forecaster's name, and how."""

    architecture: Architecture
    config: Config
    recipe: Recipe
    seeds: tuple[int, ...]
    piece: int | None  # histories in one piece of work, if the name says

    @classmethod
    def of(cls, architecture: Architecture, settings: Mapping[str, str]) -> "Procedure":
        """Apply the `key=value` settings of a name such as `dlinear@epochs=5,seeds=1`."""
        values = _settings(architecture.config, architecture.recipe, PUBLISHED_SEEDS)
        precisions = ("tf32", "float32", "bfloat16") if architecture.allows_bfloat16 else ("tf32", "float32")
        shapes = {key: _shape(key, value) for key, value in sorted((values | {"piece": 1}).items())}
        shapes |= {"precision": Literal[precisions], "first_seed": Annotated[int, Between(0, MAX_FIRST_SEED)]}
        lowered = {key: text.lower() for key, text in settings.items()}
        values |= read_each(shapes, lowered, architecture.name, text=True)
        return cls(
            architecture,
            replace(architecture.config, **{key: values[key] for key in asdict(architecture.config)}),
            replace(architecture.recipe, **{key: values[key] for key in RECIPE_SETTINGS}),
            tuple(range(values["first_seed"], values["first_seed"] + values["seeds"])),
            values.get("piece"),
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each setting that bears on training, given or not."""
        return _settings(self.config, self.recipe, self.seeds)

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

    def piece_size(self, *, on_gpu: bool) -> int:
        """How many histories go into one piece of work, which is what an interruption loses."""
        if self.piece:
            return self.piece
        if on_gpu and self.architecture.stack > 1:
            return self.architecture.stack
        one_history = Workload(contexts=1, histories=1, channels=1, horizons=(_TIMED_HORIZON,))
        return max(1, int(PIECE_SECONDS / self.estimate_seconds(one_history, on_gpu=on_gpu)))

    def estimate_seconds(self, workload: Workload, *, on_gpu: bool) -> float:
        """Roughly how long all the fits of `workload` take."""
        architecture = self.architecture
        epochs = min(self.recipe.epochs, TYPICAL_EPOCHS * self.recipe.patience / architecture.recipe.patience)
        horizons = sum(1 + architecture.short_horizon_cost / horizon for horizon in workload.horizons)
        fits = workload.histories * len(self.seeds) * horizons
        channels = workload.channels if architecture.cost_follows_channels else 1
        size = _size(self.config) / _size(architecture.config)
        return fits * epochs * architecture.epoch_seconds[on_gpu] * channels * size


def _settings(config: Config, recipe: Recipe, seeds: tuple[int, ...]) -> dict[str, Any]:
    of_recipe = {key: getattr(recipe, key) for key in RECIPE_SETTINGS}
    return asdict(config) | of_recipe | {"seeds": len(seeds), "first_seed": seeds[0]}


def _size(config: Config) -> int:
    """Roughly proportional to a step's work."""
    return math.prod(getattr(config, key, 1) for key in ("width", "feedforward", "layers"))


def _shape(key: str, default: object) -> Any:
    """The type and range of a setting, which follow from its default."""
    if isinstance(default, bool):
        return bool
    if isinstance(default, int):
        return Annotated[int, Between(1, LIMITS.get(key, DEFAULT_LIMIT))]
    return _Dropout if key.endswith("dropout") else _Positive
