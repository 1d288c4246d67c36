"""Tests and bounds over a batch's models. A model is named by its name, `account/model` or a submission's id."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from stresscast_api.http.auth import ANALYSIS_TURN, Anyone
from stresscast_api.http.parameters import Name, Selected, Text
from stresscast_api.http.responses import answer
from stresscast_api.queries.visibility import UNDECLARED, Field
from stresscast_api.routes.leaderboards import WeightsText, field_of
from stresscast_api.service import Service, TheService
from stresscast_domain.arrays import Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_evaluator.inference.adaptation import AdaptationArms, AdaptationReport, adaptation_report
from stresscast_evaluator.inference.bounds import FractionBounds, fraction_bounds
from stresscast_evaluator.inference.comparison import ChangeChecks, Comparison, check_changes, compare
from stresscast_evaluator.inference.controls import OFFSETS, Controls, check_controls
from stresscast_evaluator.inference.omnibus import Omnibus, omnibus
from stresscast_evaluator.weights import parse_weights
from stresscast_store.submissions import Submission, oracle_name

router = APIRouter(prefix="/v1", tags=["inference"], dependencies=[ANALYSIS_TURN])

_MAX_MODELS = 50

Models = Annotated[list[Text] | None, Query(max_length=_MAX_MODELS, description="Omitted, it is every forecaster.")]


@router.get("/batches/{name}/compare", response_model=Comparison)
def compare_two_models(
    caller: Anyone,
    name: Name,
    first: Text,
    second: Text,
    selection: Selected,
    service: TheService,
    metric: Text = "oracle_distance",
    weights: WeightsText = None,
) -> Response:
    """The paired difference, first minus second."""
    field, layout = field_of(service, name, caller), service.stored.layout(name)
    one, other = field.find(first), field.find(second)
    return answer(
        compare(
            service.stored.scores(one),
            service.stored.scores(other),
            layout,
            selection,
            metric,
            weights=parse_weights(weights, layout) if weights else None,
            names=(field.label(one), field.label(other)),
            levels=(tuple(one.levels or ()), tuple(other.levels or ())),
        )
    )


@router.get("/batches/{name}/bounds", response_model=FractionBounds)
def bound_fractions(
    caller: Anyone,
    name: Name,
    selection: Selected,
    service: TheService,
    model: Models = None,
    margin: Annotated[float, Query(gt=0, lt=1)] = 0.1,
    by_origin: bool = False,
) -> Response:
    """Simultaneous one-sided 95% upper bounds on the fraction f."""
    scores = _scores(service, _chosen(field_of(service, name, caller), model))
    return answer(fraction_bounds(scores, service.stored.layout(name), selection, margin=margin, by_origin=by_origin))


@router.get("/batches/{name}/omnibus", response_model=Omnibus)
def run_omnibus_test(
    caller: Anyone, name: Name, selection: Selected, service: TheService, model: Models = None
) -> Response:
    """A sign-flip test of whether any model responds to any stress at any lead."""
    chosen = _chosen(field_of(service, name, caller), model)
    protocols = {label: entry.protocol or UNDECLARED for label, entry in chosen.items()}
    return answer(omnibus(_scores(service, chosen), protocols, service.stored.layout(name), selection))


@router.get("/batches/{name}/changes", response_model=ChangeChecks)
def check_each_change(
    caller: Anyone,
    name: Name,
    selection: Selected,
    service: TheService,
    model: Models = None,
    metric: Text = "delta_expected_risk",
) -> Response:
    """Each model's change from Base to Shift, tested against zero with Holm's correction."""
    scores = _scores(service, _chosen(field_of(service, name, caller), model))
    return answer(check_changes(scores, service.stored.layout(name), selection, metric))


@router.get("/batches/{name}/controls", response_model=Controls)
def check_the_controls(name: Name, service: TheService) -> Response:
    """Pass or fail for each control, on a batch of the `controls` suite."""
    field = field_of(service, name, None)
    if field.batch.suite != "controls":
        raise InvalidInputError(f"Batch {name!r} is of suite {field.batch.suite!r}, not `controls`.")
    offsets = {offset: service.stored.scores(field.find(oracle_name(offset))) for offset in OFFSETS}
    return answer(check_controls(_scores(service, _chosen(field, None)), offsets, service.stored.layout(name)))


@router.get("/batches/{name}/adaptation", response_model=AdaptationReport)
def report_adaptation(
    caller: Anyone, name: Name, selection: Selected, service: TheService, model: Models = None
) -> Response:
    """What adapting repaired, for each `NAME-adapted` whose `NAME` has run. `NAME-random` joins it if it has too."""
    field = field_of(service, name, caller)
    arms = {}
    for entry in [field.find(one) for one in model] if model else field.forecasters:
        family, adapted, settings = entry.model.partition("-adapted")
        if adapted and (zero_shot := field.lookup(family)):
            random = field.lookup(f"{family}-random{settings}")
            arms[family + settings] = AdaptationArms(
                service.stored.scores(zero_shot),
                service.stored.scores(entry),
                service.stored.scores(random) if random else None,
            )
    if not arms:
        raise InvalidInputError(f"Batch {name!r} has no scored pair of models such as `ttm` and `ttm-adapted`.")
    return answer(adaptation_report(arms, service.stored.layout(name), selection))


def _chosen(field: Field, names: list[str] | None) -> dict[str, Submission]:
    entries = [field.find(name) for name in names] if names else field.forecasters
    if not 0 < len(entries) <= _MAX_MODELS:
        raise InvalidInputError(
            f"This takes 1 to {_MAX_MODELS} scored models, and there are {len(entries)}: use `model`."
        )
    return {field.label(entry): entry for entry in entries}


def _scores(service: Service, entries: dict[str, Submission]) -> dict[str, Scores]:
    return {label: service.stored.scores(entry) for label, entry in entries.items()}
