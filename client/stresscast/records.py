"""Reports' and comparisons' figures as flat rows, for data frames and spreadsheets."""

from collections.abc import Iterable
from typing import Any

from stresscast_domain.layout import ARMS
from stresscast_evaluator.inference.choice import Choice
from stresscast_evaluator.reports.profiles import Profile
from stresscast_evaluator.reports.report import Attribution
from stresscast_evaluator.reports.sweeps import Sweep

_LAST_COLUMNS = ("replicates", "cells", "diagnosis", "sentence")


def mechanism_records(mechanisms: Iterable[Attribution]) -> list[dict[str, Any]]:
    """One flat row for each mechanism."""
    records = []
    for mechanism in mechanisms:
        record: dict[str, Any] = {"mechanism": mechanism.name}
        for name, value in vars(mechanism).items():
            if name.startswith("delta_") or name == "fraction":
                span = mechanism.intervals.get(name)
                record |= {name: value, f"{name}_low": span and span.low, f"{name}_high": span and span.high}
        for arm in ARMS:
            levels = vars(getattr(mechanism, arm)).items()
            record |= {f"{arm}_{name}": value for name, value in levels if isinstance(value, float)}
        record["intervals_reliable"] = all(span.reliable for span in mechanism.intervals.values())
        records.append(record | {name: getattr(mechanism, name) for name in _LAST_COLUMNS})
    return records


def strength_records(sweeps: Iterable[Sweep]) -> list[dict[str, Any]]:
    """A row for each point of each sweep."""
    return [
        {"sweep": sweep.name, "strength": point.strength, "size": point.size, "response": point.response}
        | {"breaking_point": sweep.breaking_point}
        | {name: value for name, value in record.items() if name != "mechanism"}
        for sweep in sweeps
        for point, record in zip(sweep.points, mechanism_records(sweep.points), strict=True)
    ]


def lead_records(profiles: Iterable[Profile]) -> list[dict[str, Any]]:
    """One flat row for each mechanism and lead."""
    records = []
    for profile in profiles:
        columns: dict[str, tuple[float, ...]] = {"lead": profile.leads}
        for name, curve in profile.change.items():
            columns[name] = curve.values
            if curve.low and curve.high:
                columns |= {f"{name}_low": curve.low, f"{name}_high": curve.high}
        for arm in ARMS:
            columns |= {f"{arm}_{name}": curve.values for name, curve in getattr(profile, arm).items()}
        labels = {"mechanism": profile.name, "horizon": profile.horizon}
        records += [labels | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return records


def difference_records(choice: Choice) -> list[dict[str, Any]]:
    """For the best model against each other one, a row overall and one for each condition."""
    return [
        {"model": pairing.model, "against": pairing.against, "stress": found.stress, "strength": found.strength}
        | {"error": found.error, "other_error": found.other_error, "difference": found.difference}
        | {f"difference_{end}": found.interval and getattr(found.interval, end) for end in ("low", "high")}
        | {"interval_reliable": found.interval and found.interval.reliable, "better": pairing.better(found)}
        | {"loss": choice.loss, "selection": choice.formula}
        for pairing in choice.pairings
        for found in (pairing.overall, *pairing.conditions)
    ]
