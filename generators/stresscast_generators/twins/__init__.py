"""Fitting a twin to a user's series, laying the stresses over it, and checking its likeness."""

from stresscast_generators.twins.backtest import HELD_OUT, Backtest, backtest_of
from stresscast_generators.twins.likeness import judge_likeness, reference_errors, twin_error
from stresscast_generators.twins.suite import FittedTwin, fit_twin, reading_notes

__all__ = [
    "HELD_OUT",
    "Backtest",
    "FittedTwin",
    "backtest_of",
    "fit_twin",
    "judge_likeness",
    "reading_notes",
    "reference_errors",
    "twin_error",
]
