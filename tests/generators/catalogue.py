"""Processes and lookups that several test modules share."""

from stresscast_generators import builtin_suite, suite_from_definition

KEY = bytes(range(32))


def process_from(table):
    return suite_of(base=table, shift={}).mechanisms[0].shift


def suite_of(**mechanism):
    return suite_from_definition({"name": "own", "mechanisms": [{"name": "stress", **mechanism}]})


def mechanism_named(suite, name):
    return next(mechanism for mechanism in builtin_suite(suite).mechanisms if mechanism.name == name)


def rows_by_key(draw):
    """Pairing key -> the slice of that task's rows."""
    spans = zip(draw.truth.keys, draw.tasks.first_rows, draw.tasks.channels, strict=True)
    return {key: slice(first, first + count) for key, first, count in spans}


def _processes():
    names = {}
    for suite in ("univariate", "relations", "controls"):
        for mechanism in builtin_suite(suite).mechanisms:
            for arm, process in mechanism.arms.items():
                names.setdefault(process, f"{mechanism.name}-{arm}")
    return {name: process for process, name in names.items()}


# Every distinct process of the paper, and combinations of parts that no built-in suite uses.
PROCESSES = _processes() | {
    "garch-skew-level": process_from(
        {
            "cycle": {"period": 10},
            "scale": {"kind": "garch", "omega": 0.01, "alpha": 0.15, "beta": 0.7},
            "innovation": {"kind": "skew_normal", "shape": -3},
            "events": {"kind": "level", "probability": 0.2, "size": 0.5, "persistence": 0.8},
        }
    ),
    "feedback-mixture-level": process_from(
        {
            "scale": {"kind": "feedback", "sigma": 0.3, "persistence": 0.6, "gain": 0.9},
            "innovation": {"kind": "mixture", "weight": 0.2, "offset": 3, "spread": 0.5},
            "events": {"kind": "level", "probability": 0.3, "size": 1, "persistence": 0.5},
        }
    ),
    "ramp-piecewise": process_from(
        {
            "centre": {"kind": "piecewise", "steps": [10, 45, 46], "values": [0, 2, -1]},
            "scale": {"kind": "ramp", "sigma": 0.1, "final_sigma": 1},
        }
    ),
    "seasons-memory": process_from(
        {
            "cycle": {"kind": "seasons", "periods": [7, 10.5], "shapes": [[0, 2, -1], [1, -1]]},
            "scale": {"kind": "ramp", "sigma": 0.1, "final_sigma": 1},
            "memory": [1.1, -0.4],
            "normalised": True,
        }
    ),
    "memory-skew-level": process_from(
        {
            "memory": [0.9],
            "innovation": {"kind": "skew_normal", "shape": 8},
            "events": {"kind": "level", "probability": 0.1, "size": 0.5, "persistence": 0.3},
        }
    ),
    "memory-garch": process_from(
        {"memory": [-0.5], "scale": {"kind": "garch", "omega": 0.1, "alpha": 0.25, "beta": 0.5}}
    ),
    "memory-stochastic": process_from(
        {"memory": [0.4], "scale": {"kind": "stochastic", "sigma": 0.5, "persistence": 0.6, "volatility": 0.6}}
    ),
    "regimes-on-a-cycle": process_from(
        {
            "kind": "markov",
            "means": [-1, 1],
            "sigmas": [0.3, 0.5],
            "transitions": [[0.9, 0.1], [0.3, 0.7]],
            "centre": {"slope": 0.1},
            "cycle": {"kind": "seasons", "periods": [5, 9], "amplitudes": [2, 1]},
        }
    ),
    "three-regimes": process_from(
        {
            "kind": "markov",
            "means": [-2, 0, 3],
            "sigmas": [0.1, 0.2, 0.15],
            "transitions": [[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0.5, 0, 0.5]],
        }
    ),
    "var-changing-mid-horizon": process_from(
        {
            "kind": "var",
            "matrix": [[0.5, 0.4], [-0.3, 0.6]],
            "matrix_after": [[0.1, -0.9], [0.8, 0.2]],
            "change_at": 44,
            "sigma": 0.5,
        }
    ),
}
