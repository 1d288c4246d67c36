"""What adapting a pretrained model repaired (Table 21)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stresscast_domain.arrays import Floats, Scores
from stresscast_domain.errors import InvalidInputError
from stresscast_domain.layout import Layout
from stresscast_domain.selection import DEFAULT_LOSS, Selection
from stresscast_evaluator.reports.diagnosis import moves, percent
from stresscast_evaluator.reports.report import Levels, build_report
from stresscast_evaluator.scope import EVERYTHING, Scope, resolve
from stresscast_evaluator.scoring.metrics import METRICS, distance_name
from stresscast_evaluator.stats.replicates import CONFIDENCE, Interval, Replicates, rounding_error
from stresscast_evaluator.stats.robust import RobustSummary, summarise_robustly
from stresscast_evaluator.stats.significance import holm, sign_flip_test


@dataclass(frozen=True, eq=False)
class AdaptationScores:
    """One model's scores on one batch. `random` is its architecture trained from scratch on the same budget."""

    zero_shot: Scores
    adapted: Scores
    random: Scores | None = None


@dataclass(frozen=True, kw_only=True)
class Repair:
    """Changes are adapted minus zero-shot. Coverage and crossing are in the levels `zero_shot` and `adapted`."""

    model: str
    sentence: str = ""
    zero_shot: Levels
    adapted: Levels
    random: Levels | None
    # Of the MSE of each task at each horizon, for `zero_shot`, `adapted` and, if it has run, `random`.
    errors: dict[str, RobustSummary]
    delta_mse: float
    delta_oracle_distance: float
    repair: float | None  # (zero-shot − adapted) / zero-shot, of MSE
    # The fall in oracle distance over the fall in MSE. Adapting cannot change environmental risk, so this
    # differs from 1 only by the luck of the realized futures. None unless MSE clearly falls.
    distance_share: float | None
    intervals: dict[str, Interval]
    p_value: float  # two-sided sign-flip test of the change in MSE
    p_holm: float = 1.0


@dataclass(frozen=True)
class AdaptationReport:
    formula: str
    rows: tuple[Repair, ...]


def adaptation_report(
    models: Mapping[str, AdaptationScores], layout: Layout, selection: Selection = EVERYTHING
) -> AdaptationReport:
    """Each model's repair, paired by replicate, with Holm's correction over the models."""
    scope = resolve(layout, selection)
    if selection.loss != DEFAULT_LOSS:
        raise InvalidInputError(f"Repair is measured in MSE, so it takes no other loss; got {selection.loss!r}.")
    repairs = [_repair(model, variants, layout, selection, scope) for model, variants in models.items()]
    rows = tuple(
        replace(row, p_holm=p_holm, sentence=_sentence(row, p_holm, distance_name(scope.has_oracle)))
        for row, p_holm in zip(repairs, holm([row.p_value for row in repairs]), strict=True)
    )
    formula = f"Repair is (zero-shot − adapted) / zero-shot, of mean MSE ({scope.arm_words}) over {scope.words}."
    return AdaptationReport(formula, rows)


def _repair(model: str, variants: AdaptationScores, layout: Layout, selection: Selection, scope: Scope) -> Repair:
    replicates = Replicates(scope.mechanisms)
    sample, arm_weights = replicates.sample(scope.names), scope.arm_weights(is_change=False)
    mse, distance = METRICS["mse"], METRICS["oracle_distance"]
    present = {name: scores for name, scores in vars(variants).items() if scores is not None}
    for name, scores in present.items():
        scope.require(mse, scores, f"The {name.replace('_', '-')} variant of {model!r}")
    read = {name: _read_mse(scores, scope) for name, scores in present.items()}
    (zero_shot, _), (adapted, _) = read["zero_shot"], read["adapted"]
    before, after = (arm_weights @ replicates.estimate(shares) for shares in (zero_shot, adapted))
    distance_before, distance_after = (
        arm_weights @ replicates.estimate(scope.read_shares(scores, distance))
        for scores in (variants.zero_shot, variants.adapted)
    )
    changes = {name: arm_weights @ (adapted[name] - zero_shot[name]) for name in scope.names}
    change, distance_change = after - before, distance_after - distance_before
    rounding = rounding_error(float(before[0]))
    reliable = scope.is_reliable(mse)
    found = {
        "delta_mse": sample.interval(change, reliable),
        "delta_oracle_distance": sample.interval(distance_change),
        "repair": sample.ratio_interval(-change, before, reliable),
    }
    intervals = {name: interval for name, interval in found.items() if interval}
    falls = "delta_mse" in intervals and intervals["delta_mse"].sign(rounding) < 0
    return Repair(
        model=model,
        zero_shot=build_report(variants.zero_shot, layout, selection).summary,
        adapted=build_report(variants.adapted, layout, selection).summary,
        random=None if variants.random is None else build_report(variants.random, layout, selection).summary,
        errors={name: summary for name, (_, summary) in read.items()},
        delta_mse=float(change[0]),
        delta_oracle_distance=float(distance_change[0]),
        repair=float(-change[0] / before[0]) if before[0] > 0 else None,
        distance_share=float(distance_change[0] / change[0]) if falls else None,
        intervals=intervals,
        p_value=sign_flip_test(_by_seed(changes, replicates), rounding=rounding / sample.size),
    )


def _read_mse(scores: Scores, scope: Scope) -> tuple[dict[str, Floats], RobustSummary]:
    """Each mechanism's shares of the mean, and a summary over tasks, from one load."""
    cells, errors = scores["mse"], []
    for part in scope.parts:
        by_task = cells[part.cell][..., part.leads[0] - 1 : part.leads[-1]].mean(axis=-1)
        errors.append(by_task[list(scope.arms)][..., part.origins].ravel())
    return scope.shares(cells), summarise_robustly(np.concatenate(errors))


def _by_seed(changes: Mapping[str, Floats], replicates: Replicates) -> Floats:
    """Each replicate's share of the change in MSE. A seed's mechanisms are added up, so they flip together."""
    shares = np.zeros(replicates.width)
    for mechanism, own in changes.items():
        shares[replicates.columns[mechanism]] += own / len(own)
    return shares[1:]


def _sentence(row: Repair, p_holm: float, distance: str) -> str:
    test = f"sign-flip p = {p_holm:.2g} after Holm's correction"
    if row.repair is None or p_holm >= 1 - CONFIDENCE:
        effect = f"The test cannot tell whether adaptation changes MSE ({row.delta_mse:+.3g}; {test})."
    else:
        effect = f"Adaptation {'lowers' if row.repair > 0 else 'raises'} MSE by {abs(row.repair):.1%} ({test})."
    movement = moves(
        row.delta_oracle_distance, row.intervals.get("delta_oracle_distance"), rounding_error(row.zero_shot.mse)
    )
    share = "" if row.distance_share is None else f", which is {percent(row.distance_share)} of the fall in MSE"
    sentences = [effect, f"{distance.capitalize()} {movement}{share}."]
    for name in ("coverage", "crossing_lead"):
        before, after = getattr(row.zero_shot, name), getattr(row.adapted, name)
        if before is not None and after is not None:
            sentences.append(f"The {METRICS[name].label} goes from {before:.1%} to {after:.1%}.")
    if (random := row.errors.get("random")) and random.top_share is not None:
        sentences.append(
            f"Trained from random weights, its MSE has a mean of {random.mean:.3g} and a median of "
            f"{random.median:.3g}, and the worst 1% of forecasts make {random.top_share:.0%} of it."
        )
    return " ".join(sentences)
