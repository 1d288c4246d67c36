"""Small suites, and the check that an object scores exactly as the same numbers sent in arrays."""

import numpy as np
import pandas as pd

import stresscast
from stresscast_generators import draw_open, parse_suite

DECILES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
CONTEXT, HORIZON, ORIGIN, START = 48, 8, 170, "2021-03-01"
_HEAD = f"""
name = "small"
length = 200
context = {CONTEXT}
origins = [{ORIGIN}]
horizons = [2, {HORIZON}]
seeds = [1, 2]
"""
_LOUDER = """
[[mechanisms]]
name = "louder"
base = { cycle = { period = 7 }, scale = { sigma = 0.2 } }
shift = { scale = { sigma = 0.4 } }
"""


def dated(step="1d", start=START, rest=_LOUDER):
    return parse_suite(f'{_HEAD}step = "{step}"\nstart = "{start}"\n{rest}')


DAILY = dated()
GAPS = dated(rest=_LOUDER + '[[mechanisms]]\nname = "gap"\nbase.scale.sigma = 0.2\nshock = { kind = "gap", age = 3 }')
PAIR = dated(
    rest="""
[[mechanisms]]
name = "coupling"
base = { kind = "var", matrix = [[0.5, 0.1], [0.0, 0.2]] }
shift = { kind = "var", matrix = [[0.5, 0.4], [0.0, 0.2]] }
"""
)
DAYS = pd.date_range(START, periods=200)
CONTEXT_DAYS = DAYS[ORIGIN - CONTEXT : ORIGIN]
# A step and a start of every sort that pandas treats in its own way.
CALENDARS = [
    ("30s", START),
    ("15min", START),
    ("2h", START),
    ("1bd", START),
    ("1w", "2021-03-03"),
    ("1mo", "2001-01-01"),
    ("1mo", "2001-01-15"),
    ("3mo", "2001-03-31"),
    ("1y", "1850-01-01"),
]


def base_histories(suite=DAILY):
    """`[history, step, channel]`, found by the pairing keys."""
    draw = draw_open(suite)
    names = {name for name, key in zip(draw.tasks.history_ids, draw.truth.keys, strict=True) if key.arm == "base"}
    return draw.histories.stack(np.array([draw.histories.positions[name] for name in sorted(names)]))


def long_frame(values, days, names=("unique_id", "ds", "y")):
    """`values[series, step]` on the first of these days."""
    rows = [(series, days[step], value) for (series, step), value in np.ndenumerate(values)]
    return pd.DataFrame(rows, columns=names)


def scores_as(model, function, suite=DAILY, longest_only=True, **options):
    """The model's report, once it has proved to have every figure of the function's, which gets arrays."""
    report = stresscast.evaluate(model, suite, **options)
    expected = stresscast.evaluate(function, suite, longest_only=longest_only, **options)
    assert report.figures == expected.figures
    return report


def failed_stresses(report):
    """Those of `GAPS` that the report has no figures for."""
    return sorted({"louder", "gap"} - {mechanism.name for mechanism in report.mechanisms})
