"""The paper's networks and training recipes (Appendices A.3, A.4, C.4, F, G and M), with a study's changes."""

from dataclasses import asdict, dataclass, replace

from stresscast_domain.errors import TooLargeError
from stresscast_domain.study_settings import StudySettings
from stresscast_forecasters.trained import configs
from stresscast_forecasters.trained.recipe import Recipe, decay, one_cycle


@dataclass(frozen=True)
class MlpConfig(configs.Config):
    """The size of the perceptron's hidden layers."""

    width: int = 128
    layers: int = 2


_BACKBONE = Recipe(
    1e-4, batch_size=32, epochs=30, patience=6, schedule=decay(0.5, hold=5, every=5), max_gradient_norm=1
)
_SUPPORT = Recipe(1e-4, 64, epochs=20, patience=5, weight_decay=1e-4, max_gradient_norm=1, precision="bfloat16")
_SOFT = replace(_BACKBONE, learning_rate=2e-3, epochs=12, patience=4, schedule=decay(1), weight_decay=1e-4)
_RECIPES = {
    "mlp": Recipe(1e-3, batch_size=256, epochs=40, patience=6, schedule=decay(1), weight_decay=1e-4),
    "dlinear": replace(_BACKBONE, learning_rate=5e-3),
    "patchtst": replace(_BACKBONE, schedule=decay(0.9, hold=2)),
    "timesnet": _BACKBONE,
    "itransformer": _BACKBONE,
    "timemixer": replace(_BACKBONE, learning_rate=1e-3, epochs=20, patience=5),
    "transfer": replace(_BACKBONE, epochs=8, patience=3, schedule=decay(1), weight_decay=1e-4),
    "soft-head": _SOFT,
    "soft-attention": replace(_SOFT, epochs=15, patience=5),
    "support-base": _SUPPORT,
    "support-adapter": replace(_SUPPORT, learning_rate=3e-4, epochs=12),
}
_CONFIGS: dict[str, configs.Config] = {
    "mlp": MlpConfig(),
    "dlinear": configs.DLinearConfig(),
    "patchtst": configs.PatchTSTConfig(width=128, feedforward=256, heads=16, layers=3, dropout=0.2, head_dropout=0),
    "timesnet": configs.TimesNetConfig(width=32, feedforward=64, layers=2),
    "itransformer": configs.ITransformerConfig(width=512, feedforward=512, heads=8, layers=3),
    "timemixer": configs.TimeMixerConfig(width=32, feedforward=32, layers=2, halvings=3, cross_channel=True),
    "support-base": configs.PatchTSTConfig(width=128, feedforward=256, heads=4, layers=3),
}
_RECIPE_FIELDS = {
    "epochs": "epochs",
    "patience": "patience",
    "batch": "batch_size",
    "steps": "max_batches",
    "rate": "learning_rate",
}
# The paper trains on smaller batches where channels are many.
_MANY_CHANNELS, _SMALL_BATCH = 128, 16
# Its kernels grow with the square of the width, to gigabytes beyond this.
_WIDEST_TIMESNET = 256


def changes_to(training: str, settings: StudySettings) -> dict[str, float]:
    """The user's changes to one recipe: its own, over those for all."""
    return settings.recipes.get("all", {}) | settings.recipes.get(training, {})


def recipe_for(training: str, settings: StudySettings, channels: int) -> Recipe:
    """The named recipe for this many channels, with the user's changes."""
    recipe = _RECIPES[training]
    if channels > _MANY_CHANNELS and training != "mlp":
        recipe = replace(recipe, batch_size=_SMALL_BATCH)
    changes = changes_to(training, settings)
    recipe = replace(recipe, **{field: changes[key] for key, field in _RECIPE_FIELDS.items() if key in changes})  # type: ignore[arg-type]
    return replace(recipe, schedule=one_cycle(recipe.epochs)) if training.startswith("support") else recipe


def config_for(training: str, settings: StudySettings) -> configs.Config:
    """The named network's configuration with the user's changes. A new width scales the feed-forward layers."""
    config = _CONFIGS[training]
    sizes = asdict(config)
    changes = {key: int(value) for key, value in changes_to(training, settings).items() if key in sizes}
    if training == "timesnet" and changes.get("width", 0) > _WIDEST_TIMESNET:
        raise TooLargeError(f"The width of timesnet must be at most {_WIDEST_TIMESNET}; got {changes['width']}.")
    if "width" in changes and "feedforward" in sizes:
        changes["feedforward"] = sizes["feedforward"] * changes["width"] // sizes["width"]
    return replace(config, **changes)
