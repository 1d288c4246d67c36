"""The settings in a name such as `timesfm-adapted@seeds=1,steps=10`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from stresscast_domain.validation import Between, read_each
from stresscast_forecasters.foundation.roster import TRAINING_SEEDS, Budget, Model

_FROZEN: dict[str, Any] = {"precision": Literal["auto", "float32", "bfloat16"]}
_TRAINING = {"seeds": Annotated[int, Between(1, len(TRAINING_SEEDS))], "steps": Annotated[int, Between(1, 100_000)]}


@dataclass(frozen=True)
class Settings:
    """How a foundation model computes and, if it adapts, how long it trains."""

    precision: str
    seeds: tuple[int, ...]
    budget: Budget

    def departures(self, model: Model) -> list[str]:
        """Each way in which the training differs from the paper's, in words."""
        counts = {"seeds": (len(self.seeds), len(TRAINING_SEEDS)), "steps": (self.budget.steps, model.budget.steps)}
        return [f"{key} {ours} (paper: {paper})" for key, (ours, paper) in counts.items() if ours != paper]


def read_settings(model: Model, given: Mapping[str, str], *, adapts: bool) -> Settings:
    """Check the `key=value` settings of a name, and fill in the model's defaults. Only one that `adapts` trains."""
    values = read_each(_FROZEN | _TRAINING if adapts else _FROZEN, given, model.title, text=True)
    budget = replace(model.budget, steps=values.get("steps", model.budget.steps))
    return Settings(values.get("precision", "auto"), TRAINING_SEEDS[: values.get("seeds")], budget)
