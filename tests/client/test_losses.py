"""Absolute and pinball loss, from a model to its report."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import stresscast
from stresscast.local import LocalBatch
from stresscast_domain.arrays import Forecasts
from stresscast_domain.forecast import DECILES
from stresscast_evaluator.scoring.losses import LOSSES
from stresscast_evaluator.scoring.scorer import Scorer
from stresscast_generators import builtin_suite, draw_sealed


def line_with_deciles(contexts, horizon):
    """A least-squares line, with normal deciles from its residuals' deviation."""
    steps = contexts.shape[1]
    slope, intercept = np.polyfit(np.arange(steps), contexts.T, 1)
    line = intercept[:, None] + slope[:, None] * np.arange(steps + horizon)
    deviation = (contexts - line[:, :steps]).std(axis=1, keepdims=True)
    point = line[:, steps:]
    return stresscast.Forecast(point, {level: point + deviation * stats.norm.ppf(level) for level in DECILES})


@pytest.fixture(scope="module")
def report():
    return stresscast.evaluate(line_with_deciles, "discovery", loss="pinball", progress=False)


# B in Base and Shift, then D, at horizon 24. Another program found them, by simulation where there is no closed form.
@pytest.mark.parametrize(
    ("name", "expected", "tolerance"),
    [
        ("trend", (0.06173, 0.06173, 0.00023, 0.00023), 0),
        ("heavy_tails", (0.06173, 0.05176, 0.00023, 0.00181), 0),
        ("garch", (0.12415, 0.12668, 0.00051, 0.00289), 0.005),
        ("switching", (0.23243, 0.30369, 0.09523, 0.03537), 0),
        ("outlier_feedback", (0.09407, 0.14963, 0.00763, 0.00692), 0.005),
    ],
)
def test_the_pinball_split_of_a_line(report, name, expected, tolerance):
    found = report.select(horizon=24)[name]
    figures = [
        getattr(arm, part) for part in ("environmental_risk", "oracle_distance") for arm in (found.base, found.shift)
    ]
    assert figures == pytest.approx(expected, abs=1e-5 + tolerance / 100, rel=tolerance)


def test_everything_follows_the_loss(report):
    absolute, squared = report.select(loss="absolute"), report.select(loss=None)
    assert absolute["trend"].base.environmental_risk == pytest.approx(0.2 * np.sqrt(2 / np.pi))
    assert squared["trend"].base.environmental_risk == pytest.approx(0.04)
    assert (report.summary.realized_loss, squared.summary.realized_loss) == (report.summary.pinball, report.summary.mse)
    assert absolute["heavy_tails"].intervals["delta_realized_loss"].reliable
    assert "ΔMAE" in absolute.details() and "absolute loss" in absolute.figures.formula
    for one in (report, absolute):
        assert one.summary.realized_loss == pytest.approx(one.summary.expected_risk, rel=0.05)
        [profile] = one.select(mechanism="garch").profiles
        assert np.mean(profile.shift["oracle_distance"].values) == pytest.approx(
            one.select(horizon=192)["garch"].shift.oracle_distance
        )
        values = {row["model"]: row["value"] for row in one.leaderboard()["rows"]}
        assert values["line_with_deciles"] == pytest.approx(one.summary.oracle_distance)
        assert values["oracle"] < 1e-15
        assert ("informed" in values) == (one is absolute)
    assert "Δpinball loss" in report.select(mechanism="garch").to_html()


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_oracles_own_forecast_has_distance_zero_and_none_does_better(loss):
    draw = draw_sealed(builtin_suite("univariate"), bytes(32), 1)
    scorer = Scorer(draw.truth, draw.layout, draw.laws)
    best = scorer.best_forecasts(loss)
    assert max(values.max() for values in scorer.score([best])[loss.stored[2]].values()) < 1e-14
    # Distance is never negative, so a better forecast on either side would show as none at all.
    for step in (-0.02, 0.02):
        moved = Forecasts({192: best.point(192) + step}, best.levels, {h: q + step for h, q in best.quantiles.items()})
        assert min(values.mean() for values in scorer.score([moved])[loss.stored[2]].values()) > 1e-5


def test_a_loss_that_cannot_be_scored_says_why(capsys):
    points = stresscast.evaluate(lambda contexts, horizon: contexts[:, -horizon:], seeds=[1], loss="pinball")
    assert (points.selection.loss, "no quantiles" in capsys.readouterr().err) == ("squared", True)
    with pytest.raises(stresscast.InvalidInputError, match="too few quantiles to have a pinball loss"):
        repr(points.select(loss="pinball"))
    assert points.select(loss="absolute").summary.oracle_distance > 0
    with pytest.raises(stresscast.InvalidInputError, match=r"no loss 'absolut'. Did you mean 'absolute'"):
        stresscast.evaluate("naive", loss="absolut")


@dataclass(frozen=True)
class Noise(stresscast.Process):
    """It states no law."""

    sigma: float

    def simulate(self, streams, length):
        return stresscast.Simulation(
            self.sigma * streams.normal(1, length), lambda *_: stresscast.Oracle(0, self.sigma**2)
        )


def suite_of(base, shift):
    return stresscast.Suite("own", [stresscast.Mechanism("one", base, shift, horizons=[8])], length=64, context=32)


class Private(stresscast.Process):
    """All that tells two of these apart is private."""

    def __init__(self, sigma, oracle=None):
        self._sigma, self._oracle = sigma, oracle or stresscast.Oracle(0, sigma**2)

    def simulate(self, streams, length):
        return stresscast.Simulation(self._sigma * streams.normal(1, length), lambda *_: self._oracle)


def test_sweeps_share_no_base_that_differs_in_private():
    low, high = (
        stresscast.sweep(name, Private(sigma), Private, [20, 30], horizons=[8])
        for name, sigma in (("low", 1), ("high", 10))
    )
    report = stresscast.evaluate("naive", stresscast.Suite("own", low + high, length=64, context=32))
    assert [one.base.environmental_risk for one in report] == pytest.approx([1, 1, 100, 100])


@pytest.mark.parametrize(
    ("mean", "variance", "cause"),
    [(np.nan, 1, "NaN"), (0, -1, "negative variance"), (np.zeros((10, 2)), 1, "must fit")],
)
def test_an_oracle_that_cannot_be_right_is_refused(mean, variance, cause):
    with pytest.raises(stresscast.InvalidInputError, match=f"shift arm of one.*{cause}"):
        stresscast.evaluate("naive", suite_of(Noise(1), Private(1, stresscast.Oracle(mean, variance))))


def test_a_process_without_a_law_has_squared_loss_alone():
    suite = suite_of(Noise(1), Noise(2))
    report = stresscast.evaluate("naive", suite)
    assert report["one"].delta_environmental_risk == pytest.approx(3)
    assert report.leaderboard()["leader"]
    for ask in (
        lambda: stresscast.evaluate(lambda contexts, horizon: 1 / 0, suite, loss="absolute"),
        lambda: report.select(loss="absolute").summary,
        report.select(loss="absolute").leaderboard,
    ):
        with pytest.raises(stresscast.InvalidInputError, match=r"needs the oracle's whole distribution.*NormalLaw"):
            ask()


@dataclass(frozen=True)
class Rain(stresscast.Process, stresscast.Law):
    """max(X + wet, 0) for normal X: a latent law through a monotone map, with an atom at zero."""

    wet: float

    def simulate(self, streams, length):
        mean, variance = self._moments()
        values = np.maximum(streams.normal(1, length) + self.wet, 0)
        return stresscast.Simulation(values, lambda *_: stresscast.Oracle(mean, variance, self))

    def _moments(self):
        mean = stresscast.NormalLaw().shortfall(self.wet)
        return mean, self.wet * mean + stats.norm.cdf(self.wet) - mean**2

    def cdf(self, z):
        mean, variance = self._moments()
        return np.where((value := mean + np.sqrt(variance) * z) < 0, 0, stats.norm.cdf(value - self.wet))

    def shortfall(self, z):
        (mean, variance), latent = self._moments(), stresscast.NormalLaw().shortfall
        return (latent(np.maximum(mean + np.sqrt(variance) * z, 0) - self.wet) - latent(-self.wet)) / np.sqrt(variance)


def test_a_law_may_have_an_atom():
    def dry(contexts, horizon):
        return np.zeros((len(contexts), horizon))

    found = stresscast.evaluate(dry, suite_of(Rain(-0.5), Rain(1)), loss="absolute")["one"]
    sample = np.maximum(np.random.default_rng(0).normal(size=(10**6, 1)) + np.array([-0.5, 1]), 0)
    risks = np.abs(sample - np.median(sample, axis=0)).mean(axis=0)
    assert [found.base.environmental_risk, found.shift.environmental_risk] == pytest.approx(risks, rel=0.005)
    assert found.base.oracle_distance < 1e-4
    assert found.shift.expected_risk == pytest.approx(sample[:, 1].mean(), rel=0.005)


def test_forecasts_that_have_seen_the_future_get_no_attribution():
    draw = LocalBatch.of("discovery", None).draw
    earlier = [row for row, key in enumerate(draw.truth.keys) if key.origin == 3712]
    futures = {draw.tasks.values[row].tobytes(): draw.truth.future[row] for row in earlier}

    def peek(contexts, horizon):
        return [futures.get(one.tobytes(), np.full(192, one.mean()))[:horizon] for one in contexts]

    report = stresscast.evaluate(peek, "discovery")
    for one in (report, report.select(loss="absolute", leads=1)):
        assert {(each.diagnosis, each.fraction, each.delta_expected_risk) for each in one} == {("withheld", None, None)}
    for text in (repr(report), report.to_html()):
        assert "seen the future: on trend at origin 3712" in text and "ΔB" not in text


@pytest.mark.parametrize("count", [1, 3, 10])
def test_luck_is_not_taken_for_foresight(count):
    def likelier_regime(contexts, horizon):
        return np.where(contexts[:, -1:] > 0.5, 1.5, -0.5).repeat(horizon, axis=1)

    switching = builtin_suite("discovery").mechanisms[3]
    for first in range(0, 20 * count, count):
        mechanisms = [
            stresscast.Mechanism(f"h{lead}", switching.base, switching.shift, horizons=[lead]) for lead in (1, 4, 24)
        ]
        suite = stresscast.Suite("own", mechanisms, length=80, context=32)
        assert not stresscast.evaluate(likelier_regime, suite, seeds=range(first, first + count)).figures.foresight
