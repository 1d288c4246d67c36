"""The settings in a name such as `timesfm-adapted@seeds=1,steps=10`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from stresscast_domain.validation import Between, read_each
from stresscast_forecasters.foundation.families import TRAINING_SEEDS, Budget, Family

_FROZEN: dict[str, Any] = {"precision": Literal["auto", "float32", "bfloat16"]}
_TRAINING = {"seeds": Annotated[int, Between(1, len(TRAINING_SEEDS))], "steps": Annotated[int, Between(1, 100_000)]}


@dataclass(frozen=True)
class FoundationSettings:
    """How a foundation model computes and, if it adapts, how long it trains."""

    precision: str
    seeds: tuple[int, ...]
    budget: Budget

    def departures(self, family: Family) -> list[str]:
        """Each way in which the training differs from the paper's, in words."""
        counts = {"seeds": (len(self.seeds), len(TRAINING_SEEDS)), "steps": (self.budget.steps, family.budget.steps)}
        return [f"{key} {ours} (paper: {paper})" for key, (ours, paper) in counts.items() if ours != paper]


def read_settings(family: Family, given: Mapping[str, str], *, adapts: bool) -> FoundationSettings:
    """Check the `key=value` settings of a name, and fill in the model's defaults. Only one that `adapts` trains."""
    values = read_each(_FROZEN | _TRAINING if adapts else _FROZEN, given, family.title, text=True)
    budget = replace(family.budget, steps=values.get("steps", family.budget.steps))
    return FoundationSettings(values.get("precision", "auto"), TRAINING_SEEDS[: values.get("seeds")], budget)
