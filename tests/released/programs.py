"""The files that the docs tell a user to save, and figures that they print."""

import numpy as np

MECHANISMS = ["trend", "heavy_tails", "garch", "switching", "outlier_feedback"]
STATISTICAL = ["ar", "ets", "naive", "seasonal-naive"]

# Table 14's rows on `discovery`: MSE, oracle distance and SMSE.
TABLE_14 = {
    "oracle": (0.2558, 0, 0.9893),
    "ar": (0.2700, 0.0159, 1.0081),
    "ets": (0.3339, 0.0917, 1.1387),
    "naive": (0.4464, 0.2186, 1.8790),
    "seasonal-naive": (0.5994, 0.3510, 2.3986),
}
NAIVE_MSE = TABLE_14["naive"][0]

FILES = {
    "my_model.py": """
import numpy as np


def forecast(contexts, horizon):  # [n, 512] -> [n, horizon]
    return np.repeat(contexts[:, -24:].mean(axis=1, keepdims=True), horizon, axis=1)
""",
    "sensors.toml": """
name = "sensors"
length = 2048
context = 256
horizons = [12, 48]
seeds = { first = 1, last = 20 }

[base]
centre = { intercept = 20, slope = 0.001 }
cycle = { period = 24, amplitude = 3 }
scale.sigma = 0.5

[[mechanisms]]
name = "spikes"
description = "One reading in 100 is off by 5."
shift.events = { kind = "outliers", probability = 0.01, size = 5 }

[[mechanisms]]
name = "drift"
shift.cycle.final_period = 20
""",
    "leader.json": """
{
  "name": "leader",
  "base": {"kind": "var", "matrix": [[0.5, 0.0], [0.1, 0.5]]},
  "mechanisms": [
    {"name": "stronger_lead", "shift": {"change_at": 3712, "matrix_after": [[0.5, 0.0], [0.7, 0.5]]}}
  ]
}
""",
    "crossed.toml": """
name = "crossed"

[factors.mean]
rising.centre.slope = 0.002
falling.centre.slope = -0.002

[factors.noise]
loud.scale.sigma = 0.4
""",
    "late.toml": """
name = "late-switching"

[[batches]]
name = "late-a"
suite = "discovery"

[[batches]]
name = "late-b"
suite = "discovery"

[[contrasts]]
name = "ar-closer"
description = "Frequent switching brings AR closer to the oracle at late leads."
direction = "negative"
terms = [{ models = ["ar"], mechanism = "switching", leads = "169-192" }]

[[contrasts]]
name = "naive-hurt-more"
direction = "positive"
terms = [
    { weight = 1, models = ["naive"], mechanism = "trend" },
    { weight = -1, models = ["ar", "ets"], mechanism = "trend" },
]
""",
}


def last_value(contexts, horizon):
    """The same forecast as the reference `naive`, whose figures Table 14 gives."""
    return np.repeat(contexts[:, -1:], horizon, axis=1)
