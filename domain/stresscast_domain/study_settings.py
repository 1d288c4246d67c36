"""A study's settings, and how they are read from JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, StrictBool

from stresscast_domain.validation import Between, Entries, Must, read, read_each
from stresscast_domain.wording import refuse_unknown

NETWORKS = ("mlp", "dlinear", "patchtst", "timesnet", "itransformer", "timemixer")
MODELS = ("ridge", *NETWORKS)
# What a study can train: the networks, the masks, the soft mechanisms, and the two stages of bounded support.
TRAININGS = (*NETWORKS, "transfer", "soft-head", "soft-attention", "support-base", "support-adapter")
RESERVED_MODEL_NAMES = (*MODELS, "oracle")
MIN_LOOKBACK = 16
MAX_HORIZONS = 8
MAX_STEPS = 2048
MAX_CHANNELS = 2000


def _as_list(value: Any) -> Any:
    """A single value stands for a list of one."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple) else [value]


def _is_split(parts: tuple[float, ...]) -> bool:
    are_shares = math.isclose(sum(parts), 1) and min(parts[0], parts[2]) >= 0.01
    return parts[0] > 0 and parts[2] > 0 and (are_shares or all(part.is_integer() for part in parts))


_ONE_OR_MORE = BeforeValidator(_as_list)
_ONCE_EACH = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
_Horizons = Annotated[
    tuple[Annotated[int, Between(1, MAX_STEPS)], ...],
    Entries(1, MAX_HORIZONS),
    _ONE_OR_MORE,
    Must(f"1 to {MAX_HORIZONS} whole numbers from 1 to {MAX_STEPS:,}"),
    AfterValidator(lambda horizons: tuple(sorted(set(horizons)))),
]
_Split = Annotated[
    tuple[Annotated[float, Between(0, 1e12)], ...],
    Entries(3, 3),
    Must("the training, validation and test rows, such as 8640,2880,2880, or three shares that sum to 1", _is_split),
    AfterValidator(lambda parts: parts if parts[0] < 1 else tuple(map(int, parts))),
]
_ChannelCount = Annotated[int, Between(1, MAX_CHANNELS)]
_Targets = Annotated[
    Annotated[tuple[str, ...], Entries(1, MAX_CHANNELS), _ONE_OR_MORE, _ONCE_EACH] | _ChannelCount,
    Must(f"channel names, or a count from 1 to {MAX_CHANNELS:,}"),
]
_Names = Annotated[tuple[str, ...], Entries(0, MAX_CHANNELS), _ONE_OR_MORE, _ONCE_EACH, Must("channel names")]
_Models = Annotated[
    tuple[str, ...],
    Entries(0, 1000),
    _ONE_OR_MORE,
    _ONCE_EACH,
    Must(f"any of {', '.join(MODELS)}", frozenset(MODELS).issuperset),
]
_RECIPE = {
    "epochs": Annotated[int, Between(1, 200)],
    "patience": Annotated[int, Between(1, 200)],
    "batch": Annotated[int, Between(2, 1024)],
    "steps": Annotated[int, Between(1, 100_000)],
    "rate": Annotated[float, Between(0, 1), Must("a number above 0 and at most 1", bool)],
}
_SIZES = {
    "width": Annotated[int, Between(16, 512), Must("a multiple of 16 up to 512", lambda width: width % 16 == 0)],
    "layers": Annotated[int, Between(1, 6)],
}
_UNSIZED = ("dlinear", "transfer", "soft-head", "soft-attention", "support-adapter")


@dataclass(frozen=True)
class StudySettings:
    """docs/channels.md explains each. Build one with `from_mapping`, which checks every value."""

    horizons: _Horizons = (96, 192, 336, 720)
    split: _Split = (0.7, 0.1, 0.2)  # rows, or shares that sum to 1 or 100
    lookback: Annotated[int, Between(MIN_LOOKBACK, MAX_STEPS)] = 96
    block: Annotated[int, Between(1, 10_000_000)] | None = None
    seed: Annotated[int, Between(0, 2**31 - 1)] = 2026

    targets: _Targets | None = None
    known_ahead: _Names | None = None
    candidates: _ChannelCount | None = None
    budget: Annotated[int, Between(1, 32)] | None = None
    training_origins: Annotated[int, Between(200, 20_000)] = 5000
    test_origins: Annotated[int, Between(32, 20_000)] = 3000
    gates: StrictBool = True

    models: _Models = ("ridge",)
    shown_targets: Annotated[int, Between(1, 32)] | None = None
    shown_sources: Annotated[int, Between(2, 128)] = 64
    windows: Annotated[int, Between(32, 4096)] = 512
    donors: Annotated[int, Between(2, 64)] = 16
    group_donors: Annotated[int, Between(0, 64)] = 4
    top: Annotated[int, Between(1, 32)] = 5
    scaled_inputs: StrictBool = False

    mlp: StrictBool = False
    mlp_seeds: Annotated[int, Between(1, 10)] = 3
    transfer: StrictBool = False
    soft: StrictBool = False
    support: StrictBool = False
    support_seeds: Annotated[int, Between(1, 10)] = 5
    support_lookback: Annotated[int, Between(16, MAX_STEPS)] = 512
    stop_on: Literal["training", "validation"] = "training"
    recipes: Annotated[dict[str, dict[str, Any]], Must("a mapping from trainings to their changes")] = field(
        default_factory=dict
    )

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any]) -> Self:
        """Settings from JSON values. A missing or null setting takes its default."""
        shapes = {setting.name: setting.type for setting in fields(cls)}
        given = read(dict, mapping, "The settings")
        given = {name: value for name, value in given.items() if value is not None or name not in shapes}
        settings = cls(**read_each(shapes, given, "A study", "The setting "))
        for training, changes in settings.recipes.items():
            refuse_unknown(training, ("all", *TRAININGS), "training", "The setting recipes")
            place = f"The setting recipes.{training}"
            changes.update(read_each(_RECIPE | ({} if training in _UNSIZED else _SIZES), changes, place, f"{place}."))
        return settings

    @property
    def networks(self) -> tuple[str, ...]:
        """The reference networks that are trained on the data."""
        wanted = {*self.models, *(["itransformer"] if self.transfer or self.soft else [])}
        return tuple(name for name in NETWORKS if name in wanted)

    @property
    def needs_torch(self) -> bool:
        """Whether the study trains any network."""
        return bool(self.networks) or self.mlp or self.support
