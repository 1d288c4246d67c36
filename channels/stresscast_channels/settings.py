"""A study's settings, and how they are read from JSON."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, cast

from stresscast_domain.errors import InvalidInputError

NETWORKS = ("mlp", "dlinear", "patchtst", "timesnet", "itransformer", "timemixer")
MODELS = ("ridge", *NETWORKS)
# What a study can train: the networks, the masked fine-tuning, and the two stages of bounded support.
TRAININGS = (*NETWORKS, "transfer", "support-base", "support-adapter")
MAX_HORIZONS = 8
MAX_STEPS = 2048
MAX_CHANNELS = 2000

Reader = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Settings:
    """docs/channels.md explains each. Build one with `from_mapping`, which checks every value."""

    horizons: tuple[int, ...] = (96, 192, 336, 720)
    split: tuple[float, ...] = (0.7, 0.1, 0.2)  # rows, or shares that sum to 1
    lookback: int = 96
    block: int | None = None
    seed: int = 2026

    targets: tuple[str, ...] | int | None = None
    candidates: int | None = None
    budget: int | None = None
    training_origins: int = 5000
    test_origins: int = 3000
    gates: bool = True

    models: tuple[str, ...] = ("ridge",)
    shown_targets: int | None = None
    shown_sources: int = 64
    windows: int = 512
    donors: int = 16
    group_donors: int = 4
    top: int = 5
    scaled_inputs: bool = False

    mlp: bool = False
    mlp_seeds: int = 3
    transfer: bool = False
    support: bool = False
    support_seeds: int = 5
    support_lookback: int = 512
    stop_on: Literal["training", "validation"] = "training"
    recipes: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any]) -> Self:
        """Settings from JSON values. A missing or null setting takes its default."""
        if not isinstance(mapping, Mapping):
            raise InvalidInputError(f"Settings must map names to values; got {_quote(mapping)}.")
        known = [setting.name for setting in fields(cls)]
        for name in mapping:
            if name not in known:
                raise InvalidInputError(f"There is no setting {_quote(name)}. Choose from: {', '.join(known)}.")
        return cls(**{name: _READERS[name](name, value) for name, value in mapping.items() if value is not None})

    @property
    def networks(self) -> tuple[str, ...]:
        """The reference networks that are trained on the data."""
        wanted = {*self.models, *(["itransformer"] if self.transfer else [])}
        return tuple(name for name in NETWORKS if name in wanted)

    @property
    def needs_torch(self) -> bool:
        return bool(self.networks) or self.mlp or self.support


def _quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _refusal(name: str, wanted: str, value: object) -> InvalidInputError:
    return InvalidInputError(f"The setting {name} must be {wanted}; got {_quote(value)}.")


def _is_whole(value: Any, least: int, most: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -1e12 < cast(float, value) < 1e12


def _as_list(value: Any) -> Sequence[Any]:
    """A single value stands for a list of one."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, list | tuple) else [value]


def _whole(least: int, most: int) -> Reader:
    def read(name: str, value: Any) -> int:
        if not _is_whole(value, least, most):
            raise _refusal(name, f"a whole number from {least:,} to {most:,}", value)
        return int(value)

    return read


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise _refusal(name, "true or false", value)
    return value


def _horizons(name: str, value: Any) -> tuple[int, ...]:
    items = _as_list(value)
    if not 1 <= len(items) <= MAX_HORIZONS or not all(_is_whole(item, 1, MAX_STEPS) for item in items):
        raise _refusal(name, f"1 to {MAX_HORIZONS} whole numbers from 1 to {MAX_STEPS:,}", value)
    return tuple(sorted({int(item) for item in items}))


def _split(name: str, value: Any) -> tuple[float, ...]:
    items = _as_list(value)
    if len(items) == 3 and all(_is_number(item) and item >= 0 for item in items) and items[0] > 0 and items[2] > 0:
        if all(item == int(item) for item in items):
            return tuple(int(item) for item in items)
        if math.isclose(sum(items), 1) and min(items[0], items[2]) >= 0.01:
            return tuple(float(item) for item in items)
    wanted = "the training, validation and test rows, such as 8640,2880,2880, or three shares that sum to 1"
    raise _refusal(name, wanted, value)


def _targets(name: str, value: Any) -> tuple[str, ...] | int:
    if _is_whole(value, 1, MAX_CHANNELS):
        return int(value)
    items = _as_list(value)
    if not 1 <= len(items) <= MAX_CHANNELS or not all(isinstance(item, str) for item in items):
        raise _refusal(name, f"channel names, or a count from 1 to {MAX_CHANNELS:,}", value)
    return tuple(dict.fromkeys(items))


def _models(name: str, value: Any) -> tuple[str, ...]:
    items = _as_list(value)
    if not all(item in MODELS for item in items):
        raise _refusal(name, f"any of {', '.join(MODELS)}", value)
    return tuple(dict.fromkeys(items))


def _stop_on(name: str, value: Any) -> str:
    if value not in ("training", "validation"):
        raise _refusal(name, "training or validation", value)
    return str(value)


def _rate(name: str, value: Any) -> float:
    if not (_is_number(value) and 0 < value <= 1):
        raise _refusal(name, "a number above 0 and at most 1", value)
    return float(value)


def _width(name: str, value: Any) -> int:
    if not _is_whole(value, 16, 512) or value % 16:
        raise _refusal(name, "a multiple of 16 up to 512", value)
    return int(value)


_SIZE_READERS: dict[str, Reader] = {"width": _width, "layers": _whole(1, 6)}
_UNSIZED = ("dlinear", "transfer", "support-adapter")
_RECIPE_READERS: dict[str, Reader] = {
    "epochs": _whole(1, 200),
    "patience": _whole(1, 200),
    "batch": _whole(2, 1024),
    "steps": _whole(1, 100_000),
    "rate": _rate,
}


def _recipes(name: str, value: Any) -> dict[str, dict[str, float]]:
    trainings = ("all", *TRAININGS)
    if not isinstance(value, Mapping) or not all(training in trainings for training in value):
        raise _refusal(name, f"a mapping from any of {', '.join(trainings)} to its changes", value)
    recipes = {}
    for training, changes in value.items():
        readers = _RECIPE_READERS | ({} if training in _UNSIZED else _SIZE_READERS)
        if not isinstance(changes, Mapping) or not all(key in readers for key in changes):
            raise _refusal(f"{name}.{training}", f"a mapping with any of {', '.join(readers)}", changes)
        recipes[training] = {key: readers[key](f"{name}.{training}.{key}", number) for key, number in changes.items()}
    return recipes


_READERS: dict[str, Reader] = {
    "horizons": _horizons,
    "split": _split,
    "lookback": _whole(16, MAX_STEPS),
    "block": _whole(1, 10_000_000),
    "seed": _whole(0, 2**31 - 1),
    "targets": _targets,
    "candidates": _whole(1, MAX_CHANNELS),
    "budget": _whole(1, 32),
    "training_origins": _whole(200, 20_000),
    "test_origins": _whole(32, 20_000),
    "gates": _flag,
    "models": _models,
    "shown_targets": _whole(1, 32),
    "shown_sources": _whole(2, 128),
    "windows": _whole(32, 4096),
    "donors": _whole(2, 64),
    "group_donors": _whole(0, 64),
    "top": _whole(1, 32),
    "scaled_inputs": _flag,
    "mlp": _flag,
    "mlp_seeds": _whole(1, 10),
    "transfer": _flag,
    "support": _flag,
    "support_seeds": _whole(1, 10),
    "support_lookback": _whole(16, MAX_STEPS),
    "stop_on": _stop_on,
    "recipes": _recipes,
}
