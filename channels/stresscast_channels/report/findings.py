"""A study's results in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np

from stresscast_channels.measures.rankings import highest_spearman
from stresscast_channels.report.matrices import leading_sources, scores_of
from stresscast_domain.study import (
    Agreement,
    Estimate,
    Finding,
    HorizonStudy,
    Matrix,
    NeedScore,
    PolicyComparison,
    Related,
    SoftResult,
    Support,
    SupportGain,
    Transfer,
    Used,
    Useful,
)
from stresscast_domain.wording import counted, some_of

# From these shares of the highest ρ that their ties allow, two rankings are said to agree, and to agree in part.
_AGREES, _AGREES_IN_PART = 0.7, 0.3
_REPEATABLE = 0.5
_EXAMPLES = 3
_NOTABLE_GAIN = 10
# A smaller percentage prints as zero. Between copies of one channel it is rounding error, and earns no verdict.
_LEAST_GAIN = 0.005
# A forecast of some other window has a scaled MSE near 2. Far above that, it has left the range of the data.
_OUT_OF_RANGE = 20
# One-sided, like the lower end of the 95% intervals that decide the other findings.
_DRIFT_LEVEL = 0.025


def horizon_findings(study: HorizonStudy, targets: Sequence[str], sources: Sequence[str]) -> tuple[Finding, ...]:
    """Sentences on one horizon's results. `targets` and `sources` name the matrices' rows and columns."""
    primary = [matrix for matrix in study.matrices if matrix.loss == "mse"]
    return (
        Finding("related", _drift(study.related)),
        *(Finding("useful", text) for text in _useful(study.useful)),
        *(Finding("used", _used(used)) for used in study.used),
        *(Finding("agreement", text) for text in _agreement(study.agreement, primary)),
        *(Finding("agreement", text) for text in _first_choices(primary, targets, sources)),
        *(Finding("needed", _need(used, used.need, primary)) for used in study.used if used.need),
        *([Finding("transfer", _transfer(study.transfer))] if study.transfer else []),
        *([Finding("transfer", _soft(study.soft))] if study.soft else []),
        *([Finding("support", _support(study.support))] if study.support else []),
    )


def study_findings(horizons: Sequence[HorizonStudy], support: Sequence[SupportGain]) -> tuple[Finding, ...]:
    """Sentences on what holds across the horizons."""
    ridges = [study.useful.ridge for study in horizons]
    drifts = [_drifts_clearly(study.related) for study in horizons if study.related.drift_p_value is not None]
    own_best = sum(map(_own_is_best, ridges))
    wins = sum(ridge.adaptive_gain.value > _LEAST_GAIN for ridge in ridges)
    clear = sum(_is_clear(ridge.adaptive_gain) for ridge in ridges)
    of_all = f"of {counted(len(horizons), 'horizon')}"
    findings = []
    if drifts:
        at = f"At {sum(drifts)} of {counted(len(drifts), 'horizon')}"
        findings.append(Finding("related", f"{at}, the most related sources drift by clearly more than chance."))
    if len(horizons) == 1:
        policies = "With one horizon Adaptive and Shared are the same sources; name several to compare them."
    elif all(study.useful.overlap == 1 for study in horizons):
        policies = "Adaptive and Shared choose the same sources at every horizon."
    else:
        policies = f"Adaptive sources beat Shared at {wins} {of_all}, with an interval above zero at {clear or 'none'}."
    findings.append(Finding("useful", f"{policies} The targets' own histories alone beat both at {own_best} {of_all}."))
    for summary in support:
        if summary.calibration == "cross-fitted":
            text = (
                f"Over all horizons and seeds, cross-fitted support {_changes(summary.gain)} the frozen PatchTST. "
                "This interval resamples horizons and seeds, not the test period."
            )
            findings.append(Finding("support", text))
    return tuple(findings)


def _is_clear(gain: Estimate) -> bool:
    return gain.low > 0 and gain.value > _LEAST_GAIN


def _own_is_best(result: PolicyComparison) -> bool:
    return max(result.shared_over_own.value, result.adaptive_over_own.value) < -_LEAST_GAIN


def _changes(gain: Estimate) -> str:
    """A phrase that the name of the baseline completes."""
    if max(map(abs, (gain.value, gain.low, gain.high))) < _LEAST_GAIN:
        return "gives the same MSE as"
    doubt = ", which includes no change" if gain.low <= 0 <= gain.high else ""
    return f"gains {gain.value:+.2f}% (95% interval {gain.low:+.2f}% to {gain.high:+.2f}%{doubt}) over"


def _drifts_clearly(related: Related) -> bool:
    p_value = related.drift_p_value
    return p_value is not None and p_value <= _DRIFT_LEVEL and related.drifts[0].adjusted.value > 0


def _drift(related: Related) -> str:
    if related.offsets[-1] == 1:
        return "Horizon 1 has a single offset, so there is no drift to measure."
    if related.drift_p_value is None:
        return "With so few channels every neighbourhood holds all other channels, so it cannot drift."
    drift = related.drifts[0]
    adjusted = drift.adjusted
    verdict = "change" if _drifts_clearly(related) else "do not clearly change"
    chance = "p < 0.001" if related.drift_p_value < 0.001 else f"p = {related.drift_p_value:.3f}"
    return (
        f"From offset 1 to {related.offsets[-1]}, a channel's {drift.neighbours} most related sources {verdict} by "
        f"more than chance ({chance}). Adjusted drift is {adjusted.value:z.2f} (95% interval over channels "
        f"{adjusted.low:z.2f} to {adjusted.high:z.2f})."
    )


def _useful(useful: Useful) -> Iterator[str]:
    yield _comparison("ridge", useful.ridge)
    gain, rest = useful.ridge.adaptive_gain.value, useful.sensitivity.without_best_target
    if rest is not None and gain > _LEAST_GAIN and rest < gain / 2:
        share = "all" if rest <= 0 else "most"
        target = useful.sensitivity.best_target
        yield f"One target, {target}, supplies {share} of the Adaptive gain: without it the gain is {rest:+.2f}%."
    others = [*useful.sensitivity.subset_gains, *(cap.adaptive_gain for cap in useful.sensitivity.cap_gains)]
    if min(others) < -_LEAST_GAIN and max(others) > _LEAST_GAIN:
        yield f"With other targets or candidates that gain changes sign: {min(others):+.2f}% to {max(others):+.2f}%."
    if (gates := useful.gates) and useful.overlap < 1:
        yield (
            f"Using Adaptive only where it won in the past gains {gates.rolling_gain:+.2f}% by the rolling gate and "
            f"{gates.last_window_gain:+.2f}% by the last window; hindsight would gain {gates.hindsight_gain:.2f}%."
        )
    if useful.mlp:
        yield _comparison("MLP", useful.mlp)


def _comparison(predictor: str, result: PolicyComparison) -> str:
    verdict = (
        "Own history alone does better than either" if _own_is_best(result) else "Other channels give no clear gain"
    )
    best = max(result.by_target, key=lambda target: target.adaptive_over_own)
    if len(result.by_target) > 1 and best.adaptive_over_own >= _NOTABLE_GAIN:
        verdict += f" over all targets, though {best.target} gains {best.adaptive_over_own:.0f}%"
    if _is_clear(result.shared_over_own) or _is_clear(result.adaptive_over_own):
        verdict = "Other channels clearly improve on own history"
    return (
        f"With the {predictor}, Adaptive {_changes(result.adaptive_gain)} Shared. {verdict}: endpoint MSE "
        f"{result.own_mse:.3f} alone, {result.shared_mse:.3f} with Shared and {result.adaptive_mse:.3f} with Adaptive."
    )


def _used(used: Used) -> str:
    if not used.uses_other_channels:
        return f"Other channels are ignored by {_called(used.model)}: their importance is exactly zero."
    rises = {group.group: group.mse for group in used.groups}
    others = f", and replacing all other channels by {rises['all-others']:+.1f}%" if "all-others" in rises else ""
    text = f"For {_called(used.model)}, replacing a target's own history changes MSE by {rises['own']:+.1f}%{others}."
    if used.mse * rises["own"] / 100 > _OUT_OF_RANGE * max(1, used.mse):
        text += (
            " Such forecasts lie far outside the data, as when a model sets near-copies of a channel against each "
            "other, so these sizes do not measure what the channels tell."
        )
    check = used.reliability[0]
    weakest = min((rho for rho in (check.donor_halves, check.window_halves) if rho is not None), default=1.0)
    if round(weakest, 2) < _REPEATABLE:
        return f"{text} Its full ranking of single sources repeats poorly (split-half ρ = {weakest:.2f})."
    if check.time_blocks is not None and check.time_blocks < _AGREES_IN_PART:
        return f"{text} Its ranking of single sources changes over the test period (ρ = {check.time_blocks:.2f})."
    return text


def _called(model: str) -> str:
    return {"model": "your model", "oracle": "the oracle", "ridge": "the ridge", "mlp": "the MLP"}.get(model, model)


def _label(matrix: Matrix) -> str:
    if matrix.measure == "used":
        return f"used by {_called(matrix.key.removeprefix('used:'))}"
    return "truly needed" if matrix.measure == "needed" else matrix.measure


def _agreement(agreements: Sequence[Agreement], primary: Sequence[Matrix]) -> Iterator[str]:
    """A sentence for each ranking, on all that come before it."""
    labels = {matrix.key: _label(matrix) for matrix in primary if matrix.measure != "latent"}
    scores = {matrix.key: scores_of(matrix) for matrix in primary}
    for key, label in labels.items():
        by_level: tuple[list[str], ...] = ([], [], [])
        for pair in agreements:
            if pair.second == key and pair.first in labels and pair.spearman is not None:
                # Where few sources are needed, the rest tie at zero, and even the right ranking has a low ρ.
                highest = highest_spearman(scores[pair.first], scores[key]) or 1
                level = (pair.spearman >= _AGREES_IN_PART * highest) + (pair.spearman >= _AGREES * highest)
                ties = f", where ties allow {highest:.2f}" if round(highest, 2) < 1 else ""
                by_level[level].append(f"{labels[pair.first]} (ρ = {pair.spearman:z.2f}{ties})")
        verdicts = zip(("disagrees", "agrees only in part", "largely agrees"), by_level, strict=True)
        if parts := [f"{verdict} with what is {some_of(others)}" for verdict, others in verdicts if others]:
            yield f"The ranking of what is {label} {'; it '.join(parts)}."


def _first_choices(primary: Sequence[Matrix], targets: Sequence[str], sources: Sequence[str]) -> Iterator[str]:
    """The targets on which the measures name the most different first sources."""
    choices: list[dict[str, list[str]]] = [{} for _ in targets]
    for matrix in primary:
        for choice, best in zip(choices, leading_sources(matrix), strict=True):
            if matrix.measure != "latent" and best is not None:
                choice.setdefault(sources[best], []).append(_label(matrix))
    for row in sorted(range(len(targets)), key=lambda row: -len(choices[row]))[:_EXAMPLES]:
        if len(choices[row]) > 1:
            parts = (f"{source} is the most {some_of(labels)}" for source, labels in choices[row].items())
            yield f"For {targets[row]} over all leads, {'; '.join(parts)}."


def _need(used: Used, need: NeedScore, primary: Sequence[Matrix]) -> str:
    model = _called(used.model)
    if need.match is None or need.missed is None:
        (matrix,) = (matrix for matrix in primary if matrix.key == f"used:{used.model}")
        largest = f"replacing one raises the MSE of {model} by at most {np.nanmax(scores_of(matrix)):z.2f}%"
        verdict = largest if used.uses_other_channels else f"{model} uses none"
        return f"No other channel is truly needed at this horizon, and {verdict}."
    if used.model == "oracle":
        return f"Measured on these windows, the oracle itself scores {need.match:.2f}; the rest of 1 is sampling noise."
    excess = "" if need.excess is None else f", and {need.excess:.0%} of its reliance is not needed"
    return (
        f"The reliance of {model} matches the truth at {need.match:.2f} out of 1: "
        f"it misses {need.missed:.0%} of what is needed{excess}."
    )


def _transfer(transfer: Transfer) -> str:
    return (
        f"In iTransformer's last block, the horizon-adaptive mask {_changes(transfer.adaptive_gain)} the shared mask, "
        f"and {_changes(transfer.adaptive_over_dense)} no mask."
    )


def _soft(results: Sequence[SoftResult]) -> str:
    points = some_of([f"{result.advantage.value:+z.2f} for the {result.mechanism}" for result in results])
    clear = some_of([f"the {one.mechanism}" for one in results if _is_clear(one.advantage)] or ["none"])
    return f"The advantage over its matched control, in points of MSE, is {points}. It is clear for {clear}."


def _support(support: Support) -> str:
    gains = ", ".join(f"{result.gain:+.2f}% {result.calibration}" for result in support.calibrations)
    return f"Bounded support's gain over the frozen PatchTST (MSE {support.frozen_mse:.3f}) is {gains}."
