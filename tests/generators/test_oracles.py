"""Every oracle against simulated futures of one fixed past."""

import numpy as np
import pytest
from scipy import stats

from stresscast_generators.processes.var import BURN_IN, VectorAutoregression
from stresscast_generators.streams import Streams
from tests.generators.catalogue import PROCESSES, process_from

ORIGIN, HORIZON = 40, 12
every_process = pytest.mark.parametrize("process", PROCESSES.values(), ids=PROCESSES)


class Forked(Streams):
    """All paths have the same noise before the origin, and their own from it on."""

    def __init__(self, paths, past_seed):
        self.paths, self.past, self.future = paths, np.random.default_rng(past_seed), np.random.default_rng(99)

    def __len__(self):
        return self.paths

    def each(self, draw):
        return self._fork(draw(self.past), np.stack([draw(self.future)[-HORIZON:] for _ in range(self.paths)]))

    def normal(self, *shape):
        futures = self.future.standard_normal((self.paths, HORIZON, *shape[1:]))
        return self._fork(self.past.standard_normal(shape), futures)

    def uniform(self, length):
        return self._fork(self.past.random(length), self.future.random((self.paths, HORIZON)))

    def phase(self):
        return np.full((self.paths, 1), 0.3)

    def _fork(self, past, futures):
        noise = np.repeat(past[None], self.paths, axis=0)
        noise[:, -HORIZON:] = futures
        return noise


@every_process
def test_oracle_ignores_everything_from_its_origin_on(process):
    simulation = process.simulate(Forked(32, past_seed=1), ORIGIN + HORIZON)
    assert np.ptp(simulation.values[..., :ORIGIN], axis=0).max() < 1e-14
    assert np.ptp(simulation.values[..., ORIGIN], axis=0).min() > 0.1
    for moment in simulation.oracle(ORIGIN, HORIZON)[:2]:
        assert np.ptp(moment, axis=0).max() < 1e-14
    shortfall = simulation.oracle(ORIGIN, HORIZON).law.shortfall(np.ones((32, process.channels, HORIZON)))
    assert np.ptp(shortfall, axis=0).max() < 1e-12


@every_process
def test_the_oracle_matches_simulated_futures(process, monkeypatch):
    monkeypatch.setattr("stresscast_generators.processes.var.BURN_IN", 0)  # the past is fixed, so it only costs time
    paths = 20_000
    simulation = process.simulate(Forked(paths, past_seed=2), ORIGIN + HORIZON)
    mean, variance, law = simulation.oracle(ORIGIN, HORIZON)
    errors = (simulation.values[..., ORIGIN:] - mean) / np.sqrt(variance)
    assert np.abs(errors.mean(axis=0)).max() < 4.5 / np.sqrt(paths)
    if process.finite_fourth_moment:
        squares = errors**2
        assert (np.abs(squares.mean(axis=0) - 1) < 4.5 * squares.std(axis=0) / np.sqrt(paths)).all()
    for value in (-1.5, -0.3, 0.0, 0.8, 2.5):
        z = np.full_like(errors, value)
        shortfalls, share = np.maximum(z - errors, 0), law.cdf(z)[0]
        error = (4.5 * shortfalls.std(axis=0) + 0.05) / np.sqrt(paths)
        assert (np.abs(shortfalls.mean(axis=0) - law.shortfall(z)[0]) < error).all()
        error = (4.5 * np.sqrt(share * (1 - share)) + 0.05) / np.sqrt(paths)
        assert (np.abs((errors <= z).mean(axis=0) - share) < error).all()


@pytest.mark.parametrize("name", ["garch-shift", "stochastic_volatility-shift", "outlier_feedback-shift"])
def test_variance_follows_the_past(name):
    """One past may happen to lie near the long-run variance. Here the calmest and wildest of many are checked."""
    paths = 6_000
    simulation = PROCESSES[name].simulate(Streams([np.random.default_rng(3)] * paths), 200)
    mean, variance, _ = simulation.oracle(194, 6)
    squares = ((simulation.values[..., 194:] - mean) ** 2 / variance)[:, 0]
    order = variance[:, 0, 0].argsort()
    assert variance[order[-1000:], 0, 0].mean() > 2 * variance[order[:1000], 0, 0].mean()
    for group in (squares[order[:1000]], squares[order[-1000:]]):
        assert (np.abs(group.mean(axis=0) - 1) < 4.5 * group.std(axis=0) / np.sqrt(1000)).all()


@pytest.mark.parametrize(
    ("table", "reference"),
    [
        ({"kind": "gaussian"}, stats.norm()),
        ({"kind": "student_t", "df": 5}, stats.t(5)),
        ({"kind": "skew_normal", "shape": 5}, stats.skewnorm(5)),
        ({"kind": "skew_normal", "shape": -1}, stats.skewnorm(-1)),
    ],
)
def test_innovations_follow_scipy(table, reference):
    innovation = process_from({"innovation": table}).innovation
    values = innovation.draw(Streams([np.random.default_rng(4)]), 20_000)[0]
    assert stats.kstest(reference.mean() + reference.std() * values, reference.cdf).pvalue > 0.001
    assert innovation.kurtosis == pytest.approx(3 + reference.stats("k"))


@pytest.mark.skipif(not hasattr(stats, "Mixture"), reason="the reference needs SciPy 1.15")
def test_mixture_follows_scipy():
    innovation = PROCESSES["feedback-mixture-level"].innovation
    reference = stats.Mixture([stats.Normal(mu=3, sigma=0.5), stats.Normal(mu=-3, sigma=0.5)], weights=[0.2, 0.8])
    values = innovation.draw(Streams([np.random.default_rng(5)]), 20_000)[0]
    assert stats.kstest(reference.mean() + reference.standard_deviation() * values, reference.cdf).pvalue > 0.001
    assert innovation.kurtosis == pytest.approx(reference.kurtosis())


@pytest.mark.parametrize(
    ("table", "finite"),
    [
        ({"innovation": {"kind": "student_t", "df": 4}}, False),
        ({"innovation": {"kind": "student_t", "df": 4.5}}, True),
        ({"scale": {"kind": "garch", "omega": 0.0048, "alpha": 0.12, "beta": 0.85}}, True),
        ({"scale": {"kind": "garch", "omega": 0.0048, "alpha": 0.3, "beta": 0.68}}, False),
    ],
)
def test_fourth_moment_is_flagged(table, finite):
    assert process_from(table).finite_fourth_moment is finite


def test_var_is_stationary_from_its_first_step():
    system = VectorAutoregression(((0.9,),), sigma=1)
    assert BURN_IN == 512
    assert system.sample(range(1000), 1).var() == pytest.approx(1 / (1 - 0.81), rel=0.15)
