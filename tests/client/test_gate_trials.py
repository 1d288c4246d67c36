"""A short run of the trials in benchmarks/bench_gate.py."""

import numpy as np
import pytest

from benchmarks.bench_claims import LINEAR
from benchmarks.bench_gate import FAULTS, MARGIN, Trials, levelled


@pytest.mark.parametrize(("suite", "pool", "count"), [("discovery", 300, 100), ("shocks", 48, 20)])
def test_the_gate_spares_an_equal_model_and_catches_a_worse_one(suite, pool, count):
    trials = Trials(suite, pool, count)
    points = [trials.forecast(LINEAR[name]) for name in ("line of 512", "naive", "mean of 24")]
    steady, noisy, usual = map(trials.errors, points)
    worse, twin = (trials.worse(points[2], FAULTS[1]) for _ in range(2))
    # A steady model against a noisy one is where a plain t test fails most often.
    equal = [levelled(steady, noisy), levelled(usual, steady), levelled(worse, twin)]
    assert np.mean([trials.failures(*pair, margin=0) for pair in equal]) <= 5
    assert trials.failures(worse, usual, MARGIN) >= 90
