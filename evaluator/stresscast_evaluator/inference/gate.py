"""A regression test: whether a model is clearly worse than another by more than a margin."""

import math
from dataclasses import dataclass
from itertools import groupby

from stresscast_domain.errors import InvalidInputError
from stresscast_evaluator.inference.choice import interval_words, measure_words, signed
from stresscast_evaluator.inference.pairing import ErrorDifference, Paired
from stresscast_evaluator.reports.sweep_wording import number

_LEAST_REPLICATES = 3


@dataclass(frozen=True)
class Gate:
    """`reasons` has a line for each stress under which the model fails the gate, and is empty if it `passed`."""

    model: str
    against: str
    margin: float
    passed: bool
    sentence: str
    reasons: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n  ".join([self.sentence, *self.reasons])


def read_margin(margin: float | str) -> float:
    """A margin as a share, from "5%" or 0.05. A bare 5 could mean either, and is refused."""
    text = str(margin).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 <= share < (math.inf if text.endswith("%") else 1):
        raise InvalidInputError(f"A margin is a percentage such as 5%, or a share below 1 such as 0.05; got {text!r}.")
    return share


def run_gate(paired: Paired, model: str, against: str, margin: float) -> Gate:
    """Test `model` overall and under each stress. Failing a stress that the other answers counts as worse."""
    if (fewest := min(len(mechanism.replicates) for mechanism in paired.scope.mechanisms)) < _LEAST_REPLICATES:
        raise InvalidInputError(f"The gate needs {_LEAST_REPLICATES} seeds or more to be able to fail; got {fewest}.")
    pairing = paired.pair(model, against)
    found = (pairing.overall, *pairing.conditions)
    worse = groupby((each for each in found if each.sign(margin) > 0), lambda each: each.stress)
    reasons = tuple(_reason(stress, list(points), against) for stress, points in worse)
    by = f" by more than {100 * margin:g}%" if margin else ""
    if reasons:
        sentence = f"The gate fails: {model} is worse than {against}{by} in {measure_words(paired)}."
    else:
        sentence = f"The gate passes: {model} is nowhere clearly worse than {against}{by}."
        if (overall := pairing.overall.interval) and overall.high > max(margin, 0.001):
            seen, most = signed(pairing.overall.difference or 0.0), signed(overall.high)
            sentence += f" Overall the difference is {seen}, and could be up to {most}; more seeds would tell."
    return Gate(model, against, margin, not reasons, sentence, reasons)


def _reason(stress: str, points: list[ErrorDifference], against: str) -> str:
    strengths = ", ".join(number(each.strength) for each in points if each.strength is not None)
    where = f"{stress} at {strengths}" if strengths else stress
    if any(each.error is None for each in points):
        return f"{where}: it gives no forecast where {against} does"
    worst = max(points, key=lambda each: each.difference or 0.0)
    interval = f" ({interval_words(worst.interval)})" if worst.interval else ""
    return f"{where}: {'up to ' * (len(points) > 1)}{signed(worst.difference or 0.0)}{interval}"
