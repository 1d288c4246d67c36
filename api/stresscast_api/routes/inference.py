"""Tests and bounds over a batch's models. A model is named by its name, `account/model` or a submission's id."""

from typing import Annotated

from fastapi import Query

from stresscast_api.http.auth import Anyone
from stresscast_api.http.parameters import Name, Selected, Text, WeightsText
from stresscast_api.http.routing import api_router
from stresscast_api.queries.inference import MAX_MODELS, Inference
from stresscast_evaluator.inference.adaptation import AdaptationReport
from stresscast_evaluator.inference.bounds import BoundMethod, FractionBounds
from stresscast_evaluator.inference.comparison import ChangeChecks, PairedComparison
from stresscast_evaluator.inference.controls import Controls
from stresscast_evaluator.inference.omnibus import Omnibus

router = api_router("inference")

Models = Annotated[
    list[Text] | None,
    Query(max_length=MAX_MODELS, description="Omitted, it is the reference forecasters and your own."),
]


@router.get("/batches/{name}/compare")
def compare_two_models(
    viewer: Anyone,
    name: Name,
    first: Text,
    second: Text,
    selection: Selected,
    metric: Text = "oracle_distance",
    weights: WeightsText = None,
) -> PairedComparison:
    """The paired difference, first minus second."""
    return Inference(viewer, name).compare(first, second, selection, metric, weights)


@router.get("/batches/{name}/bounds")
def bound_fractions(
    viewer: Anyone,
    name: Name,
    selection: Selected,
    model: Models = None,
    margin: Annotated[float, Query(gt=0, lt=1)] = 0.1,
    by_origin: bool = False,
    method: BoundMethod = "fieller",
) -> FractionBounds:
    """Simultaneous one-sided 95% upper bounds on the fraction f."""
    return Inference(viewer, name).bounds(model or (), selection, margin=margin, by_origin=by_origin, method=method)


@router.get("/batches/{name}/omnibus")
def run_omnibus_test(viewer: Anyone, name: Name, selection: Selected, model: Models = None) -> Omnibus:
    """A sign-flip test of whether any model responds to any stress at any lead."""
    return Inference(viewer, name).omnibus(model or (), selection)


@router.get("/batches/{name}/changes")
def check_each_change(
    viewer: Anyone, name: Name, selection: Selected, model: Models = None, metric: Text = "delta_expected_risk"
) -> ChangeChecks:
    """Each model's change from Base to Shift, tested against zero with Holm's correction."""
    return Inference(viewer, name).changes(model or (), selection, metric)


@router.get("/batches/{name}/controls")
def check_the_controls(viewer: Anyone, name: Name) -> Controls:
    """Pass or fail for each control, on a batch of the `controls` suite."""
    return Inference(viewer, name, public=True).controls()


@router.get("/batches/{name}/adaptation")
def report_adaptation(viewer: Anyone, name: Name, selection: Selected, model: Models = None) -> AdaptationReport:
    """What adapting repaired, for each `NAME-adapted` whose `NAME` has run. `NAME-random` joins it if it has too."""
    return Inference(viewer, name).adaptation(model or (), selection)
