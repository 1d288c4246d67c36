"""The five foundation models, frozen and adapted. Importing this package does not import torch."""

from collections.abc import Iterator, Mapping

from stresscast_domain.errors import UnavailableError
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_forecasters.foundation.families import FAMILIES, Family, extra_missing
from stresscast_forecasters.foundation.settings import read_settings
from stresscast_forecasters.interface import Forecaster, Reference, Workload

# How much longer TTM takes when its encoder is trained too.
FULL_TRAINING_COST = 5


def _reference(
    family: Family, name: str, point: PointKind, description: str, *, adapts: bool = False, pretrained: bool = True
) -> Reference:
    def load(given: Mapping[str, str]) -> Forecaster:
        settings = read_settings(family, given, adapts=adapts)
        if cause := extra_missing():
            raise UnavailableError(cause)
        from stresscast_forecasters.foundation.frozen import FrozenForecaster
        from stresscast_forecasters.foundation.loading import Source

        source = Source.of(family, settings.precision)
        if not adapts:
            return FrozenForecaster(source, point)
        from stresscast_forecasters.foundation.adaptation import AdaptedForecaster

        return AdaptedForecaster(source, settings, point, pretrained=pretrained)

    def estimate_seconds(given: Mapping[str, str], workload: Workload) -> float:
        if not adapts:
            return family.series_seconds * workload.contexts * workload.channels
        settings = read_settings(family, given, adapts=True)
        fits = workload.histories * len(workload.horizons) * len(settings.seeds)
        step_seconds = family.step_seconds * (1 if pretrained or family.uses_lora else FULL_TRAINING_COST)
        return fits * workload.channels * settings.budget.steps * step_seconds

    def reduction(given: Mapping[str, str]) -> str | None:
        departures = [*read_settings(family, given, adapts=adapts).departures(family), family.shortfall()]
        return ", ".join(filter(None, departures)) or None

    protocol: ModelProtocol = "adapted" if adapts else "frozen"
    return Reference(
        name, protocol, description, load, estimate_seconds, point, "gpu", family.unavailable, reduction, adapts
    )


def _references(family: Family) -> Iterator[Reference]:
    point: PointKind = "median" if family.has_quantiles else "mean"
    yield _reference(family, family.name, point, f"{family.title}, frozen. Its point is the {point}, as in the paper.")
    if family.has_quantiles:
        yield _reference(family, f"{family.name}-mean", "mean", f"{family.title}, frozen, with its mean as the point.")
    adapted = f"{family.title}, adapted to 64 windows of each history."
    yield _reference(family, f"{family.name}-adapted", point, adapted, adapts=True)
    random = f"{family.title} from random weights, on the same windows: the control for adaptation."
    yield _reference(family, f"{family.name}-random", point, random, adapts=True, pretrained=False)


REFERENCES = tuple(reference for family in FAMILIES.values() for reference in _references(family))
