"""Which reference rows a batch has, and what each declares. A service and a local run both follow this."""

from dataclasses import dataclass

import stresscast_generators as generators
from stresscast_domain.arrays import Tasks
from stresscast_domain.layout import ModelProtocol, PointKind
from stresscast_domain.references import oracle_name
from stresscast_domain.views import Source
from stresscast_evaluator.inference.controls import OFFSETS
from stresscast_forecasters import registry
from stresscast_forecasters.shipped import shipped_for


@dataclass(frozen=True)
class ReferenceRow:
    """A reference's row before it has forecasts. Its `source` says where they come from."""

    model: str
    source: Source
    protocol: ModelProtocol | None = None
    point: PointKind = "mean"
    reduction: str | None = None


def baseline_rows(suite: generators.Suite) -> list[ReferenceRow]:
    """The unranked rows: the oracle, the controls' offsets from it, and the informed forecaster where there is one."""
    rows = [ReferenceRow(oracle_name(offset), "oracle") for offset in (OFFSETS if suite.name == "controls" else (0.0,))]
    return rows + [ReferenceRow("informed", "informed")] * generators.has_informed_forecaster(suite)


def forecaster_row(name: str) -> ReferenceRow:
    """The row of a reference forecaster that is yet to run. A bad name or setting raises InvalidInputError."""
    choice = registry.parse(name)
    return ReferenceRow(choice.name, "forecaster", choice.reference.protocol, choice.reference.point, choice.reduction)


def shipped_rows(tasks: Tasks) -> list[ReferenceRow]:
    """The rows of the references whose forecasts of these tasks ship with Stresscast."""
    described = (forecaster.description for forecaster in shipped_for(tasks).values())
    return [ReferenceRow(one.name, "shipped", one.protocol, one.point, one.reduction) for one in described]
