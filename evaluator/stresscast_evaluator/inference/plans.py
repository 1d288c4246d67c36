"""Testing a locked plan's contrasts on each of its batches and on their pool (Table 3)."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from stresscast_domain.arrays import Floats, Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import ARMS, Layout
from stresscast_domain.plan import Contrast, Direction, Plan, Term
from stresscast_domain.selection import DEFAULT_LOSS, Selection
from stresscast_domain.wording import listed
from stresscast_evaluator.scope import Scope, lead_words, resolve
from stresscast_evaluator.scoring.losses import find_loss
from stresscast_evaluator.scoring.metrics import METRICS_BY_LOSS, Measure, Metric
from stresscast_evaluator.scoring.shocks import failed_mechanisms
from stresscast_evaluator.stats.replicates import Interval, estimate_mean, rounding_error, simple_sample
from stresscast_evaluator.stats.significance import holm, sign_flip_test, t_test

Verdict = Literal["supported", "opposite", "batch-limited", "not replicated", "not run"]

# Every submission has these, so a plan can be locked before anyone knows what its models will send.
PLAN_METRICS = ("oracle_distance", "mse", "smse", "expected_risk", "realized_loss")


@dataclass(frozen=True)
class ContrastTest:
    """A contrast in one batch or in the pool. One that has not run has no effect, and its p-values are 1."""

    name: str
    values: tuple[float, ...] = ()  # one per replicate
    effect: float | None = None
    interval: Interval | None = None
    # Whether the interval lies above zero (1), below it (-1) or neither (0), rounding error aside.
    sign: int = 0
    p_t: float = 1.0
    p_t_holm: float = 1.0
    p_sign_flip: float = 1.0
    p_sign_flip_holm: float = 1.0


@dataclass(frozen=True)
class ContrastResult:
    name: str
    description: str
    formula: str
    direction: Direction
    family: str
    verdict: Verdict
    missing: tuple[str, ...]  # models without scores in some batch
    batches: tuple[ContrastTest, ...]
    pool: ContrastTest
    failed: tuple[str, ...] = ()  # models that gave no answer to a task with a gap that one of their terms needs


@dataclass(frozen=True)
class PlanResult:
    plan: str
    sha256: str
    alpha: float
    # True if a batch is open: anyone could have seen its data before the plan was locked.
    reproduction: bool
    contrasts: tuple[ContrastResult, ...]


class _Values(NamedTuple):
    by_replicate: Floats
    rounding: float
    reliable: bool


def check_plan(plan: Plan, layouts: Mapping[str, Layout]) -> None:
    """Refuse a plan that names what its batches will not have. Any layout of a batch's suite will do."""
    for contrast in plan.contrasts:
        for batch, layout in layouts.items():
            _scopes(contrast, batch, layout)


def evaluate_plan(
    plan: Plan,
    layouts: Mapping[str, Layout],
    scores: Mapping[str, Mapping[str, Scores]],
    with_deciles: Container[tuple[str, str]] = (),
) -> PlanResult:
    """Evaluate with `scores[batch][model]`. Batches and models that have no scores yet may be left out.

    A contrast of pinball loss runs only on the `(batch, model)` pairs that are `with_deciles`.
    None runs on a mechanism that its model failed, since the scores there only stand in for forecasts.
    """
    by_batch = {batch.name: scores.get(batch.name, {}) if batch.name in layouts else {} for batch in plan.batches}

    def lacks(contrast: Contrast, batch: str, model: str) -> bool:
        metric = contrast_metric(contrast)
        has_levels = not metric.min_levels or (batch, model) in with_deciles
        return not (model in by_batch[batch] and has_levels and metric.is_in(by_batch[batch][model]))

    failures = {
        (batch, model): failed_mechanisms(own) for batch, models in by_batch.items() for model, own in models.items()
    }

    def fails(contrast: Contrast, batch: str, model: str) -> bool:
        failed = failures.get((batch, model), ())
        return any(model in term.models and term.mechanism in failed for term in contrast.terms)

    def can_run(contrast: Contrast, batch: str) -> bool:
        return not any(lacks(contrast, batch, model) or fails(contrast, batch, model) for model in contrast.models)

    measured = []
    for batch, models in by_batch.items():
        ready = [each for each in plan.contrasts if can_run(each, batch)]
        measured.append(_measure(ready, batch, layouts, models))
    tests: list[list[ContrastTest]] = []  # [contrast][batch, then the pool]
    for contrast in plan.contrasts:
        values = [by_contrast.get(contrast.name) for by_contrast in measured]
        named = zip([*by_batch, "pool"], [*values, _pool(values)], strict=True)
        tests.append([_test(name, each, contrast.direction) for name, each in named])

    for family in {contrast.family for contrast in plan.contrasts}:
        _correct([row for row, contrast in zip(tests, plan.contrasts, strict=True) if contrast.family == family])

    results = tuple(
        ContrastResult(
            name=contrast.name,
            description=contrast.description,
            formula=_formula(contrast),
            direction=contrast.direction,
            family=contrast.family,
            verdict=_verdict(batches, pool, contrast.direction, plan.alpha),
            missing=tuple(model for model in contrast.models if any(lacks(contrast, each, model) for each in by_batch)),
            batches=tuple(batches),
            pool=pool,
            failed=tuple(model for model in contrast.models if any(fails(contrast, each, model) for each in by_batch)),
        )
        for contrast, (*batches, pool) in zip(plan.contrasts, tests, strict=True)
    )
    return PlanResult(plan.name, plan.sha256, plan.alpha, any(batch.kind == "open" for batch in plan.batches), results)


def _scopes(contrast: Contrast, batch: str, layout: Layout) -> list[Scope]:
    try:
        if contrast.metric not in PLAN_METRICS:
            raise InvalidInputError(f"The metric must be one of {listed(PLAN_METRICS)}; got {contrast.metric!r}.")
        if contrast_metric(contrast).loss.name != contrast.loss:
            raise InvalidInputError(f"{contrast.metric} is always squared. Use realized_loss with another loss.")
        scopes = [resolve(layout, term_selection(term), longest=True) for term in contrast.terms]
        for scope in scopes:
            scope.check(Measure(contrast_metric(contrast), is_change=False))
    except InvalidInputError as error:
        raise InvalidInputError(f"Contrast {contrast.name!r} does not fit batch {batch!r}. {error}") from None
    return scopes


def contrast_metric(contrast: Contrast) -> Metric:
    """The metric whose change a contrast tests."""
    return METRICS_BY_LOSS[find_loss(contrast.loss)][contrast.metric]


def term_selection(term: Term) -> Selection:
    """The cell and leads that a term names."""
    return Selection(
        mechanisms=(term.mechanism,),
        origins=() if term.origin is None else (term.origin,),
        horizons=() if term.horizon is None else (term.horizon,),
        leads=term.leads,
    )


def _measure(
    ready: Sequence[Contrast], batch: str, layouts: Mapping[str, Layout], models: Mapping[str, Scores]
) -> dict[str, _Values]:
    """The values of the contrasts whose models are all scored, by name. Each model's metric is read once for them all.

    A plan sets each batch's seeds or pairs, so all its mechanisms have the same replicates.
    """
    scopes = {contrast.name: _scopes(contrast, batch, layouts[batch]) for contrast in ready}
    uses = defaultdict(list)  # (model, stored metric) -> the terms that read it
    for contrast in ready:
        for number, term in enumerate(contrast.terms):
            for model, metric in product(term.models, contrast_metric(contrast).stored):
                uses[model, metric].append((contrast.name, number, term))

    changes: dict[str, Floats] = {}
    sizes = {contrast.name: np.zeros((len(contrast.terms), len(ARMS))) for contrast in ready}
    for (model, metric), terms in uses.items():
        cells = models[model][metric]
        for name, number, term in terms:
            levels = term.weight / len(term.models) * scopes[name][number].shares(cells)[term.mechanism]
            changes[name] = changes.get(name, 0.0) + (levels[1] - levels[0])
            sizes[name][number] += np.abs(levels).mean(axis=-1)
    return {
        contrast.name: _Values(
            changes[contrast.name],
            rounding_error(float(sizes[contrast.name].max())),
            all(scope.is_reliable(contrast_metric(contrast)) for scope in scopes[contrast.name]),
        )
        for contrast in ready
    }


def _pool(batches: Sequence[_Values | None]) -> _Values | None:
    """Only the whole pool was locked, so part of one is not tested."""
    present = [batch for batch in batches if batch is not None]
    if len(present) < len(batches):
        return None
    values, roundings, reliable = zip(*present, strict=True)
    return _Values(np.concatenate(values), max(roundings), all(reliable))


def _test(name: str, values: _Values | None, direction: Direction) -> ContrastTest:
    if values is None:
        return ContrastTest(name)
    estimate, sample = estimate_mean(values.by_replicate), simple_sample(len(values.by_replicate))
    interval = sample.interval(estimate, values.reliable)
    p_t = t_test(estimate, sample, direction, values.rounding)
    return ContrastTest(
        name=name,
        values=tuple(values.by_replicate.tolist()),
        effect=float(estimate[0]),
        interval=interval,
        sign=0 if interval is None else interval.sign(values.rounding),
        p_t=1.0 if p_t is None else p_t,
        p_sign_flip=sign_flip_test(values.by_replicate, direction, values.rounding),
    )


def _correct(family: Sequence[list[ContrastTest]]) -> None:
    """Fill in Holm's p-values of `family[contrast][batch]`, within each batch and within the pool."""
    for column, tests in enumerate(zip(*family, strict=True)):
        by_t, by_sign_flip = holm([each.p_t for each in tests]), holm([each.p_sign_flip for each in tests])
        for row, p_t, p_sign_flip in zip(family, by_t, by_sign_flip, strict=True):
            row[column] = replace(row[column], p_t_holm=p_t, p_sign_flip_holm=p_sign_flip)


def _verdict(batches: Sequence[ContrastTest], pool: ContrastTest, direction: Direction, alpha: float) -> Verdict:
    if (pooled := pool.effect) is None:
        return "not run"
    if all(batch.p_t_holm < alpha and (batch.effect or 0.0) * pooled > 0 for batch in batches):
        return "supported"
    if direction != "two-sided" and all(batch.sign == (-1 if direction == "positive" else 1) for batch in batches):
        return "opposite"
    return "batch-limited" if pool.p_t_holm < alpha else "not replicated"


def terms_words(terms: Sequence[Term]) -> str:
    """The weighted sum of some terms, in words."""
    return " ".join(map(_term_words, terms)).removeprefix("+ ")


def _formula(contrast: Contrast) -> str:
    terms = terms_words(contrast.terms)
    relation = {"positive": ">", "negative": "<", "two-sided": "≠"}[contrast.direction]
    loss = "" if contrast.loss == DEFAULT_LOSS else f" under {contrast.loss} loss"
    return f"{terms} {relation} 0, where Δ is Shift minus Base in {contrast_metric(contrast).label}{loss}"


def _term_words(term: Term) -> str:
    words = [
        term.models[0] if len(term.models) == 1 else f"mean of {listed(term.models)}",
        term.mechanism,
        lead_words(*term.leads) if term.leads else "all leads",
    ]
    words += [f"{noun} {value}" for noun, value in (("horizon", term.horizon), ("origin", term.origin)) if value]
    factor = "" if abs(term.weight) == 1 else f"{abs(term.weight):g} "
    return f"{'−' if term.weight < 0 else '+'} {factor}Δ({'; '.join(words)})"
