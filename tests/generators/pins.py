"""What a release draws, in a form that later releases are held to: `python -m tests.generators.pins`."""

import hashlib
import json
from pathlib import Path

import numpy as np

import stresscast_generators as generators

KEY = bytes(range(32))
EVERY_KIND = Path(__file__).resolve().parents[1] / "service" / "releases" / "every_kind.toml"
TWIN = Path(__file__).with_name("twin.toml")


def suites():
    """The built-in suites, one with every other kind that can be sealed, one with real noise, and a twin."""
    noise = {"innovation": {"kind": "donor", "residuals": [step % 7 - 3 for step in range(128)]}}
    mechanism = {"name": "real", "shift": noise, "horizons": [4], "seeds": [1, 2]}
    donor = {"name": "donor", "length": 64, "context": 32, "mechanisms": [mechanism]}
    own = [generators.parse_suite(text) for text in (EVERY_KIND.read_bytes(), json.dumps(donor), TWIN.read_bytes())]
    return {suite.name: suite for suite in (*generators.builtin_suites(), *own)}


def pin(suite):
    """The suite's fingerprint, and for each kind of draw a hash of its ids and a random projection of each array."""
    draws = {"open": generators.draw_open(suite, [1101])}
    if suite.why_not_sealable is None:
        draws["sealed"] = generators.draw_sealed(suite, KEY, 1, histories=True)
    found = {"fingerprint": suite.fingerprint}
    for kind, draw in draws.items():
        tasks, truth = draw.tasks, draw.truth
        found[f"{kind} ids"] = hashlib.sha256(repr((tasks.ids, tasks.history_ids, truth.keys)).encode()).hexdigest()
        arrays = (tasks.values, draw.histories.values, truth.future, truth.mean, truth.variance, truth.scale)
        found[f"{kind} values"] = [
            float(np.nan_to_num(one).ravel() @ np.random.default_rng(0).random(one.size)) for one in arrays
        ]
    return found


if __name__ == "__main__":
    print(json.dumps({name: pin(suite) for name, suite in suites().items()}, indent=1))
