"""The settings in a name such as `timesfm-adapted@seeds=1,steps=10`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from stresscast_domain.errors import InvalidInputError
from stresscast_forecasters.foundation.roster import TRAINING_SEEDS, Budget, Model

PRECISIONS = ("auto", "float32", "bfloat16")
MAX_STEPS = 100_000


@dataclass(frozen=True)
class Settings:
    precision: str
    seeds: tuple[int, ...]
    budget: Budget

    def departures(self, model: Model) -> list[str]:
        counts = {"seeds": (len(self.seeds), len(TRAINING_SEEDS)), "steps": (self.budget.steps, model.budget.steps)}
        return [f"{key} {ours} (paper: {paper})" for key, (ours, paper) in counts.items() if ours != paper]


def read_settings(model: Model, given: Mapping[str, str], *, adapts: bool) -> Settings:
    known = ("precision", "seeds", "steps") if adapts else ("precision",)
    if unknown := [key for key in given if key not in known]:
        raise InvalidInputError(f"{model.title} has no setting {unknown[0]!r} here. Choose from: {', '.join(known)}.")
    precision = given.get("precision", "auto")
    if precision not in PRECISIONS:
        raise InvalidInputError(f"precision must be one of {', '.join(PRECISIONS)}; got {precision!r}.")
    seeds = _count(given, "seeds", len(TRAINING_SEEDS), most=len(TRAINING_SEEDS))
    steps = _count(given, "steps", model.budget.steps, most=MAX_STEPS)
    return Settings(precision, TRAINING_SEEDS[:seeds], replace(model.budget, steps=steps))


def _count(given: Mapping[str, str], key: str, default: int, most: int) -> int:
    text = given.get(key, str(default))
    if not (text.isdecimal() and 1 <= int(text) <= most):
        raise InvalidInputError(f"{key} must be a whole number from 1 to {most}; got {text!r}.")
    return int(text)
