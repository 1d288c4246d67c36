"""Which of several models to choose, by how much, and under which stress the answer changes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from stresscast_domain.wording import some_of
from stresscast_evaluator.inference.pairing import LEAST_DIFFERENCE, ErrorDifference, Paired, Pairing
from stresscast_evaluator.reports.printing import paragraphs
from stresscast_evaluator.reports.sweep_wording import number
from stresscast_evaluator.reports.wording import size
from stresscast_evaluator.stats.replicates import Interval


@dataclass(frozen=True)
class Standing:
    """One model's overall error. `excess` is how far that lies above the best possible, as a share of it."""

    model: str
    error: float | None
    excess: float | None
    failed: tuple[str, ...]  # the stresses under which it gave no answer


@dataclass(frozen=True)
class StressChoice:
    """One stress or Base, with all its strengths."""

    stress: str
    # At each strength, the best model against its strongest rival there.
    differences: tuple[ErrorDifference, ...]
    # At each strength, the model that is clearly better, if any.
    winners: tuple[str | None, ...]
    verdict: str  # those in words
    changes_answer: bool


@dataclass(frozen=True)
class Choice:
    """A comparison's figures. `best` has the lowest overall error, and `is_clear` if it beats every other clearly."""

    best: str
    is_clear: bool
    headline: str
    remarks: tuple[str, ...]
    standings: tuple[Standing, ...]  # best first
    pairings: tuple[Pairing, ...]  # the best against each other model, in that order
    stresses: tuple[StressChoice, ...]
    loss: str
    formula: str

    def __repr__(self) -> str:
        return paragraphs([self.headline, *self.remarks])


def choose(paired: Paired) -> Choice:
    """Compare the model with the lowest overall error with each of the others."""
    floor, names = paired.best_possible(), list(paired.models)
    failures = {name: _failed_stresses(paired, name) for name in names}
    errors = {name: paired.error(name) for name in names}
    names.sort(key=lambda name: (errors[name] or 0.0, len(failures[name])))
    standings = [
        Standing(name, error, max(error / floor - 1, 0.0) if floor and error else None, failures[name])
        for name, error in zip(names, map(errors.get, names), strict=True)
    ]
    best, pairings = names[0], [paired.pair(names[0], other) for other in names[1:]]
    by_condition = zip(*(pairing.conditions for pairing in pairings), strict=True)
    stresses = [
        _stress_choice(stress, list(points), best, names[1:])
        for stress, points in groupby(by_condition, lambda differences: differences[0].stress)
    ]
    unbeaten = [pairing for pairing in pairings if pairing.overall.sign() >= 0]
    scope, measure = paired.scope, measure_words(paired)
    formula = f"Mean {measure} ({scope.arm_words}) over {scope.words}."
    if paired.is_unstressed:
        formula, measure = f"{formula} Overall figures are of the twin without stress.", f"{measure} on the twin"
    elif paired.leaves_out_failures:
        formula += " Overall figures leave out what a model failed."
    return Choice(
        best=best,
        is_clear=not unbeaten,
        headline=_headline((unbeaten or pairings)[0], measure),
        remarks=tuple(_remarks(standings, stresses, is_clear=not unbeaten)),
        standings=tuple(standings),
        pairings=tuple(pairings),
        stresses=tuple(stresses),
        loss=scope.loss.name,
        formula=formula,
    )


def measure_words(paired: Paired) -> str:
    """What is compared, such as "expected squared error"."""
    loss = paired.scope.loss
    return f"{'expected ' * paired.scope.has_oracle}{loss.name} {'loss' if loss.of_quantiles else 'error'}"


def signed(share: float) -> str:
    """A difference as a percentage with its sign."""
    if abs(share) < 0.0005:
        return "0%"
    return ("+" if share > 0 else "-") + size(max(abs(share), 0.001))


def interval_words(interval: Interval, joint: str = " to ") -> str:
    """An interval of a difference."""
    return f"{signed(interval.low)}{joint}{signed(interval.high)}"


def _failed_stresses(paired: Paired, model: str) -> tuple[str, ...]:
    failed = (one for one in paired.scope.mechanisms if one.name in paired.models[model].failed)
    return tuple(dict.fromkeys(one.sweep or one.name for one in failed)) if paired.leaves_out_failures else ()


def _stress_choice(
    stress: str, points: Sequence[Sequence[ErrorDifference]], best: str, rivals: Sequence[str]
) -> StressChoice:
    differences, winners = [], []
    for against_each in points:
        # The rival that does best against it: by the verdict first, and then by error.
        rival, found = min(
            zip(rivals, against_each, strict=True),
            key=lambda pair: (-pair[1].sign(), pair[1].other_error is None, pair[1].other_error or 0.0),
        )
        differences.append(found)
        winners.append({1: rival, -1: best}.get(found.sign()))
    runs = []
    for winner, run in groupby(zip(winners, differences, strict=True), lambda pair: pair[0]):
        strengths = [difference.strength for _, difference in run]
        ends = dict.fromkeys(number(at) for at in (strengths[0], strengths[-1]) if at is not None)
        if winner is not None:
            runs.append(winner if len(strengths) == len(points) else f"{winner} at {' to '.join(ends)}")
    changes = any(winner not in (None, best) for winner in winners)
    return StressChoice(stress, tuple(differences), tuple(winners), "; ".join(runs), changes)


def _headline(pairing: Pairing, measure: str) -> str:
    best, rival, found = pairing.model, pairing.against, pairing.overall
    if found.difference is None:
        return "No overall figure: under each selected stress, some model gives no forecast."
    if abs(found.difference) <= LEAST_DIFFERENCE:
        return f"No choice to make: {best} and {rival} have the same {measure}."
    gap = f"is {size(-found.difference)} below that of {rival}"
    if found.interval is None:
        return f"No clear choice: one replicate gives no interval. The {measure} of {best} {gap}."
    doubt = "" if found.interval.reliable else ", unreliable under this noise"
    if found.sign():
        least, most = size(-found.interval.high), size(-found.interval.low)
        return f"Choose {best}: its {measure} {gap} (95% interval {least} to {most}{doubt})."
    sides = f"{size(-found.interval.low)} below to {size(found.interval.high)} above"
    return f"No clear choice: the {measure} of {best} {gap} (95% interval {sides}{doubt})."


def _remarks(standings: Sequence[Standing], stresses: Sequence[StressChoice], is_clear: bool) -> Iterable[str]:
    wins = {one.model: [each for each in stresses if one.model in each.winners] for one in standings}
    if is_clear:
        changes = [each.stress for each in stresses if each.changes_answer]
        # A mean of errors can be decided by a few severe stresses.
        if 0 < len(won := wins[standings[0].model]) < len(changes):
            yield f"That lead rests on {some_of(each.stress for each in won)}."
        yield f"The answer changes under {some_of(changes)}." if changes else "No stress clearly changes the answer."
    for model, won in wins.items():
        if won and not is_clear:
            yield f"{model} is clearly better under {some_of(each.stress for each in won)}."
    failing: dict[tuple[str, ...], list[str]] = {}
    for one in standings:
        failing.setdefault(one.failed, []).append(one.model)
    for failed, models in failing.items():
        if failed:
            yield f"{some_of(models)} {'fail' if models[1:] else 'fails'} {some_of(failed)}."
